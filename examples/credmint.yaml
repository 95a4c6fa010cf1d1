# A config file for a trial in the sandbox. Paths are relative to this file.
name: demo
filename: [release]
resource-group-name: demo
output-dir: ../demo
sandbox: true
within: 30d

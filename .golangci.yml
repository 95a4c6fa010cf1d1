version: "2"

run:
  tests: true
  build-tags:
    - live

linters:
  default: standard
  enable:
    - bodyclose
    - errorlint
    - gocritic
    - misspell
    - nolintlint
    - unconvert
    - unparam
  settings:
    errcheck:
      exclude-functions:
        - fmt.Fprint
        - fmt.Fprintf
        - fmt.Fprintln
    nolintlint:
      require-explanation: true
      require-specific: true
  exclusions:
    rules:
      # A Close whose result matters, as after a write, is not deferred.
      - linters: [errcheck]
        source: '^\s*defer .*\.Close\(\)'
      # These are deprecated for other programs only. apidiff counts a move to internal/ as a break.
      - linters: [staticcheck]
        text: "SA1019: .* It is for credmint's own use"

formatters:
  enable:
    - gofmt
    - goimports

issues:
  max-issues-per-linter: 0
  max-same-issues: 0

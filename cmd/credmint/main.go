// Credmint mints a cluster's IBM Cloud keys and certificates, outside the cluster.
package main

import (
	"os"
	"runtime/debug"
	_ "time/tzdata" // Renewal windows name time zones, and the image has no zone files.

	"github.com/credmint/credmint/internal/cli"
)

// version is set by the Makefile; go install records its own.
var version string

func main() {
	if info, ok := debug.ReadBuildInfo(); ok && version == "" {
		version = info.Main.Version
	}
	// Collect garbage sooner as a large install nears 256 MiB, which a job is commonly given. The rest is for the program's code.
	if os.Getenv("GOMEMLIMIT") == "" {
		debug.SetMemoryLimit(222 << 20)
	}
	os.Exit(cli.App{Version: version}.RunProcess())
}

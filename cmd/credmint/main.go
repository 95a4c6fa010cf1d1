// Credmint mints a cluster's IBM Cloud keys and certificates, outside the cluster.
package main

import (
	"os"
	"runtime"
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
	// Collect garbage seldom in a small install, and often as a large one nears the 256 MiB
	// that a job is commonly given. The rest of those is for the program's code.
	if os.Getenv("GOMEMLIMIT") == "" && os.Getenv("GOGC") == "" {
		debug.SetGCPercent(400)
		debug.SetMemoryLimit(222 << 20)
	}
	// A goroutine that waits in fsync holds its turn on a core for a while. Two spare turns keep the cores busy.
	if os.Getenv("GOMAXPROCS") == "" {
		runtime.GOMAXPROCS(runtime.GOMAXPROCS(0) + 2)
	}
	os.Exit(cli.App{Version: version}.RunProcess())
}

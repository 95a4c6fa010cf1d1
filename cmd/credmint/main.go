// Credmint mints a cluster's IBM Cloud keys and certificates, outside the cluster.
package main

import (
	"os"
	"runtime"
	"runtime/debug"
	_ "time/tzdata" // Renewal windows name time zones, and the image has no zone files.

	"github.com/KimMachineGun/automemlimit/memlimit"

	"github.com/credmint/credmint/internal/cli"
)

// version is set by the Makefile; go install records its own.
var version string

func main() {
	if info, ok := debug.ReadBuildInfo(); ok && version == "" {
		version = info.Main.Version
	}
	// The collector works harder only as the container's limit comes near. The rest of that is for the program's code.
	_, _ = memlimit.Set(memlimit.WithRatio(0.8)) // Without cgroups there is no limit to keep to.
	// A goroutine that waits in fsync holds its turn on a core for a while. Two spare turns keep the cores busy.
	if os.Getenv("GOMAXPROCS") == "" {
		runtime.GOMAXPROCS(runtime.GOMAXPROCS(0) + 2)
	}
	os.Exit(cli.App{Version: version}.RunProcess())
}

// Credmint mints a cluster's IBM Cloud keys and certificates, outside the cluster.
package main

import (
	"cmp"
	"context"
	"os"
	"os/signal"
	"runtime/debug"
	"syscall"
	_ "time/tzdata" // Renewal windows name time zones, and the image has no zone files.

	"github.com/credmint/credmint/internal/cli"
)

// version is set by the Makefile.
var version string

func main() { os.Exit(run(cli.App{})) }

func run(app cli.App) int {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	// The first signal stops the run cleanly, and a second kills it, which is safe too.
	context.AfterFunc(ctx, stop)
	app.Stdin, app.Stdout, app.Stderr, app.Getenv, app.Version = os.Stdin, os.Stdout, os.Stderr, os.Getenv, version
	if info, ok := debug.ReadBuildInfo(); ok {
		app.Version = cmp.Or(version, info.Main.Version)
	}
	return app.Run(ctx, os.Args[1:])
}

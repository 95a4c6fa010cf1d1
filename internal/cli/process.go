package cli

import (
	"context"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/shirou/gopsutil/v4/process"

	"github.com/credmint/credmint/pkg/mint"
)

// windDown is how long a run has, after a signal, to save its progress and release its lock. Every run is safe to kill.
const windDown = 1500 * time.Millisecond

var errInterrupted = &mint.Refusal{Message: "interrupted", Hint: "nothing is lost; run the same command again to finish"}

// RunProcess runs the process's own command line, with its streams, environment and signals.
// It may return while the run goes on, so the caller must exit.
func (a App) RunProcess() int {
	a.Stdin, a.Stdout, a.Stderr, a.Getenv = os.Stdin, os.Stdout, os.Stderr, os.Getenv
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	done := make(chan int, 1)
	go func() { done <- a.Run(ctx, os.Args[1:]) }()
	select {
	case code := <-done:
		return code
	case <-signals:
		signal.Stop(signals) // A second signal kills the process.
		deadline := time.After(windDown)
		children := suspendDescendants() // This comes first, since a child that has ended no longer leads to its own.
		cancel()
		kill(children)
		select {
		case code := <-done:
			return code
		case <-deadline:
			kill(suspendDescendants())
			newInvocation(a).console.printErrors(errInterrupted)
			return exitFailed
		}
	}
}

// suspendDescendants looks again until it finds no more, since each may have started another just before it was suspended.
func suspendDescendants() (suspended []*process.Process) {
	for {
		found := descendants()
		for _, p := range found {
			_ = p.Suspend() // It may have ended.
		}
		if len(found) <= len(suspended) {
			return append(suspended, found...)
		}
		suspended = found
	}
}

// descendants lists sops, a DNS command and any login helper that this process has started, with all that those have started.
func descendants() (found []*process.Process) {
	all, _ := process.Processes() // Without the list, each child still ends with its context.
	children := map[int32][]*process.Process{}
	for _, p := range all {
		if parent, err := p.Ppid(); err == nil {
			children[parent] = append(children[parent], p)
		}
	}
	found = children[int32(os.Getpid())] //nolint:gosec // A process ID has 32 bits.
	for i := 0; i < len(found); i++ {
		found = append(found, children[found[i].Pid]...)
	}
	return found
}

func kill(processes []*process.Process) {
	for _, p := range processes {
		_ = p.Kill() // It may have ended.
	}
}

package clitest

import (
	"bytes"
	"encoding/json"
	"os"
	"os/exec"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/credmint/credmint/internal/cli"
)

const childVariable = "CREDMINT_TEST_PROCESS"

// DiskFault strikes the Nth file write, rename or removal of a process.
type DiskFault struct {
	N int64
	// Kill ends the process there with SIGKILL. Otherwise the step fails as on a full disk.
	Kill bool
}

type childSettings struct {
	Ahead, Backoff, Timeout time.Duration
	Fault                   DiskFault
}

// Main is TestMain for a package that calls Start: it lets the test binary stand in for credmint.
func Main(m *testing.M) {
	var settings childSettings
	if json.Unmarshal([]byte(os.Getenv(childVariable)), &settings) != nil {
		os.Exit(m.Run())
	}
	var steps atomic.Int64
	strike := func(string, string) error {
		if steps.Add(1) != settings.Fault.N {
			return nil
		}
		if settings.Fault.Kill {
			_ = syscall.Kill(os.Getpid(), syscall.SIGKILL)
			select {}
		}
		return syscall.ENOSPC
	}
	now := func() time.Time { return time.Now().Add(settings.Ahead) }
	os.Exit(cli.App{Version: "test", Now: now, Backoff: settings.Backoff, Timeout: settings.Timeout, BeforeDiskStep: strike}.RunProcess())
}

// Process is a run in a process of its own, which can be signalled and killed.
type Process struct {
	*os.Process
	wait func() Result
}

// Command is a command line as a process in Dir. The zero fault leaves the disk alone.
func (w *World) Command(fault DiskFault, args ...string) *exec.Cmd {
	w.T.Helper()
	self, err := os.Executable()
	w.Check(err)
	settings, err := json.Marshal(childSettings{w.Ahead, w.Backoff, w.Timeout, fault})
	w.Check(err)
	cmd := exec.Command(self, w.arguments(args)...)
	// The race detector would otherwise sleep for a second at each exit.
	cmd.Dir, cmd.Env = w.Dir, []string{childVariable + "=" + string(settings), "GORACE=atexit_sleep_ms=0"}
	for name, value := range w.Env {
		cmd.Env = append(cmd.Env, name+"="+value)
	}
	return cmd
}

// Start starts such a process.
func (w *World) Start(fault DiskFault, args ...string) Process {
	w.T.Helper()
	var stdout, stderr bytes.Buffer
	cmd := w.Command(fault, args...)
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	w.Check(cmd.Start())
	return Process{cmd.Process, func() Result {
		_ = cmd.Wait()
		return w.finished(Result{w.T, args, cmd.ProcessState.ExitCode(), stdout.String(), stderr.String()})
	}}
}

// Wait waits for the process to end.
func (p Process) Wait() Result { return p.wait() }

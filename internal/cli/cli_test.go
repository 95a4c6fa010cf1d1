package cli

import (
	"context"
	"io"
	"strings"
	"syscall"
	"testing"
)

func TestMistakesAreWordedPlainly(t *testing.T) {
	t.Parallel()
	for line, want := range map[string]string{
		"statsu":                  "hint: did you mean status?\n",
		"rotate --all --only a/b": "error: --all and --only cannot be used together\n",
		"rotate extra":            "only flags\n",
	} {
		var stderr strings.Builder
		code := App{Getenv: func(string) string { return "" }, Stdout: io.Discard, Stderr: &stderr}.Run(t.Context(), strings.Fields(line))
		if code != exitBadInput || !strings.Contains(stderr.String(), want) {
			t.Errorf("%s: exit code %d, and no %q in: %s", line, code, want, &stderr)
		}
	}
}

// silence is a terminal on which the user types nothing but Ctrl-C.
type silence struct {
	interrupt func()
	until     <-chan struct{}
}

func (s silence) Read([]byte) (int, error) {
	s.interrupt()
	<-s.until
	return 0, io.EOF
}

func TestAnInterruptionEndsTheWaitForStandardInput(t *testing.T) {
	t.Parallel()
	ctx, interrupt := context.WithCancel(t.Context())
	var stderr strings.Builder
	app := App{Stdin: silence{interrupt, t.Context().Done()}, Stdout: io.Discard, Stderr: &stderr, Getenv: func(string) string { return "" }}
	code := app.Run(ctx, []string{"mint", "-f", "-", "--output-dir", t.TempDir()})
	if code != exitFailed || !strings.Contains(stderr.String(), "interrupted") {
		t.Errorf("exit code %d: %s", code, &stderr)
	}
}

type fullDisk struct{}

func (fullDisk) Write([]byte) (int, error) { return 0, syscall.ENOSPC }

func TestLostOutputIsAFailure(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	run := func(stdout io.Writer, line string) (int, string) {
		var stderr strings.Builder
		app := App{Version: "test", Stdout: stdout, Stderr: &stderr, Getenv: func(string) string { return "" }}
		return app.Run(t.Context(), append(strings.Fields(line), "--output-dir="+dir)), stderr.String()
	}
	const mint = "mint -f ../../examples/release --name demo --resource-group-name demo --sandbox"
	if code, stderr := run(io.Discard, mint); code != exitDone {
		t.Fatal(stderr)
	}
	for _, line := range []string{
		"status --json", "status", "status --within 9000d", "verify", mint, mint + " --stdout", "destroy --dry-run",
		"version", "version --json", "--version", "--help", "completion bash",
	} {
		if code, stderr := run(fullDisk{}, line); code != exitFailed || strings.Count(stderr, "no space left") != 1 {
			t.Errorf("%s: exit code %d: %s", line, code, stderr)
		}
	}
}

package cli

import (
	"context"
	"io"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
)

func TestMistakesAreWordedPlainly(t *testing.T) {
	t.Parallel()
	for line, want := range map[string]string{
		"statsu":                     "hint: did you mean status?\n",
		"rotate --all --only a/b":    "error: --all and --only cannot be used together\n",
		"plan --restart":             "plan does not take --restart",
		"history --age-identity key": "history does not take --age-identity",
		"version --sandbox":          "version does not take --sandbox",
		"rotate extra":               "only flags\n",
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
		if !strings.HasPrefix(line, "version") {
			line += " --output-dir=" + dir
		}
		return app.Run(t.Context(), strings.Fields(line)), stderr.String()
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

func TestEachCommandsOutputSaysEachThingOnce(t *testing.T) {
	t.Parallel()
	dir := filepath.Join(t.TempDir(), "a\x1b[2Jb")
	run := func(line string) string {
		var out strings.Builder
		App{Stdout: &out, Stderr: &out, Getenv: func(string) string { return "" }}.Run(t.Context(), append(strings.Fields(line), "--output-dir="+dir))
		return out.String()
	}
	const certificates, release = "mint --sandbox -f ../../examples/postgres", " -f ../../examples/release --name demo --resource-group-name demo"
	for _, c := range []struct {
		line, text string
		want       int
	}{
		{certificates, "openshift-install", 0},
		{certificates + release, "shop/checkout-db-tls", 0},
		{"revoke --all --yes", "\nopenshift-machine-api/ibmcloud-credentials", 1},
		{"revoke --all --yes", "ApiKey-", 5},
		{"status --metrics", "\x1b", 0},
		{"status --metrics", "credmint_status_success{", 1},
	} {
		if out := run(c.line); strings.Count(out, c.text) != c.want {
			t.Errorf("%s should have %q %d times:\n%s", c.line, c.text, c.want, out)
		}
	}
}

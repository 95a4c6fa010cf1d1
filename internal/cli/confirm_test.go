package cli

import (
	"io"
	"path/filepath"
	"strings"
	"testing"

	"github.com/creack/pty"

	"github.com/credmint/credmint/internal/disk"
)

func TestDestroyOnATerminalTakesOnlyTheInstallsName(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	run := func(line, typed string) int {
		keyboard, terminal, err := pty.Open()
		if err != nil {
			t.Skipf("cannot open a terminal: %v", err)
		}
		defer keyboard.Close()
		defer terminal.Close()
		go func() {
			_, _ = io.WriteString(keyboard, typed+"\n")
			_, _ = io.Copy(io.Discard, keyboard)
		}()
		app := App{Stdin: terminal, Stdout: io.Discard, Stderr: terminal, Getenv: func(string) string { return "" }}
		return app.Run(t.Context(), append(strings.Fields(line), "--output-dir="+dir))
	}
	if code := run("mint -f ../../examples/release --name demo --resource-group-name demo --sandbox", ""); code != exitDone {
		t.Fatalf("mint: exit code %d", code)
	}
	for _, typed := range []string{"y", "yes", "", "Demo", "demo"} {
		code := run("destroy", typed)
		if gone, agreed := !disk.Exists(filepath.Join(dir, "credmint-state")), typed == "demo"; gone != agreed || (code == exitDone) != agreed {
			t.Errorf("after %q: exit code %d, and the state is gone: %t", typed, code, gone)
		}
	}
}

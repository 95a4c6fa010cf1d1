package fleet_test

import (
	"io"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/creack/pty"

	"github.com/credmint/credmint/internal/testkit"
	"github.com/credmint/credmint/internal/testkit/clitest"
)

// onTerminal returns what a command prints on standard output.
func onTerminal(t *testing.T, w *clitest.World, columns uint16, args ...string) string {
	cmd := w.Command(clitest.DiskFault{}, args...)
	cmd.Stderr = io.Discard
	screen, err := pty.StartWithSize(cmd, &pty.Winsize{Rows: 24, Cols: columns})
	if err != nil {
		t.Skipf("cannot open a terminal: %v", err)
	}
	defer screen.Close()
	out, _ := io.ReadAll(screen) // A terminal that is closed ends with an error.
	_ = cmd.Wait()
	return strings.ReplaceAll(string(out), "\r\n", "\n")
}

func TestTablesFitTheTerminalAndKeepEveryWord(t *testing.T) {
	t.Parallel()
	w := clitest.New(t)
	w.Env["NO_COLOR"] = "1"
	input := []string{"-f", filepath.Join(testkit.Root(t), "examples", "release"), "--name", "demo", "--resource-group-name", clitest.Group}
	words := func(text string) []string { return slices.Sorted(strings.FieldsSeq(strings.ReplaceAll(text, ",", ""))) }
	// A grant that is too long for a line is shown as two, each with the target and the scope.
	split := regexp.MustCompile(`(?m)^( +(?:[-+?]|granted) [^:\n]+: )(.*)( \(.*\))\n( +(?:[-+?]|granted) [^:\n]+: )(.*)( \(.*\))$`)
	rejoin := func(text string) string {
		return split.ReplaceAllStringFunc(text, func(pair string) string {
			if m := split.FindStringSubmatch(pair); m[1] == m[4] && m[3] == m[6] {
				return m[1] + m[2] + ", " + m[5] + m[6]
			}
			return pair
		})
	}
	check := func(args ...string) {
		for _, columns := range []uint16{80, 120} {
			shown := onTerminal(t, w, columns, args...)
			for line := range strings.Lines(shown) {
				if len(line) > int(columns)+1 && !strings.Contains(line, "credmint ") && len(strings.Fields(line)) > 1 {
					t.Errorf("%v at %d columns: %s", args, columns, line)
				}
			}
			if piped := w.Run(args...).Stdout; !slices.Equal(words(rejoin(shown)), words(rejoin(piped))) {
				t.Errorf("%v at %d columns has other words:\n%s\n%s", args, columns, shown, piped)
			}
		}
	}
	check(append([]string{"plan"}, input...)...)
	w.Must(append([]string{"mint"}, input...)...)
	w.Must("rotate", "--all")
	for _, line := range []string{"status", "history", "retire --dry-run --assume-delivered", "destroy --dry-run", "--help", "mint --help", "rotate --help"} {
		check(strings.Fields(line)...)
	}
}

func TestAPlanHasColourOnlyOnATerminal(t *testing.T) {
	t.Parallel()
	w := clitest.New(t)
	w.Must("mint", "--name=demo", "--account-wide", "-f", w.Write("input.yaml", clitest.Request("shop/a", "is:Viewer")))
	plan := []string{"plan", "-f", w.Write("input.yaml", clitest.Request("shop/a", "is:Editor"))}
	if shown := onTerminal(t, w, 120, plan...); !regexp.MustCompile(`\x1b\[32m +\+ is: Editor.*\x1b\[0m\n\x1b\[31m +- is: Viewer`).MatchString(shown) {
		t.Errorf("no colour in %q", shown)
	}
	w.Must(plan...).Omits("\x1b")
	if w.Env["NO_COLOR"] = "1"; strings.Contains(onTerminal(t, w, 120, plan...), "\x1b") {
		t.Error("NO_COLOR is ignored")
	}
}

func TestARunWithNothingToDoStillNamesWhatItSkips(t *testing.T) {
	t.Parallel()
	w := clitest.New(t)
	acme := clitest.Issuer("shop/public", "acme: {}") + clitest.Certificate("shop/public", "public", "commonName: a")
	mint := []string{"mint", "--name=demo", "--account-wide", "-f", w.Write("input.yaml", requests+acme)}
	w.Must(mint...)
	w.Unchanged(func() {
		w.Must(mint...).Says("Nothing to do", "skipped Certificate shop/public").Omits("shop/web")
		w.Must("rotate").Says(`\ANothing to do.*\n\z`)
		w.Must(append(mint, "--verbose")...).Says("shop/web .*keep")
	})
}

func TestCompletionOffersTheInstallsSecrets(t *testing.T) {
	w := newSite(t)
	w.Env["CREDMINT_CONFIG"] = w.Write("site/credmint.yaml", basics)
	complete := func(line string) string {
		out := w.Must(append([]string{"__completeNoDesc"}, strings.Split(line, " ")...)...).Stdout
		return strings.Join(strings.Fields(strings.Split(out, ":")[0]), " ")
	}
	if got := complete("revoke "); got != "" {
		t.Errorf("with no state it offers %q", got)
	}
	w.Must("mint")
	for line, want := range map[string]string{
		"rotate --only ": "shop/root shop/uploader shop/web", "apply --only shop/w": "shop/web", "retire --only shop/u": "shop/uploader",
		"rotate --ca ": "shop/root", "revoke ": "shop/uploader shop/web", "revoke shop/web ": "shop/uploader", "revoke --output-dir absent ": "",
	} {
		if got := complete(line); got != want {
			t.Errorf("%q offers %q, want %q", line, got, want)
		}
	}
}

package main

import (
	"testing"

	"github.com/rogpeppe/go-internal/testscript"
)

func TestMain(m *testing.M) { testscript.Main(m, map[string]func(){"credmint": main}) }

// TestScripts runs credmint as a shell would. The scripts have no API key, so only the sandbox is in reach.
func TestScripts(t *testing.T) {
	testscript.Run(t, testscript.Params{
		Dir: "testdata/script", RequireExplicitExec: true,
		Setup: func(env *testscript.Env) error {
			env.Setenv("GORACE", "atexit_sleep_ms=0")
			return nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){"exits": exits},
	})
}

// exits is exec with an exact exit code: exits 2 credmint mint.
func exits(ts *testscript.TestScript, _ bool, args []string) {
	code := "exit status 0"
	if err := ts.Exec(args[1], args[2:]...); err != nil {
		code = err.Error()
	}
	if code != "exit status "+args[0] {
		ts.Fatalf("%s, want %s", code, args[0])
	}
}

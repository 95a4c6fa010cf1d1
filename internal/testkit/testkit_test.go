package testkit_test

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"testing"

	"github.com/credmint/credmint/internal/testkit"
)

// recorder notes how a test would have ended, without ending the real one.
type recorder struct {
	testing.TB
	outcome string
}

func (r *recorder) Skipf(format string, args ...any)  { r.end("skip: "+format, args...) }
func (r *recorder) Fatalf(format string, args ...any) { r.end("fail: "+format, args...) }

func (r *recorder) end(format string, args ...any) {
	r.outcome = fmt.Sprintf(format, args...)
	runtime.Goexit()
}

func outcome(t *testing.T, test func(testing.TB)) string {
	r := &recorder{TB: t}
	done := make(chan struct{})
	go func() {
		defer close(done)
		test(r)
	}()
	<-done
	return r.outcome
}

// setShort gives -short a value for the length of one test.
func setShort(t *testing.T, short bool) {
	set := func(value bool) {
		if err := flag.Set("test.short", strconv.FormatBool(value)); err != nil {
			t.Fatal(err)
		}
	}
	was := testing.Short()
	t.Cleanup(func() { set(was) })
	set(short)
}

func TestOnlyShortSkipsSlowTestsAndPrograms(t *testing.T) {
	for _, short := range []bool{true, false} {
		setShort(t, short)
		for _, test := range []func(testing.TB){testkit.Slow, func(t testing.TB) { testkit.Program(t, "sh") }} {
			if got := outcome(t, test); strings.HasPrefix(got, "skip: ") != short {
				t.Errorf("-short=%t: got %q", short, got)
			}
		}
	}
}

func TestProgramIsFoundOnPath(t *testing.T) {
	setShort(t, false)
	want := filepath.Join(t.TempDir(), "tool")
	if err := os.WriteFile(want, nil, 0o700); err != nil {
		t.Fatal(err)
	}
	t.Setenv("PATH", filepath.Dir(want))
	if got := testkit.Program(t, "tool"); got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestMissingProgramFailsOnlyInCI(t *testing.T) {
	setShort(t, false)
	for ci, want := range map[string]string{"": "skip: absent-tool", "true": "fail: absent-tool"} {
		t.Setenv("CI", ci)
		got := outcome(t, func(t testing.TB) { testkit.Program(t, "absent-tool") })
		if !strings.HasPrefix(got, want) {
			t.Errorf("CI=%s: got %q, want %q", ci, got, want)
		}
	}
}

func TestMissingSharedPathSkipsEvenInCI(t *testing.T) {
	t.Setenv("CI", "true")
	got := outcome(t, func(t testing.TB) { testkit.Shared(t, "absent", "file") })
	if !strings.HasPrefix(got, "skip: ") {
		t.Errorf("got %q, want a skip", got)
	}
}

func TestRootSurvivesAChangeOfDirectory(t *testing.T) {
	t.Chdir(t.TempDir())
	if _, err := os.Stat(filepath.Join(testkit.Root(t), "internal", "testkit")); err != nil {
		t.Error(err)
	}
}

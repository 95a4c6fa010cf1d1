// Package clitest runs credmint's command line as a user would: in a folder of
// its own, against a simulated IAM account that IBM's SDKs reach over HTTP.
// Every run's output is searched for the secrets minted so far.
package clitest

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/credmint/credmint/internal/assess"
	"github.com/credmint/credmint/internal/cli"
	"github.com/credmint/credmint/internal/lists"
	"github.com/credmint/credmint/internal/testkit/bucket"
	"github.com/credmint/credmint/pkg/ibmcloud/sandbox"
	"github.com/credmint/credmint/pkg/manifests"
	"github.com/credmint/credmint/pkg/mint"
)

// TB is the part of testing.TB that a property test has too.
type TB interface {
	Helper()
	Errorf(format string, args ...any)
	Fatalf(format string, args ...any)
	Cleanup(func())
}

// World is a user's folder, environment, clock and account.
type World struct {
	T TB
	// Dir holds the input files. Out, inside it, is given to every run as --output-dir.
	Dir, Out string
	// NamesOwnFolders leaves that flag out.
	NamesOwnFolders bool
	// Env is the whole environment. It starts with the simulator's endpoints and admin key.
	Env map[string]string
	IAM *sandbox.IAM
	// Bucket is set by UseBucket.
	Bucket *bucket.Bucket
	// Ahead moves credmint's clock.
	Ahead time.Duration
	// Backoff and Timeout pace the IAM client.
	Backoff, Timeout time.Duration
	// BeforeDiskStep may fail any change to a file that Run makes.
	BeforeDiskStep func(step, path string) error
	// Stdin is given to the next run only.
	Stdin string

	stoppedAt time.Time
	secrets   map[string]bool
	outputs   []string
}

// Group and GroupID are the one resource group that the account starts with.
const (
	Group   = "prod"
	GroupID = "rg-0001"
)

// New returns a world with a well-behaved account.
func New(t TB) *World { return NewWith(t, sandbox.Options{}) }

// NewWith returns a world whose account behaves as the options say.
func NewWith(t TB, options sandbox.Options) *World {
	t.Helper()
	iam := sandbox.New(options)
	iam.Edit(func(a *sandbox.Account) { a.Groups = append(a.Groups, sandbox.Group{ID: GroupID, Name: Group}) })
	server := httptest.NewServer(iam)
	t.Cleanup(func() {
		server.CloseClientConnections()
		server.Close()
	})
	w := &World{T: t, IAM: iam, Backoff: time.Millisecond, Timeout: 30 * time.Second, Env: map[string]string{
		"IC_API_KEY": iam.AdminKey(), "IBMCLOUD_IAM_API_ENDPOINT": server.URL, "IBMCLOUD_RESOURCE_MANAGEMENT_API_ENDPOINT": server.URL,
	}}
	dir, err := os.MkdirTemp("", "credmint-test-")
	w.Check(err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	w.Dir, w.Out, w.secrets = dir, filepath.Join(dir, "out"), map[string]bool{iam.AdminKey(): true}
	return w
}

// Check fails the test on an error.
func (w *World) Check(err error) {
	if w.T.Helper(); err != nil {
		w.T.Fatalf("%v", err)
	}
}

// Now is credmint's time.
func (w *World) Now() time.Time { return cmp.Or(w.stoppedAt, time.Now()).Add(w.Ahead) }

// Write puts a file in Dir, and returns its path.
func (w *World) Write(name, content string) string {
	w.T.Helper()
	path := filepath.Join(w.Dir, name)
	w.Check(os.MkdirAll(filepath.Dir(path), 0o755))
	w.Check(os.WriteFile(path, []byte(content), 0o600))
	return path
}

// Result is how a run ended. Code is -1 for a process that was killed.
type Result struct {
	t              TB
	args           []string
	Code           int
	Stdout, Stderr string
}

func (r Result) String() string {
	return "credmint " + strings.Join(r.args, " ") + "\n" + r.Stdout + r.Stderr
}

func (w *World) arguments(args []string) []string {
	if w.NamesOwnFolders {
		return args
	}
	if w.Bucket != nil {
		args = append(w.Bucket.Flags(), args...)
	}
	// A later --output-dir wins.
	return append([]string{"--output-dir", w.Out}, args...)
}

// Run runs a command line in this process. Paths in it must be absolute.
func (w *World) Run(args ...string) Result {
	w.T.Helper()
	var stdout, stderr bytes.Buffer
	app := cli.App{
		Stdin: strings.NewReader(w.Stdin), Stdout: &stdout, Stderr: &stderr, Getenv: func(name string) string { return w.Env[name] },
		Version: "test", Now: w.Now, Backoff: w.Backoff, Timeout: w.Timeout, BeforeDiskStep: w.BeforeDiskStep,
	}
	w.Stdin = ""
	code := app.Run(context.Background(), w.arguments(args))
	return w.finished(Result{w.T, args, code, stdout.String(), stderr.String()})
}

// Must is Run for a command that has to succeed.
func (w *World) Must(args ...string) Result {
	w.T.Helper()
	return w.Run(args...).Exits(0)
}

// Exits ends the test unless the run had this exit code.
func (r Result) Exits(code int) Result {
	if r.t.Helper(); r.Code != code {
		r.t.Fatalf("exit code %d, want %d: %s", r.Code, code, r)
	}
	return r
}

// Done ends the test unless the run did its work, whether or not something then needs a person.
func (r Result) Done() Result {
	r.t.Helper()
	if r.Code == 3 {
		return r
	}
	return r.Exits(0)
}

// Says fails the test unless the output, on either stream, matches each pattern.
// It is for where the wording is the subject, or nothing else tells two refusals apart; expect.go has the other checks.
func (r Result) Says(patterns ...string) Result {
	r.t.Helper()
	for _, pattern := range patterns {
		if !regexp.MustCompile("(?m)" + pattern).MatchString(r.Stdout + r.Stderr) {
			r.t.Errorf("no match for %q: %s", pattern, r)
		}
	}
	return r
}

// Omits fails the test if the output matches any of the patterns.
func (r Result) Omits(patterns ...string) Result {
	r.t.Helper()
	for _, pattern := range patterns {
		if regexp.MustCompile("(?m)" + pattern).MatchString(r.Stdout + r.Stderr) {
			r.t.Errorf("unwanted match for %q: %s", pattern, r)
		}
	}
	return r
}

// Report is what --json prints.
type Report struct {
	mint.Report
	Command string             `json:"command"`
	Errors  manifests.Problems `json:"errors"`
}

// Report parses the output of a run with --json.
func (r Result) Report() (report Report) {
	r.t.Helper()
	decoder := json.NewDecoder(strings.NewReader(r.Stdout))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&report); err != nil {
		r.t.Fatalf("%v: %s", err, r)
	}
	return report
}

// Step is a credential's line in the report, or the zero Step.
func (r Report) Step(name string) mint.Step {
	for _, step := range r.Credentials {
		if step.Name == name {
			return *step
		}
	}
	return mint.Step{}
}

// Reasons lists, once each and sorted, those of the conditions that need this actor.
func (r Report) Reasons(needs mint.Actor) []mint.Reason {
	conditions := lists.Filter(r.Conditions, func(c mint.Condition) bool { return c.Needs == needs })
	return lists.Distinct(lists.Map(conditions, func(c mint.Condition) mint.Reason { return c.Reason }))
}

// Needs ends the test unless a run with --json exited 3, for exactly these reasons that need a person.
func (r Result) Needs(reasons ...mint.Reason) Result {
	r.t.Helper()
	if got := r.Exits(3).Report().Reasons(assess.Person); !slices.Equal(got, lists.Distinct(reasons)) {
		r.t.Fatalf("a person is needed for %v, want %v: %s", got, reasons, r)
	}
	return r
}

// Unreachable is a HOST:PORT on loopback that refuses connections. The test holds the port, so no other server can be there.
func Unreachable(t TB) string {
	t.Helper()
	socket, err := syscall.Socket(syscall.AF_INET, syscall.SOCK_STREAM, 0)
	if err != nil {
		t.Fatalf("%v", err)
	}
	syscall.CloseOnExec(socket)
	t.Cleanup(func() { _ = syscall.Close(socket) })
	err = syscall.Bind(socket, &syscall.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}})
	bound, nameErr := syscall.Getsockname(socket)
	if err := cmp.Or(err, nameErr); err != nil {
		t.Fatalf("%v", err)
	}
	return "127.0.0.1:" + strconv.Itoa(bound.(*syscall.SockaddrInet4).Port)
}

package store

import (
	"errors"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	testbucket "github.com/credmint/credmint/internal/testkit/bucket"
)

func TestALeaseEndsWithItsTerm(t *testing.T) {
	held := header{Lease: &claim{Seconds: 60}}
	for _, c := range []struct {
		header header
		age    time.Duration
		free   bool
	}{{header{}, -time.Second, true}, {held, -time.Hour, false}, {held, 59 * time.Second, false}, {held, time.Minute, true}} {
		if got := c.header.isFree(c.age); got != c.free {
			t.Errorf("%+v after %s: free is %v", c.header.Lease, c.age, got)
		}
	}
}

func TestPackingKeepsEveryFileWithinTheLimit(t *testing.T) {
	files := map[string][]byte{installFile: []byte("a"), "records/" + strings.Repeat("n", 200): []byte("b"), catalogFile: {}}
	packed, err := pack(files)
	must(t, err)
	got, err := unpack(packed)
	if diff := cmp.Diff(files, got); err != nil || diff != "" {
		t.Errorf("%v: %s", err, diff)
	}
	if _, err := pack(map[string][]byte{"a": make([]byte, largestState), "b": {0}}); !errors.Is(err, errTooLarge) {
		t.Errorf("too large a state: got %v", err)
	}
	packed, err = pack(map[string][]byte{"../outside": {0}})
	must(t, err)
	if _, err := unpack(packed); err == nil {
		t.Error("a name outside the state was taken")
	}
}

func must(t *testing.T, err error) {
	if t.Helper(); err != nil {
		t.Fatal(err)
	}
}

// holding returns a run that has written to the bucket, and so has its lease.
func holding(t *testing.T, at *testbucket.Bucket, term time.Duration) *bucket {
	t.Helper()
	b, err := openBucket(t.Context(), at.URL, Options{Lock: true, S3: at.Config(), term: term})
	must(t, err)
	t.Cleanup(b.unlock)
	must(t, b.write(installFile, []byte("first")))
	must(t, b.sync())
	return b
}

func stateIn(t *testing.T, at *testbucket.Bucket) (h header, install string) {
	t.Helper()
	h, archive, err := decodeHeader(at.Object())
	must(t, err)
	files, err := unpack(archive)
	must(t, err)
	return h, string(files[installFile])
}

func TestTheLease(t *testing.T) {
	testbucket.Shared(t)
	for name, test := range map[string]func(*testing.T, *testbucket.Bucket){
		"is renewed while the run waits, with nothing that is not synced": func(t *testing.T, at *testbucket.Bucket) {
			b := holding(t, at, time.Second)
			must(t, b.write(installFile, []byte("second")))
			renewed := make(chan struct{})
			at.Intercept(func(r testbucket.Request) testbucket.Fault {
				if r.Write == 3 {
					close(renewed)
				}
				return testbucket.Fault{}
			})
			<-renewed
			if h, install := stateIn(t, at); h.Serial < 3 || h.Lease == nil || install != "first" {
				t.Errorf("the object has %+v and %q", h, install)
			}
		},
		"of a dead run ends by itself": func(t *testing.T, at *testbucket.Bucket) {
			dead := holding(t, at, time.Second)
			dead.sending.Lock()
			next := holding(t, at, time.Hour)
			dead.sending.Unlock()
			must(t, dead.write(installFile, []byte("late")))
			if err := dead.sync(); !errors.Is(err, errLeaseLost) || !errors.Is(dead.confirm(), errLeaseLost) {
				t.Errorf("the first run got %v", err)
			}
			dead.unlock()
			if h, install := stateIn(t, at); h.Writer != next.lease.id || h.Lease == nil || install != "first" {
				t.Errorf("the object has %+v and %q", h, install)
			}
		},
		"is renewed before a change once half of it has gone": func(t *testing.T, at *testbucket.Bucket) {
			b := holding(t, at, time.Hour)
			for _, c := range []struct {
				passed time.Duration
				serial int
			}{{0, 1}, {31 * time.Minute, 2}} {
				b.lease.renewed = b.lease.renewed.Add(-c.passed)
				must(t, b.confirm())
				if h, _ := stateIn(t, at); h.Serial != c.serial {
					t.Errorf("after %s there are %d writes, want %d", c.passed, h.Serial, c.serial)
				}
			}
		},
		"is not confirmed by a reply that has taken too long": func(t *testing.T, at *testbucket.Bucket) {
			b, err := openBucket(t.Context(), at.URL, Options{Lock: true, S3: at.Config(), term: time.Nanosecond})
			must(t, err)
			if err := b.lease.confirm(t.Context(), nil, time.Now()); err == nil || !strings.Contains(err.Error(), "too slow") {
				t.Errorf("got %v", err)
			}
		},
		"outlasts a renewal that was stored while the server seemed down": func(t *testing.T, at *testbucket.Bucket) {
			b := holding(t, at, time.Hour)
			at.Intercept(func(r testbucket.Request) testbucket.Fault {
				return testbucket.Fault{Status: http.StatusBadGateway, CarryOut: r.Write == 1}
			})
			if b.lease.write(t.Context(), b.archive) == nil {
				t.Fatal("the renewal got through")
			}
			at.Intercept(nil)
			must(t, b.write(installFile, []byte("second")))
			must(t, b.sync())
			if _, install := stateIn(t, at); install != "second" {
				t.Errorf("the object has %q", install)
			}
		},
		"is given up with the last state that fitted": func(t *testing.T, at *testbucket.Bucket) {
			b := holding(t, at, time.Hour)
			must(t, b.write(installFile, make([]byte, largestState+1)))
			if err := b.sync(); err == nil || !strings.Contains(err.Error(), "at most 128 MiB") || b.confirm() == nil {
				t.Errorf("got %v", err)
			}
			b.unlock()
			if h, install := stateIn(t, at); h.Lease != nil || install != "first" {
				t.Errorf("the object has %+v and %.10q", h, install)
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, testbucket.New(t))
		})
	}
}

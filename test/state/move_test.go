package state_test

import (
	"fmt"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/credmint/credmint/internal/testkit/bucket"
	"github.com/credmint/credmint/internal/testkit/clitest"
)

func at(place string, line ...string) []string {
	return append(slices.Clone(line), "--state-dir", place)
}

func TestTheStateMovesToABucketAndBack(t *testing.T) {
	w, mint := inBucket(t)
	folder, url := w.StateDir(), w.Bucket.URL
	w.Must(at(folder, mint...)...)
	w.Must(at(folder, roll...)...)
	w.Must(at(folder, switchCA...)...)
	w.Must(at(folder, retire...)...)
	w.Write("out/credmint-state/notes.txt", "someone's")
	before, identity := w.Files(), w.Env["CREDMINT_AGE_IDENTITY"]

	delete(w.Env, "CREDMINT_AGE_IDENTITY")
	w.Unchanged(func() { w.Must(at(folder, "move-state", url, "--dry-run", "--json")...).Does("create", url) })
	w.Must(at(folder, "move-state", url)...).Names("--state-dir " + url)
	w.Env["CREDMINT_AGE_IDENTITY"] = identity
	objectHoldsNoSecret(w)
	for path := range w.Files() {
		if strings.HasSuffix(path, ".record") {
			t.Errorf("%s was left behind", path)
		}
	}
	w.Unchanged(func() {
		w.Idle(at(folder, "move-state", url)...)
		w.Run(at(folder, "move-state", url+"-2")...).Exits(2).Blames(url)
		for _, line := range [][]string{mint, {"status"}, {"destroy", "--yes"}} {
			w.Run(at(folder, line...)...).Exits(2).Blames(url)
		}
		w.Idle(mint...)
		w.Must("verify")
	})

	w.Must("move-state", folder)
	if diff := cmp.Diff(before, w.Files()); diff != "" {
		t.Errorf("the files differ after both moves:\n%.3000s", diff)
	}
	w.Run(mint...).Exits(2).Blames(folder)

	// A run in the bucket has named the output folder, and that is remembered in any folder.
	w.Must(at(folder, "move-state", url)...)
	w.Must("rotate", "--all")
	elsewhere := filepath.Join(w.Dir, "safe", "state")
	w.Must("move-state", elsewhere)
	w.Must(at(elsewhere, "verify")...)
	w.NamesOwnFolders = true
	w.Run(at(elsewhere, "rotate")...).Exits(2).Blames(w.Out + ",")
}

func TestAMoveOverwritesNothingAndTakesNoClearKey(t *testing.T) {
	w, mint := inBucket(t)
	folder, url := w.StateDir(), w.Bucket.URL
	refused := func(from, to, says string) {
		t.Helper()
		w.Unchanged(func() { w.Run(at(from, "move-state", to)...).Exits(2).Says(says) })
	}
	refused(folder, url, "there is no state in")
	recipients := w.Env["CREDMINT_AGE_RECIPIENTS"]
	delete(w.Env, "CREDMINT_AGE_RECIPIENTS")
	w.Must(at(folder, mint...)...)
	refused(folder, url, "must be encrypted(?s:.*)rekey")
	w.Env["CREDMINT_AGE_RECIPIENTS"] = recipients
	// This one records the recipients, and encrypts no record.
	w.Start(clitest.DiskFault{N: 3, Kill: true}, at(folder, "rekey")...).Wait().Exits(-1)
	refused(folder, url, "must be encrypted")
	w.Must(at(folder, "rekey")...)

	refused(folder, filepath.Join(w.Dir, "other"), "mv moves a folder")
	refused(folder, "", "needs a destination")
	refused(folder, "s3://"+w.Bucket.Name, "s3://BUCKET/NAME")
	w.Must("mint", "-f", w.Write("other.yaml", clitest.CA("other/root", "")), "--output-dir", t.TempDir())
	refused(folder, url, "holds a state already")
	refused(url, folder, "holds a state already")
	refused(url, url, "needs two places")
	refused(url, w.Dir, "needs a folder of its own")
	refused(url, filepath.Join(w.Out, "manifests", "state"), "goes to the cluster")

	// A destination that takes no write leaves the state where it is.
	w.Bucket.Intercept(func(r bucket.Request) bucket.Fault {
		if r.Write > 0 {
			return bucket.Fault{Status: http.StatusForbidden}
		}
		return bucket.Fault{}
	})
	w.Unchanged(func() { w.Run(at(folder, "move-state", "s3://"+w.Bucket.Name+"/new/state")...).Exits(1).Names("403") })
	w.Must(at(folder, "verify")...)
}

func TestAMoveCanBeKilledAtEveryWrite(t *testing.T) {
	bucket.Shared(t)
	t.Parallel()
	for _, direction := range []string{"in", "out"} {
		t.Run(direction, func(t *testing.T) {
			t.Parallel()
			n := int64(0)
			for killed := true; killed && !t.Failed(); {
				n++
				t.Run(fmt.Sprint(n), func(t *testing.T) { killed = killMove(t, direction == "in", n) })
			}
			if n < 6 {
				t.Errorf("only %d steps were found", n-1)
			}
		})
	}
}

func killMove(t *testing.T, intoBucket bool, n int64) (killed bool) {
	w := clitest.New(t)
	w.UseBucket(bucket.New(t))
	from, to := w.Bucket.URL, w.StateDir()
	if intoBucket {
		from, to = to, from
	}
	w.Must(at(from, mintLine(w, clitest.CA("shop/root", ""))...)...)
	move := at(from, "move-state", to)
	killed = w.Start(clitest.DiskFault{N: n, Kill: true}, move...).Wait().Code == -1
	w.Bucket.ExpireLease()

	// Whichever place works is put to use, and nothing of that may be lost.
	usable := 0
	for _, place := range []string{from, to} {
		if result := w.Run(at(place, "rotate", "--ca", "shop/root")...); result.Code == 0 {
			usable++
		} else {
			result.Exits(2).Says("there is no state|was cut short|has moved to")
		}
	}
	if usable > 1 {
		t.Error("both places can be used")
	}
	w.Must(move...)
	w.Must(at(to, "verify")...)
	if runs := w.Must(at(to, "history", "--json")...).Report().History; len(runs) != 1+usable {
		t.Errorf("the history has %d runs, want %d", len(runs), 1+usable)
	}
	w.Run(at(from, "status")...).Exits(2).Says("has moved to")
	return killed
}

func TestAnEarlierFormatMovesToABucket(t *testing.T) {
	bucket.Shared(t)
	t.Parallel()
	for version := range frozen {
		w := thawInUse(t, version, "encrypted")
		w.UseBucket(bucket.New(t))
		w.Must(at(w.StateDir(), "move-state", w.Bucket.URL)...)
		if got := formats(w); len(got) != 1 || got["install.json"] != "3" {
			t.Errorf("%s: the folder has %v, want only a note that earlier releases refuse", version, got)
		}
		w.Must("mint", "-f", filepath.Join("testdata", version, "input.yaml"), "--json").DoesNot("create", "renew")
		w.Must(switchCA...)
		w.Must(retire...)
		w.Must("verify")
	}
}

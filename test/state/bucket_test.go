package state_test

import (
	"bytes"
	"compress/gzip"
	"io"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/credmint/credmint/internal/testkit/bucket"
	"github.com/credmint/credmint/internal/testkit/clitest"
)

// inBucket returns a world with an empty bucket, and the command line that mints everything there. It makes the test parallel.
func inBucket(t *testing.T) (*clitest.World, []string) {
	t.Helper()
	bucket.Shared(t)
	t.Parallel()
	w := clitest.New(t)
	w.UseBucket(bucket.New(t))
	return w, mintLine(w, everything)
}

// objectHoldsNoSecret looks inside the archive, as the manual says that anyone can.
func objectHoldsNoSecret(w *clitest.World) {
	w.T.Helper()
	if object := w.Bucket.Object(); object != nil {
		_, archive, _ := bytes.Cut(object, []byte("\n"))
		reader, err := gzip.NewReader(bytes.NewReader(archive))
		w.Check(err)
		content, err := io.ReadAll(reader)
		w.Check(err)
		holdsNoSecret(w, w.Bucket.URL, string(content))
	}
}

func TestAnInstallLivesInABucket(t *testing.T) {
	w, mint := inBucket(t)
	w.Unchanged(func() { w.Must(append(mint, "--dry-run")...) })
	w.Must(mint...).Says("versioning")
	w.KeysWork()
	objectHoldsNoSecret(w)
	for path := range w.Files() {
		if strings.Contains(path, "state") || strings.Contains(path, "s3:") {
			t.Errorf("%s is on the disk", path)
		}
	}

	first := w.APIKey("shop/uploader")
	w.Must("rotate", "--all").Names("credmint apply", "--state-dir "+w.Bucket.URL+" --s3-endpoint "+w.Bucket.Endpoint)
	w.Must(retire...)
	if w.KeysWork(); w.Works(first) {
		t.Error("the old key still works")
	}
	historyIsWhole(w)

	w.Must("destroy", "--yes")
	w.Run("status").Exits(2).Blames(w.Bucket.URL, "--state-dir")
	w.Unchanged(func() { w.Must("destroy", "--name", "demo", "--yes") })
	w.Must(mint...)
	w.Must("verify")
}

func TestAnIdleRunOnlyReadsTheBucket(t *testing.T) {
	w, mint := inBucket(t)
	w.Must(mint...)
	var writes atomic.Int64
	w.Bucket.Intercept(func(r bucket.Request) bucket.Fault {
		if r.Method != http.MethodGet {
			writes.Add(1)
		}
		return bucket.Fault{}
	})
	key := w.APIKey("shop/uploader")
	for _, line := range [][]string{mint, {"rotate"}, retire, {"rekey"}, {"status"}, {"verify"}} {
		w.Must(line...)
	}
	// A scheduled job starts with an empty folder each time, which it may name or be in.
	w.Out = t.TempDir()
	w.Must(mint...).NoWarning()
	w.NamesOwnFolders, w.Dir = true, t.TempDir()
	w.Out = w.Dir
	w.Start(clitest.DiskFault{}, append(w.Bucket.Flags(), "rotate")...).Wait().Exits(0).NoWarning()
	if writes.Load() > 0 || w.APIKey("shop/uploader") != key {
		t.Errorf("the runs sent %d writes, or changed the key", writes.Load())
	}

	w.Dir = filepath.Dir(w.Write("home/notes.txt", ""))
	w.Start(clitest.DiskFault{}, append(w.Bucket.Flags(), "rotate")...).Wait().Exits(2).Says("never been this install's output folder")
}

func TestASandboxKeepsItsAccountInTheBucket(t *testing.T) {
	w, mint := inBucket(t)
	delete(w.Env, "IC_API_KEY")
	w.Must(append(mint, "--sandbox")...)
	w.Must("rotate", "--all")
	w.Must(retire...)
	w.Unchanged(func() {
		w.Idle(mint...)
		w.Must("verify")
	})
}

func TestBadBucketSettingsChangeNothing(t *testing.T) {
	w, mint := inBucket(t)
	env := w.Env
	for _, c := range []struct {
		flags      []string
		unset, set string
		code       int
		says       string
	}{
		{unset: "CREDMINT_AGE_RECIPIENTS", code: 2, says: "must be encrypted(?s:.*)--age-recipient"},
		{unset: "CREDMINT_AGE_RECIPIENTS", flags: []string{"--dry-run"}, code: 2, says: "must be encrypted"},
		{unset: "AWS_SECRET_ACCESS_KEY", code: 2, says: "one half"},
		{unset: "AWS_SECRET_ACCESS_KEY AWS_ACCESS_KEY_ID", code: 2, says: "an IAM login goes only to IBM"},
		{set: "AWS_SECRET_ACCESS_KEY", code: 1, says: "403(?s:.*)check AWS_ACCESS_KEY_ID"},
		{flags: []string{"--state-dir", "s3://no-such-bucket/demo"}, code: 1, says: "credmint makes no bucket"},
		{flags: []string{"--state-dir", "s3://" + w.Bucket.Name}, code: 2, says: "s3://BUCKET/NAME"},
		{flags: []string{"--state-dir", "cos://" + w.Bucket.Name + "/demo"}, code: 2, says: "s3://BUCKET/NAME"},
		{flags: []string{"--output-dir", w.Bucket.URL}, code: 2, says: "takes a folder"},
		{flags: []string{"--lock-timeout", "soon"}, code: 2, says: "write a duration"},
	} {
		w.Env = maps.Clone(env)
		for name := range strings.FieldsSeq(c.unset) {
			delete(w.Env, name)
		}
		if c.set != "" {
			w.Env[c.set] = "not-the-right-value"
		}
		w.Unchanged(func() { w.Run(slices.Concat(mint, c.flags)...).Exits(c.code).Says(c.says) })
	}
	w.Env, w.NamesOwnFolders = env, true
	w.Run("status", "--state-dir", w.Bucket.URL).Exits(2).Blames("--s3-endpoint")
}

func TestAServerThatIgnoresAConditionIsRefused(t *testing.T) {
	w, mint := inBucket(t)
	refuses := func(line ...string) {
		for _, header := range []string{"If-None-Match", "If-Match"} {
			w.Bucket.Intercept(func(bucket.Request) bucket.Fault { return bucket.Fault{Ignore: header} })
			w.Unchanged(func() { w.Run(line...).Exits(1).Blames(header) })
		}
		w.Bucket.Intercept(nil)
	}
	refuses(mint...)
	w.Must(mint...)
	refuses("rotate", "--all")
}

func TestAnObjectThatIsNoSoundStateIsLeftAlone(t *testing.T) {
	w, mint := inBucket(t)
	w.Must(mint...)
	sound := string(w.Bucket.Object())
	for content, says := range map[string]string{
		"":                     "is not a credmint state",
		"someone's notes\n":    "is not a credmint state",
		sound[:len(sound)-4]:   "is damaged(?s:.*)restore an earlier version",
		`{"credmintState": 2}`: "newer credmint",
	} {
		w.Bucket.Replace(content)
		w.Unchanged(func() {
			w.Run(mint...).Exits(1).Says(says)
			w.Run("destroy", "--name", "demo", "--yes").Exits(1).Says(says)
		})
	}
	w.Bucket.Replace(sound)
	w.Must("verify")
}

func TestAConfigFileAndStatusTakeBuckets(t *testing.T) {
	w, mint := inBucket(t)
	w.Must(mint...)
	other := "s3://" + w.Bucket.Name + "/teams/other"
	config := w.Write("other/credmint.yaml", "state-dir: "+other+"\ns3-endpoint: "+w.Bucket.Endpoint+"\nlock-timeout: 5m\noutput-dir: out\nname: other\n")
	w.NamesOwnFolders = true
	w.Must("mint", "--config", config, "-f", w.Write("pki.yaml", clitest.CA("shop/root", "")))
	if _, err := os.Stat(filepath.Join(w.Dir, "other", "s3:")); err == nil {
		t.Error("the URL was taken for a folder")
	}

	w.Env = w.Bucket.Env()
	w.Must("status", w.Bucket.URL, other, "--config", config).Says(w.Bucket.URL+" +demo +ok", other+" +other +ok")
	w.Run("status", other, other+"-lost", "--s3-endpoint", w.Bucket.Endpoint).Exits(1).Says(other+" +other +ok", "there is no state in "+other+"-lost")
}

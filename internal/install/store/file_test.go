package store

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/internal/testkit"
)

// FuzzDecodeFile gives each body a true checksum, so that the fuzzer gets past it.
func FuzzDecodeFile(f *testing.F) {
	frozen, err := filepath.Glob(filepath.Join(testkit.Root(f), "test/state/testdata/v1/*/credmint-state/records/shop_*.json"))
	if err != nil || len(frozen) == 0 {
		f.Fatalf("no frozen records: %v", err)
	}
	for _, path := range frozen {
		data, err := os.ReadFile(path)
		if err != nil {
			f.Fatal(err)
		}
		_, body, _ := bytes.Cut(data, []byte("\n"))
		f.Add(body)
	}
	for _, body := range []string{
		`"record": {"secret": "a/b", "kind": "CA"}}`,
		`"record": {"secret": "a/b", "kind": "CA", "tls": {"current": {}}}}`,
		`"record": {"secret": "a/b", "kind": "IBM API key"}}`,
		`"record": {"secret": "a/b", "kind": "copy", "copies": [{"file": "../x"}]}}`,
		`"catalog": {"objects": [{"file": "/etc/x"}]}}`,
		`"record": {"secret": "a/b", "kind": "copy"}, "catalog": {"objects": [{"file": "../x"}]}}`,
		`"install": {"id": "x", "handovers": [{"from": "a/b", "copy": {"file": "../x"}}]}}`,
		`"record": null}`,
	} {
		f.Add([]byte(body))
	}
	f.Fuzz(func(t *testing.T, body []byte) {
		file, _, err := decodeFile(fmt.Appendf(nil, "{\"version\": 1, \"sha256\": \"%x\",\n%s", sha256.Sum256(body), body))
		if err != nil {
			return
		}
		var names []string
		if record := file.Record; record != nil {
			if record.TLS != nil && len(record.TLS.Current.Certificates) == 0 || record.Kind == install.KindAPIKey && record.IBM == nil {
				t.Fatalf("accepted a record that lacks its substance: %s", body)
			}
			for _, c := range record.Copies {
				names = append(names, c.File)
			}
		}
		if file.Install != nil {
			for _, h := range file.Install.Takeovers {
				names = append(names, h.Copy.File)
			}
		}
		if file.Catalog != nil {
			for _, object := range file.Catalog.Objects {
				names = append(names, object.File)
			}
		}
		for _, name := range names {
			if filepath.Dir(filepath.Join("manifests", name)) != "manifests" {
				t.Fatalf("accepted the file name %q", name)
			}
		}
		encoded, _, err := file.encode()
		if err != nil || file.Record == nil {
			return
		}
		if _, _, err := decodeFile(encoded); err != nil {
			t.Fatalf("what was read cannot be read again once written: %v", err)
		}
	})
}

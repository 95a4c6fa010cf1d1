package pki_test

import (
	"io/fs"
	"os"
	"path/filepath"
	"testing"

	"github.com/credmint/credmint/internal/assess"
)

// merge runs each side on the present state, and then keeps the files that either has added or changed, as git does.
func (w world) merge(theirs, ours func()) {
	w.t.Helper()
	base, other := filepath.Join(w.t.TempDir(), "base"), filepath.Join(w.t.TempDir(), "theirs")
	w.Check(os.CopyFS(base, os.DirFS(w.Out)))
	theirs()
	w.Check(os.Rename(w.Out, other))
	w.Check(os.CopyFS(w.Out, os.DirFS(base)))
	ours()
	w.Check(fs.WalkDir(os.DirFS(other), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		text := read(w.t, other, name)
		if was, _ := os.ReadFile(filepath.Join(base, name)); string(was) == text {
			return nil
		}
		return os.WriteFile(filepath.Join(w.Out, name), []byte(text), 0o600)
	}))
}

func TestStatusFindsASecretThatAMergeLeftBehind(t *testing.T) {
	t.Parallel()
	namespace := "---\n{apiVersion: v1, kind: Namespace, metadata: {name: a}}\n"
	type merged struct {
		theirs      []string
		added, lags string
	}
	each(t, map[string]merged{
		"a leaf's roots":           {roll("shop/root"), leaf("late", "root"), "shop/late"},
		"a leaf's intermediate":    {[]string{"rotate", "--only", "shop/mid"}, leaf("late", "mid"), "shop/late"},
		"a leaf's revocation list": {[]string{"revoke", "shop/web", "--yes"}, leaf("late", "root"), "shop/late"},
		"a Bundle":                 {roll("shop/root"), bundle("{secret: {name: root, key: tls.crt}}", "configMap: {key: ca.pem}"), "ConfigMap/roots"},
	}, func(w world, c merged) {
		input := withCRL(root) + ca("shop/mid", "root") + leaf("web", "root") + namespace
		w.mint(input, inShop)
		w.merge(func() { w.Must(c.theirs...) }, func() {
			w.mint(input+c.added, inShop)
			w.Unchanged(func() { w.mint(input+c.added, inShop); w.Must("status") })
		})
		w.Run("status", "--json").Exits(3).Has(assess.OutOfStep, ": "+c.lags+"\n", "credmint rotate")
		w.Run("verify", "--json").Exits(3).Has(assess.OutOfStep).Finds(c.lags)
		w.Must("rotate")
		w.Unchanged(func() { w.Must("status"); w.Must("verify"); w.Must("rotate"); w.mint(input+c.added, inShop) })
	})
}

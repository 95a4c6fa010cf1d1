package iam_test

import (
	"path/filepath"
	"testing"
	"time"

	"github.com/credmint/credmint/internal/assess"
	"github.com/credmint/credmint/pkg/ibmcloud/sandbox"
)

func TestKeysThatAreNeverRetiredNeedAPerson(t *testing.T) {
	t.Parallel()
	for name, neglect := range map[string]func(world){
		"a second superseded key": func(w world) { w.Run(with(rotateAll, "--json")...).Needs(assess.KeysNotRetired) },
		"one superseded for a week": func(w world) {
			w.Ahead = 6 * 24 * time.Hour
			w.Must("status")
			w.Ahead = 8 * 24 * time.Hour
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w, mint := minted(t)
			first := w.APIKey(uploader)
			w.Must(rotateAll...)
			w.Must("status")
			neglect(w)
			for _, line := range [][]string{{"status"}, {"verify"}, {"rotate"}, mint} {
				w.Run(with(line, "--json")...).Needs(assess.KeysNotRetired)
			}
			if !w.Works(first) {
				t.Error("the first key is revoked, and nobody has run retire")
			}
			w.Must(retire...)
			w.settled(shopGrants, 2)
			w.Must("status")
		})
	}
}

func TestAKeyIsDueBeforeTheDateThatAPersonHasGivenIt(t *testing.T) {
	t.Parallel()
	w, _ := minted(t)
	expiring, other := w.APIKey(uploader), w.APIKey(scaler)
	w.editKey(expiring, func(key *sandbox.Key) { key.ExpiresAt = w.Now().Add(3 * time.Hour) })
	w.Run("verify").Exits(3).Finds(uploader)

	w.Must("rotate")
	if w.APIKey(uploader) == expiring || w.APIKey(scaler) != other {
		t.Error("rotate must replace the key that expires, and no other")
	}
	w.Must(retire...)
	w.settled(shopGrants, 2)
	w.Must("verify")
}

func TestVerifyDoesNotPassWhatItCouldNotCheck(t *testing.T) {
	t.Parallel()
	w, _ := minted(t)
	w.deleteKey(w.APIKey(uploader))
	w.Run("verify", "--output-dir", filepath.Join(w.Dir, "uot")).Exits(2)

	w.Env["IC_API_KEY"] = ""
	w.Run("verify", "--json").Needs(assess.NotChecked).Names("--no-cloud")
	w.callsNothing(func() { w.Must("verify", "--no-cloud") })

	w.Env["IC_API_KEY"] = w.IAM.AdminKey()
	w.Run("verify").Exits(3).Finds(uploader)
	w.Must("rotate", "--only", uploader)
	w.KeysWork()
	w.Must("verify")
}

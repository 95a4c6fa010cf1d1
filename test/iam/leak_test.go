package iam_test

import (
	"slices"
	"testing"

	"github.com/credmint/credmint/internal/assess"
	"github.com/credmint/credmint/internal/testkit/clitest"
)

func (w world) keyID(secret string) string {
	return w.Run("status", "--json").Done().Report().Step(secret).KeyID
}

func TestRevokeAndHistoryTakeWhatIAMShows(t *testing.T) {
	t.Parallel()
	for _, by := range []string{"current key", "superseded key", "retired key", "name", "ID", "IAM ID"} {
		t.Run(by, func(t *testing.T) {
			t.Parallel()
			w, _ := minted(t)
			names, id := map[string]string{"retired key": w.keyID(uploader)}, w.id(uploaderID)
			w.Must("rotate", "--only", uploader)
			w.Must(retire...)
			names["superseded key"] = w.keyID(uploader)
			superseded := w.APIKey(uploader)
			w.Must("rotate", "--only", uploader)
			names["current key"], names["name"], names["ID"], names["IAM ID"] = w.keyID(uploader), id.Name, id.ID, id.IAMID
			current, other := w.APIKey(uploader), w.APIKey(scaler)

			w.AsPlanned("revoke", names[by], "--yes").Exits(0)
			if w.Works(current) || w.Works(superseded) || w.APIKey(scaler) != other {
				t.Error("the uploader's keys must go, and no other")
			}
			w.holds(shopGrants, 2)
			w.KeysWork()
			w.Must("history", names[by]).Says("Z  revoke shop/uploader$", "revoked key .*"+names["current key"]).Omits(scaler)
		})
	}
}

func TestAPrunedCredentialIsFoundOnlyInTheHistory(t *testing.T) {
	t.Parallel()
	w, _ := minted(t)
	key := w.keyID(scaler)
	w.Must(w.mintLine(nextShop)...)
	w.Must(prune...)
	w.Unchanged(func() {
		for _, name := range []string{key, scalerID} {
			w.Must("history", name).Says("shop/scaler: delete; revoked key " + key).Omits(uploader)
			w.Run("revoke", name, "--yes").Exits(2).Blames("credmint history " + scaler)
		}
	})
}

func TestAKeysValueIsRefusedAndNeverRepeated(t *testing.T) {
	t.Parallel()
	w, _ := minted(t)
	const stranger = "xY3_Zq8LmN0pQr5StUv7WxYz1AbC2dEf4GhI6jKl9MnO"
	w.KeepSecret(stranger[2:])
	w.Unchanged(func() {
		for _, command := range [][]string{{"revoke", "--yes"}, {"history"}, {"history", "--json"}} {
			w.Run(with(command, "--", w.APIKey(scaler))...).Exits(2).Blames("credmint revoke " + scaler)
			for _, value := range []string{stranger, "a/" + stranger, "a/b/" + stranger, "-" + stranger, "--" + stranger} {
				w.Run(with(command, value)...).Exits(2)
			}
			w.Run(with(command, "demo-shop-scalre")...).Exits(2).Blames(scalerID)
			w.Run(with(command, "ApiKey-00000000-0000-0000-0000-000000000000")...).Exits(2).Blames("ApiKey-00000000", "credmint status")
		}
		w.Run("revoke", uploader, stranger, "--yes").Exits(2)
	})
}

func TestRevokeAllTakesEveryAPIKeyAndNoCertificate(t *testing.T) {
	t.Parallel()
	w, pki := newWorld(t), clitest.CA("shop/root", "")+clitest.Certificate("shop/web", "root", "dnsNames: [web]")
	w.Must(w.mintLine(shop + pki)...)
	keys := []string{w.APIKey(uploader), w.APIKey(scaler)}
	w.Must(rotateAll...)
	keys = append(keys, w.APIKey(uploader), w.APIKey(scaler))
	w.Must(w.mintLine(clitest.Request(scaler, "is:Editor") + pki)...) // A key that is no longer requested still works.
	certificate := string(w.Secret("shop/web")["tls.key"])
	w.Unchanged(func() {
		w.Run("revoke", "--all").Exits(2).Names("--yes")
		w.Run("revoke", "--all", scaler, "--yes").Exits(2).Blames("--all")
		w.Run("revoke", "--yes", "--config", w.Write("config.yaml", "all: true")).Exits(2).Blames("config.yaml", "--all")
	})

	w.AsPlanned("revoke", "--all", "--yes").Exits(0)
	if slices.ContainsFunc(keys, w.Works) || string(w.Secret("shop/web")["tls.key"]) != certificate {
		t.Error("every API key must go, and the certificate stay")
	}
	w.holds(shopGrants, 2)
	w.KeysWork()
	w.Must("history").Says("Z  revoke --all$")
}

func TestRevokeAllGoesOnPastAServiceIDThatIsGone(t *testing.T) {
	t.Parallel()
	w, _ := minted(t)
	leaked := w.APIKey(uploader)
	w.deleteID(scalerID)
	w.Run("revoke", "--all", "--yes").Exits(1).Blames(scalerID, "credmint mint")
	if w.Works(leaked) || !w.Works(w.APIKey(uploader)) {
		t.Error("the uploader's key was not replaced")
	}
}

func TestRevokeAllNamesTheKeysThatItCannotEnd(t *testing.T) {
	t.Parallel()
	w, _ := minted(t)
	w.shareKey()
	w.Must(w.mintLine(clitest.Request(scaler, "is:Editor"), passthrough...)...)
	leaked := w.APIKey(uploader)
	w.Run("revoke", "--all", "--yes", "--json").Needs(assess.LeakOpen).Has(assess.LeakOpen, scaler)
	if w.Works(leaked) {
		t.Error("the uploader's key still works")
	}

	none := newWorld(t)
	none.Must(none.mintLine(clitest.CA("shop/root", ""))...)
	none.Unchanged(func() { none.Run("revoke", "--all", "--yes").Exits(2).Says("no API key that credmint made") })
}

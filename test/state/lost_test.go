package state_test

import (
	"encoding/base64"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"filippo.io/age"

	"github.com/credmint/credmint/internal/assess"
	"github.com/credmint/credmint/internal/testkit/clitest"
)

const webhook = `---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: shop, annotations: {cert-manager.io/inject-ca-from: shop/web}}
webhooks: [{name: check.shop.example.com, clientConfig: {service: {namespace: shop, name: web}}}]
`

// loseState mints, and then does what the manual's first step says. It returns the mint, the patch's path and the lost key.
func loseState(w *clitest.World) (mint []string, patch, key string) {
	mint = mintLine(w, everything+webhook)
	w.Must(mint...)
	key = w.APIKey("shop/uploader")
	for path := range w.Files() {
		if strings.HasPrefix(path, "patches/") {
			patch = path
		}
	}
	for _, folder := range []string{"credmint-state", "ca", "manifests"} {
		w.Check(os.RemoveAll(filepath.Join(w.Out, folder)))
	}
	return mint, patch, key
}

func TestTheRecoveryFromALostStateReplacesItsPatch(t *testing.T) {
	t.Parallel()
	w := clitest.New(t)
	mint, patch, _ := loseState(w)
	w.Unchanged(func() { w.Run(mint...).Exits(2).Blames(patch, "--adopt") })
	w.Must(append(mint, "--adopt")...)
	if root := base64.StdEncoding.EncodeToString(w.Secret("shop/web")["ca.crt"]); !strings.Contains(w.Files()[patch], root) {
		t.Errorf("the patch lacks the new root:\n%s", w.Files()[patch])
	}
}

func TestAdoptionLeavesAPersonsPatch(t *testing.T) {
	t.Parallel()
	w := clitest.New(t)
	mint, patch, _ := loseState(w)
	w.Write("out/"+patch, strings.Replace(w.Files()[patch], "  name: check.", "  failurePolicy: Ignore\n  name: check.", 1))
	w.Unchanged(func() {
		w.Run(append(mint, "--adopt")...).Exits(2).Blames(filepath.Base(patch)).NamesNone("ccoctl", "--adopt")
	})
}

func TestTheKeysOfALostStateAreShownAndRetired(t *testing.T) {
	t.Parallel()
	w := clitest.New(t)
	mint, patch, lost := loseState(w)
	w.Check(os.Remove(filepath.Join(w.Out, patch)))
	w.Must(append(mint, "--adopt")...).Names("credmint retire")
	w.Must("status", "--json").Continues("shop/uploader", "credmint retire").Says("1 key of a lost state")
	w.Ahead = 8 * 24 * time.Hour
	w.Run("status", "--json").Needs(assess.KeysNotRetired)
	if !w.Works(lost) {
		t.Fatal("the lost state's key must work until it is retired")
	}

	w.AsPlanned(retire...).Exits(0)
	if w.Works(lost) {
		t.Error("the lost state's key still works")
	}
	w.KeysWork()
	w.Must("status", "--json").Continues("shop/uploader", "").Omits("lost", "inherited")
	w.Must("verify")
}

func TestNoHintProposesARekeyThatDropsARecipient(t *testing.T) {
	t.Parallel()
	w := clitest.New(t)
	ci := encrypt(w).Recipient().String()
	var admins []string
	for range 3 {
		identity, err := age.GenerateX25519Identity()
		w.Check(err)
		admins = append(admins, identity.Recipient().String())
	}
	name := func(recipients ...string) { w.Env["CREDMINT_AGE_RECIPIENTS"] = strings.Join(recipients, ",") }
	name(ci, admins[0], admins[1])
	w.Must(mintLine(w, everything)...)

	w.Unchanged(func() {
		for _, recipients := range [][]string{{ci}, {ci, admins[0], admins[2]}} {
			name(recipients...)
			w.Run("rotate").Exits(2).Says("leaves out .*"+admins[1], "from your own records").Omits("rekey")
		}
		name(append(admins, ci)...)
		w.Run("rotate").Exits(2).Blames(admins[2], "credmint rekey")
	})
	name(ci, admins[0])
	w.Must("rekey").Says(admins[1] + " can no longer open")
}

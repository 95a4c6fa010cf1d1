package pki_test

import (
	"bytes"
	"strings"
	"testing"

	"github.com/credmint/credmint/internal/assess"
	"github.com/credmint/credmint/internal/testkit/clitest"
	"github.com/credmint/credmint/pkg/mint"
)

func mintOf(w *clitest.World, input string) []string {
	return []string{"mint", "-f", w.Write("input.yaml", input)}
}

func TestARenamedCAKeepsItsKey(t *testing.T) {
	t.Parallel()
	leaf := func(issuer string) string { return clitest.Certificate("shop/web", issuer, "commonName: web") }
	before := clitest.CA("shop/root", "") + clitest.CA("shop/middle", "root") + leaf("middle")
	for name, after := range map[string]string{
		"the root's Secret":         strings.ReplaceAll(before, "secretName: root", "secretName: new"),
		"the intermediate's Secret": strings.ReplaceAll(before, "secretName: middle", "secretName: new"),
		"the Certificate too":       clitest.CA("shop/new", "", "commonName: root") + clitest.CA("shop/middle", "new") + leaf("middle"),
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := clitest.New(t)
			w.Must(mintOf(w, before)...)
			was := w.Secret("shop/web")
			w.AsPlanned(mintOf(w, after)...).Exits(0).Says("renamed from").Omits("rollover", "do not trust")
			w.Must("retire", "--prune", "--yes", "--assume-delivered")
			if now := w.Secret("shop/web"); !bytes.Equal(was["tls.crt"], now["tls.crt"]) || !bytes.Equal(was["ca.crt"], now["ca.crt"]) {
				t.Error("the leaf or its root changed")
			}
			w.Must("rotate", "--all")
			w.Check(w.Certificates(w.Secret("shop/web")["tls.crt"]).Verify(w.Certificates(was["ca.crt"]), w.Now()))
			w.Must("verify")
		})
	}
}

func TestACARenamedAndRenamedBackKeepsItsRollover(t *testing.T) {
	t.Parallel()
	w := clitest.New(t)
	input := clitest.CA("shop/root", "") + clitest.Certificate("shop/web", "root", "commonName: web")
	w.Must(mintOf(w, input)...)
	w.Must("rotate", "--ca", "shop/root")
	w.Must(mintOf(w, strings.ReplaceAll(input, "secretName: root", "secretName: new"))...).NamesNone("--ca shop/root")
	w.Run("rotate", "--ca", "shop/root", "--switch", "--assume-delivered").Exits(2).Blames("shop/root", "shop/new")
	w.Must("rotate", "--ca", "shop/new", "--switch", "--assume-delivered")
	w.Must("retire", "--yes", "--assume-delivered")
	was := w.Secret("shop/web")
	w.Must(mintOf(w, input)...)
	if now := w.Secret("shop/web"); !bytes.Equal(was["tls.crt"], now["tls.crt"]) || !bytes.Equal(was["ca.crt"], now["ca.crt"]) {
		t.Error("the retired root is back")
	}
}

func TestMovingALeafToARootThatItsPeersDistrustIsStaged(t *testing.T) {
	t.Parallel()
	input := func(issuer string, annotations ...string) string {
		text := clitest.CA("shop/root", "") + clitest.CA("shop/other", "")
		for name, issuer := range map[string]string{"web": issuer, "db": "root"} {
			leaf := clitest.Certificate("shop/"+name, issuer, "commonName: "+name)
			if len(annotations) > 0 {
				leaf = clitest.Annotated(leaf, annotations...)
			}
			text += leaf
		}
		return text
	}
	w := clitest.New(t)
	w.Must(mintOf(w, input("root"))...)
	moved := mintOf(w, input("other"))
	before := w.Secret("shop/web")["tls.crt"]
	w.Run(append(moved, "--json")...).Needs(assess.PeersLeftBehind).Has(assess.PeersLeftBehind, "shop/db", "extra-trust")
	same(t, "the certificate", w.Secret("shop/web")["tls.crt"], before)
	prepared, both := clitest.New(t), "credmint.io/extra-trust: secret/root/ca.crt,secret/other/ca.crt"
	prepared.Must(mintOf(prepared, input("root", both))...)
	same(t, "the action", prepared.Must(append(mintOf(prepared, input("other", both)), "--json")...).Report().Step("shop/web").Action, mint.Reissue)
}

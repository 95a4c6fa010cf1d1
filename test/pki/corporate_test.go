package pki_test

import (
	"strings"
	"testing"

	"github.com/credmint/credmint/internal/assess"
	"github.com/credmint/credmint/internal/testkit/clitest"
	"github.com/credmint/credmint/pkg/mint"
)

const (
	phrase   = "correct-horse"
	ecKey    = "genpkey -algorithm EC -pkeyopt ec_paramgen_curve:P-256 -out ca.key"
	caUsages = " -addext keyUsage=critical,keyCertSign -addext basicConstraints=critical,CA:TRUE"
)

// corporation is a folder in which OpenSSL keeps a root and an issuing CA.
type corporation struct {
	t   *testing.T
	dir string
}

func newCorporation(t *testing.T) corporation {
	t.Helper()
	c := corporation{t, t.TempDir()}
	openssl(t, c.dir, "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout root.key -out root.crt -days 3650 -subj /CN=Corp-Root"+caUsages)
	return c.newKey(ecKey)
}

func (c corporation) newKey(command string) corporation {
	c.t.Helper()
	openssl(c.t, c.dir, command)
	return c
}

// issuing certifies ca.key for a year, and returns it as the Secret of the Issuer shop/corp.
func (c corporation) issuing(options string) string {
	c.t.Helper()
	openssl(c.t, c.dir, "req -x509 -key ca.key -passin pass:"+phrase+" -out ca.crt -days 365 -subj /CN=Corp-Issuing -CA root.crt -CAkey root.key"+caUsages+options)
	return supplied("tls.crt", read(c.t, c.dir, "ca.crt")+read(c.t, c.dir, "root.crt"), "tls.key", read(c.t, c.dir, "ca.key"))
}

func supplied(entries ...string) string {
	return material("Secret", "corp", entries...) + clitest.Issuer("shop/corp", "ca: {secretName: corp}")
}

var corpLeaf = leaf("web", "corp", stores)

func TestCorporateKeyFormats(t *testing.T) {
	t.Parallel()
	type format struct{ command, marker string }
	const encrypted = " -aes256 -pass pass:" + phrase
	each(t, map[string]format{
		"PKCS#1":            {"genrsa -traditional -out ca.key 2048", "BEGIN RSA PRIVATE KEY"},
		"SEC1":              {"ecparam -genkey -name secp384r1 -out ca.key", "BEGIN EC PARAMETERS"},
		"PKCS#8":            {ecKey, "BEGIN PRIVATE KEY"},
		"Ed25519":           {"genpkey -algorithm ed25519 -out ca.key", "BEGIN PRIVATE KEY"},
		"encrypted PKCS#8":  {ecKey + encrypted, "BEGIN ENCRYPTED PRIVATE KEY"},
		"encrypted Ed25519": {"genpkey -algorithm ed25519 -out ca.key -des3 -pass pass:" + phrase, "BEGIN ENCRYPTED PRIVATE KEY"},
		"legacy encrypted":  {"genrsa -traditional -aes128 -passout pass:" + phrase + " -out ca.key 2048", "DEK-Info"},
	}, func(w world, f format) {
		corp := newCorporation(w.t).newKey(f.command)
		matches(w.t, read(w.t, corp.dir, "ca.key"), f.marker)
		w.Env["CREDMINT_CA_PASSPHRASE"] = phrase
		w.mint(corp.issuing("")+corpLeaf, "--include-ca-keys")
		same(w.t, "Secrets", entries(w.Secrets()), []string{"shop/web"})
		openssl(w.t, w.unpack("shop/web"), "verify -x509_strict -CAfile ca.crt -untrusted tls.crt tls.crt")
	})
}

func TestAnEncryptedKeyStaysEncrypted(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	corp := newCorporation(t).newKey(ecKey + " -aes256 -pass pass:" + phrase).issuing("")
	wrong, right := w.Write("wrong", "battery-staple\n"), w.Write("right", phrase+"\n")
	w.refuses(w.line("mint", corp+corpLeaf)...).Blames("input.yaml:", "Secret shop/corp: data[tls.key]", "--ca-passphrase-file FILE")
	w.refuses(w.line("mint", corp+corpLeaf, "--ca-passphrase-file", wrong)...).Says("does not open it").NamesNone("battery")
	w.mint(corp+corpLeaf, "--ca-passphrase-file", wrong, "--ca-passphrase-file", right)
	record := read(t, w.StateDir(), "records", "shop_corp.record")
	if strings.Count(record, "BEGIN ENCRYPTED PRIVATE KEY")*2 != strings.Count(record, "PRIVATE KEY") || strings.Contains(record, phrase) {
		t.Error("the state holds the key in the clear, or its passphrase")
	}
	w.Unchanged(func() {
		w.mint(corp + corpLeaf)
		w.Must("rotate")
		w.Must("status")
	})
	w.does(changes{"web": mint.Repackage}, w.line("mint", corp+leaf("web", "corp"))...)
	w.refuses(w.line("mint", corp+corpLeaf+leaf("db", "corp"))...).Blames("shop/corp", "--ca-passphrase-file FILE")
	w.refuses("rotate", "--all").Blames("shop/corp", "--ca-passphrase-file FILE")
	w.does(changes{"web": mint.Renew}, "rotate", "--all", "--ca-passphrase-file", right)
}

func TestCorporateChains(t *testing.T) {
	t.Parallel()
	corp := newCorporation(t)
	corp.issuing("")
	issuing, top, key := read(t, corp.dir, "ca.crt"), read(t, corp.dir, "root.crt"), read(t, corp.dir, "ca.key")

	w := newWorld(t)
	w.mint(supplied("tls.crt", strings.ReplaceAll(issuing, "\n", "\r\n"), "ca.crt", top, "tls.key", key) + corpLeaf).NoWarning()
	same(t, "ca.crt", string(w.roots("web").PEM()), top)

	w = newWorld(t)
	w.mint(supplied("tls.crt", issuing, "tls.key", key)+corpLeaf).Warns("data[tls.crt]", `"CN=Corp-Root"`)
	same(t, "ca.crt", string(w.roots("web").PEM()), issuing)
	own := w.Secret("shop/web")

	w = newWorld(t)
	refuses := func(input string) clitest.Result { return w.refuses(w.line("mint", input)...) }
	refuses(supplied("tls.crt", issuing+top, "tls.key", read(t, corp.dir, "root.key")) + corpLeaf).Says("do not match")
	refuses(supplied("tls.crt", issuing)+corpLeaf).Blames("data[tls.key]", "Issuer shop/corp")
	refuses(supplied("tls.crt", issuing+top[:200], "tls.key", key) + corpLeaf).Says("cut short")
	refuses(supplied("tls.crt", string(own["tls.crt"]), "tls.key", string(own["tls.key"]))+corpLeaf).Blames("data[tls.crt]", "CA:TRUE")
	openssl(t, corp.dir, "pkcs8 -topk8 -v1 PBE-SHA1-3DES -in ca.key -out old.key -passout pass:"+phrase)
	w.Env["CREDMINT_CA_PASSPHRASE"] = phrase
	refuses(supplied("tls.crt", issuing+top, "tls.key", read(t, corp.dir, "old.key"))+corpLeaf).Blames("data[tls.key]", "openssl pkcs8")
	refuses(corp.newKey("genrsa -out ca.key 1024").issuing("")+corpLeaf).Blames("data[tls.crt]", "RSA", "1024")
	refuses(corp.newKey(ecKey).issuing(",pathlen:1") + ca("shop/a", "corp") + ca("shop/b", "a")).Blames("shop/b: spec.isCA").NamesNone("shop/a: spec.isCA")
	refuses(corp.issuing(" -addext nameConstraints=critical,excluded;DNS:shop.svc")+ca("shop/a", "corp")+leaf("web", "a")).Blames("dnsNames[0]", "excluded: shop.svc")
	w.Ahead = 400 * day
	refuses(corp.issuing("") + corpLeaf).Says("cannot sign: .*expired")
}

func TestACorporateCARunsOut(t *testing.T) {
	t.Parallel()
	w, corp := newWorld(t), newCorporation(t)
	web := leaf("web", "corp", "duration: 20000h")
	input := corp.issuing("") + web
	w.mint(input).Warns("shop/web: spec.duration", "365")
	w.refuses("rotate", "--only", "shop/corp").Blames("CA shop/corp", "credmint mint")
	w.refuses(roll("shop/corp")...).Blames("CA shop/corp", "credmint mint")
	w.Ahead = 250 * day
	if due := w.Must("status", "--json").Report().Step("shop/web").Due; due.Before(w.Now()) {
		t.Errorf("nothing needs attention, yet the leaf was due on %s", due)
	}
	w.Ahead = 300 * day
	w.Unchanged(func() {
		w.Run("status", "--json").Needs(assess.Due).Has(assess.Due, "shop/corp").Says("cannot outlive its CA")
		w.Run("rotate", "--json").Needs(assess.Due)
		w.Ahead = 400 * day
		w.Run(w.line("mint", input, "--json")...).Needs(assess.Due).Has(assess.Due, "shop/corp")
	})
	w.refuses(w.line("mint", corp.issuing(" -days 380")+web)...).Says("cannot sign: .*expired")
	w.does(changes{"corp": mint.Update, "web": mint.Renew}, w.line("mint", corp.issuing(" -days 900")+web)...)
	w.Check(verify(w.chain("web"), w.roots("web"), w.Now()))
}

func TestACorporateCAThatExpiredCanBeReplaced(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.mint(newCorporation(t).issuing("") + corpLeaf)
	w.Ahead = 400 * day
	input := newCorporation(t).issuing(" -days 900") + corpLeaf
	w.refuses(w.line("mint", input+leaf("db", "corp"))...).Blames("data[tls.key]", "credmint rotate --ca shop/corp")
	w.Run(w.line("mint", input, "--json")...).Exits(3).Has(assess.Rotating, "credmint rotate --ca shop/corp")
	w.Run(roll("shop/corp")...).Exits(3)
	w.Must(switchTo("shop/corp")...)
	w.Check(verify(w.chain("web"), w.roots("web"), w.Now()))
}

func TestRolloverOfACorporateCA(t *testing.T) {
	t.Parallel()
	corp := newCorporation(t)
	first, sibling, stranger := corp.issuing(""), corp.newKey(ecKey).issuing(""), newCorporation(t).issuing("")
	minted := ca("shop/corp", "")
	each(t, map[string][]string{
		"a new key under the same root": {first, sibling},
		"another root":                  {first, stranger},
		"minted to corporate and back":  {minted, first, minted},
	}, func(w world, cas []string) {
		w.mint(cas[0] + corpLeaf)
		for _, next := range cas[1:] {
			old := w.snapshot()
			w.mint(next+corpLeaf, "--json").Has(assess.Rotating, "credmint rotate --ca shop/corp")
			same(w.t, "Secrets", w.snapshot(), old)
			w.step(next+corpLeaf, "rotate", "--only", "shop/web")
			w.rollOver(next+corpLeaf, "shop/corp")
			w.settled(old)
		}
	})
	t.Run("called off", func(t *testing.T) {
		t.Parallel()
		w := newWorld(t)
		w.mint(first + corpLeaf)
		w.mint(stranger + corpLeaf)
		w.Must(roll("shop/corp")...)
		w.mint(first + corpLeaf)
		w.refuses(switchTo("shop/corp")...)
		w.does(changes{"corp": mint.Update, "web": mint.Repackage}, roll("shop/corp")...)
		same(t, "ca.crt", string(w.roots("web").PEM()), read(t, corp.dir, "root.crt"))
	})
	t.Run("its key is never handed over", func(t *testing.T) {
		t.Parallel()
		w := newWorld(t)
		w.mint(first+corpLeaf, "--include-ca-keys")
		w.mint(minted + corpLeaf)
		w.Must(roll("shop/corp")...)
		same(t, "Secrets", entries(w.Secrets()), []string{"shop/web"})
		w.Must(switchTo("shop/corp")...)
		w.mint(minted + corpLeaf)
		same(t, "the CA that is handed over", w.certificate("corp").Subject.CommonName, "corp")
	})
}

func TestTheCommandThatConvertsBERWorks(t *testing.T) {
	t.Parallel()
	w, corp := newWorld(t), newCorporation(t)
	corp.issuing("")
	openssl(t, corp.dir, "pkcs12 -export -legacy -in ca.crt -inkey ca.key -certfile root.crt -passout pass:"+phrase+" -out plain.p12")
	// Bouncy Castle leaves the length of a SEQUENCE open, and marks its end.
	ber := "\x30\x80" + read(t, corp.dir, "plain.p12")[4:] + "\x00\x00"
	w.Write("ca.p12", ber)
	w.Env["CREDMINT_CA_PASSPHRASE"] = phrase
	_, command, _ := strings.Cut(w.refuses(w.line("mint", supplied("ca.p12", ber)+corpLeaf)...).NamesNone("--ca-passphrase-file").Stderr, "run: ")
	run(t, w.Dir, "sh", "-ec", "export CREDMINT_CA_PASSPHRASE="+phrase+"\n"+command)
	w.mint(supplied("ca.p12", read(t, w.Dir, "ca-der.p12")) + corpLeaf)
	openssl(t, w.unpack("shop/web"), "verify -CAfile "+corp.root()+" -untrusted tls.crt tls.crt")
}

package pki_test

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"unicode/utf16"

	"github.com/credmint/credmint/internal/testkit"
	"github.com/credmint/credmint/internal/testkit/clitest"
)

// file runs an OpenSSL command that writes the file out, and returns that.
func (c corporation) file(command string) string {
	c.t.Helper()
	openssl(c.t, c.dir, command+" -out out")
	return read(c.t, c.dir, "out")
}

func asWindowsSavesIt(text string) string {
	saved := []byte{0xff, 0xfe}
	for _, unit := range utf16.Encode([]rune(strings.ReplaceAll(text, "\n", "\r\n"))) {
		saved = append(saved, byte(unit), byte(unit>>8))
	}
	return string(saved)
}

// forms is a certificate's file and the root's, as one file in each form that PKI teams hand out.
func (c corporation) forms(certificate string) map[string]string {
	own, top := read(c.t, certificate), read(c.t, c.root())
	pkcs7 := "crl2pkcs7 -nocrl -certfile root.crt -certfile " + certificate
	note := filepath.Join(c.dir, "note.txt")
	if err := os.WriteFile(note, []byte("Your certificate is attached.\n"), 0o600); err != nil {
		c.t.Fatal(err)
	}
	armour := regexp.MustCompile(`-----.*\n`)
	return map[string]string{
		"root first":        top + own,
		"no last newline":   strings.TrimSpace(own) + top,
		"with text":         c.file("x509 -text -in "+certificate) + top,
		"two marked files":  "\ufeff" + own + "\ufeff" + top,
		"UTF-16":            asWindowsSavesIt(own + top),
		"trusted":           own + c.file("x509 -in root.crt -trustout -addtrust serverAuth"),
		"DER":               c.file("x509 -outform der -in "+certificate) + c.file("x509 -outform der -in root.crt"),
		"PKCS#7":            c.file(pkcs7),
		"PKCS#7 in DER":     c.file(pkcs7 + " -outform der"),
		"PKCS#7 from AD CS": strings.ReplaceAll(c.file(pkcs7), "PKCS7", "CERTIFICATE"),
		"bare base64":       armour.ReplaceAllString(c.file(pkcs7), ""),
		"streamed CMS":      c.file("cms -sign -in " + note + " -signer root.crt -inkey root.key -stream -nodetach -outform der -certfile " + certificate),
	}
}

func TestEveryFormOfAChainGivesTheSameSecret(t *testing.T) {
	t.Parallel()
	corp := newCorporation(t)
	corp.issuing("")
	issuing, top, key := read(t, corp.dir, "ca.crt"), read(t, corp.root()), read(t, corp.dir, "ca.key")
	inputs := map[string]string{
		"PKCS#12":        supplied("ca.pfx", corp.file("pkcs12 -export -in ca.crt -inkey ca.key -certfile root.crt -passout pass:"+phrase)),
		"legacy PKCS#12": supplied("tls.key", corp.file("pkcs12 -export -legacy -in ca.crt -inkey ca.key -passout pass:"), "ca.crt", top),
	}
	for name, form := range corp.forms(filepath.Join(corp.dir, "ca.crt")) {
		inputs[name] = supplied("tls.crt", form, "tls.key", key) + material("ConfigMap", "more", "ca", form) +
			selfIssuer + clitest.Annotated(leaf("peer", "self", "commonName: peer"), "credmint.io/extra-trust: configmap/more/ca")
	}
	each(t, inputs, func(w world, input string) {
		w.mint(input+corpLeaf, "--ca-passphrase-file", w.Write("phrase", phrase)).NoWarning()
		same(w.t, "the chain and the root", []string{string(w.chain("web")[1:].PEM()), string(w.roots("web").PEM())}, []string{issuing, top})
		if strings.Contains(input, "extra-trust") {
			same(w.t, "trusted CAs", len(w.roots("peer")), 3)
		}
		w.Unchanged(func() { w.mint(input + corpLeaf) })
	})
}

func TestEveryFormOfAReplyIsAccepted(t *testing.T) {
	t.Parallel()
	w, corp := newWorld(t), newCorporation(t)
	w.waits(w.line("mint", csrLeaf)...)
	for _, form := range corp.forms(corp.sign(w, "web", "")) {
		w.Must("accept", "--dry-run", w.Write("reply", form), "--json").Does("accept", "shop/web")
	}
}

func TestACorporateCAIsGivenOnlyOnce(t *testing.T) {
	t.Parallel()
	w, corp := newWorld(t), newCorporation(t)
	w.mint(corp.issuing("") + corpLeaf)
	without := clitest.Issuer("shop/corp", "ca: {secretName: corp}") + corpLeaf
	w.Unchanged(func() { w.mint(without, "--json").NoWarning().DoesNot("orphan") })
	w.mint(without + leaf("db", "corp"))
	w.opensslVerifies("db")
	w.Must("verify", "-f", w.Write("input.yaml", without+leaf("db", "corp")))
}

func TestTheBestChainIsTaken(t *testing.T) {
	t.Parallel()
	corp, other := newCorporation(t), newCorporation(t)
	corp.issuing("")
	issuing, top, key := read(t, corp.dir, "ca.crt"), read(t, corp.root()), read(t, corp.dir, "ca.key")
	expired := corp.file("x509 -in root.crt -key root.key -days -1 -set_serial 2")
	cross := corp.file("req -x509 -key ca.key -days 700 -subj /CN=Corp-Issuing -CA " + other.root() + " -CAkey " + other.dir + "/root.key" + caUsages)

	w := newWorld(t)
	w.mint(supplied("tls.crt", expired+read(t, other.root())+issuing+top, "tls.key", key) + corpLeaf).NoWarning()
	same(t, "ca.crt", string(w.roots("web").PEM()), top)
	// A chain that lasts longer does not take the place of the root that clients trust.
	both := supplied("tls.crt", cross+issuing+top+read(t, other.root()), "tls.key", key) + corpLeaf
	w.Unchanged(func() { w.mint(both).Warns("data[tls.crt]", "CN=Corp-Root").NamesNone("--ca shop/corp") })

	w = newWorld(t)
	w.mint(both)
	same(t, "ca.crt", string(w.roots("web").PEM()), read(t, other.root()))
}

func TestWhatOnlyGoRefusesIsNamed(t *testing.T) {
	t.Parallel()
	corp := newCorporation(t)
	openssl(t, corp.dir, "genrsa -out root.key 2048")
	selfSign := "req -x509 -key root.key -days 999 -subj /CN=Corp-Root" + caUsages
	top, negative := corp.file(selfSign), corp.file(selfSign+" -set_serial -7")
	config := newWorld(t).Write("config", "[req]\ndistinguished_name=d\nstring_mask=default\n[d]\n[x]\nnameConstraints=critical,permitted;dirName:dn\n[dn]\nO=Corp\n")
	printable := corp.file(selfSign + " -config " + config)
	openssl(t, corp.dir, selfSign+" -out root.crt")
	under := func(root, options string) string {
		corp.issuing(options)
		return supplied("tls.crt", read(t, corp.dir, "ca.crt")+root, "tls.key", read(t, corp.dir, "ca.key")) + corpLeaf
	}
	each(t, map[string][2]string{
		"serial":     {under(negative, ""), `cannot read the certificate "CN=Corp-Root": negative serial number`},
		"salt":       {under(top, " -sigopt rsa_padding_mode:pss -sigopt rsa_pss_saltlen:max"), `"CN=Corp-Issuing" is signed with .*RSA-PSS`},
		"SHA-1":      {under(top, " -sha1"), `"CN=Corp-Issuing" is signed with SHA1-RSA`},
		"name":       {under(printable, ""), `"CN=Corp-Issuing" writes the name of its issuer "CN=Corp-Root" in another string type`},
		"constraint": {under(top, " -config "+config+" -extensions x"), `"CN=Corp-Issuing" has a critical name constraint on directory names`},
	}, func(w world, c [2]string) { w.refuses(w.line("mint", c[0])...).Says(`data\[tls.crt\]: .*` + c[1]) })

	w := newWorld(t)
	trusting := root + clitest.Annotated(leaf("web", "root"), "credmint.io/extra-trust: configmap/roots/ca")
	for _, bundle := range []string{negative + top, corp.file("crl2pkcs7 -nocrl -certfile " + w.Write("both", negative+top))} {
		w.mint(trusting+material("ConfigMap", "roots", "ca", bundle), "--verbose").Warns("ConfigMap shop/roots: data[ca]", `"CN=Corp-Root"`)
		same(t, "the rest of ca.crt", string(w.roots("web")[1:].PEM()), top)
	}
}

func TestVerifyChecksTheInputsOwnTLSSecrets(t *testing.T) {
	t.Parallel()
	w, corp := newWorld(t), newCorporation(t)
	corp.issuing("")
	own := func(name, key string) string {
		return material("Secret", name, "tls.crt", read(t, corp.dir, "ca.crt"), "tls.key", read(t, corp.dir, key))
	}
	input := own("good", "ca.key") + material("Secret", "stub", "tls.crt", "later", "tls.key", "")
	w.Must(w.line("verify", input)...)
	w.waits(w.line("verify", input+own("mixed", "root.key"))...).Finds("shop/mixed: data[tls.crt]", "tls.key").NamesNone("shop/good")
	w.Ahead = 340 * day
	w.waits(w.line("verify", input)...).Says("shop/good: .*is about to expire")
	w.Ahead = 370 * day
	w.waits(w.line("verify", input)...).Says("shop/good: .*expired on")
}

func TestTheSharedCasesOfCorporateCAs(t *testing.T) {
	t.Parallel()
	type outcome struct {
		input, made string
		code        int
		says        string
	}
	each(t, map[string][]outcome{
		"corporate-ca-file-forms": {{"input", "p7b", 0, ""}, {"input", "p7b-adcs", 0, ""}, {"input", "der", 0, ""}, {"input", "root-first", 0, ""}},
		"corporate-chain-choice":  {{"input", "expired-first", 0, ""}, {"input", "expired-last", 0, ""}, {"input", "cross-issuing", 0, "also leads to the root"}},
		"corporate-ca-go-limits": {
			{"input", "negative-serial", 2, "tls.crt.*Example Root.*negative"}, {"input", "pss-salt", 2, "tls.crt.*Example Issuing.*salt"},
			{"input", "name-encoding", 2, "tls.crt.*Example Issuing.*string type"}, {"variant-extra-trust", "roots", 0, "Example Root.*left out"},
		},
		"name-constraints": {
			{"variant-common-name", "directory", 2, "reporter.other.example.test.*permitted: corp.example.test"}, {"input", "directory", 2, "the subject.*permitted: O=Example"},
			{"variant-inside", "directory", 0, ""}, {"variant-inside", "directory-critical", 2, "tls.crt.*Example Issuing.*directory names"},
		},
	}, func(w world, outcomes []outcome) {
		cases := testkit.Shared(w.t, "cases", filepath.Base(w.t.Name()))
		testkit.Program(w.t, "openssl")
		run(w.t, w.Dir, "sh", filepath.Join(cases, "make.sh"), w.Dir)
		for _, o := range outcomes {
			user := newWorld(w.t)
			if user.Run("mint", "-f", filepath.Join(cases, o.input+".yaml"), "-f", filepath.Join(w.Dir, o.made+".yaml")).Exits(o.code).Says(o.says); o.code == 0 {
				openssl(w.t, user.unpack("orchard/portal-tls"), "verify -CAfile ca.crt -untrusted tls.crt tls.crt")
			}
		}
	})
}

func TestThePKCS12Alias(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	named := func(lines ...string) string {
		return root + clitest.Annotated(leaf("web", "root", lines...), "credmint.io/pkcs12-alias: user")
	}
	w.refuses(w.line("mint", named())...).Blames("annotations[credmint.io/pkcs12-alias]", "keystores.pkcs12")
	w.refuses(w.line("mint", named("keystores: {pkcs12: {create: true, password: "+password+", profile: Modern2026}}"))...).Blames("Modern2026")
	w.mint(named(stores))
	matches(t, keytool(t, w.unpack("shop/web"), "keystore.p12", password), "Alias name: user\n.*\nEntry type: PrivateKeyEntry")

	w = newWorld(t)
	w.Must("mint", "-f", testkit.Shared(t, "cases", "pkcs12-alias", "input.yaml"))
	matches(t, keytool(t, w.unpack("orchard/reporter-tls"), "keystore.p12", "example-pass"), "Alias name: user")
}

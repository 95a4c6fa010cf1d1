package pki_test

import (
	"encoding/base64"
	"encoding/json"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/credmint/credmint/internal/testkit"
)

func TestCaseByoIntermediate(t *testing.T) {
	t.Parallel()
	cases, dir := testkit.Shared(t, "cases", "byo-intermediate"), t.TempDir()
	testkit.Program(t, "openssl")
	run(t, dir, "sh", filepath.Join(cases, "make-ca.sh"), dir)
	line := func(w world, input, key string, flags ...string) []string {
		secret := regexp.MustCompile(`tls.key: .*`).ReplaceAllString(read(t, dir, "ca-secret.yaml"), "tls.key: "+base64.StdEncoding.EncodeToString([]byte(read(t, dir, key))))
		return w.line("mint", secret, append(flags, "-f", filepath.Join(cases, input))...)
	}
	for key, flags := range map[string][]string{
		"issuing.key": nil, "issuing.pkcs1.key": nil, "issuing.enc.key": {"--ca-passphrase-file", newWorld(t).Write("phrase", "example-pass\n")},
	} {
		w := newWorld(t)
		w.Must(line(w, "input.yaml", key, flags...)...)
		same(t, "Secrets", entries(w.Secrets()), []string{"orchard/portal-tls"})
		secret := w.Secret("orchard/portal-tls")
		same(t, "entries", entries(secret), []string{"ca.crt", "tls.crt", "tls.key"})
		same(t, "rest of the chain", string(w.Certificates(secret["tls.crt"])[1:].PEM()), read(t, dir, "issuing.crt"))
		same(t, "ca.crt", string(secret["ca.crt"]), read(t, dir, "root.crt"))
		openssl(t, w.unpack("orchard/portal-tls"), "verify -CAfile ca.crt -untrusted tls.crt tls.crt")
	}
	w := newWorld(t)
	w.refuses(line(w, "variant-outside-constraint.yaml", "issuing.key")...).Blames("portal.other.example.test", "corp.example.test")
	w.refuses(line(w, "variant-sub-ca.yaml", "issuing.key")...).Blames("orchard/sub: spec.isCA")
	w.refuses(line(w, "input.yaml", "root.key")...).Says("key and the certificate do not match")
	w.refuses(line(w, "input.yaml", "issuing.enc.key")...).Blames("data[tls.key]", "--ca-passphrase-file")
	w.Env["CREDMINT_CA_PASSPHRASE"] = "example-pass"
	w.Must(line(w, "input.yaml", "issuing.enc.key")...)
}

func TestCaseCARenewalKeepsTrust(t *testing.T) {
	t.Parallel()
	const name, ring = "orchard/orchard-root-tls", "orchard/ring-0-tls"
	w := newWorld(t)
	input := read(t, testkit.Shared(t, "cases", "ca-renewal-keeps-trust", "input.yaml"))
	w.mint(input)
	same(t, "Secrets", entries(w.Secrets()), []string{ring, "orchard/ring-1-tls"})
	first := w.Secret(ring)
	original := w.Certificates(first["ca.crt"])[0]

	w.step(input, "rotate", "--only", name)
	renewed := w.Certificates(w.Secret(ring)["ca.crt"])[0]
	if !sameKey(original, renewed) || !slices.Equal(original.RawSubject, renewed.RawSubject) ||
		!slices.Equal(original.SubjectKeyId, renewed.SubjectKeyId) || original.SerialNumber.Cmp(renewed.SerialNumber) == 0 {
		t.Error("a renewal must keep key, subject and key identifier, and take a new serial")
	}

	w.step(input, "rotate", "--ca", name)
	same(t, "leaf", w.Secret(ring)["tls.crt"], first["tls.crt"])
	same(t, "roots", len(w.Certificates(w.Secret(ring)["ca.crt"])), 2)
	for _, store := range []string{"truststore.jks", "truststore.p12"} {
		matches(t, keytool(t, w.unpack(ring), store, "example-pass"), "contains 2 entries", "Alias name: ca$", "Alias name: ca-1$")
	}
	w.Unchanged(func() { w.Must(append(retire, "--json")...).ChangedNothing().Names("--switch") })

	w.step(input, switchTo(name)...)
	roots := w.Certificates(w.Secret(ring)["ca.crt"])
	if len(roots) != 2 || verify(w.Certificates(w.Secret(ring)["tls.crt"]), append(roots[:0:0], renewed), w.Now()) == nil {
		t.Error("after the switch the new key must sign, and both roots be trusted")
	}
	w.step(input, retire...)
	if roots = w.Certificates(w.Secret(ring)["ca.crt"]); len(roots) != 1 || sameKey(roots[0], original) {
		t.Error("after retire only the new root may be trusted")
	}
	w.losesKey("orchard_orchard-root-tls.record", input)
}

// losesKey removes a CA's key from the state, bit by bit, and wants mint to make no other.
func (w world) losesKey(record, input string) {
	w.t.Helper()
	path := filepath.Join(w.StateDir(), "records", record)
	text := read(w.t, path)
	var parts map[string]json.RawMessage
	w.Check(json.Unmarshal([]byte(text), &parts))
	fails := func() {
		w.t.Helper()
		w.Unchanged(func() {
			for _, line := range [][]string{w.line("mint", input), {"rotate", "--all"}} {
				if result := w.Run(line...).Says("restore"); result.Code == 0 {
					w.t.Errorf("it carried on without the CA's key: %s", result)
				}
			}
		})
	}
	for _, left := range []string{"{}", "null"} {
		w.Check(os.WriteFile(path, []byte(strings.Replace(text, string(parts["private"]), left, 1)), 0o600))
		fails()
	}
	w.Check(os.Remove(path))
	fails()
}

func TestLostCAKeyIsAnError(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.mint(root + leaf("web", "root"))
	w.losesKey("shop_root.record", root+leaf("web", "root"))
}

func TestCaseCNTooLong(t *testing.T) {
	t.Parallel()
	cases := testkit.Shared(t, "cases", "cn-too-long")
	newWorld(t).refuses("mint", "-f", filepath.Join(cases, "input.yaml")).Blames("orchard/flow: spec.commonName", "65", "64", "dnsNames")
	each(t, map[string][]string{
		"variant-64.yaml":                    {`^Owner: CN=low-0-node\S{49}local$`},
		"variant-no-cn.yaml":                 {`^Owner: $`, `2\.5\.29\.17 Criticality=true`, "DNSName: flow-0-node"},
		"variant-selfsigned-no-subject.yaml": {`^Issuer: O=credmint$`},
	}, func(w world, want []string) {
		said := w.Must("mint", "-f", filepath.Join(cases, filepath.Base(w.t.Name()))).Stderr
		matches(w.t, said+run(w.t, w.unpack("orchard/flow-tls"), "keytool", "-printcert", "-file", "tls.crt"), want...)
	})
}

func TestCaseKeystorePasswordNewline(t *testing.T) {
	t.Parallel()
	cases, w := testkit.Shared(t, "cases", "keystore-password-newline"), newWorld(t)
	w.refuses("mint", "-f", filepath.Join(cases, "input.yaml")).Blames("orchard/store-pass: data[password]", "printf").NamesNone("example-pass")
	w.refuses("mint", "-f", filepath.Join(cases, "variant-non-ascii.yaml")).Blames("password", "ASCII").NamesNone("mple-pass")
	w.Must("mint", "-f", filepath.Join(cases, "variant-short.yaml"))
	for _, store := range []string{"keystore.jks", "keystore.p12"} {
		matches(t, keytool(t, w.unpack("orchard/flow-tls"), store, "abc"), "PrivateKeyEntry")
	}
}

func TestCorpus(t *testing.T) {
	t.Parallel()
	corpus := testkit.Shared(t, "corpus", "tls")
	type result struct {
		code, secrets int
		says          string
		more          func(w world, line []string)
	}
	each(t, map[string]result{
		"kubebuilder-v4":        {secrets: 1, says: "serving-cert|webhook-server-cert"},
		"strimzi-drain-cleaner": {secrets: 1},
		"crunchy-postgres":      {secrets: 1},
		"kafka-confluent":       {code: 2, says: `\$\(NAMESPACE\), which was never expanded`},
		"kubebuilder-v1alpha2":  {code: 2, says: "cmctl convert"},
		"linkerd": {secrets: 1, says: "Bundle.*linkerd-identity-trust-roots", more: func(w world, _ []string) {
			same(w.t, "is a CA", w.Certificates(w.Secret("linkerd/linkerd-identity-issuer")["tls.crt"])[0].IsCA, true)
		}},
		"istio-csr-intermediates": {says: "--include-ca-keys", more: func(w world, line []string) {
			w.Must(append(line, "--include-ca-keys")...)
			same(w.t, "Secrets", len(w.Secrets()), 4)
		}},
		"k8ssandra-reaper-jks": {secrets: 2, more: func(w world, line []string) {
			given := regexp.MustCompile(`(?m)^ +password: "?([^"\s]+)`).FindStringSubmatch(read(w.t, line[2], "certificates.yaml"))[1]
			opened := 0
			for name, secret := range w.Secrets() {
				if secret.Data["keystore.jks"] != nil {
					matches(w.t, keytool(w.t, w.unpack(name), "keystore.jks", given), "PrivateKeyEntry")
					opened++
				}
			}
			same(w.t, "keystores", opened, 1)
		}},
	}, func(w world, want result) {
		line := []string{"mint", "-f", filepath.Join(corpus, filepath.Base(w.t.Name()))}
		w.Run(line...).Exits(want.code).Says(want.says)
		same(w.t, "Secrets", len(w.Secrets()), want.secrets)
		w.Unchanged(func() { w.Run(line...).Exits(want.code) })
		if want.more != nil {
			want.more(w, line)
		}
	})
}

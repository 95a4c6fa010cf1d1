package pki_test

import (
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/credmint/credmint/internal/testkit"
	"github.com/credmint/credmint/internal/testkit/clitest"
	"github.com/credmint/credmint/pkg/manifests"
	"github.com/credmint/credmint/pkg/tls"
)

// badLines are lines of a spec, each with the field and the words that its error must have.
var badLines = [][3]string{
	{"commonName: " + strings.Repeat("é", 33), "commonName", "66 bytes"},
	{"literalSubject: CN=" + strings.Repeat("a", 65), "literalSubject", "65 bytes"},
	{"literalSubject: NOPE=1", "literalSubject", "not a distinguished name"},
	{"literalSubject: CN=a\n  commonName: b", "literalSubject", "cannot be used with"},
	{`commonName: "web\n"`, "commonName", "line break"},
	{"dnsNames: [ok, 'https://web']", "dnsNames[1]", "not a host name"},
	{"dnsNames: ['a.*.b']", "dnsNames[0]", "not a host name"},
	{"dnsNames: [bücher.example]", "dnsNames[0]", "not a host name"},
	{"dnsNames: ['web.$(NAMESPACE).svc']", "dnsNames[0]", "never expanded"},
	{"dnsNames: ['{{ .Values.host }}']", "dnsNames[0]", "never expanded"},
	{"subject: {organizations: ['${ORG}']}", "subject.organizations[0]", "never expanded"},
	{"dnsNames: [" + strings.Repeat("a,", 1001) + "]", "dnsNames", "limit is 1000"},
	{"dnsNames: web", "dnsNames", "list"},
	{"dnsName: [web]", "dnsName", "unknown"},
	{"ipAddresses: [10.0.0.1/8]", "ipAddresses[0]", "not an IP address"},
	{"uris: [no-scheme]", "uris[0]", "not a valid URI"},
	{"uris: ['spiffe://a..b/c']", "uris[0]", "not a valid URI"},
	{"emailAddresses: ['A <a@b>']", "emailAddresses[0]", "not an email address"},
	{"otherNames: [{oid: x, utf8Value: a}]", "otherNames[0].oid", "not an object identifier"},
	{"otherNames: [{oid: '9.9', utf8Value: a}]", "otherNames[0].oid", "not an object identifier"},
	{"duration: 90d", "duration", "duration"},
	{"duration: 59m", "duration", "shorter than one hour"},
	{"renewBefore: 2160h", "renewBefore", "less than the duration"},
	{"renewBeforePercentage: 100", "renewBeforePercentage", "from 1 to 99"},
	{"renewBeforePercentage: 10\n  renewBefore: 1h", "renewBeforePercentage", "cannot be used with"},
	{"renewal: {windows: [{cron: often, windowDuration: 1h}]}", "renewal.windows[0]", "bad cron"},
	{"renewal: {windows: [{cron: '0 0 30 2 *', windowDuration: 1h}]}", "renewal.windows[0].cron", "never comes"},
	{"renewal: {windows: [{cron: '0 0 * * *'}]}", "renewal.windows[0].windowDuration", "missing"},
	{"usages: [server-auth]", "usages[0]", "not a known value"},
	{"privateKey: {algorithm: rsa}", "privateKey.algorithm", "not a known value"},
	{"privateKey: {size: 1024}", "privateKey.size", "not a size for RSA"},
	{"privateKey: {algorithm: ECDSA, size: 2048}", "privateKey.size", "not a size for ECDSA"},
	{"signatureAlgorithm: SHA256WithRSA", "signatureAlgorithm", "does not suit"},
	{"nameConstraints: {permitted: {dnsDomains: [a]}}", "nameConstraints", "only for a CA"},
	{"nameConstraints: {permitted: {}}\n  isCA: true", "nameConstraints", "constrains nothing"},
	{"nameConstraints: {permitted: {ipRanges: [10.0.0.1]}}\n  isCA: true", "nameConstraints.permitted.ipRanges[0]", "not an address range"},
	{"nameConstraints: {permitted: {dnsDomains: ['a b']}}\n  isCA: true", "nameConstraints.permitted.dnsDomains[0]", "not a domain"},
	{"secretTemplate: {labels: {a: 'b c'}}", "secretTemplate.labels[a]", "not a valid label value"},
	{"secretTemplate: {annotations: {cert-manager.io/x: z}}", "secretTemplate.annotations[cert-manager.io/x]", "reserved"},
	{"keystores: {jks: {create: true}}", "keystores.jks", "exactly one of"},
	{"keystores: {jks: {password: abcdefg}}", "keystores.jks.create", "missing"},
	{"keystores: {jks: {create: true, password: abcdefg, alias: CA}}", "keystores.jks.alias", "not ca"},
	{"keystores: {pkcs12: {create: true, password: pässwörd}}", "keystores.pkcs12.password", "non-ASCII"},
	{"keystores: {pkcs12: {create: true, password: '${PASSWORD}'}}", "keystores.pkcs12.password", "never expanded"},
	{"keystores: {pkcs12: {create: true, password: ''}}", "keystores.pkcs12.password", "empty"},
	{"keystores: {pkcs12: {create: true, password: pässwörd}}\n  duration: 1m", "keystores.pkcs12.password", "non-ASCII"},
	{"keystores: {pkcs12: {create: true, password: abcdefg, profile: Modern}}", "keystores.pkcs12.profile", "not a known value"},
	{"additionalOutputFormats: [{type: PEM}]", "additionalOutputFormats[0].type", "not a known value"},
}

func TestEveryProblemIsReportedInOneRun(t *testing.T) {
	t.Parallel()
	input, want := root+clitest.Request("shop/uploader", "is:Viewer"), []manifests.Problem(nil)
	// bad adds objects whose problem is on the last line that holds at.
	bad := func(text, object, field, at, message string) {
		line := strings.Count(input+text[:strings.LastIndex(text, at)], "\n") + 1
		input, want = input+text, append(want, manifests.Problem{Line: line, Object: object, Field: field, Message: message})
	}
	for i, c := range badLines {
		name := fmt.Sprint("bad", i)
		bad(leaf(name, "root", c[0]), "Certificate shop/"+name, "spec."+c[1], c[0], c[2])
	}
	for i, c := range [][3]string{
		{"ca-crt", "nope", "not a known value"},
		{"include-ca-key", `"true"`, "only for a CA"},
		{"rename-keys", "tls.key=key", "cannot be renamed"},
		{"rename-keys", "ca.crt=tls.crt", "two entries"},
		{"rename-keys", "keystore.jks=keystore", "no entry"},
		{"extra-trust", "bundle", "not a source"},
		{"extra-trust", "configmap/absent/ca", "no input defines"},
	} {
		name, key := fmt.Sprint("annotated", i), "credmint.io/"+c[0]
		bad(clitest.Annotated(leaf(name, "root"), key+": "+c[1]), "Certificate shop/"+name, "metadata.annotations["+key+"]", key, c[2])
	}
	bad(leaf("orphan", "roto"), "Certificate shop/orphan", "spec.issuerRef", "issuerRef", "which no input defines")
	bad(leaf("twice", "roto", "keystores: {jks: {create: true, password: ''}}"), "Certificate shop/twice", "spec.keystores.jks.password", "keystores", "empty")
	bad(leaf("nobody", "root", "dnsNames: []"), "Certificate shop/nobody", "spec", "spec:", "names nobody")
	bad(ca("shop/hen", "egg")+ca("shop/egg", "hen"), "Certificate shop/egg", "spec.issuerRef", "issuerRef", "cycle: shop/hen is signed by shop/egg is signed by shop/hen")
	bad(leaf("one", "root")+strings.Replace(leaf("one", "root"), "name: one", "name: two", 1), "Certificate shop/two", "spec.secretName", "secretName", "also claimed by")
	bad(material("Secret", "mine", "tls.crt", "x")+leaf("mine", "root"), "Certificate shop/mine", "spec.secretName", "secretName", "also claimed by")
	bad(leaf("Upper", "root", "dnsNames: [a]"), "Certificate shop/Upper", "spec.secretName", "secretName", "not a valid name")
	bad(leaf("plain", "root", "isCA: false")+clitest.Issuer("shop/plain", "ca: {secretName: plain}"), "Certificate shop/plain", "spec.isCA", "isCA", "is not true")
	bad(leaf("lost", "keyless")+clitest.Issuer("shop/keyless", "ca: {secretName: absent}"), "Issuer shop/keyless", "spec.ca.secretName", "secretName", "no input provides")
	bad(clitest.Issuer("shop/blank", ""), "Issuer shop/blank", "spec", "spec:", "exactly one of")
	bad(leaf("java", "root", storesWith("echo"))+material("Secret", "echo", "password", "hunter22\n"), "Secret shop/echo", "data[password]", "password", "trailing newline")
	bad(ca("shop/narrow", "root", "nameConstraints: {permitted: {ipRanges: [10.0.0.0/8]}}")+leaf("wide", "narrow", "ipAddresses: [10.0.0.1, 192.0.2.1]"),
		"Certificate shop/wide", "spec.ipAddresses[1]", "ipAddresses", "permitted: 10.0.0.0/8")
	bad(leaf("chatty", "root", "secretTemplate: {annotations: {a: "+strings.Repeat("x", 256<<10)+"}}"), "Certificate shop/chatty", "spec", "spec:", "256 KiB")

	w := newWorld(t)
	line := w.line("mint", input, "--name", "demo", "--json")
	problems := w.refuses(line...).NamesNone("hunter22", "pässwörd").Report().Errors
	if _, err := os.Stat(w.Out); err == nil {
		t.Error("the output folder was made")
	}
	for _, p := range want {
		if !slices.ContainsFunc(problems, func(got manifests.Problem) bool {
			return got.File == line[2] && got.Line == p.Line && got.Object == p.Object && got.Field == p.Field && strings.Contains(got.Message, p.Message) && got.Hint != ""
		}) {
			t.Errorf("want line %d: %s\ngot %#v", p.Line, p, slices.DeleteFunc(slices.Clone(problems), func(got manifests.Problem) bool { return got.Object != p.Object }))
		}
	}
}

func TestDoubtfulNamesAreWarnedOf(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.mint(root+leaf("web", "root", "dnsNames: [a_b.shop, 10.0.0.1, web.shop.]")).Warns("spec.dnsNames[0]", "a_b.shop").Warns("spec.dnsNames[1]", "ipAddresses").Warns("spec.dnsNames[2]", "web.shop.")
	same(t, "names", w.certificate("web").DNSNames, []string{"a_b.shop", "10.0.0.1", "web.shop."})
}

func TestUsagesThatTheCAForbidsAreRefused(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.refuses(w.line("mint", ca("shop/root", "", "usages: [server auth]")+leaf("web", "root", "usages: [server auth]")+leaf("db", "root", "usages: [server auth, client auth]"))...).
		Blames("shop/db: spec.usages", "shop/root", "client auth").NamesNone("shop/web: spec.usages")
}

func TestATighterCAIsRefusedWhileALeafIsOutsideIt(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.mint(root + leaf("web", "root"))
	w.refuses(w.line("mint", ca("shop/root", "", "nameConstraints: {permitted: {dnsDomains: [example.org]}}")+leaf("web", "root"))...).Blames("spec.dnsNames[0]", "web.shop.svc", "example.org")
}

func TestLimits(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	for _, cas := range []int{32, 500} {
		said := w.refuses(w.line("mint", tower(cas))...).Blames("spec.issuerRef", "32").Stderr
		same(t, "errors", len(regexp.MustCompile("(?m)^error:").FindAllString(said, -1)), 1)
	}
	names := make([]string, 1000)
	for i := range names {
		names[i] = fmt.Sprintf("n%d.shop.svc", i)
	}
	w.mint(ca("shop/root", "", "nameConstraints: {permitted: {dnsDomains: [shop.svc]}}") + leaf("web", "root", "dnsNames: ["+strings.Join(names, ",")+"]"))
	same(t, "names", w.certificate("web").DNSNames, names)
}

func trusting(bundle string) string {
	return root + material("ConfigMap", "bundle", "ca.crt", bundle) + clitest.Annotated(leaf("web", "root", stores), "credmint.io/extra-trust: configmap/bundle/ca.crt")
}

func TestASecretMayComeCloseToOneMiB(t *testing.T) {
	testkit.Slow(t)
	t.Parallel()
	w := newWorld(t)
	var bundle tls.Certificates
	for i := range 600 {
		profile := tls.Profile{CommonName: fmt.Sprint("CA ", 1000+i), IsCA: true}
		certificate, err := profile.Rehearse()
		w.Check(err)
		bundle = append(bundle, certificate)
	}
	var fitting int
	for fitting = len(bundle); w.Run(w.line("plan", trusting(string(bundle[:fitting].PEM())))...).Code != 0; fitting -= 8 {
		w.refuses(w.line("mint", trusting(string(bundle[:fitting].PEM())))...).Blames("input.yaml:", "Certificate shop/web", "1 MiB")
	}
	w.mint(trusting(string(bundle[:fitting].PEM())))
	size := 0
	for _, value := range w.Secret("shop/web") {
		size += len(value)
	}
	if fitting == len(bundle) || size > corev1.MaxSecretSize || size < corev1.MaxSecretSize*95/100 {
		t.Errorf("the largest Secret that is accepted holds %d CAs in %d bytes", fitting, size)
	}
}

func TestTheSystemBundleAsExtraTrust(t *testing.T) {
	t.Parallel()
	bundle, err := os.ReadFile("/etc/ssl/certs/ca-certificates.crt")
	if err != nil || len(bundle) > 235<<10 {
		t.Skip("this machine has no CA bundle of the usual size")
	}
	w := newWorld(t)
	w.mint(trusting(string(bundle)))
	want := len(w.published("root").With(w.Certificates(bundle)...))
	same(t, "CAs", len(w.roots("web")), want)
	matches(t, run(t, w.unpack("shop/web"), "keytool", "-list", "-keystore", "truststore.p12", "-storepass", password), fmt.Sprintf("contains %d entries", want))
}

// Package pki_test holds the promises about certificates, CAs and their renewal.
package pki_test

import (
	"crypto/x509"
	"encoding/base64"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/credmint/credmint/internal/testkit"
	"github.com/credmint/credmint/internal/testkit/clitest"
	"github.com/credmint/credmint/pkg/mint"
	"github.com/credmint/credmint/pkg/tls"
)

func TestMain(m *testing.M) { clitest.Main(m) }

const (
	day      = 24 * time.Hour
	password = "open-sesame"
	jks      = "jks: {create: true, password: " + password + "}"
	p12      = "pkcs12: {create: true, password: " + password + "}"
	stores   = "keystores: {" + jks + ", " + p12 + "}"
)

var (
	ca         = clitest.CA
	root       = ca("shop/root", "")
	selfIssuer = clitest.Issuer("shop/self", "selfSigned: {}")
)

// leaf is the Certificate shop/NAME, for the host NAME.shop.svc unless a line names others.
func leaf(name, issuer string, lines ...string) string {
	if !strings.Contains(strings.Join(lines, "\n"), "dnsNames:") {
		lines = append(lines, "dnsNames: ["+name+".shop.svc]")
	}
	return clitest.Certificate("shop/"+name, issuer, lines...)
}

// material is the Secret or ConfigMap shop/NAME, with entries given as key, value, key, value.
func material(kind, name string, entries ...string) string {
	field := map[string]string{"Secret": "data", "ConfigMap": "binaryData"}[kind]
	text := fmt.Sprintf("---\napiVersion: v1\nkind: %s\nmetadata: {name: %s, namespace: shop}\n%s:\n", kind, name, field)
	for entry := range slices.Chunk(entries, 2) {
		text += fmt.Sprintf("  %s: %q\n", entry[0], base64.StdEncoding.EncodeToString([]byte(entry[1])))
	}
	return text
}

// world adds the vocabulary of certificates to a clitest.World.
type world struct {
	*clitest.World
	t *testing.T
}

func newWorld(t *testing.T) world { return world{clitest.New(t), t} }

// line saves the input, and returns the command line that reads it.
func (w world) line(command, input string, flags ...string) []string {
	return append([]string{command, "-f", w.Write("input.yaml", input)}, flags...)
}

func (w world) mint(input string, flags ...string) clitest.Result {
	w.t.Helper()
	return w.Must(w.line("mint", input, flags...)...)
}

// does runs a command and wants exactly these credentials changed, as its dry run said they would be.
func (w world) does(want changes, args ...string) {
	w.t.Helper()
	same(w.t, "changes of "+strings.Join(args, " "), changesOf(w.planned(args...)), want)
}

// planned runs a command, and wants it to do what its dry run said.
func (w world) planned(args ...string) clitest.Report {
	w.t.Helper()
	return w.AsPlanned(args...).Exits(0).Report()
}

// changes maps a name within the namespace shop to what happens to it.
type changes map[string]mint.Action

func changesOf(report clitest.Report) changes {
	found := changes{}
	for _, step := range report.Credentials {
		if step.Action != mint.Keep {
			found[strings.TrimPrefix(step.Name, "shop/")] = step.Action
		}
	}
	return found
}

// refuses wants exit code 2 and nothing changed.
func (w world) refuses(args ...string) (result clitest.Result) {
	w.t.Helper()
	w.Unchanged(func() { result = w.Run(args...).Exits(2) })
	return result
}

func (w world) chain(name string) tls.Certificates {
	w.t.Helper()
	return w.Certificates(w.Secret("shop/" + name)["tls.crt"])
}

func (w world) certificate(name string) *x509.Certificate { w.t.Helper(); return w.chain(name)[0] }

func (w world) roots(name string) tls.Certificates {
	w.t.Helper()
	return w.Certificates(w.Secret("shop/" + name)["ca.crt"])
}

// published is a CA's file under ca/.
func (w world) published(name string) tls.Certificates {
	w.t.Helper()
	return w.Certificates([]byte(w.Files()["ca/shop-"+name+".crt"]))
}

// unpack writes a Secret's entries into a new folder, as a kubelet would.
func (w world) unpack(secret string) string {
	w.t.Helper()
	dir := w.t.TempDir()
	for name, value := range w.Secret(secret) {
		w.Check(os.WriteFile(filepath.Join(dir, name), value, 0o600))
	}
	return dir
}

// snapshot is the Secrets that hold a certificate, as one step delivered them.
type snapshot map[string]map[string][]byte

func (w world) snapshot() snapshot {
	s := snapshot{}
	for name, secret := range w.Secrets() {
		if secret.Data["tls.crt"] != nil {
			s[name] = secret.Data
		}
	}
	return s
}

// trustEachOther wants every certificate of both snapshots to verify against every ca.crt of both.
func (w world) trustEachOther(step string, before, after snapshot) {
	w.t.Helper()
	all := slices.Concat(slices.Collect(maps.Values(before)), slices.Collect(maps.Values(after)))
	for _, server := range all {
		chain := w.Certificates(server["tls.crt"])
		for _, client := range all {
			if err := verify(chain, w.Certificates(client["ca.crt"]), w.Now()); err != nil {
				w.t.Fatalf("after %s, a peer refuses %s %v: %v", step, chain[0].Subject, chain[0].DNSNames, err)
			}
		}
	}
}

func verify(chain, roots tls.Certificates, at time.Time) error {
	options := x509.VerifyOptions{Roots: x509.NewCertPool(), Intermediates: x509.NewCertPool(), CurrentTime: at, KeyUsages: []x509.ExtKeyUsage{x509.ExtKeyUsageAny}}
	options.Roots.AppendCertsFromPEM(roots.PEM())
	options.Intermediates.AppendCertsFromPEM(chain[1:].PEM())
	_, err := chain[0].Verify(options)
	return err
}

func sameKey(a, b *x509.Certificate) bool {
	return slices.Equal(a.RawSubjectPublicKeyInfo, b.RawSubjectPublicKeyInfo)
}

func same[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%.2000s", what, diff)
	}
}

func matches(t *testing.T, text string, patterns ...string) {
	t.Helper()
	for _, pattern := range patterns {
		if !regexp.MustCompile("(?m)" + pattern).MatchString(text) {
			t.Errorf("no match for %q in:\n%.3000s", pattern, text)
		}
	}
}

func entries[V any](m map[string]V) []string { return slices.Sorted(maps.Keys(m)) }

func read(t *testing.T, path ...string) string {
	t.Helper()
	data, err := os.ReadFile(filepath.Join(path...))
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

// run runs a real program in a folder, and wants it to succeed.
func run(t *testing.T, dir, program string, args ...string) string {
	t.Helper()
	cmd := exec.Command(testkit.Program(t, program), args...)
	// A short-lived JVM starts sooner without its optimising compiler.
	cmd.Dir, cmd.Env = dir, append(os.Environ(), "JAVA_TOOL_OPTIONS=-XX:TieredStopAtLevel=1 -XX:+UseSerialGC -Duser.language=en")
	output, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%s %s: %v\n%s", program, strings.Join(args, " "), err, output)
	}
	return string(output)
}

func openssl(t *testing.T, dir, line string) string {
	t.Helper()
	return run(t, dir, "openssl", strings.Fields(line)...)
}

func keytool(t *testing.T, dir, store, password string) string {
	t.Helper()
	return run(t, dir, "keytool", "-list", "-v", "-keystore", store, "-storepass", password)
}

// each runs the cases side by side, each in a world of its own.
func each[Case any](t *testing.T, cases map[string]Case, test func(w world, c Case)) {
	t.Helper()
	for name, c := range cases {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(newWorld(t), c)
		})
	}
}

func mutualTLS(t *testing.T) string {
	return filepath.Join(testkit.Root(t), "examples", "offline-root", "MutualTLS.java")
}

package input_test

import (
	"crypto/tls"
	"encoding/base64"
	"encoding/binary"
	"encoding/pem"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"unicode/utf16"

	"filippo.io/age"
	"github.com/youmark/pkcs8"
	"sigs.k8s.io/yaml"

	"github.com/credmint/credmint/internal/testkit/clitest"
)

const bom = "\ufeff"

func crlf(text string) string { return strings.ReplaceAll(text, "\n", "\r\n") }

func inUTF16(order binary.AppendByteOrder, text string) string {
	var data []byte
	for _, unit := range utf16.Encode([]rune(bom + text)) {
		data = order.AppendUint16(data, unit)
	}
	return string(data)
}

// savings are the ways in which editors and shells save the same text.
var savings = map[string]func(string) string{
	"CRLF":             crlf,
	"byte-order mark":  func(text string) string { return bom + text },
	"PowerShell":       func(text string) string { return inUTF16(binary.LittleEndian, crlf(text)) },
	"UTF-16BE":         func(text string) string { return inUTF16(binary.BigEndian, text) },
	"no final newline": func(text string) string { return strings.TrimSuffix(text, "\n") },
}

func asJSON(t *testing.T, document string) string {
	t.Helper()
	data, err := yaml.YAMLToJSON([]byte(document))
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func asItem(document string) string {
	return "- " + strings.ReplaceAll(strings.TrimSpace(strings.TrimPrefix(document, "---")), "\n", "\n  ") + "\n"
}

const fromCluster = `metadata:
  annotations:
    kubectl.kubernetes.io/last-applied-configuration: |
      {"kind":"CredentialsRequest"}
  creationTimestamp: "2026-01-02T03:04:05Z"
  finalizers: [cloudcredential.openshift.io/deprovision]
  generation: 1
  managedFields:
  - {apiVersion: v1, fieldsType: FieldsV1, fieldsV1: {"f:spec": {.: {}}}, manager: kubectl, operation: Update, time: 2026-01-02T03:04:05Z}
  name: uploader
  resourceVersion: "812"
  uid: 6e0c7b0e-5f0a-4d53-9d3c-3a1f6f1f0a11
status: {provisioned: false}
`

const withAnchors = `
x-provider: &provider {apiVersion: cloudcredential.openshift.io/v1, kind: IBMCloudProviderSpec, policies: []}
x-type: &type {apiVersion: cloudcredential.openshift.io/v1, kind: CredentialsRequest}
kind: List
items:
- <<: *type
  metadata: {name: &name uploader}
  spec:
    secretRef: &ref {namespace: shop, name: *name}
    providerSpec:
      <<: *provider
      policies: [{attributes: [{name: serviceName, value: cloud-object-storage}], roles: ["crn:v1:bluemix:public:iam::::serviceRole:Writer"]}]
- <<: [*type]
  metadata: {name: reader}
  spec:
    secretRef: {name: reader, <<: *ref}
    providerSpec:
      policies: [{attributes: [{name: serviceName, value: is}], roles: ["crn:v1:bluemix:public:iam::::role:Viewer"]}]
      <<: *provider
`

// sameAsClean mints the plain requests, and then wants the other form to ask for exactly the same.
func sameAsClean(t *testing.T, name string, paths func(*clitest.World) []string) {
	t.Run(name, func(t *testing.T) {
		t.Parallel()
		w := clitest.New(t)
		w.Must(mint("-f", w.Write("clean.yaml", uploader+reader))...)
		wantSecrets(w, "shop/uploader", "shop/reader")
		args := []string{"mint"}
		for _, path := range paths(w) {
			args = append(args, "-f", path)
		}
		w.Idle(args...).DoesNot("orphan").NoWarning()
	})
}

func TestFormsOfOneFile(t *testing.T) {
	t.Parallel()
	one, other := asJSON(t, uploader), asJSON(t, reader)
	kindFirst := "kind: CredentialsRequest\n" + strings.Replace(strings.TrimPrefix(reader, "---\n"), "kind: CredentialsRequest\n", "", 1)
	untyped := strings.NewReplacer("---\napiVersion: cloudcredential.openshift.io/v1\nkind: CredentialsRequest\n", "")
	forms := map[string]string{
		"joined with marks":      bom + uploader + bom + reader,
		"mark after a separator": uploader + "---\n" + bom + kindFirst,
		"joined UTF-16":          savings["PowerShell"](uploader) + savings["PowerShell"](reader),
		"Helm":                   "Pulled: charts.example.org/shop:1.0.0\n---\n# Source: shop/templates/empty.yaml\n" + uploader + "...\n---\n\n" + reader + "---\n",
		"kustomize":              "kind: Kustomization\napiVersion: kustomize.config.k8s.io/v1beta1\nresources: [a.yaml]\n" + uploader + reader,
		"kubectl get": "apiVersion: v1\nitems:\n" + asItem(strings.Replace(uploader, "metadata: {name: shop.uploader, namespace: openshift-cloud-credential-operator}\n", fromCluster, 1)) +
			asItem(reader) + "kind: List\nmetadata: {resourceVersion: \"\"}\n",
		"typed list":          "apiVersion: cloudcredential.openshift.io/v1\nkind: CredentialsRequestList\nitems:\n" + asItem(untyped.Replace(uploader)) + asItem(untyped.Replace(reader)),
		"empty lists":         "apiVersion: cert-manager.io/v1\nkind: CertificateList\nitems: null\n---\napiVersion: v1\nkind: List\nitems: []\n" + uploader + reader,
		"anchors and merges":  withAnchors,
		"JSON stream":         one + "\n" + other + "\n",
		"JSON with marks":     bom + one + bom + other,
		"JSON array":          "[\n\t" + one + ",\n\t" + other + "\n]",
		"JSON list":           `{"kind": "List", "items": [` + one + "," + other + "]}",
		"JSON documents":      one + "\n---\n" + other,
		"JSON's own escapes":  strings.ReplaceAll(one, "/", `\/`) + `{"kind": "ConfigMap", "data": {"mood": "\ud83d\ude00"}}` + other,
		"repeated, reordered": uploader + reader + "---\n" + one,
	}
	for name, save := range savings {
		forms[name] = save(uploader + reader)
	}
	for name, text := range forms {
		sameAsClean(t, name, func(w *clitest.World) []string { return []string{w.Write("form", text)} })
	}
}

func TestWaysToReachFiles(t *testing.T) {
	t.Parallel()
	in := func(w *clitest.World, name string) string { return filepath.Join(w.Dir, "in", name) }
	sameAsClean(t, "folder", func(w *clitest.World) []string {
		w.Write("in/UP.YAML", uploader)
		w.Write("in/deep/er/reader.Json", asJSON(t, reader))
		w.Write("in/notes.txt", "{ [")
		w.Write("in/.git/x.yaml", "{ [")
		w.Write("in/empty.yml", "")
		return []string{in(w, "")}
	})
	sameAsClean(t, "ConfigMap volume", func(w *clitest.World) []string {
		w.Write("in/..2026_01_01/all.yaml", clitest.Request("shop/stale", "is:Editor"))
		w.Write("in/..2026_01_02/all.yaml", uploader+reader)
		w.Check(os.Symlink("..2026_01_02", in(w, "..data")))
		w.Check(os.Symlink("..data/all.yaml", in(w, "all.yaml")))
		return []string{in(w, "")}
	})
	sameAsClean(t, "links and loops", func(w *clitest.World) []string {
		path := w.Write("in/all.yaml", uploader+reader)
		w.Check(os.Symlink(".", in(w, "here")))
		w.Check(os.Symlink("self", in(w, "self")))
		w.Check(os.Symlink("all.yaml", in(w, "again.yaml")))
		w.Check(os.Link(path, in(w, "hard.yaml")))
		return []string{in(w, ""), path, in(w, "here/all.yaml")}
	})
	sameAsClean(t, "standard input", func(w *clitest.World) []string {
		w.Stdin = savings["PowerShell"](uploader)
		return []string{"-", w.Write("reader.yaml", reader)}
	})
	sameAsClean(t, "process substitution", func(w *clitest.World) []string {
		out, into, err := os.Pipe()
		w.Check(err)
		w.T.Cleanup(func() { _ = out.Close() })
		_, err = into.WriteString(uploader + reader)
		w.Check(err)
		w.Check(into.Close())
		return []string{fmt.Sprintf("/dev/fd/%d", out.Fd())}
	})
}

func TestFlawedBystandersDoNoHarm(t *testing.T) {
	t.Parallel()
	const bystanders = `---
apiVersion: v1
kind: ConfigMap
metadata: {name: Not_A_Name, annotations: {redmine.io/ticket: 7, credmint.example.org/owner: me}}
data: {port: 80, port: 81}
data: {{ .Values.data }}
---
apiVersion: v1
kind: Secret
metadata: {name: unused}
data: {password: "not base64"}
---
apiVersion: apps/v1
kind: Deployment
metadata: [wrong]
spec: {replicas: "$(REPLICAS)"}
---
apiVersion: example.org/v1
kind: AllowList
items: {a: b}
---
just some text
---
- 1
- [2]
`
	sameAsClean(t, "all", func(w *clitest.World) []string { return []string{w.Write("in.yaml", uploader+bystanders+reader)} })
}

func TestFormsOfOtherFiles(t *testing.T) {
	t.Parallel()
	const login = `{"auths":{"registry.example.org":{"auth":"dXNlcjpwYXNzd29yZA=="}}}`
	identity, err := age.GenerateX25519Identity()
	if err != nil {
		t.Fatal(err)
	}
	source := clitest.New(t)
	source.Must("mint", "--include-ca-keys", "-f", source.Write("ca.yaml", clitest.CA("shop/corp", "")))
	ca := source.Secret("shop/corp")
	const passphrase = "open s\u00e9same"
	pair, err := tls.X509KeyPair(ca["tls.crt"], ca["tls.key"])
	source.Check(err)
	encrypted, err := pkcs8.MarshalPrivateKey(pair.PrivateKey, []byte(passphrase), nil)
	source.Check(err)
	ca["tls.key"] = pem.EncodeToMemory(&pem.Block{Type: "ENCRYPTED PRIVATE KEY", Bytes: encrypted})
	run := func(w *clitest.World, save func(string) string) clitest.Result {
		saved := func(entry string) string { return base64.StdEncoding.EncodeToString([]byte(save(string(ca[entry])))) }
		input := uploader + clitest.Issuer("shop/corp", "ca: {secretName: corp}") +
			clitest.Annotated(clitest.Certificate("shop/web", "corp", "dnsNames: [web]"), "credmint.io/extra-trust: configmap/trust/ca.crt") + fmt.Sprintf(`---
{apiVersion: v1, kind: Secret, metadata: {name: corp, namespace: shop}, data: {tls.crt: %[1]s, tls.key: %[2]s}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: trust, namespace: shop}, binaryData: {ca.crt: %[1]s}}
---
{apiVersion: v1, kind: Secret, metadata: {name: pull, namespace: shop, annotations: {credmint.io/registries: registry.example.org}}}
`, saved("tls.crt"), saved("tls.key"))
		return w.Must("mint", "-f", w.Write("in.yaml", input), "--registry-auth", w.Write("auth.json", save(login+"\n")),
			"--install-config", w.Write("config.yaml", save(installConfig)), "--ca-passphrase-file", w.Write("passphrase", save(passphrase+"\n")),
			"--age-recipient", identity.Recipient().String(), "--age-identity", w.Write("identity", save("# a comment\n"+identity.String()+"\n")))
	}
	for name, save := range savings {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := clitest.New(t)
			run(w, save).Names("(group prod)")
			wantSecrets(w, "shop/uploader", "shop/web", "shop/pull")
			if got := w.Secret("shop/web")["ca.crt"]; string(got) != string(ca["tls.crt"]) {
				t.Errorf("ca.crt is\n%s", got)
			}
			before := w.Secrets()
			run(w, save).Says("Nothing to do")
			run(w, strings.Clone)
			for name, secret := range w.Secrets() {
				if secret.String() != before[name].String() {
					t.Errorf("the plain files give another %s", name)
				}
			}
		})
	}
}

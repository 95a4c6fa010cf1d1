package operators

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	cmapi "github.com/cert-manager/cert-manager/pkg/apis/certmanager/v1"
	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"

	"github.com/credmint/credmint/pkg/manifests"
)

const (
	fakePassword = "hunter2-not-real"
	fakeLogin    = `{"auths": {"registry.example.com": {"username": "u", "password": "` + fakePassword + `"}}}`
)

var (
	plainNamespace     = object("v1", "Namespace", "name: apps", "")
	openShiftNamespace = object("v1", "Namespace", "name: apps, annotations: {openshift.io/sa.scc.uid-range: 5000/100}", "")
	unassignedProject  = object("v1", "Namespace", "name: apps, annotations: {openshift.io/display-name: Apps}", "")
)

// object is one line of YAML. Its namespace is apps unless metadata gives another.
func object(apiVersion, kind, metadata, body string) string {
	return fmt.Sprintf("{apiVersion: %s, kind: %s, metadata: {%s}, %s}", apiVersion, kind, metadata, body)
}

func secret(name string, entries ...string) string {
	for i, entry := range entries {
		entries[i] = entry + ": " + fakePassword
	}
	return object("v1", "Secret", "name: "+name, "stringData: {"+strings.Join(entries, ", ")+"}")
}

func pullSecret(name string) string {
	return object("v1", "Secret", "name: "+name, "type: kubernetes.io/dockerconfigjson, stringData: {.dockerconfigjson: '"+fakeLogin+"'}")
}

func rbac(kind, name, body string) string {
	return object("rbac.authorization.k8s.io/v1", kind, "name: "+name, body)
}

func roleBinding(kind, role, account string) string {
	return rbac("RoleBinding", "'"+role+"'", "roleRef: {kind: "+kind+", name: '"+role+"'}, subjects: [{kind: ServiceAccount, name: "+account+"}]")
}

func parse(t *testing.T, documents ...string) []*manifests.Object {
	t.Helper()
	in := manifests.Input{Namespace: "apps"}
	in.Add("input.yaml", strings.NewReader(strings.Join(documents, "\n---\n")))
	expect(t, "unreadable", in.Problems)
	return in.Objects
}

func load(t *testing.T, path string) []*manifests.Object {
	t.Helper()
	var in manifests.Input
	in.AddPath(path)
	expect(t, "unreadable", in.Problems)
	return in.Objects
}

// provide stands in for mint: it gives the input's Secrets and the entries of every leaf.
func provide(t *testing.T, objects []*manifests.Object) Provided {
	t.Helper()
	provided := Provided{Secrets: map[manifests.Ref]Secret{}, PullSecrets: map[manifests.Ref][]string{}}
	for _, c := range Derive(objects).Certificates {
		provideCertificate(provided, c)
	}
	for _, o := range objects {
		switch kindOf(o) {
		case secretKind:
			provideSecret(t, provided, o)
		case certificateKind:
			c := Certificate{Ref: o.Ref(), Rename: map[string]string{}}
			c.Spec, _ = manifests.Decode[cmapi.CertificateSpec](o, "spec")
			for pair := range strings.SplitSeq(o.Annotations["credmint.io/rename-keys"], ",") {
				from, to, _ := strings.Cut(pair, "=")
				c.Rename[from] = to
			}
			provideCertificate(provided, c)
		}
	}
	return provided
}

func provideCertificate(provided Provided, c Certificate) {
	add := func(name, secretType string, entries ...string) {
		s := Secret{Entries: map[string][]byte{}, Type: secretType, Minted: true}
		for _, entry := range entries {
			if renamed, ok := c.Rename[entry]; ok {
				entry = renamed
			}
			s.Entries[entry] = []byte(fakePassword)
		}
		provided.Secrets[manifests.Ref{Namespace: c.Ref.Namespace, Name: name}] = s
	}
	if c.CASecret != "" {
		add(c.CASecret, "Opaque", c.CAEntry)
	}
	entries := []string{"tls.crt", "tls.key"}
	if !c.OmitCA {
		entries = append(entries, "ca.crt")
	}
	if stores := c.Spec.Keystores; stores != nil {
		entries = append(entries, "keystore.jks", "truststore.jks")
		if password := stores.JKS.PasswordSecretRef; password.Name == c.Spec.SecretName {
			entries = append(entries, password.Key)
		}
	}
	if !c.Spec.IsCA {
		add(c.Spec.SecretName, string(corev1.SecretTypeTLS), entries...)
	}
}

func provideSecret(t *testing.T, provided Provided, o *manifests.Object) {
	t.Helper()
	entries, problems := manifests.Decode[map[string]string](o, "stringData")
	expect(t, "unreadable", problems)
	s := Secret{Entries: map[string][]byte{}, Type: o.Text("type")}
	for name, value := range entries {
		s.Entries[name] = []byte(value)
	}
	if o.Annotations["credmint.io/registries"] != "" {
		s.Entries[corev1.DockerConfigJsonKey], s.Minted = []byte(fakeLogin), true
	}
	provided.Secrets[o.Ref()] = s
	if name := o.Annotations["credmint.io/service-accounts"]; name != "" {
		provided.PullSecrets[beside(o, name)] = []string{o.Name}
	}
}

// expect wants one problem for each pattern, in any order. A pattern is pieces of
// the problem and its hint, separated by " ... ".
func expect(t *testing.T, what string, problems manifests.Problems, patterns ...string) {
	t.Helper()
	patterns = slices.Clone(patterns)
	for _, problem := range problems {
		text := problem.String() + "\n" + problem.Hint
		if problem.Hint == "" || strings.Contains(text, fakePassword) {
			t.Errorf("%s has no hint, or shows a secret: %s", what, text)
		}
		i := slices.IndexFunc(patterns, func(pattern string) bool {
			return !slices.ContainsFunc(strings.Split(pattern, " ... "), func(piece string) bool { return !strings.Contains(text, piece) })
		})
		if i < 0 {
			t.Errorf("unexpected %s: %s", what, text)
			continue
		}
		patterns = slices.Delete(patterns, i, i+1)
	}
	for _, pattern := range patterns {
		t.Errorf("missing %s: %s", what, pattern)
	}
}

func same[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

type checkCase struct {
	name     string
	input    []string
	findings []string
}

func runChecks(t *testing.T, cases []checkCase) {
	t.Helper()
	for _, test := range cases {
		t.Run(test.name, func(t *testing.T) {
			objects := parse(t, test.input...)
			expect(t, "finding", Check(objects, provide(t, objects)), test.findings...)
		})
	}
}

type deriveCase struct {
	name               string
	input              []string
	requests           []string
	problems, warnings []string
}

func runDerivations(t *testing.T, cases []deriveCase) {
	t.Helper()
	for _, test := range cases {
		t.Run(test.name, func(t *testing.T) {
			derived := Derive(parse(t, test.input...))
			expect(t, "problem", derived.Problems, test.problems...)
			expect(t, "warning", derived.Warnings, test.warnings...)
			if test.requests != nil {
				same(t, "requests", summarize(derived), slices.Sorted(slices.Values(test.requests)))
			}
		})
	}
}

// summarize is a sorted line for each request and skip.
func summarize(derived Derived) (lines []string) {
	for _, issuer := range derived.Issuers {
		line := fmt.Sprintf("%s %s", issuer.Kind, issuer.Ref)
		if issuer.CA != nil {
			line += fmt.Sprintf(" with %s %s %s", issuer.CA, issuer.CertificateEntry, issuer.KeyEntry)
		}
		lines = append(lines, strings.TrimSpace(line))
	}
	for _, c := range derived.Certificates {
		lines = append(lines, describe(c))
	}
	for _, skip := range derived.Skipped {
		lines = append(lines, "skip "+skip.Object.String())
	}
	slices.Sort(lines)
	return lines
}

func describe(c Certificate) string {
	line := fmt.Sprintf("%s by %s/%s", c.Ref, c.Spec.IssuerRef.Kind, c.Spec.IssuerRef.Name)
	if c.Publish != nil && c.Publish.IssuerRef != c.Spec.IssuerRef {
		line += ", published as by " + c.Publish.IssuerRef.Name
	}
	if c.OmitCA {
		line += ", no ca.crt"
	}
	for _, entry := range slices.Sorted(maps.Keys(c.Rename)) {
		line += ", " + entry + "=" + c.Rename[entry]
	}
	if c.CASecret != "" {
		line += fmt.Sprintf(", CA in %s %s %s", c.CASecret, c.CAEntry, c.CAKeyEntry)
	}
	return strings.TrimSpace(line)
}

func certificateFor(t *testing.T, derived Derived, secret string) Certificate {
	t.Helper()
	i := slices.IndexFunc(derived.Certificates, func(c Certificate) bool { return c.Spec.SecretName == secret })
	if i < 0 {
		t.Fatalf("no Certificate for Secret %s among %q; problems: %v", secret, summarize(derived), derived.Problems)
	}
	return derived.Certificates[i]
}

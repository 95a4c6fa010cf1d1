package lint

import (
	"strings"
	"testing"

	cmapi "github.com/cert-manager/cert-manager/pkg/apis/certmanager/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/credmint/credmint/internal/input/operators"
	"github.com/credmint/credmint/internal/testkit/fixture"
	"github.com/credmint/credmint/pkg/manifests"
)

const fakeLogin = `{"auths": {"registry.example.com": {"username": "u", "password": "` + fixture.Password + `"}}}`

var (
	plainNamespace     = fixture.Object("v1", "Namespace", "name: apps", "")
	openShiftNamespace = fixture.Object("v1", "Namespace", "name: apps, annotations: {openshift.io/sa.scc.uid-range: 5000/100}", "")
	unassignedProject  = fixture.Object("v1", "Namespace", "name: apps, annotations: {openshift.io/display-name: Apps}", "")
)

func pullSecret(name string) string {
	return fixture.Object("v1", "Secret", "name: "+name, "type: kubernetes.io/dockerconfigjson, stringData: {.dockerconfigjson: '"+fakeLogin+"'}")
}

func rbac(kind, name, body string) string {
	return fixture.Object("rbac.authorization.k8s.io/v1", kind, "name: "+name, body)
}

func roleBinding(kind, role, account string) string {
	return rbac("RoleBinding", "'"+role+"'", "roleRef: {kind: "+kind+", name: '"+role+"'}, subjects: [{kind: ServiceAccount, name: "+account+"}]")
}

// provide stands in for mint: it gives the input's Secrets and the entries of every leaf.
func provide(t *testing.T, objects []*manifests.Object) provision {
	t.Helper()
	provided := provision{Secrets: map[manifests.Ref]Secret{}, PullSecrets: map[manifests.Ref][]string{}}
	for _, c := range operators.Derive(operators.NewInput(objects)).Certificates {
		provideCertificate(provided, c)
	}
	for _, o := range objects {
		switch o.Kind {
		case "Secret":
			provideSecret(t, provided, o)
		case "Certificate":
			c := operators.Certificate{Ref: o.Ref(), Rename: map[string]string{}}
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

func provideCertificate(provided provision, c operators.Certificate) {
	add := func(name, secretType string, entries ...string) {
		s := Secret{Entries: map[string][]byte{}, Type: secretType, Minted: true}
		for _, entry := range entries {
			if renamed, ok := c.Rename[entry]; ok {
				entry = renamed
			}
			s.Entries[entry] = []byte(fixture.Password)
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

func provideSecret(t *testing.T, provided provision, o *manifests.Object) {
	t.Helper()
	entries, problems := manifests.Decode[map[string]string](o, "stringData")
	fixture.Expect(t, "unreadable", problems)
	s := Secret{Entries: map[string][]byte{}, Type: o.Text("type")}
	for name, value := range entries {
		s.Entries[name] = []byte(value)
	}
	if o.Annotations["credmint.io/registries"] != "" {
		s.Entries[corev1.DockerConfigJsonKey], s.Minted = []byte(fakeLogin), true
	}
	provided.Secrets[o.Ref()] = s
	if name := o.Annotations["credmint.io/service-accounts"]; name != "" {
		provided.PullSecrets[operators.Beside(o, name)] = []string{o.Name}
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
			objects := fixture.Parse(t, test.input...)
			fixture.Expect(t, "finding", checkObjects(objects, provide(t, objects)), test.findings...)
		})
	}
}

package operators

import (
	"encoding/json"
	"os"
	"path/filepath"
	"testing"
	"time"

	cmapi "github.com/cert-manager/cert-manager/pkg/apis/certmanager/v1"

	"github.com/credmint/credmint/internal/testkit"
	"github.com/credmint/credmint/internal/testkit/fixture"
)

func TestSpecsAreThoseThatNifikopWrote(t *testing.T) {
	folder := testkit.Shared(t, "cases", "nifi-on-openshift")
	var recorded struct {
		Identities []struct {
			CertificateName string
			Spec            cmapi.CertificateSpec
		}
	}
	data, err := os.ReadFile(filepath.Join(folder, "expected.json"))
	if err != nil {
		t.Fatal(err)
	}
	if err := json.Unmarshal(data, &recorded); err != nil {
		t.Fatal(err)
	}
	objects := fixture.Load(t, filepath.Join(folder, "input.yaml"))
	derived := Derive(NewInput(objects))
	same(t, "count", len(derived.Certificates), len(recorded.Identities))
	for _, want := range recorded.Identities {
		got := certificateFor(t, derived, want.Spec.SecretName)
		same(t, "name", got.Ref.Name, want.CertificateName)
		if want.Spec.IsCA {
			// Ours lasts longer, spells out the default key, and stays out of the cluster.
			same(t, "lifetime", got.Spec.Duration.Duration, 87600*time.Hour)
			same(t, "key", got.Spec.PrivateKey, &cmapi.CertificatePrivateKey{Algorithm: "RSA", Size: 2048})
			same(t, "published", got.Publish, nil)
			got.Spec.Duration, got.Spec.PrivateKey = nil, nil
		} else {
			same(t, "published", got.Publish, &want.Spec)
			same(t, "opaque", got.Opaque, true)
		}
		same(t, "spec", got.Spec, want.Spec)
	}
}

func TestCorpus(t *testing.T) {
	for folder, want := range map[string]struct{ requests []string }{
		"nifi-keycloak": {requests: []string{
			"nifi/nifi-cluster-1-node.nifi-cluster-headless.nifi.svc.cluster.local by ClusterIssuer/nifi-issuer",
			"nifi/nifi-cluster-controller by ClusterIssuer/nifi-issuer"}},
		"zalando-gke-tls": {requests: []string{
			"Issuer default/my-cluster-issuer with default/my-cluster-ca", "Issuer default/my-cluster-self-signer",
			"default/my-cluster-ca by Issuer/my-cluster-self-signer", "default/postgres-certificate by Issuer/my-cluster-issuer"}},
		"zalando-complete":     {requests: []string{"skip postgresql default/acid-test-cluster"}},
		"k8ssandra-reaper-jks": {},
		"rook-cassandra":       {},
		"rbac-everything":      {},
	} {
		t.Run(folder, func(t *testing.T) {
			objects := fixture.Load(t, testkit.Shared(t, "corpus", "tls", folder))
			derived := Derive(NewInput(objects))
			fixture.Expect(t, "problem", append(derived.Problems, derived.Warnings...))
			same(t, "requests", summarize(derived), want.requests)
		})
	}
}

func TestExamplesAreClean(t *testing.T) {
	for example, certificates := range map[string]int{"nifi": 6, "postgres": 2, "cassandra": 0} {
		t.Run(example, func(t *testing.T) {
			objects := fixture.Load(t, filepath.Join(testkit.Root(t), "examples", example))
			derived := Derive(NewInput(objects))
			fixture.Expect(t, "problem", append(derived.Problems, derived.Warnings...))
			same(t, "certificates", len(derived.Certificates), certificates)
		})
	}
}

package lint

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/credmint/credmint/internal/testkit"
	"github.com/credmint/credmint/internal/testkit/fixture"
)

func TestCorpus(t *testing.T) {
	for folder, findings := range map[string][]string{
		"cases/nifi-on-openshift":         {"Role dev01-nifi/nifikop ... lacks update on nificlusters/finalizers and nifiusers/finalizers ... verbs: [update]"},
		"corpus/tls/nifi-keycloak":        nil,
		"corpus/tls/zalando-gke-tls":      nil,
		"corpus/tls/zalando-complete":     nil,
		"corpus/tls/k8ssandra-reaper-jks": {"Secret default/server-encryption-stores", "Secret default/client-encryption-stores"},
		"corpus/tls/rook-cassandra":       nil,
		"corpus/tls/rbac-everything":      nil,
	} {
		t.Run(folder, func(t *testing.T) {
			path := testkit.Shared(t, folder)
			if strings.HasPrefix(folder, "cases/") {
				path = filepath.Join(path, "input.yaml")
			}
			objects := fixture.Load(t, path)
			fixture.Expect(t, "finding", checkObjects(objects, provide(t, objects)), findings...)
		})
	}
}

func TestExamplesAreClean(t *testing.T) {
	for _, example := range []string{"nifi", "postgres", "cassandra"} {
		t.Run(example, func(t *testing.T) {
			objects := fixture.Load(t, filepath.Join(testkit.Root(t), "examples", example))
			fixture.Expect(t, "finding", checkObjects(objects, provide(t, objects)))
		})
	}
}

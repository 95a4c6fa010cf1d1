// Package workloads_test holds the promises to NiFi, Postgres, Cassandra and teams' namespaces, and those of verify.
package workloads_test

import (
	"crypto/rand"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"sigs.k8s.io/yaml"

	"github.com/credmint/credmint/internal/testkit"
	"github.com/credmint/credmint/internal/testkit/apiserver"
	"github.com/credmint/credmint/internal/testkit/clitest"
)

// TestInACluster shares one API server, so each story has namespaces and labels of its own.
func TestInACluster(t *testing.T) {
	t.Parallel()
	server := apiserver.Start(t)
	for name, story := range map[string]func(*testing.T, cluster){
		"NiFi replaces its stubs":              nifiReplacesItsStubs,
		"pull secrets join a ServiceAccount's": pullSecretsJoinAnAccounts,
		"selectors follow labels":              selectorsFollowLabels,
		"a namespace comes back":               aNamespaceComesBack,
		"a new copy spares a user's file":      aNewCopySparesAUsersFile,
		"a removed label stays removed":        aRemovedLabelStaysRemoved,
		"a Secret changes hands":               aSecretChangesHands,
		"namespaces yet to be created":         namespacesYetToBeCreated,
		"an edited definition":                 anEditedDefinition,
		"a definition's ServiceAccounts":       aDefinitionsAccounts,
		"verify compares Secrets":              verifyComparesSecrets,
		"verify knows our CAs from others":     verifyKnowsOurCAs,
		"verify accepts a rotation":            verifyAcceptsARotation,
		"verify asks for unknown Secrets":      verifyAsksForUnknownSecrets,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			story(t, cluster{t, server, "--kubeconfig=" + server.Kubeconfig})
		})
	}
}

type cluster struct {
	t      *testing.T
	server *apiserver.Server
	// flag points credmint at it.
	flag string
}

func (c cluster) kubectl(line string) string {
	c.t.Helper()
	return strings.TrimSpace(c.server.Kubectl(c.t, "", strings.Fields(line)...))
}

func (c cluster) apply(objects string) {
	c.t.Helper()
	c.server.Kubectl(c.t, objects, "apply", "--server-side", "--force-conflicts", "-f", "-")
}

func (c cluster) has(namespace, object string) bool {
	c.t.Helper()
	return c.kubectl("get --ignore-not-found -o name -n "+namespace+" "+object) != ""
}

func namespace(name, labels string) string {
	return fmt.Sprintf("---\napiVersion: v1\nkind: Namespace\nmetadata: {name: %s, labels: {%s}}\n", name, labels)
}

func secret(ref, annotations, rest string) string {
	namespace, name, _ := strings.Cut(ref, "/")
	return fmt.Sprintf("---\napiVersion: v1\nkind: Secret\nmetadata: {name: %s, namespace: %s, annotations: {%s}}\n%s\n", name, namespace, annotations, rest)
}

// mint runs mint on this input, which replaces the last.
func mint(w *clitest.World, input string, flags ...string) clitest.Result {
	w.T.Helper()
	return w.Run(append([]string{"mint", "-f", w.Write("input.yaml", input)}, flags...)...)
}

func example(t *testing.T, elem ...string) string {
	t.Helper()
	return filepath.Join(testkit.Root(t), "examples", filepath.Join(elem...))
}

func same[T any](t clitest.TB, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); diff != "" {
		t.Errorf("%s (-want +got):\n%.3000s", what, diff)
	}
}

// hasKeys checks a map's keys against a list that spaces separate.
func hasKeys[V any](t clitest.TB, m map[string]V, want string) {
	t.Helper()
	same(t, "names", slices.Sorted(maps.Keys(m)), slices.Sorted(strings.FieldsSeq(want)))
}

// objects reads the files of one kind in an output folder, by NAMESPACE/NAME.
func objects[T any, P interface {
	*T
	GetNamespace() string
	GetName() string
}](w *clitest.World, folder, kind string) map[string]P {
	w.T.Helper()
	found := map[string]P{}
	for path, text := range w.Files() {
		if filepath.Dir(path) == folder && strings.Contains(text, "\nkind: "+kind+"\n") {
			object := P(new(T))
			w.Check(yaml.UnmarshalStrict([]byte(text), object))
			found[object.GetNamespace()+"/"+object.GetName()] = object
		}
	}
	return found
}

// finds runs verify, which must change nothing, and have one finding for each pattern and no other.
func finds(w *clitest.World, flags []string, patterns ...string) {
	w.T.Helper()
	w.Unchanged(func() {
		w.T.Helper()
		if _, err := os.Stat(w.Out); err != nil { // verify refuses a named folder that has no state.
			w.NamesOwnFolders = true
			defer func() { w.NamesOwnFolders = false }()
		}
		result := w.Run(append([]string{"verify", "--json"}, flags...)...)
		var findings []string
		for _, finding := range result.Report().Findings {
			if findings = append(findings, finding.String()+" => "+finding.Hint); finding.Hint == "" {
				w.T.Errorf("no fix for %s", finding)
			}
		}
		unmatched := func(pattern string) bool {
			return !slices.ContainsFunc(findings, regexp.MustCompile("(?s)"+pattern).MatchString)
		}
		if len(findings) != len(patterns) || slices.ContainsFunc(patterns, unmatched) {
			w.T.Errorf("findings:\n%s\nwant:\n%s", strings.Join(findings, "\n"), strings.Join(patterns, "\n"))
		}
		result.Exits(3 * min(len(patterns), 1))
	})
}

// unpack writes a Secret's entries as files, and returns their new folder.
func unpack(w *clitest.World, name string) string {
	w.T.Helper()
	folder := filepath.Join(name, rand.Text())
	for entry, value := range w.Secret(name) {
		w.Write(filepath.Join(folder, entry), string(value))
	}
	return filepath.Join(w.Dir, folder)
}

// keytool lists a store in a folder that unpack made.
func keytool(t *testing.T, folder, store, passwordEntry string) string {
	t.Helper()
	return run(t, exec.Command(testkit.Program(t, "keytool"), "-J-Duser.language=en", "-list", "-v",
		"-keystore", filepath.Join(folder, store), "-storepass:file", filepath.Join(folder, passwordEntry)))
}

func run(t *testing.T, cmd *exec.Cmd) string {
	t.Helper()
	output, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", cmd, err, output)
	}
	return strings.TrimSpace(string(output))
}

func contains(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("no %q in:\n%s", part, text)
		}
	}
}

func read(w *clitest.World, elem ...string) string {
	w.T.Helper()
	data, err := os.ReadFile(filepath.Join(elem...))
	w.Check(err)
	return string(data)
}

// outsideCA is the certificate and key of a CA that another install made.
func outsideCA(t *testing.T, commonName string) (certificate, key string) {
	t.Helper()
	w := clitest.New(t)
	mint(w, clitest.CA("other/root", "", "commonName: "+commonName), "--include-ca-keys").Exits(0)
	ca := w.Secret("other/root")
	return string(ca["tls.crt"]), string(ca["tls.key"])
}

package gitops_test

import (
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/credmint/credmint/internal/lists"
	"github.com/credmint/credmint/internal/testkit"
	"github.com/credmint/credmint/internal/testkit/gitops"
)

const (
	baseList = "base/kustomization.yaml"
	overlay  = "production/kustomization.yaml"
	wiring   = "components: [../credmint]\n"
)

// copyExample points the webhook's Service at the test's own server, and leaves out the other parts.
func (s *shop) copyExample(parts []part) {
	example := os.DirFS(filepath.Join(testkit.Root(s.t), "examples", "gitops"))
	s.Check(fs.WalkDir(example, ".", func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		text, err := fs.ReadFile(example, path)
		s.Write(path, s.local(string(text)))
		return err
	}))
	s.edit("base/webhook.yaml", "selector: {app: webhook}\n  ports", "type: ExternalName\n  externalName: localhost\n  ports")
	s.edit("base/webhook.yaml", "port: 443, path", "port: "+s.webhook.port+", path")
	for _, file := range lists.Without(slices.Concat(admission, database), slices.Concat(parts...)) {
		s.drop(file)
	}
}

func (s *shop) path(name string) string { return filepath.Join(s.Dir, name) }

func (s *shop) read(name string) string {
	s.t.Helper()
	text, err := os.ReadFile(s.path(name))
	s.Check(err)
	return string(text)
}

// edit replaces every instance of some text in a file, which must have one.
func (s *shop) edit(name, from, to string) {
	s.t.Helper()
	text := s.read(name)
	if !strings.Contains(text, s.local(from)) {
		s.t.Fatalf("%s lacks %q", name, from)
	}
	s.Write(name, strings.ReplaceAll(text, s.local(from), s.local(to)))
}

// add and drop put a file in the base, and take one out.
func (s *shop) add(file, text string) {
	s.Write("base/"+file, s.local(text))
	s.Write(baseList, s.read(baseList)+"  - "+file+"\n")
}

func (s *shop) drop(file string) {
	s.edit(baseList, "  - "+file+"\n", "")
	s.Check(os.Remove(s.path("base/" + file)))
}

// wire and unwire list the Component in the overlay, and take it out.
func (s *shop) wire()   { s.Write(overlay, s.read(overlay)+wiring) }
func (s *shop) unwire() { s.edit(overlay, wiring, "") }

func (s *shop) git(args ...string) string {
	s.t.Helper()
	cmd := exec.Command(testkit.Program(s.t, "git"), args...)
	cmd.Dir, cmd.Env = s.Dir, gitEnvironment
	out, err := cmd.CombinedOutput()
	if err != nil {
		s.t.Fatalf("git %v: %v: %s", args, err, out)
	}
	return string(out)
}

var gitEnvironment = []string{
	"GIT_CONFIG_NOSYSTEM=1", "GIT_CONFIG_GLOBAL=/dev/null",
	"GIT_AUTHOR_NAME=Test", "GIT_AUTHOR_EMAIL=test@example.com", "GIT_COMMITTER_NAME=Test", "GIT_COMMITTER_EMAIL=test@example.com",
}

// commit leaves only what a fresh checkout would have, and fails the test if that has a secret in clear.
func (s *shop) commit() {
	s.t.Helper()
	s.git("add", "--all")
	s.git("commit", "--quiet", "--allow-empty", "--message=Update")
	s.git("clean", "--quiet", "-dfx", "--exclude=lock") // Every run makes the lock again.
	s.hasNoClearSecret()
}

func (s *shop) hasNoClearSecret() {
	s.t.Helper()
	secrets := s.Minted()
	for path, text := range s.Files() {
		if slices.ContainsFunc(secrets, func(value string) bool { return strings.Contains(text, value) }) {
			s.t.Errorf("%s has a secret in clear", path)
		}
	}
}

func (s *shop) build(dir string) string {
	s.t.Helper()
	built, err := gitops.Build(s.t, s.path(dir))
	s.Check(err)
	return built
}

// built is the overlay's objects, by KIND/NAME.
func (s *shop) built() map[string]*unstructured.Unstructured {
	s.t.Helper()
	objects, err := gitops.Parse(s.build("production"))
	s.Check(err)
	byName := map[string]*unstructured.Unstructured{}
	for _, object := range objects {
		byName[object.GetKind()+"/"+object.GetName()] = object
	}
	return byName
}

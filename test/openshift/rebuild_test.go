package openshift_test

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/credmint/credmint/internal/testkit"
	"github.com/credmint/credmint/internal/testkit/apiserver"
	"github.com/credmint/credmint/internal/testkit/clitest"
	"github.com/credmint/credmint/pkg/ibmcloud/sandbox"
)

// The new cluster has another infrastructure name, and its resource group has the old one's name but not its ID.
func TestTheGuideRebuildsAClusterAndThenRemovesIt(t *testing.T) {
	s := newSite(t)
	s.NamesOwnFolders = true
	state := filepath.Join(s.Dir, "state")
	folders := []string{"--output-dir=" + filepath.Join(s.Dir, "install"), "--state-dir=" + state}
	run := func(args ...string) clitest.Result {
		t.Helper()
		return s.Must(slices.Concat(args, folders)...)
	}
	files := s.exampleRelease()
	image := s.prepareInstaller(files, "ibmcloud: {region: eu-de, resourceGroupName: prod}", publicStatus)
	follow := func(script string, env ...string) {
		t.Helper()
		s.Check(os.RemoveAll(filepath.Join(s.Dir, "bin")))
		s.inShell(script, append(env, "IMAGE="+image, "CLUSTER="+s.server.Kubeconfig)...)
	}
	workingKeys := func() []string {
		keys := s.kubectl("get", "secrets", "-A", "-o", `go-template={{range .items}}{{with .data.ibmcloud_api_key}}{{base64decode .}} {{end}}{{end}}`)
		return slices.DeleteFunc(strings.Fields(keys), func(key string) bool { return !s.Works(key) })
	}
	clusterID := func() string { return s.kubectl("get", "namespace", "kube-system", "-o", "jsonpath={.metadata.uid}") }

	// The test answers the prompts, and fills in the ID that the reader copies from status.
	page := strings.NewReplacer("OLD=...", "OLD=$ID", "credmint retire ", "credmint retire --yes ", "credmint destroy ", "credmint destroy --yes ").
		Replace(s.read(filepath.Join(testkit.Root(t), "docs", "guides", "rebuild.md")))
	var sections []string
	for section := range strings.SplitSeq(page, "\n## ") {
		var script string
		for _, block := range regexp.MustCompile("(?s)```sh\n(.*?)```").FindAllStringSubmatch(section, -1) {
			script += block[1]
		}
		sections = append(sections, script)
	}
	if len(sections) != 3 {
		t.Fatalf("the page has %d parts, want the first steps, the rebuild and the removal", len(sections))
	}
	noteID, rebuild, remove := sections[0], sections[1], sections[2]

	s.setPlatformStatus(publicStatus)
	follow(s.shellOf("docs/guides/install.md"))
	oldID, oldKeys, oldGrants := clusterID(), workingKeys(), s.grants()
	run("status").Names(oldID)

	const newGroupID = "rg-0002"
	s.IAM.Edit(func(a *sandbox.Account) { a.Groups = []sandbox.Group{{ID: newGroupID, Name: clitest.Group}} })
	infrastructure := "created/manifests/cluster-infrastructure-02-config.yml"
	s.Write(infrastructure, strings.Replace(s.read(filepath.Join(s.Dir, infrastructure)), "demo-x7k2p", "demo-m4q9z", 1))
	namespaces := s.kubectl("get", "namespaces", "-o", "jsonpath={.items[*].metadata.name}")
	s.server = apiserver.Start(t)
	for name := range strings.FieldsSeq(namespaces) {
		if strings.HasPrefix(name, "openshift-") {
			s.kubectl("create", "namespace", name)
		}
	}
	admin := "--kubeconfig=" + s.server.Kubeconfig
	follow(noteID+rebuild, "ID="+oldID)

	if keys := workingKeys(); len(keys) != len(files) || !cmp.Equal(keys, oldKeys) {
		t.Errorf("%d of %d components of the new cluster can log in, or their keys have changed", len(keys), len(files))
	}
	var moved []string
	for _, grant := range oldGrants {
		moved = append(moved, strings.ReplaceAll(grant, "=prod", "="+newGroupID))
	}
	s.wantGrants(moved...)
	run("verify", admin)

	// The old cluster no longer holds back the end of the keys that it had.
	run("rotate", "--all")
	for range 2 {
		run("sync", admin)
		s.Ahead += day
	}
	if slices.ContainsFunc(oldKeys, s.Works) || len(workingKeys()) != len(files) {
		t.Error("after a rotation, an old key still works, or a new one does not")
	}

	follow(noteID+remove, "ID="+clusterID())
	if account := s.IAM.Account(); len(account.ServiceIDs)+len(account.Keys)+len(account.Policies) > 0 {
		t.Errorf("the account still has %+v", account)
	}
	manifests, err := filepath.Glob(filepath.Join(s.Dir, "install", "manifests", "*"))
	s.Check(err)
	if _, err := os.Stat(state); !os.IsNotExist(err) || len(manifests) > 0 {
		t.Errorf("the state (%v) or a manifest (%v) is left", err, manifests)
	}
}

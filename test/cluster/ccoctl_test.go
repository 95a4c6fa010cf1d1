package cluster_test

import (
	"crypto/rand"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/credmint/credmint/internal/testkit/clitest"
	"github.com/credmint/credmint/pkg/ibmcloud/sandbox"
)

const ccoctlKey = "ccoctl-generated-key"

var (
	volumes = clitest.Request("shop/volumes", "is:Editor", "resource-group:Viewer")
	preview = strings.Replace(clitest.Request("shop/preview", "is:Viewer"), "metadata: {", "metadata: {annotations: {release.openshift.io/feature-set: TechPreviewNoUpgrade}, ", 1)
)

func (s *site) ccoctlLine(command, requests string, flags ...string) []string {
	folder := filepath.Dir(s.Write("credrequests/all.yaml", s.local(requests)))
	return append([]string{"ibmcloud", command, "--name=demo", "--credentials-requests-dir=" + folder}, flags...)
}

// addServiceID makes one as ccoctl does: unmarked, with a policy in the group. It returns its IAM ID.
func (s *site) addServiceID(name string) string {
	id := "ServiceId-" + rand.Text()
	s.IAM.Edit(func(a *sandbox.Account) {
		a.ServiceIDs = append(a.ServiceIDs, sandbox.ServiceID{ID: id, IAMID: "iam-" + id, Name: s.local(name)})
		a.Policies = append(a.Policies, sandbox.Policy{IAMID: "iam-" + id, Roles: []string{clitest.Role("Reader")}, Attributes: []sandbox.Attribute{
			{Name: "serviceName", Value: "cloud-object-storage"}, {Name: "resourceGroupId", Value: clitest.GroupID},
		}})
	})
	return "iam-" + id
}

func (s *site) addKey(iamID, name string) (value string) {
	value = rand.Text()
	s.KeepSecret(value)
	s.IAM.Edit(func(a *sandbox.Account) {
		a.Keys = append(a.Keys, sandbox.Key{IAMID: iamID, Name: name, Hash: sandbox.HashKey(value)})
	})
	return value
}

// installWithCcoctl leaves the account and the cluster as ccoctl and the installer do, and adds a person's key.
func (s *site) installWithCcoctl(secret string) (installed, byHand string) {
	id := s.addServiceID("demo-shop-" + secret)
	installed = s.addKey(id, ccoctlKey)
	s.create(ccoctlSecret(secret, installed))
	return installed, s.addKey(id, "for a script")
}

func (s *site) serviceIDs() (names []string) {
	for _, id := range s.IAM.Account().ServiceIDs {
		names = append(names, strings.ReplaceAll(id.Name, s.ns, "shop"))
	}
	slices.Sort(names)
	return names
}

func TestCreateServiceID(t *testing.T) {
	s := newSite(t)
	line := s.ccoctlLine("create-service-id", uploader+preview+root+web, "--resource-group-name="+clitest.Group)
	s.Must(line...)
	s.equal("service IDs", []string{"demo-shop-uploader"}, s.serviceIDs())
	s.equal("Secrets", []string{s.ns + "/uploader"}, names(s.Secrets()))
	if text := s.Files()[s.local("manifests/shop-uploader-credentials.yaml")]; !strings.Contains(text, "stringData:") {
		t.Error("the manifest does not have ccoctl's name and shape")
	}
	s.untouched(func() { s.Must(line...) })

	s.Must(append(line, "--enable-tech-preview")...)
	s.equal("service IDs", []string{"demo-shop-preview", "demo-shop-uploader"}, s.serviceIDs())
	for _, policy := range s.IAM.Account().Policies {
		if !slices.ContainsFunc(policy.Attributes, func(a sandbox.Attribute) bool { return a.Value == clitest.GroupID }) {
			t.Errorf("not limited to the group: %v", policy.Attributes)
		}
	}
	s.kubectl("", "create", "-f", filepath.Join(s.Out, "manifests"))
	s.liveKeysWork()
}

func TestCcoctlsFlagsAreAllKnown(t *testing.T) {
	s := newSite(t)
	// With no admin key a run stops before its first call, so the domain is never contacted.
	delete(s.Env, "IC_API_KEY")
	for command, flags := range map[string][]string{
		"create-service-id": {"--resource-group-name", "g", "--output-dir", s.Out, "--enable-tech-preview"},
		"refresh-keys":      {s.admin, "--resource-group-name", "g", "--create", "--enable-tech-preview"},
		"delete-service-id": {"--force"},
	} {
		s.untouched(func() {
			s.Run(s.ccoctlLine(command, uploader, append(flags, "--api-endpoint", "cloud.invalid")...)...).Exits(2).Blames("IC_API_KEY")
			s.Run("ibmcloud", command).Exits(2).Blames("--name", "--credentials-requests-dir")
		})
	}
}

func TestDeleteServiceIDWithoutState(t *testing.T) {
	s := newSite(t)
	for _, name := range []string{"demo-shop-uploader", "demo-shop-uploader", "demo-shop-preview", "demo-shop-uploader-2", "demo2-shop-uploader"} {
		s.addKey(s.addServiceID(name), ccoctlKey)
	}
	bothPlatforms := uploader + strings.NewReplacer("IBMCloudProviderSpec", "IBMCloudPowerVSProviderSpec", "name: shop.", "name: powervs.").Replace(uploader)
	line := s.ccoctlLine("delete-service-id", bothPlatforms+preview+volumes)
	s.untouched(func() {
		s.Run(line...).Exits(2).Blames("demo-"+s.ns+"-uploader", "--force")
		s.Must(append(line, "--force", "--dry-run")...)
	})
	s.Must(append(line, "--force")...)
	s.equal("service IDs", []string{"demo-shop-uploader-2", "demo2-shop-uploader"}, s.serviceIDs())
	s.untouched(func() { s.Must(append(line, "--json")...).ChangedNothing().Warns("demo") })
	s.leavesNoFiles()
}

func (s *site) leavesNoFiles() {
	s.t.Helper()
	if entries, _ := os.ReadDir(s.Out); len(entries) > 0 {
		s.t.Errorf("a run without state left %v", entries)
	}
}

func TestDeleteServiceIDKeepsTheStateTrue(t *testing.T) {
	s := newSite(t)
	s.mint(uploader + volumes + root + web)
	s.Must(s.ccoctlLine("delete-service-id", uploader)...)
	s.equal("service IDs", []string{"demo-shop-volumes"}, s.serviceIDs())
	s.equal("Secrets", []string{s.ns + "/volumes", s.ns + "/web"}, names(s.Secrets()))
	s.Must("verify")

	s.elsewhere().Must(s.ccoctlLine("delete-service-id", volumes)...)
	s.Must(s.ccoctlLine("create-service-id", uploader+volumes)...)
	s.KeysWork()
}

func TestMovingFromCcoctl(t *testing.T) {
	s := newSite(t)
	s.keysStayAlive()
	installed, byHand := s.installWithCcoctl("uploader")
	s.Write(s.local("out/manifests/shop-uploader-credentials.yaml"), s.local(ccoctlSecret("uploader", installed)))
	s.create(workload("Deployment", "a", "", reads("uploader")))
	s.untouched(func() { s.Run(s.mintLine(uploader)...).Exits(2).Names("--adopt") })

	s.mint(uploader, "--adopt")
	s.equal("service IDs", []string{"demo-shop-uploader"}, s.serviceIDs())
	s.apply("--restart").Exits(0)
	s.delivered()
	s.equal("rolls", map[string]int64{"Deployment/a": 1}, s.rolls())
	s.Must("retire", "--prune", "--yes", s.admin)
	s.equal("ccoctl's key works", true, s.Works(installed))

	s.Must(s.ccoctlLine("refresh-keys", uploader, s.admin)...)
	s.equal("ccoctl's key and the person's work", []bool{false, true}, []bool{s.Works(installed), s.Works(byHand)})
	s.delivered()
	s.Must("rotate", "--all", s.admin)
	s.Must("retire", "--yes", s.admin)
	s.equal("keys", 2, len(s.IAM.Account().Keys))
}

func TestCcoctlsKeyGoesOnlyOnceNoPodHasIt(t *testing.T) {
	s, _ := newPair(t)
	installed, byHand := s.installWithCcoctl("uploader")
	old := s.start(1, app{kind: "Deployment", name: "a", container: "envFrom: [{secretRef: {name: uploader}}]"})
	s.mint(uploader, "--adopt")
	retire := []string{"retire", "--inherited", "--yes", s.admin}
	s.Run(retire...).Exits(1)
	s.awaitNextSecond()
	s.apply().Exits(0)
	s.Run(retire...).Exits(1).Blames(old[0].Name)
	s.equal("ccoctl's key works", true, s.Works(installed))

	s.apply("--restart").Exits(0)
	s.awaitPods("a", 1, old)
	s.Must(retire...)
	s.equal("ccoctl's key and the person's work", []bool{false, true}, []bool{s.Works(installed), s.Works(byHand)})
	s.podsCanLogIn("uploader", "a")
}

package openshift_test

import (
	"encoding/base64"
	"fmt"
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
	"github.com/credmint/credmint/internal/testkit/clitest"
	"github.com/credmint/credmint/internal/testkit/releasetest"
	"github.com/credmint/credmint/pkg/ibmcloud/sandbox"
)

// exampleRelease is the CredentialsRequests in examples/release that a default cluster has.
func (s site) exampleRelease() map[string][]byte {
	paths, _ := filepath.Glob(filepath.Join(testkit.Root(s.t), "examples", "release", "0000_[2-5]*.yaml"))
	files := map[string][]byte{}
	for _, path := range paths {
		files[filepath.Base(path)] = []byte(s.read(path))
	}
	return files
}

// grants writes each policy as "machine-api: is resourceGroupId=prod: Editor Viewer", with the groups' names for their IDs.
func (s site) grants() (all []string) {
	account := s.IAM.Account()
	short := strings.NewReplacer("serviceName=", "", clitest.GroupID, "prod", "rg-network", "network")
	for _, policy := range account.Policies {
		id := account.ServiceIDs[slices.IndexFunc(account.ServiceIDs, func(id sandbox.ServiceID) bool { return id.IAMID == policy.IAMID })]
		var target, roles []string
		for _, attribute := range policy.Attributes {
			if attribute.Name != "accountId" {
				target = append(target, short.Replace(attribute.Name+"="+attribute.Value))
			}
		}
		for _, role := range policy.Roles {
			roles = append(roles, role[strings.LastIndex(role, ":")+1:])
		}
		slices.Sort(target)
		slices.Sort(roles)
		component := regexp.MustCompile(`^demo-openshift-(.*?)-(ibm|installer|cloud-cred)`).FindStringSubmatch(id.Name)[1]
		all = append(all, component+": "+strings.Join(target, " ")+": "+strings.Join(roles, " "))
	}
	return all
}

var (
	inOwnGroup = []string{
		"cloud-controller-manager: is resourceGroupId=prod: Editor Operator Viewer",
		"cloud-controller-manager: resource=prod resourceType=resource-group: Viewer",
		"cluster-csi-drivers: is resourceGroupId=prod: Editor Operator Viewer",
		"cluster-csi-drivers: resource=prod resourceType=resource-group: Viewer",
		"image-registry: cloud-object-storage resourceGroupId=prod: Administrator Editor Operator Reader Viewer Writer",
		"image-registry: resource=prod resourceType=resource-group: Viewer",
		"machine-api: is resourceGroupId=prod: Editor Operator Viewer",
		"machine-api: resource=prod resourceType=resource-group: Viewer",
	}
	onNetwork = []string{
		"cloud-controller-manager: is resourceGroupId=network securityGroupId=*: Operator Viewer",
		"cloud-controller-manager: is resourceGroupId=network subnetId=*: Operator Viewer",
		"cloud-controller-manager: is resourceGroupId=network vpcId=*: Operator Viewer",
		"machine-api: is resourceGroupId=network securityGroupId=*: Operator Viewer",
		"machine-api: is resourceGroupId=network subnetId=*: Operator Viewer",
		"machine-api: is resourceGroupId=network vpcId=*: Operator Viewer",
		"machine-api: resource=network resourceType=resource-group: Viewer",
	}
	onPublicDNS  = "ingress-operator: internet-svcs serviceInstance=" + clitest.PublicDNSID + ": Manager Reader Writer"
	onPrivateDNS = "ingress-operator: dns-svcs serviceInstance=" + clitest.PrivateDNSID + ": Manager Reader Writer"
)

func (s site) wantGrants(want ...string) {
	s.t.Helper()
	if diff := cmp.Diff(want, s.grants(), cmpopts.SortSlices(strings.Compare)); diff != "" {
		s.t.Errorf("grants (-want +got):\n%s", diff)
	}
}

func (s site) setPlatformStatus(platformStatus string) {
	patch, err := yaml.YAMLToJSON([]byte(clitest.Infrastructure(platformStatus)))
	s.Check(err)
	s.kubectl("patch", "infrastructure", "cluster", "--type=merge", "-p", string(patch))
}

// installer stands in for openshift-install. create cluster creates credmint's manifests in the test's cluster, and consumes them all.
const installer = `#!/bin/sh -e
case "$1 $2" in
"version ") echo "release image $IMAGE" ;;
"create manifests") rm "$4/install-config.yaml"; cp -R created/. "$4" ;;
"create cluster")
  for file in "$4"/manifests/*-credentials.yaml; do kubectl --kubeconfig "$CLUSTER" create -f "$file"; done
  rm -r "$4/manifests"; mkdir "$4/auth"; cp "$CLUSTER" "$4/auth/kubeconfig" ;;
esac
`

const createManifests = "mkdir install; cp install-config.yaml install; openshift-install create manifests --dir install; RELEASE=$IMAGE\n"

// shellOf joins the shell blocks of a page that call credmint or the installer by name.
func (s site) shellOf(page string) (script string) {
	for _, block := range regexp.MustCompile("(?s)```sh\n(.*?)```").FindAllStringSubmatch(s.read(filepath.Join(testkit.Root(s.t), page)), -1) {
		if regexp.MustCompile(`(?m)^(credmint|openshift-install) `).MatchString(block[1]) {
			script += strings.Replace(block[1], "export IC_API_KEY=...\n", "", 1)
		}
	}
	return script
}

func TestTheManualsCommandsLeaveExactlyTheGrantsThatTheClusterNeeds(t *testing.T) {
	t.Parallel()
	type platform struct {
		config, status, providerKind string
		grants                       []string
	}
	vpc := platform{
		"ibmcloud: {region: eu-de, resourceGroupName: prod, networkResourceGroupName: network, vpcName: shared}",
		`ibmcloud: {resourceGroupName: prod, cisInstanceCRN: "` + clitest.PublicDNS + `"}`,
		"IBMCloudProviderSpec", slices.Concat(inOwnGroup, onNetwork, []string{onPublicDNS}),
	}
	powerVS := platform{
		"powervs: {region: dal, powervsResourceGroup: prod}",
		`powervs: {resourceGroup: prod, dnsInstanceCRN: "` + clitest.PrivateDNS + `"}`,
		"IBMCloudPowerVSProviderSpec", slices.Concat(inOwnGroup, []string{onPrivateDNS}),
	}
	for name, c := range map[string]struct {
		page string
		platform
	}{"README": {"README.md", vpc}, "guide": {"docs/guides/install.md", vpc}, "guide on PowerVS": {"docs/guides/install.md", powerVS}} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t)
			s.setPlatformStatus(c.status)
			s.IAM.Edit(func(a *sandbox.Account) {
				a.Groups = append(a.Groups, sandbox.Group{ID: "rg-network", Name: "network"})
			})
			files := s.exampleRelease()
			for name, text := range files {
				files[name] = []byte(strings.ReplaceAll(string(text), "IBMCloudProviderSpec", c.providerKind))
			}
			image := s.prepareInstaller(files, c.config, c.status)

			script := s.shellOf(c.page)
			if c.page == "README.md" { // It has the installer's steps in its text.
				script = createManifests + strings.Replace(script, "\n", "\nopenshift-install create cluster --dir install\n", 1)
			}
			output := s.inShell(script, "IMAGE="+image, "CLUSTER="+s.server.Kubeconfig)
			if strings.Count(script, "credmint ") < 2 || regexp.MustCompile(`(?im)^(warning|hint|error)`).MatchString(output) {
				t.Errorf("%s\nprinted:\n%s", script, output)
			}
			s.wantGrants(c.grants...)
			keys := s.kubectl("get", "secrets", "-A", "-o", `go-template={{range .items}}{{with .data.ibmcloud_api_key}}{{base64decode .}} {{end}}{{end}}`)
			if working := slices.DeleteFunc(strings.Fields(keys), func(key string) bool { return !s.Works(key) }); len(working) != len(files) {
				t.Errorf("%d of %d components can log in", len(working), len(files))
			}
		})
	}
}

// prepareInstaller serves a release of these files, whose name it returns, and writes what the imitation installer needs.
func (s site) prepareInstaller(files map[string][]byte, platform, status string) string {
	image := releasetest.Serve(s.t, releasetest.Build(s.t, "4.20.2", files), "puller", "r3gistry-passw0rd")
	host, _, _ := strings.Cut(image, "/")
	login := fmt.Sprintf(`{"auths": {%q: {"auth": %q}}}`, host, base64.StdEncoding.EncodeToString([]byte("puller:r3gistry-passw0rd")))
	config := "apiVersion: v1\nbaseDomain: example.com\nmetadata: {name: demo}\ncredentialsMode: Manual\nplatform: {" + platform + "}\n"
	s.Write("install-config.yaml", config+"pullSecret: '"+login+"'\n")
	s.CreateManifests("created", config+"pullSecret: ''\n", status)
	s.Write("created/manifests/openshift-config-secret-pull-secret.yaml",
		"{apiVersion: v1, kind: Secret, type: kubernetes.io/dockerconfigjson, metadata: {name: pull-secret, namespace: openshift-config},"+
			" data: {.dockerconfigjson: "+base64.StdEncoding.EncodeToString([]byte(login))+"}}")
	return image
}

// inShell runs a script in the user's folder, with credmint, kubectl and the imitation installer on its path.
func (s site) inShell(script string, env ...string) string {
	s.t.Helper()
	credmint := s.Command(clitest.DiskFault{})
	bin := filepath.Dir(s.Write("bin/openshift-install", installer))
	s.Check(os.Chmod(filepath.Join(bin, "openshift-install"), 0o755))
	s.Check(os.Symlink(credmint.Path, filepath.Join(bin, "credmint")))
	s.Check(os.Symlink(testkit.Program(s.t, "kubectl"), filepath.Join(bin, "kubectl")))
	shell := exec.Command("sh", "-ec", script)
	shell.Dir, shell.Env = s.Dir, slices.Concat(credmint.Env, env, []string{"PATH=" + bin + ":/usr/bin:/bin", "HOME=" + s.Dir})
	output, err := shell.CombinedOutput()
	if err != nil {
		s.t.Fatalf("%s%v\n%s", script, err, output)
	}
	return string(output)
}

func TestARunningClusterNamesItsDNSInstance(t *testing.T) {
	s := newSite(t)
	input := string(s.exampleRelease()["0000_50_dns.yaml"])
	s.mint(input, "--name=demo", "--resource-group-name=prod", s.admin).Exits(0)
	s.setPlatformStatus(`ibmcloud: {cisInstanceCRN: "` + clitest.PublicDNS + `"}`)
	s.Run("verify", s.admin).Exits(3).Finds(clitest.PublicDNS)

	s.mint(input, s.admin).Exits(0)
	s.mint(input).Exits(0)
	s.Must("retire", "--prune", "--yes", s.admin)
	s.wantGrants(onPublicDNS)
	s.Must("verify", s.admin)

	s.setPlatformStatus(`ibmcloud: {cisInstanceCRN: "", dnsInstanceCRN: "` + clitest.PrivateDNS + `"}`)
	s.refused(func() { s.mint(input, s.admin).Exits(2).Blames("--kubeconfig") })
}

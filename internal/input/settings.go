package input

import (
	"bytes"
	"cmp"
	"fmt"
	"regexp"
	"slices"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/credmint/credmint/internal/input/registryauth"
	"github.com/credmint/credmint/internal/input/requests"
	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/internal/problem"
	"github.com/credmint/credmint/internal/problem/words"
	"github.com/credmint/credmint/pkg/ibmcloud"
	"github.com/credmint/credmint/pkg/manifests"
)

// Choices are the flags that shape the output. They are remembered, so a nil or empty one means "as last time".
type Choices struct {
	// Name is the install's. If it is empty, the install-config gives it.
	Name                                  string
	Platform, FeatureSet, ResourceGroup   string
	NetworkResourceGroup                  string
	Namespace, ClusterResourceNamespace   string
	IncludeCAKeys, CreateNamespaces, RBAC *bool
	GitOps                                *bool
	// AccountWide takes the place of a resource group.
	AccountWide bool
}

var installName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._-]{0,99}$`)

// SetName names an install, unless name is empty. An install keeps the name that it has.
func SetName(install *install.Install, name, stateDir string) manifests.Problems {
	switch {
	case name == "":
		return nil
	case !installName.MatchString(name):
		return problem.Usage(fmt.Sprintf("%.120q is not a name for an install", name), "use at most 100 letters, digits, '-', '_' and '.'")
	case install.Name != "" && install.Name != name:
		return problem.Usage(fmt.Sprintf("%s belongs to install %q, not %q", stateDir, install.Name, name),
			"pass --name "+install.Name+", or give another install its own --output-dir")
	}
	install.Name = name
	return nil
}

// readInstallConfig returns nil if there is none to read.
func readInstallConfig(path string) (*requests.InstallConfig, manifests.Problems) {
	if path == "" {
		return nil, nil
	}
	text, err := manifests.ReadText(path)
	if err != nil {
		return nil, problem.Usage("--install-config: "+err.Error(),
			"openshift-install deletes the file as it runs, so keep a copy in another folder; the selection is remembered after the first mint")
	}
	config, problems := requests.ReadInstallConfig(path, bytes.NewReader(text))
	return &config, problems
}

// chooseScope says where the grants go. named is the install-config that the run names, or nil.
// The grants keep the group that they have until a mint of API keys has looked the new one up.
func (c Choices) chooseScope(s *install.Settings, named *requests.InstallConfig, folder installerFolder) {
	named = cmp.Or(named, &requests.InstallConfig{})
	switch group := cmp.Or(c.ResourceGroup, named.ResourceGroup); {
	case c.AccountWide:
		s.ResourceGroup, s.AccountWide = "", true
	case group != "":
		s.ResourceGroup, s.AccountWide = group, false
	case !s.AccountWide:
		// An empty name never clears the group: an unset variable in a pipeline must not widen every grant.
		s.ResourceGroup = cmp.Or(folder.resourceGroup(), s.ResourceGroup)
	}
	s.NetworkResourceGroup = cmp.Or(c.NetworkResourceGroup, named.NetworkResourceGroup, folder.networkGroup(), s.NetworkResourceGroup)
	s.DNSInstance = cmp.Or(folder.dnsInstance, s.DNSInstance)
}

// chooseScopeAsCcoctl takes no resource group to mean the whole account. With a group, the folder says what the cluster needs outside it.
func (c Choices) chooseScopeAsCcoctl(s *install.Settings, folder installerFolder) {
	c.ResourceGroup = cmp.Or(c.ResourceGroup, s.ResourceGroup)
	if c.ResourceGroup == "" {
		c.AccountWide = true
		folder = installerFolder{}
	}
	c.chooseScope(s, nil, folder)
}

// resolve takes the other settings. config may be nil.
func (c Choices) resolve(install *install.Install, config *requests.InstallConfig, hasRelease bool, stateDir string) manifests.Problems {
	s := &install.Settings
	s.SelfManaged = s.SelfManaged || config != nil || hasRelease
	if config != nil {
		s.Capabilities = config.Capabilities
	} else {
		config = &requests.InstallConfig{}
	}
	s.Platform = cmp.Or(c.Platform, config.Platform, s.Platform)
	s.FeatureSet = cmp.Or(c.FeatureSet, config.FeatureSet, s.FeatureSet)
	s.Namespace = cmp.Or(c.Namespace, s.Namespace)
	s.ClusterResourceNamespace = cmp.Or(c.ClusterResourceNamespace, s.ClusterResourceNamespace)
	s.IncludeCAKeys = *cmp.Or(c.IncludeCAKeys, &s.IncludeCAKeys)
	s.CreateNamespaces = *cmp.Or(c.CreateNamespaces, &s.CreateNamespaces)
	s.RBAC = *cmp.Or(c.RBAC, &s.RBAC)
	s.GitOps = *cmp.Or(c.GitOps, &s.GitOps)
	return slices.Concat(SetName(install, cmp.Or(c.Name, config.Name), stateDir), c.check())
}

func (c Choices) check() (problems manifests.Problems) {
	among := func(flag, value string, allowed []string) {
		if value != "" && !slices.Contains(allowed, value) {
			problems.Add(problem.New(fmt.Sprintf("%s: %q is not a known value", flag, value), words.DidYouMean(value, allowed)))
		}
	}
	if c.AccountWide && c.ResourceGroup != "" {
		problems.Add(problem.New("--account-wide and --resource-group-name cannot be used together", "drop one of the two"))
	}
	among("--platform", c.Platform, requests.Platforms)
	among("--feature-set", c.FeatureSet, requests.FeatureSets)
	for flag, value := range map[string]string{"--namespace": c.Namespace, "--cluster-resource-namespace": c.ClusterResourceNamespace} {
		if value != "" && len(validation.IsDNS1123Label(value)) > 0 {
			problems.Add(problem.New(fmt.Sprintf("%s: %q is not a valid namespace", flag, value), "use lower-case letters, digits and '-'"))
		}
	}
	return problems
}

// readLogins returns nil when there are none. The logins in the file at path win over those of the first install-config that has any.
func readLogins(path string, configs ...*requests.InstallConfig) (logins *registryauth.Logins, warnings, problems manifests.Problems) {
	for _, config := range slices.Compact(configs) {
		if config == nil || config.PullSecret == "" {
			continue
		}
		parsed, err := registryauth.Parse([]byte(config.PullSecret))
		if err == nil {
			logins, warnings = &parsed, nil
			break
		}
		// A copy that is kept in git has a placeholder here, and many runs need no login.
		warnings.Add(manifests.Problem{
			File: config.File, Field: "pullSecret", Message: "is not used: " + err.Error(),
			Hint: "paste the whole pull secret in single quotes, or pass --registry-auth",
		})
	}
	if path == "" {
		return logins, warnings, nil
	}
	var parsed registryauth.Logins
	text, err := manifests.ReadText(path)
	if err == nil {
		parsed, err = registryauth.Parse(text)
	}
	if err != nil {
		return nil, nil, manifests.Problems{{
			File: path, Message: err.Error(), Hint: "give a Docker config.json, a Podman auth.json or an OpenShift pull secret",
		}}
	}
	return new(parsed.Merge(*cmp.Or(logins, &registryauth.Logins{}))), nil, nil
}

// Endpoints is those of IBM Cloud's that an install-config names, and the field that names them.
type Endpoints struct {
	ibmcloud.Endpoints
	Field manifests.Problem
}

func endpointsOf(config *requests.InstallConfig) Endpoints {
	if config == nil {
		return Endpoints{}
	}
	return Endpoints{config.Network.Endpoints, manifests.Problem{File: config.File, Field: config.Network.EndpointsField}}
}

// ReadEndpoints takes nothing else from an install-config. path may be empty.
func ReadEndpoints(path string) (Endpoints, manifests.Problems) {
	config, problems := readInstallConfig(path)
	return endpointsOf(config), problems
}

// FolderEndpoints is those that an installer's folder names. It is zero for any other folder.
func FolderEndpoints(dir string) Endpoints {
	folder, _ := readInstallerFolder(dir) // mint reports a folder's flaws.
	return endpointsOf(folder.config)
}

// Endpoints is those of the install-config that the run names.
func (r *Reading) Endpoints() Endpoints {
	if r.config == r.folder.config {
		return Endpoints{}
	}
	return endpointsOf(r.config)
}

package input

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"sigs.k8s.io/yaml"

	"github.com/credmint/credmint/internal/disk"
	"github.com/credmint/credmint/internal/input/requests"
	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/internal/known"
	"github.com/credmint/credmint/internal/lists"
	"github.com/credmint/credmint/internal/problem"
	"github.com/credmint/credmint/internal/problem/advice"
	"github.com/credmint/credmint/pkg/ibmcloud"
	"github.com/credmint/credmint/pkg/manifests"
)

// The files that openshift-install reads, and those that create manifests writes.
const (
	manifestsFolder    = "manifests"
	installConfigFile  = "install-config.yaml"
	installerStateFile = ".openshift_install_state.json"
	clusterConfigFile  = "cluster-config.yaml"
	infrastructureFile = "cluster-infrastructure-02-config.yml"
	pullSecretFile     = "openshift-config-secret-pull-secret.yaml"
)

const createManifestsAgain = "run openshift-install create manifests again, in an empty folder"

// IsInstallerFolder reports whether openshift-install create manifests has run in an output folder.
func IsInstallerFolder(dir string) bool {
	return disk.Exists(filepath.Join(dir, manifestsFolder, clusterConfigFile))
}

// installerFolder is what create manifests has left in an output folder. Each part is zero if its file is missing.
type installerFolder struct {
	// config is the installer's copy of the install-config, and configText that copy as it is written.
	config     *requests.InstallConfig
	configText string

	infrastructure     known.Infrastructure
	infrastructureFile *manifests.Object
	dnsInstance        ibmcloud.Instance
}

func readInstallerFolder(dir string) (f installerFolder, problems manifests.Problems) {
	read := func(name string) *manifests.Object {
		var in manifests.Input
		if path := filepath.Join(dir, manifestsFolder, name); disk.Exists(path) {
			in.AddPath(path)
		}
		problems.Add(in.Problems...)
		if len(in.Objects) == 0 {
			return nil
		}
		return in.Objects[0]
	}
	if !IsInstallerFolder(dir) {
		return f, nil
	}
	if o := read(clusterConfigFile); o != nil && o.Has("data.install-config") {
		f.configText = o.Text("data.install-config")
		config, configProblems := requests.ReadInstallConfig(o.File, strings.NewReader(f.configText))
		problems.Add(configProblems...)
		f.config = &config
	}
	// The installer blanks the pull secret in its copy, and writes it to a Secret.
	if o := read(pullSecretFile); o != nil && f.config != nil {
		secret, secretProblems := manifests.Decode[corev1.Secret](o, "")
		problems.Add(secretProblems...)
		f.config.PullSecret = string(manifests.SecretData(&secret)[corev1.DockerConfigJsonKey])
	}
	if o := read(infrastructureFile); o != nil {
		problems.Add(f.readInfrastructure(o)...)
	} else if path := filepath.Join(dir, manifestsFolder, infrastructureFile); disk.Exists(path) && len(problems) == 0 {
		problems.Add(manifests.Problem{File: path, Message: "holds no Infrastructure, so the cluster's DNS instance is unknown", Hint: createManifestsAgain})
	}
	return f, problems
}

func (f *installerFolder) readInfrastructure(o *manifests.Object) (problems manifests.Problems) {
	f.infrastructureFile = o
	f.infrastructure, problems = manifests.Decode[known.Infrastructure](o, "")
	instance, err := f.infrastructure.DNSInstance()
	f.dnsInstance = instance
	if err != nil {
		problems.Add(o.Problem("status.platformStatus", err.Error(), createManifestsAgain))
	}
	return problems
}

// resourceGroup is the name of the cluster's group, or "" if the installer has yet to create that.
func (f installerFolder) resourceGroup() string {
	if f.config != nil && f.config.ResourceGroup != "" {
		return f.config.ResourceGroup
	}
	if f.infrastructure.HasNewGroup() {
		return ""
	}
	group, _ := f.infrastructure.ResourceGroup()
	return group
}

// networkGroup is the name of the group that holds an existing VPC, or "".
func (f installerFolder) networkGroup() string {
	if f.config == nil {
		return ""
	}
	return f.config.NetworkResourceGroup
}

// ProvidedNamespaces finds the namespaces that others have put in manifests/, and those that OpenShift creates.
// Both are nil if the install neither creates namespaces nor writes to an installer's folder.
func (r *Reading) ProvidedNamespaces(settings install.Settings) (defined, builtIn map[string]bool) {
	if !IsInstallerFolder(r.own.OutputDir) && !settings.CreateNamespaces {
		return nil, nil
	}
	if config := r.folder.config; config != nil {
		settings.Capabilities, settings.FeatureSet = config.Capabilities, config.FeatureSet
	}
	payload := slices.Concat(r.payload, lists.Filter(r.Objects, isFeatureGate))
	return r.own.othersNamespaces(), requests.BuiltInNamespaces(settings, payload, r.releaseVersion)
}

// othersNamespaces reads manifests/ as an install does: no subfolder, no other extension,
// and only a file's first object. Flaws in those files are the installer's to report.
func (own OwnFiles) othersNamespaces() map[string]bool {
	names := map[string]bool{}
	entries, _ := os.ReadDir(filepath.Join(own.OutputDir, manifestsFolder)) // A folder that is missing holds nothing.
	for _, entry := range entries {
		path := filepath.Join(manifestsFolder, entry.Name())
		if entry.IsDir() || !slices.Contains([]string{".yaml", ".yml", ".json"}, filepath.Ext(path)) || own.Owns(path) {
			continue
		}
		var in manifests.Input
		in.AddPath(filepath.Join(own.OutputDir, path))
		if len(in.Objects) > 0 && in.Objects[0].Is("", install.NamespaceKind) {
			names[in.Objects[0].Name] = true
		}
	}
	return names
}

// CheckInstallerReads refuses an output folder whose manifests/ openshift-install would pass over without a word.
// firstKeys means that the run makes an install's first API keys, which the cluster needs in order to come up.
func (r *Reading) CheckInstallerReads(dir string, firstKeys bool) manifests.Problems {
	const otherwise = "; for a cluster that is up already, choose another --output-dir, or give mint --kubeconfig FILE"
	config := filepath.Join(dir, installConfigFile)
	parent := filepath.Dir(manifests.RealPath(dir))
	switch hasConfig, hasManifests := disk.Exists(config), IsInstallerFolder(dir); {
	case filepath.Base(manifests.RealPath(dir)) == manifestsFolder && IsInstallerFolder(parent):
		return problem.Usage(dir+" is the installer's manifests folder, and the installer reads no folder within that", "pass --output-dir "+parent)
	case hasConfig && !hasManifests:
		return problem.Usage(
			dir+" holds "+installConfigFile+", and openshift-install create manifests has not run there, so the installer would ignore the Secrets",
			"run openshift-install create manifests --dir DIR, and pass that folder as --output-dir"+otherwise)
	case hasConfig && !r.folder.wasMadeFrom(config):
		return problem.Usage(config+" differs from the one that the manifests were made from, so the installer would discard manifests/",
			"move that file out of the folder, and run", advice.Mint())
	case firstKeys && !hasManifests && disk.Exists(filepath.Join(dir, installerStateFile)):
		return problem.Usage("openshift-install has already consumed the manifests in "+dir+", so it would ignore the Secrets",
			"if this install has a state elsewhere, pass its --state-dir; "+
				"for a new one, run openshift-install create manifests in an empty folder, and pass that as --output-dir"+otherwise)
	}
	return nil
}

// wasMadeFrom reports whether the installer's copy has every value of an install-config. The copy also has the installer's defaults.
func (f installerFolder) wasMadeFrom(path string) bool {
	config, problems := readInstallConfig(path)
	if f.config == nil || len(problems) > 0 {
		return false
	}
	// A field that was removed from the file looks like a default in the copy, so those that choose the Secrets are compared by themselves.
	sameGroups := config.ResourceGroup == f.config.ResourceGroup && config.NetworkResourceGroup == f.config.NetworkResourceGroup
	sameSelection := config.FeatureSet == f.config.FeatureSet && reflect.DeepEqual(config.Capabilities, f.config.Capabilities)

	var given, kept map[string]any
	text, err := manifests.ReadText(path)
	if err != nil || yaml.Unmarshal(text, &given) != nil || yaml.Unmarshal([]byte(f.configText), &kept) != nil {
		return false
	}
	delete(given, "pullSecret")
	return sameGroups && sameSelection && equality.Semantic.DeepDerivative(given, kept)
}

const newGroupSteps = "the installer has yet to create the cluster's resource group, so nothing can be limited to it; " +
	"create a group (ibmcloud resource group-create NAME), set it as platform.ibmcloud.resourceGroupName in the install-config, " +
	"run openshift-install create manifests in an empty folder, and mint into that"

// NewGroupHint says how to get a resource group that exists. It is "" unless the installer is to create the cluster's.
func (r *Reading) NewGroupHint() string {
	configuresNewGroup := r.config != nil && r.config.Platform == "ibmcloud" && r.config.ResourceGroup == ""
	if r.folder.infrastructure.HasNewGroup() || configuresNewGroup && r.folder.resourceGroup() == "" {
		return newGroupSteps
	}
	return ""
}

// GroupHint says how to limit the grants to the cluster's resource group.
func (r *Reading) GroupHint() string {
	group, _ := r.folder.infrastructure.ResourceGroup()
	return cmp.Or(r.NewGroupHint(), "pass --resource-group-name "+cmp.Or(group, r.folder.resourceGroup(), "NAME")+" to limit them to the cluster's group")
}

// CheckForKeys is for a run that mints API keys. It refuses settings with which the cluster would not come up.
func (r *Reading) CheckForKeys(settings install.Settings) (warnings, problems manifests.Problems) {
	// The folder's copy is the one that the installer goes by.
	if config := cmp.Or(r.folder.config, r.config); config != nil {
		warnings, problems = config.CheckCredentialsMode()
	}
	own := settings.ResourceGroup
	if own == "" {
		return warnings, problems
	}
	if group, field := r.folder.infrastructure.ResourceGroup(); group != "" && group != own {
		problems.Add(r.folder.infrastructureFile.Problem(field,
			fmt.Sprintf("the cluster goes in resource group %q, and the grants would be limited to %q, so the bootstrap would fail", group, own), r.GroupHint()))
	}
	// Naming the cluster's own group says that the network's roles are granted in another way.
	if network, given := r.folder.networkGroup(), settings.NetworkResourceGroup; network != "" && given != network && given != own {
		problems.Add(problem.New(
			fmt.Sprintf("the cluster's VPC is in resource group %q, and its roles would be granted in %q, so no worker could be created", network, given),
			"pass --network-resource-group-name "+network))
	}
	return warnings, problems
}

// takeDNSInstance remembers the instance that a running cluster names. That never replaces another, whose cluster may still need it.
func takeDNSInstance(settings *install.Settings, ofCluster ibmcloud.Instance) manifests.Problems {
	known := settings.DNSInstance
	if ofCluster.IsZero() || known.Target().Equal(ofCluster.Target()) {
		return nil
	}
	if !known.IsZero() {
		return problem.Usage(fmt.Sprintf("this cluster's DNS zone is in %s, and the install's is in %s", ofCluster.CRN, known.CRN),
			"check --kubeconfig; give a second cluster an install of its own, and mint a rebuilt one into its installer's folder")
	}
	settings.DNSInstance = ofCluster
	return nil
}

// FolderDNSInstance is the one that an installer's folder names, or the zero value.
func FolderDNSInstance(dir string) ibmcloud.Instance {
	folder, _ := readInstallerFolder(dir) // mint reports a folder's flaws.
	return folder.dnsInstance
}

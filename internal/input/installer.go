package input

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/credmint/credmint/internal/disk"
	"github.com/credmint/credmint/internal/input/requests"
	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/internal/known"
	"github.com/credmint/credmint/internal/lists"
	"github.com/credmint/credmint/internal/output"
	"github.com/credmint/credmint/internal/reconcile"
	"github.com/credmint/credmint/pkg/ibmcloud"
	"github.com/credmint/credmint/pkg/manifests"
)

// The files that openshift-install reads, and those that create manifests writes.
const (
	installConfigFile  = "install-config.yaml"
	installerStateFile = ".openshift_install_state.json"
	clusterConfigFile  = "cluster-config.yaml"
	infrastructureFile = "cluster-infrastructure-02-config.yml"
	pullSecretFile     = "openshift-config-secret-pull-secret.yaml"
)

const createManifestsAgain = "run openshift-install create manifests again, in an empty folder"

// IsInstallerFolder reports whether openshift-install create manifests has run in an output folder.
func IsInstallerFolder(dir string) bool {
	return disk.Exists(filepath.Join(dir, output.ManifestsFolder, clusterConfigFile))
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
		if path := filepath.Join(dir, output.ManifestsFolder, name); disk.Exists(path) {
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
	} else if path := filepath.Join(dir, output.ManifestsFolder, infrastructureFile); disk.Exists(path) && len(problems) == 0 {
		problems.Add(manifests.Problem{File: path, Message: "holds no Infrastructure, so the cluster's DNS instance is unknown", Hint: createManifestsAgain})
	}
	return f, problems
}

func (f *installerFolder) readInfrastructure(o *manifests.Object) (problems manifests.Problems) {
	f.infrastructureFile = o
	f.infrastructure, problems = manifests.Decode[known.Infrastructure](o, "")
	var err error
	if f.dnsInstance, err = f.infrastructure.DNSInstance(); err != nil {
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

// ProvidedNamespaces finds the namespaces that OpenShift creates, and those that others have put in
// manifests/. It returns nil if the install neither creates namespaces nor writes to an installer's folder.
func (r *Reading) ProvidedNamespaces(folder *output.Folder, settings install.Settings) *reconcile.Provided {
	if !IsInstallerFolder(folder.Dir) && !settings.CreateNamespaces {
		return nil
	}
	provided := &reconcile.Provided{Folder: filepath.Join(folder.Dir, output.ManifestsFolder), Defined: map[string]bool{}}
	for _, o := range readOthersManifests(folder) {
		if o.Is("", install.NamespaceKind) {
			provided.Defined[o.Name] = true
		}
	}
	if config := r.folder.config; config != nil {
		settings.Capabilities, settings.FeatureSet = config.Capabilities, config.FeatureSet
	}
	provided.BuiltIn = requests.BuiltInNamespaces(settings, slices.Concat(r.payload, lists.Filter(r.Objects, isFeatureGate)), r.releaseVersion)
	return provided
}

// readOthersManifests reads manifests/ as an install does: no subfolder, no other extension,
// and only a file's first object. Flaws in those files are the installer's to report.
func readOthersManifests(folder *output.Folder) (objects []*manifests.Object) {
	entries, _ := os.ReadDir(filepath.Join(folder.Dir, output.ManifestsFolder)) // A folder that is missing holds nothing.
	for _, entry := range entries {
		path := filepath.Join(output.ManifestsFolder, entry.Name())
		if entry.IsDir() || !slices.Contains([]string{".yaml", ".yml", ".json"}, filepath.Ext(path)) || folder.Owns(path) {
			continue
		}
		if o := firstObject(filepath.Join(folder.Dir, path)); o != nil {
			objects = append(objects, o)
		}
	}
	return objects
}

// firstObject returns nil for a file that is missing, or holds none.
func firstObject(path string) *manifests.Object {
	var in manifests.Input
	if in.AddPath(path); len(in.Objects) == 0 {
		return nil
	}
	return in.Objects[0]
}

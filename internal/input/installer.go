package input

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/credmint/credmint/internal/advice"
	"github.com/credmint/credmint/internal/disk"
	"github.com/credmint/credmint/internal/inventory"
	"github.com/credmint/credmint/internal/output"
	"github.com/credmint/credmint/internal/placement"
	"github.com/credmint/credmint/internal/problem"
	"github.com/credmint/credmint/internal/requests"
	"github.com/credmint/credmint/pkg/manifests"
	"github.com/credmint/credmint/pkg/state"
)

const (
	clusterConfigFile  = "cluster-config.yaml"
	infrastructureFile = "cluster-infrastructure-02-config.yml"
	installConfigFile  = "install-config.yaml"
)

// IsInstallerFolder reports whether openshift-install create manifests has run in an output folder.
func IsInstallerFolder(dir string) bool {
	return disk.Exists(filepath.Join(dir, output.ManifestsFolder, clusterConfigFile))
}

// WarnOfInstallConfig names the two ways in which the installer drops manifests/.
// create manifests consumes install-config.yaml, so a sound folder has none.
func WarnOfInstallConfig(dir string) manifests.Problems {
	switch {
	case !disk.Exists(filepath.Join(dir, installConfigFile)):
		return nil
	case IsInstallerFolder(dir):
		return manifests.Problems{problem.New(
			dir+" holds "+installConfigFile+" again, and the installer discards manifests/ if it finds that file changed",
			"keep the copy outside the install folder")}
	}
	return manifests.Problems{problem.New(
		dir+" looks like an install folder in which openshift-install create manifests has not run, and the installer ignores manifests/ without it",
		"run openshift-install create manifests there, then", advice.Mint())}
}

// ProvidedNamespaces finds the namespaces that OpenShift creates, and those that others have put in
// manifests/. It returns nil if the install neither creates namespaces nor writes to an installer's folder.
func (r *Reading) ProvidedNamespaces(folder *output.Folder, settings state.Settings) *placement.Provided {
	if !IsInstallerFolder(folder.Dir) && !settings.CreateNamespaces {
		return nil
	}
	provided := &placement.Provided{Folder: filepath.Join(folder.Dir, output.ManifestsFolder), Defined: map[string]bool{}}
	for _, o := range readOthersManifests(folder) {
		if o.Is("", inventory.NamespaceKind) {
			provided.Defined[o.Name] = true
		}
	}
	if config, isSound := installersConfig(folder.Dir); isSound {
		settings.Capabilities, settings.FeatureSet = config.Capabilities, config.FeatureSet
	}
	provided.BuiltIn = requests.BuiltInNamespaces(settings, slices.Concat(r.payload, inventory.Filter(r.Objects, isFeatureGate)), r.releaseVersion)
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

// installersConfig is the copy of the install-config that the installer keeps among its manifests.
func installersConfig(dir string) (_ requests.InstallConfig, isSound bool) {
	o := firstObject(filepath.Join(dir, output.ManifestsFolder, clusterConfigFile))
	if o == nil {
		return requests.InstallConfig{}, false
	}
	config, problems := requests.ReadInstallConfig(o.File, strings.NewReader(o.Text("data.install-config")))
	return config, len(problems) == 0
}

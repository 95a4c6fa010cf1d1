package input

import (
	"path/filepath"
	"reflect"

	"k8s.io/apimachinery/pkg/api/equality"
	"sigs.k8s.io/yaml"

	"github.com/credmint/credmint/internal/disk"
	"github.com/credmint/credmint/internal/output"
	"github.com/credmint/credmint/internal/problem"
	"github.com/credmint/credmint/internal/problem/advice"
	"github.com/credmint/credmint/pkg/manifests"
)

// CheckInstallerReads refuses an output folder whose manifests/ openshift-install would pass over without a word.
// firstKeys means that the run makes an install's first API keys, which the cluster needs in order to come up.
func (r *Reading) CheckInstallerReads(dir string, firstKeys bool) manifests.Problems {
	const otherwise = "; for a cluster that is up already, choose another --output-dir, or give mint --kubeconfig FILE"
	config, parent := filepath.Join(dir, installConfigFile), filepath.Dir(manifests.RealPath(dir))
	switch hasConfig, hasManifests := disk.Exists(config), IsInstallerFolder(dir); {
	case filepath.Base(manifests.RealPath(dir)) == output.ManifestsFolder && IsInstallerFolder(parent):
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

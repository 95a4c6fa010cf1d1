package mint

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/credmint/credmint/internal/disk"
	"github.com/credmint/credmint/internal/requests"
	"github.com/credmint/credmint/pkg/manifests"
)

const (
	clusterConfigFile = "cluster-config.yaml"
	installConfigFile = "install-config.yaml"
)

// namespacesFor returns the Namespaces to write. Without --create-namespaces,
// in an installer's folder, it refuses those that nothing will create: the
// bootstrap would wait an hour for them, and then fail.
func (r *run) namespacesFor(objects []draft, input *reading) (drafts []draft, problems manifests.Problems) {
	settings := r.install.Settings
	folder := filepath.Join(r.OutputDir, manifestsFolder)
	inInstaller := disk.Exists(filepath.Join(folder, clusterConfigFile))
	r.warnOfInstallConfig(inInstaller)
	if !inInstaller && !settings.CreateNamespaces {
		return nil, nil
	}
	defined, config := r.readInstallerFolder(folder)
	if config != nil {
		settings.Capabilities, settings.FeatureSet = config.Capabilities, config.FeatureSet
	}
	builtIn := requests.BuiltInNamespaces(settings, slices.Concat(input.payload, featureGates(input.objects)), input.version)
	described := map[string]corev1.Namespace{}
	for _, namespace := range input.Namespaces {
		described[namespace.Name] = namespace
	}
	needs := r.neededNamespaces(objects)
	for _, name := range slices.Sorted(maps.Keys(needs)) {
		body, inInput := described[name]
		switch {
		case defined[name] || builtIn[name]:
		case input.live[name] && !inInput: // A selector found it in the cluster.
		case settings.CreateNamespaces:
			d := newDraft("v1", namespaceKind, manifests.Ref{Name: name}, body)
			d.Shared = true
			drafts = append(drafts, d)
		default:
			hint := "pass --create-namespaces, or put its Namespace there in a file of its own"
			if _, optional := builtIn[name]; optional {
				hint = "a capability or feature gate brings this namespace: " +
					"pass --install-config and --release to leave out what the cluster will not run, or pass --create-namespaces"
			}
			message := fmt.Sprintf("namespace %s is created neither by OpenShift nor by a manifest in %s, "+
				"so the install would fail waiting for it", name, folder)
			problems.Add(needs[name](message, hint))
		}
	}
	return drafts, problems
}

func featureGates(objects []*manifests.Object) []*manifests.Object {
	return where(objects, func(o *manifests.Object) bool { return o.Kind == "FeatureGate" })
}

// warnOfInstallConfig names the two ways in which the installer drops manifests/.
// create manifests consumes install-config.yaml, so a sound folder has none.
func (r *run) warnOfInstallConfig(manifestsCreated bool) {
	switch {
	case r.Stream != nil || !disk.Exists(filepath.Join(r.OutputDir, installConfigFile)):
	case manifestsCreated:
		r.warn(r.OutputDir+" holds "+installConfigFile+" again, and the installer discards manifests/ if it finds that file changed",
			"keep the copy outside the install folder")
	default:
		r.warn(r.OutputDir+" looks like an install folder in which openshift-install create manifests has not run, "+
			"and the installer ignores manifests/ without it",
			"run openshift-install create manifests there, then credmint mint again")
	}
}

// blame words a problem for whatever needs a namespace.
type blame func(message, hint string) manifests.Problem

func (r *run) neededNamespaces(objects []draft) map[string]blame {
	needs := map[string]blame{}
	for _, d := range objects {
		if d.Namespace != "" && !d.AfterInstall {
			needs[d.Namespace] = func(message, hint string) manifests.Problem {
				return manifests.Problem{Object: idOf(d.Object).String(), Message: message, Hint: hint}
			}
		}
	}
	for _, c := range r.secretCopies() {
		if !c.Orphaned {
			needs[c.Namespace] = func(message, hint string) manifests.Problem { return r.problem(c.record, "", message, hint) }
		}
	}
	return needs
}

// readInstallerFolder finds the Namespaces that others have put in manifests/,
// and the install-config that the installer keeps there. Flaws in those files are the installer's to report.
func (r *run) readInstallerFolder(folder string) (defined map[string]bool, config *requests.InstallConfig) {
	defined = map[string]bool{}
	entries, _ := os.ReadDir(folder) // A folder that is missing defines nothing.
	for _, entry := range entries {
		// The installer reads no subfolder and no other extension, and the bootstrap only a file's first object.
		name := entry.Name()
		isManifest := !entry.IsDir() && slices.Contains([]string{".yaml", ".yml", ".json"}, filepath.Ext(name))
		if !isManifest || r.owned[filepath.Join(manifestsFolder, name)] {
			continue
		}
		var in manifests.Input
		in.AddPath(filepath.Join(folder, name))
		if len(in.Objects) == 0 {
			continue
		}
		o := in.Objects[0]
		if o.Is("", namespaceKind) {
			defined[o.Name] = true
		}
		if name == clusterConfigFile {
			if parsed, problems := requests.ReadInstallConfig(o.File, strings.NewReader(o.Text("data.install-config"))); len(problems) == 0 {
				config = &parsed
			}
		}
	}
	return defined, config
}

package mint

import (
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/credmint/credmint/internal/disk"
	"github.com/credmint/credmint/internal/requests"
	"github.com/credmint/credmint/pkg/manifests"
)

const clusterConfigFile = "cluster-config.yaml"

// namespacesFor returns the Namespaces to write. Without --create-namespaces,
// in an installer's folder, it refuses those that nothing will create: the
// bootstrap would wait an hour for them, and then fail.
func (r *run) namespacesFor(objects []draft, input *reading) (drafts []draft, problems manifests.Problems) {
	settings := r.install.Settings
	inInstaller := disk.Exists(filepath.Join(r.OutputDir, manifestsFolder, clusterConfigFile))
	if !inInstaller && r.Stream == nil && disk.Exists(filepath.Join(r.OutputDir, "install-config.yaml")) {
		r.warn(r.OutputDir+" looks like an install folder in which openshift-install create manifests has not run, and the installer ignores manifests/ without it",
			"run openshift-install create manifests there, then credmint mint again")
	}
	if !inInstaller && !settings.CreateNamespaces {
		return nil, nil
	}
	defined, config := r.readInstallerFolder()
	if config != nil {
		settings.Capabilities = config.Capabilities
	}
	needs := r.neededNamespaces(objects, input)
	for _, name := range slices.Sorted(maps.Keys(needs)) {
		switch {
		case defined[name] || requests.BuiltInNamespace(name, settings, input.payload, input.version):
		case settings.CreateNamespaces:
			var body corev1.Namespace
			if i := slices.IndexFunc(input.Namespaces, func(n corev1.Namespace) bool { return n.Name == name }); i >= 0 {
				body = input.Namespaces[i]
			}
			d := newDraft("v1", namespaceKind, manifests.Ref{Name: name}, body)
			d.Shared = true
			drafts = append(drafts, d)
		default:
			problems.Add(needs[name](fmt.Sprintf("namespace %s is created neither by OpenShift nor by a manifest in %s, so the install would fail waiting for it", name, filepath.Join(r.OutputDir, manifestsFolder)),
				"pass --create-namespaces, or put its Namespace there"))
		}
	}
	return drafts, problems
}

// blame words a problem for whatever needs a namespace.
type blame func(message, hint string) manifests.Problem

func (r *run) neededNamespaces(objects []draft, input *reading) map[string]blame {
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
	// A namespace that a selector found in the cluster is there already.
	maps.DeleteFunc(needs, func(name string, _ blame) bool {
		return input.live[name] && !slices.ContainsFunc(input.Namespaces, func(n corev1.Namespace) bool { return n.Name == name })
	})
	return needs
}

// readInstallerFolder finds the Namespaces that others have put in manifests/,
// and the install-config that the installer keeps there. Flaws in those files are the installer's to report.
func (r *run) readInstallerFolder() (defined map[string]bool, config *requests.InstallConfig) {
	folder := filepath.Join(r.OutputDir, manifestsFolder)
	top, skipOwn := manifests.RealPath(folder), r.skipOwnFiles()
	// The installer reads no subfolder.
	in := manifests.Input{Skip: func(path string) bool {
		return skipOwn(path) || within(path, top) && path != top && filepath.Dir(path) != top
	}}
	in.AddPath(folder)
	defined = map[string]bool{}
	for _, o := range in.Objects {
		if o.Is("", namespaceKind) {
			defined[o.Name] = true
		}
		if text := o.Text("data.install-config"); filepath.Base(o.File) == clusterConfigFile && text != "" {
			if parsed, problems := requests.ReadInstallConfig(o.File, strings.NewReader(text)); len(problems) == 0 {
				config = &parsed
			}
		}
	}
	return defined, config
}

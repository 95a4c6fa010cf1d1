package output

import (
	"path/filepath"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/yaml"

	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/internal/lists"
	"github.com/credmint/credmint/pkg/manifests"
)

// The output folder of a GitOps install is a kustomize Component with two more inside. kustomize adds a Component's resources
// before it patches, and refuses a second object of one name. So patches/ takes the input's objects out before sealed/ adds credmint's.
const (
	kustomizationFile = "kustomization.yaml"
	caBundlesFile     = "ca-bundles.yaml"
)

// otherKustomizations are the names that kustomize refuses beside that of the Component.
var otherKustomizations = []string{"kustomization.yml", "Kustomization"}

// neverPrune tells Flux and Argo CD to leave an object in the cluster when it leaves the Component.
var neverPrune = map[string]string{"kustomize.toolkit.fluxcd.io/prune": "disabled", "argocd.argoproj.io/sync-options": "Prune=false,Delete=false"}

// turn orders the writes, so that a pipeline which commits after a kill breaks nothing.
type turn int

const (
	trustFirst turn = iota
	secretsNext
	listsLast
)

var turns = []turn{trustFirst, secretsNext, listsLast}

// turn is when a file is written.
func (f file) turn() turn {
	switch {
	case !f.isWiring:
		return secretsNext
	case filepath.Base(f.path) == kustomizationFile:
		return listsLast
	}
	return trustFirst
}

type component struct {
	metav1.TypeMeta
	Metadata     metav1.ObjectMeta `json:"metadata"`
	Components   []string          `json:"components,omitempty"`
	Resources    []string          `json:"resources,omitempty"`
	Patches      []patch           `json:"patches,omitempty"`
	Replacements []replacement     `json:"replacements,omitempty"`
}

// componentFiles lists the files that wire the others in.
func componentFiles(inv *install.Snapshot, others []file) []file {
	listed := func(folder string) (paths []string) {
		for _, f := range others {
			// An object that others share is the input's again once it is no longer requested.
			isLeft := f.object != nil && f.object.Orphaned && f.object.Shared
			if f.folder() == folder && f.render != nil && !isLeft {
				paths = append(paths, filepath.Base(f.path))
			}
		}
		return paths
	}
	claims := claimsOf(inv)
	files := []file{
		{path: filepath.Join(patchesFolder, caBundlesFile), isWiring: true, render: func() ([]byte, error) { return yaml.Marshal(caBundlesOf(inv)) }},
		{path: filepath.Join(SealedFolder, claimsFile), isWiring: true, render: func() ([]byte, error) { return renderClaims(inv, claims) }},
	}
	add := func(folder string, content func() component) {
		files = append(files, file{path: filepath.Join(folder, kustomizationFile), isWiring: true, render: func() ([]byte, error) {
			c := content()
			c.TypeMeta = metav1.TypeMeta{APIVersion: "kustomize.config.k8s.io/v1alpha1", Kind: "Component"}
			c.Metadata.Annotations = map[string]string{manifests.InstallAnnotation: inv.Install.ID}
			text, err := yaml.Marshal(c)
			return append([]byte("# credmint writes this file, and replaces any edit.\n"), text...), err
		}})
	}
	add(patchesFolder, func() component {
		return component{Resources: []string{caBundlesFile}, Patches: patchesOf(inv), Replacements: replacementsOf(inv)}
	})
	add(SealedFolder, func() component { return component{Resources: append([]string{claimsFile}, listed(SealedFolder)...)} })
	add(".", func() component {
		afterInstall := lists.Map(listed(afterInstallFolder), func(name string) string { return afterInstallFolder + "/" + name })
		return component{Components: []string{patchesFolder, SealedFolder}, Resources: afterInstall}
	})
	return files
}

// claimsFile holds a Secret with no data for each that a cluster had before its SealedSecret. The controller fills such a Secret only once
// it is annotated, and a pipeline that only reads the cluster has no other way to do that.
const claimsFile = "claims.yaml"

func claimsOf(inv *install.Snapshot) []install.Secret {
	return lists.Filter(inv.Secrets(), func(s install.Secret) bool {
		return inv.Install.Sealing == install.SealedSecrets && len(s.UnsealedIn) > 0 && s.Ready()
	})
}

func renderClaims(inv *install.Snapshot, claims []install.Secret) ([]byte, error) {
	list := struct {
		metav1.TypeMeta
		Metadata metav1.ObjectMeta `json:"metadata"`
		Items    []corev1.Secret   `json:"items"`
	}{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "List"}, Items: []corev1.Secret{}}
	list.Metadata.Annotations = map[string]string{manifests.InstallAnnotation: inv.Install.ID}
	for _, s := range claims {
		secret := inv.Manifest(s)
		secret.Labels, secret.Data = nil, nil
		secret.Annotations = labels.Merge(neverPrune, labels.Set{install.SealedManagedAnnotation: "true"})
		list.Items = append(list.Items, *secret)
	}
	return yaml.Marshal(list)
}

package operators

import (
	"cmp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/credmint/credmint/pkg/manifests"
)

// checkRook has only images to check: a Rook Cluster can name no Secret at all,
// so its pods get a pull secret from their ServiceAccount or not at all.
func checkRook(c *checker, o *manifests.Object) {
	repository := "cassandra"
	if o.Text("spec.mode") == "scylla" {
		repository = "scylladb/scylla"
	}
	image := cmp.Or(o.Text("spec.repository"), repository) + ":" + cmp.Or(o.Text("spec.version"), "latest")
	c.checkImages(pod{
		object:         o,
		serviceAccount: o.Name + "-member",
		// An init container copies Rook's sidecar out of the operator's own image.
		images: []located[string]{{image, "spec.repository"}, {c.rookOperatorImage(), ""}},
	})
}

// rookOperatorImage is empty when the operator is not in the input.
func (in input) rookOperatorImage() string {
	for _, o := range in.objects {
		containers, _ := manifests.Decode[[]corev1.Container](o, templateSpec+".containers")
		for _, container := range containers {
			words := strings.Fields(strings.ReplaceAll(strings.Join(slices.Concat(container.Command, container.Args), " "), "=", " "))
			if wordAfter(words, "cassandra") == "operator" {
				return cmp.Or(wordAfter(words, "--operator-image"), envValue(container, "ROOK_OPERATOR_IMAGE"), container.Image)
			}
		}
	}
	return ""
}

func wordAfter(words []string, word string) string {
	if i := slices.Index(words, word); i >= 0 && i+1 < len(words) {
		return words[i+1]
	}
	return ""
}

func envValue(container corev1.Container, name string) string {
	for _, variable := range container.Env {
		if variable.Name == name {
			return variable.Value
		}
	}
	return ""
}

package release

import (
	"os"
	"regexp"
	"strings"

	"github.com/google/go-containerregistry/pkg/name"
)

var looksLikePath = regexp.MustCompile(`(?i)^[./~]|\.(tar|tgz|gz|zst)$`)

// locate decides between the disk and a registry. It leans towards the disk, so
// that a mistyped path is not sent to a stranger.
func locate(ref string) (location string, onDisk bool) {
	if _, err := os.Lstat(ref); err == nil {
		return ref, true
	}
	// skopeo and Podman users write the kind of place first.
	if rest, ok := strings.CutPrefix(ref, "docker://"); ok {
		return rest, false
	}
	for _, prefix := range []string{"oci://", "oci:", "oci-archive:", "docker-archive:"} {
		if rest, ok := strings.CutPrefix(ref, prefix); ok {
			return rest, true
		}
	}
	return ref, looksLikePath.MatchString(ref)
}

// parseReference fills in neither Docker Hub nor :latest, which would turn
// nearly any word or relative path into a reference.
func parseReference(text string) (name.Reference, error) {
	ref, err := name.ParseReference(text, name.StrictValidation)
	if err != nil {
		return nil, inputErrorf("no such file or folder, and not a full reference: " +
			"that needs a registry and a tag or digest, as in quay.io/openshift-release-dev/ocp-release:4.20.0-x86_64")
	}
	if isLoopback(ref.Context().RegistryStr()) {
		return name.ParseReference(text, name.Insecure)
	}
	return ref, nil
}

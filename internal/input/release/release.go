// Package release reads the manifests out of an OpenShift release image, in a
// registry or on disk. It streams the layers and writes nothing.
package release

import (
	"context"
	"crypto/x509"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"regexp"
	"strings"
	"time"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
)

// Options adjusts Read. Every field is optional.
type Options struct {
	// Keychain supplies the registry login; nil means anonymous access.
	Keychain authn.Keychain
	// Progress is told how many bytes of the stored layers have been read.
	Progress func(done, total int64)
	// Keep picks the files to hold in memory; nil keeps all. It may be shown a
	// file that a later layer replaces, or whose layer then fails verification.
	Keep func(name string, data []byte) bool

	Mirrors []Mirror
	// Roots replaces the system's CAs, and Proxy the one in the environment.
	Roots *x509.CertPool
	Proxy func(*http.Request) (*url.URL, error)
}

// Image is what a release image holds.
type Image struct {
	// Digest is that of what the reference names: the index, for a multi-arch
	// image. A docker-archive has no manifest, so there it is the image ID.
	Digest string
	// Version is from release-metadata, and empty when that is unusable.
	Version string
	// Files are the YAML and JSON files directly in release-manifests/, by name.
	Files []File
	// Place is the reference that was read from a registry. Failures says why each way that was tried before did not work.
	Place    string
	Failures []string
}

// File is one file of release-manifests/.
type File struct {
	// Name has no folder and no control characters.
	Name string
	Data []byte
}

// InputError marks a failure that trying again will not mend: the reference,
// the login or the image is wrong. Any other error from Read is a failed
// transfer or a cancelled context.
type InputError struct {
	Err error
}

func (e *InputError) Error() string { return e.Err.Error() }
func (e *InputError) Unwrap() error { return e.Err }

func inputErrorf(format string, args ...any) error {
	return &InputError{Err: fmt.Errorf(format, args...)}
}

// A source is an image that has been found but not yet read.
type source struct {
	digest v1.Hash
	layers []layer // lowest first
}

// Read reads the release image that ref names: an OCI layout folder, a
// docker-archive or oci-archive (compressed or not), or a registry reference
// with its host and its tag or digest.
func Read(ctx context.Context, ref string, opts Options) (*Image, error) {
	read := readRegistry
	location, onDisk := locate(ref)
	if onDisk {
		read = readDisk
	}
	image, err := read(ctx, location, opts)
	if err != nil {
		if ctx.Err() != nil {
			err = ctx.Err()
		}
		return nil, fmt.Errorf("release image %q: %w", ref, err)
	}
	return image, nil
}

// Limits on an image, each far above what a real release needs.
const (
	// MaxFileSize limits one file in release-manifests/.
	MaxFileSize = 32 << 20
	// MaxManifestsSize limits all files in release-manifests/ together.
	MaxManifestsSize = 256 << 20
	// MaxFiles limits the number of files in release-manifests/.
	MaxFiles = 20_000
	// MaxUnpackedSize limits the layers together, once decompressed.
	MaxUnpackedSize = 8 << 30
	// MaxEntries limits the number of tar entries in the layers together.
	MaxEntries = 250_000
	// MaxLayers limits the number of layers.
	MaxLayers = 256

	// StallTimeout is how long a registry may send nothing.
	StallTimeout = time.Minute
)

const (
	maxNameLength     = 255
	maxMetadataSize   = 4 << 20 // an index, an image manifest or a config
	maxIndexDepth     = 4
	maxArchiveEntries = 10_000
	maxZstdWindow     = 128 << 20
)

var looksLikePath = regexp.MustCompile(`(?i)^[./~]|\.(tar|tgz|gz|zst)$`)

// locate decides between the disk and a registry. It leans towards the disk, so
// that a mistyped path is not sent to a registry.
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

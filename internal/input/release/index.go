package release

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"io/fs"
	"runtime"
	"slices"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/types"

	"github.com/credmint/credmint/internal/lists"
)

// A store hands out content by digest: a registry, or an OCI layout.
type store interface {
	// manifest returns an index or an image manifest, verified.
	manifest(ctx context.Context, digest v1.Hash) ([]byte, error)
	// blob opens a layer as it is stored, for the caller to verify.
	blob(ctx context.Context, digest v1.Hash) (io.ReadCloser, error)
}

// findLayers follows indexes from manifest down to one image.
func findLayers(ctx context.Context, s store, manifest []byte) ([]layer, error) {
	for range maxIndexDepth + 1 {
		index, err := v1.ParseIndexManifest(bytes.NewReader(manifest))
		if err != nil {
			return nil, inputErrorf("reading its manifest: %w", err)
		}
		if index.Manifests == nil {
			return imageLayers(s, manifest)
		}
		if manifest, err = bestManifest(ctx, s, index); err != nil {
			return nil, err
		}
	}
	return nil, inputErrorf("its indexes nest deeper than the limit of %d", maxIndexDepth)
}

func bestManifest(ctx context.Context, s store, index *v1.IndexManifest) ([]byte, error) {
	candidates := images(index)
	slices.SortStableFunc(candidates, func(a, b v1.Descriptor) int {
		return cmp.Compare(platformRank(a.Platform), platformRank(b.Platform))
	})
	for _, candidate := range candidates {
		// "docker save" lists every platform, but includes only those it pulled.
		if manifest, err := s.manifest(ctx, candidate.Digest); !errors.Is(err, fs.ErrNotExist) {
			return manifest, err
		}
	}
	return nil, inputErrorf("its index leads to no image")
}

// images leaves out the signatures and attestations that an index may list.
func images(index *v1.IndexManifest) []v1.Descriptor {
	return lists.Filter(index.Manifests, func(d v1.Descriptor) bool {
		isAttestation := d.Platform != nil && d.Platform.OS == "unknown"
		isArtifact := d.ArtifactType != "" && d.Platform == nil && !types.MediaType(d.ArtifactType).IsConfig()
		return !isAttestation && !isArtifact && (d.MediaType.IsImage() || d.MediaType.IsIndex())
	})
}

func platformRank(p *v1.Platform) int {
	preferred := []string{runtime.GOARCH, "amd64"}
	if p != nil && p.OS == "linux" && slices.Contains(preferred, p.Architecture) {
		return slices.Index(preferred, p.Architecture)
	}
	return len(preferred)
}

func imageLayers(s store, manifest []byte) ([]layer, error) {
	image, err := v1.ParseManifest(bytes.NewReader(manifest))
	if err != nil {
		return nil, inputErrorf("reading its manifest: %w", err)
	}
	if !image.Config.MediaType.IsConfig() {
		return nil, inputErrorf("it is not a release image, nor a container image: its config is of type %.100q", image.Config.MediaType)
	}
	return lists.Map(image.Layers, func(d v1.Descriptor) layer {
		open := func(ctx context.Context) (io.ReadCloser, error) { return s.blob(ctx, d.Digest) }
		return layer{digest: d.Digest, size: d.Size, open: open}
	}), nil
}

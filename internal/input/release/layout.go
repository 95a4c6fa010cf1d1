package release

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"path"

	v1 "github.com/google/go-containerregistry/pkg/v1"
)

const layoutIndex = "index.json"

// layoutStore is an OCI layout. The library's reader takes no archive and
// verifies nothing.
type layoutStore struct {
	files files
}

func findInLayout(ctx context.Context, from files) (source, error) {
	data, err := readMetadata(ctx, from, layoutIndex)
	if err != nil {
		return source{}, err
	}
	digest, err := layoutDigest(data)
	if err != nil {
		return source{}, err
	}
	layers, err := findLayers(ctx, layoutStore{files: from}, data)
	return source{digest: digest, layers: layers}, err
}

// layoutDigest returns the digest of the one image in a layout. Usually its
// index.json points at that image, but it may itself be the multi-arch index.
func layoutDigest(data []byte) (v1.Hash, error) {
	index, err := v1.ParseIndexManifest(bytes.NewReader(data))
	if err != nil {
		return v1.Hash{}, fmt.Errorf("reading %s: %w", layoutIndex, err)
	}
	listed := images(index)
	digests, platforms := map[v1.Hash]bool{}, map[string]bool{}
	for _, d := range listed {
		digests[d.Digest] = true
		if d.Platform != nil {
			platforms[d.Platform.String()] = true
		}
	}
	switch len(digests) {
	case 1:
		return listed[0].Digest, nil
	case len(platforms):
		digest, _, err := v1.SHA256(bytes.NewReader(data))
		return digest, err
	default:
		return v1.Hash{}, notOneImage(len(digests))
	}
}

func notOneImage(count int) error {
	return fmt.Errorf("it holds %d images; save the release image on its own", count)
}

func (s layoutStore) manifest(ctx context.Context, digest v1.Hash) ([]byte, error) {
	check, err := newVerifier(digest)
	if err != nil {
		return nil, err
	}
	data, err := readMetadata(ctx, s.files, blobName(digest))
	if err != nil {
		return nil, err
	}
	check.Write(data)
	if err := check.verify(); err != nil {
		return nil, fmt.Errorf("manifest %s: %w", digest, err)
	}
	return data, nil
}

func (s layoutStore) blob(ctx context.Context, digest v1.Hash) (io.ReadCloser, error) {
	return s.files.open(ctx, blobName(digest))
}

func blobName(digest v1.Hash) string {
	return path.Join("blobs", digest.Algorithm, digest.Hex)
}

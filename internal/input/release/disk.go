package release

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"

	v1 "github.com/google/go-containerregistry/pkg/v1"
)

// files is a folder or an archive, addressed by slash-separated names.
type files interface {
	open(ctx context.Context, name string) (io.ReadCloser, error)
}

func readDisk(ctx context.Context, path string, opts Options) (*Image, error) {
	// With no network involved, whatever goes wrong lies in what was named.
	src, err := findOnDisk(ctx, path)
	if err != nil {
		return nil, &InputError{Err: err}
	}
	image, err := unpack(ctx, src, opts)
	if err != nil {
		return nil, &InputError{Err: err}
	}
	return image, nil
}

func findOnDisk(ctx context.Context, path string) (source, error) {
	info, err := os.Stat(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return source{}, errors.New("no such file or folder")
	case err != nil:
		return source{}, err
	case info.IsDir():
		if _, err := os.Stat(filepath.Join(path, layoutIndex)); errors.Is(err, fs.ErrNotExist) {
			return source{}, fmt.Errorf("the folder has no %s, so it is not an OCI layout; for a folder of manifests, use -f", layoutIndex)
		}
		return findInLayout(ctx, folder(path))
	case info.Mode().IsRegular():
		return findInArchive(ctx, path)
	default:
		return source{}, errors.New("an archive is read more than once, so it must be a file, not a pipe or a device")
	}
}

type folder string

func (f folder) open(_ context.Context, name string) (io.ReadCloser, error) {
	path := filepath.Join(string(f), filepath.FromSlash(name))
	// Opening a pipe would wait for ever.
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return nil, fmt.Errorf("%s is not a file", name)
	}
	return os.Open(path)
}

func readMetadata(ctx context.Context, from files, name string) ([]byte, error) {
	file, err := from.open(ctx, name)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, maxMetadataSize+1))
	if len(data) > maxMetadataSize {
		return nil, fmt.Errorf("%q is larger than the limit of %d MiB", name, maxMetadataSize>>20)
	}
	return data, err
}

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

package release

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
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
		return findInFolder(ctx, path)
	case info.Mode().IsRegular():
		return findInArchive(ctx, path)
	default:
		return source{}, errors.New("an archive is read more than once, so it must be a file, not a pipe or a device")
	}
}

func findInFolder(ctx context.Context, path string) (source, error) {
	if _, err := os.Stat(filepath.Join(path, layoutIndex)); errors.Is(err, fs.ErrNotExist) {
		return source{}, fmt.Errorf("the folder has no %s, so it is not an OCI layout; for a folder of manifests, use -f", layoutIndex)
	}
	return findInLayout(ctx, folder(path))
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

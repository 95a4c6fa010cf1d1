package release

import (
	"archive/tar"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
)

const dockerIndex = "manifest.json"

// An archive is a tar file read in place. A compressed one is decompressed
// afresh for each member, which is the price of using no temporary file.
type archive struct {
	path    string
	members map[string]member
}

type member struct {
	position int
	size     int64
	link     string
}

func findInArchive(ctx context.Context, path string) (source, error) {
	a := &archive{path: path, members: map[string]member{}}
	if err := a.list(ctx); err != nil {
		return source{}, fmt.Errorf("reading it as an image archive: %w", err)
	}
	// Recent Docker writes both, and only the OCI side has the manifest's digest.
	if _, ok := a.members[layoutIndex]; ok {
		return findInLayout(ctx, a)
	}
	if _, ok := a.members[dockerIndex]; ok {
		return findInDockerArchive(ctx, a)
	}
	return source{}, fmt.Errorf("it is not an image archive: it has neither %s nor %s", layoutIndex, dockerIndex)
}

func (a *archive) list(ctx context.Context) error {
	stream, err := a.start(ctx)
	if err != nil {
		return err
	}
	defer stream.Close()

	var total int64
	for position := range maxArchiveEntries + 1 {
		header, err := stream.Next()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
		if header.Size > MaxUnpackedSize-total {
			return errImageTooLarge
		}
		if max(len(header.Name), len(header.Linkname)) > maxNameLength {
			continue // no image format has such a name, and it would fill memory
		}
		total += max(header.Size, 0)
		a.members[cleanName(header.Name)] = member{position: position, size: header.Size, link: linkTarget(header)}
	}
	return fmt.Errorf("it has more than the limit of %d entries", maxArchiveEntries)
}

func linkTarget(header *tar.Header) string {
	switch header.Typeflag {
	case tar.TypeSymlink:
		return cleanName(path.Join(path.Dir(header.Name), header.Linkname))
	case tar.TypeLink:
		return cleanName(header.Linkname)
	default:
		return ""
	}
}

// find follows one link, as Docker and Podman make for a layer with two names.
func (a *archive) find(name string) (member, error) {
	m, ok := a.members[cleanName(name)]
	if m.link != "" {
		m, ok = a.members[m.link]
	}
	if !ok {
		return member{}, fmt.Errorf("%.200q in the archive: %w", name, fs.ErrNotExist)
	}
	return m, nil
}

func (a *archive) open(ctx context.Context, name string) (io.ReadCloser, error) {
	m, err := a.find(name)
	if err != nil {
		return nil, err
	}
	stream, err := a.start(ctx)
	if err != nil {
		return nil, err
	}
	for range m.position + 1 {
		if _, err := stream.Next(); err != nil {
			return nil, errors.Join(err, stream.Close())
		}
	}
	return stream, nil
}

type tarStream struct {
	*tar.Reader
	io.Closer
}

func (a *archive) start(ctx context.Context) (tarStream, error) {
	file, err := os.Open(a.path)
	if err != nil {
		return tarStream{}, err
	}
	// Given the file itself, the tar reader seeks past members instead of reading them.
	var content io.Reader = file
	if isCompressed(file) {
		if content, err = decompress(io.TeeReader(file, watcher(func(int) error { return ctx.Err() }))); err != nil {
			return tarStream{}, errors.Join(err, file.Close())
		}
	}
	return tarStream{Reader: tar.NewReader(content), Closer: file}, nil
}

// findInDockerArchive reads what "docker save" writes. The library's reader
// would recompress every layer to learn its size.
func findInDockerArchive(ctx context.Context, a *archive) (source, error) {
	data, err := readMetadata(ctx, a, dockerIndex)
	if err != nil {
		return source{}, err
	}
	var index tarball.Manifest
	if err := json.Unmarshal(data, &index); err != nil {
		return source{}, fmt.Errorf("reading %s: %w", dockerIndex, err)
	}
	if len(index) != 1 {
		return source{}, notOneImage(len(index))
	}
	saved := index[0]
	data, err = readMetadata(ctx, a, saved.Config)
	if err != nil {
		return source{}, err
	}
	config, err := v1.ParseConfigFile(bytes.NewReader(data))
	if err != nil {
		return source{}, fmt.Errorf("reading its config: %w", err)
	}
	if len(config.RootFS.DiffIDs) != len(saved.Layers) {
		return source{}, fmt.Errorf("it has %d layers, but its config lists %d", len(saved.Layers), len(config.RootFS.DiffIDs))
	}

	var layers []layer
	for i, name := range saved.Layers {
		m, err := a.find(name)
		if err != nil {
			return source{}, err
		}
		layers = append(layers, layer{
			digest:           config.RootFS.DiffIDs[i],
			digestIsUnpacked: true,
			size:             m.size,
			open:             func(ctx context.Context) (io.ReadCloser, error) { return a.open(ctx, name) },
		})
	}
	id, _, err := v1.SHA256(bytes.NewReader(data))
	return source{digest: id, layers: layers}, err
}

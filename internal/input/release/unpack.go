package release

import (
	"archive/tar"
	"bufio"
	"bytes"
	"compress/gzip"
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"hash"
	"io"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/klauspost/compress/zstd"
)

var errImageTooLarge = inputErrorf("it unpacks to more than the limit of %d GiB", MaxUnpackedSize>>30)

type layer struct {
	digest v1.Hash
	// digestIsUnpacked is set for a docker-archive, which has no other kind.
	digestIsUnpacked bool
	size             int64 // as stored
	open             func(context.Context) (io.ReadCloser, error)
}

// unpacker counts what has passed through, for progress and for the limits.
type unpacker struct {
	folder   *manifestsFolder
	progress func(done, total int64)

	done, total int64 // bytes as stored
	unpacked    int64
	entries     int
}

func unpack(ctx context.Context, src source, opts Options) (*Image, error) {
	if len(src.layers) > MaxLayers {
		return nil, inputErrorf("it has more than the limit of %d layers", MaxLayers)
	}
	var total int64
	for _, l := range src.layers {
		if l.size < 0 || l.size > MaxUnpackedSize-total {
			return nil, errImageTooLarge
		}
		total += l.size
	}
	folder := &manifestsFolder{keep: opts.Keep, lower: map[string]folderEntry{}, current: map[string]folderEntry{}}
	u := &unpacker{folder: folder, progress: opts.Progress, total: total}
	for _, l := range src.layers {
		if err := u.readLayer(ctx, l); err != nil {
			return nil, fmt.Errorf("layer %.19s: %w", l.digest, err)
		}
		u.folder.endLayer()
	}
	files, err := u.folder.manifests()
	if err != nil {
		return nil, err
	}
	return &Image{Digest: src.digest.String(), Version: u.folder.version(), Files: files}, nil
}

func (u *unpacker) readLayer(ctx context.Context, l layer) error {
	check, err := newVerifier(l.digest)
	if err != nil {
		return &InputError{Err: err}
	}
	blob, err := l.open(ctx)
	if err != nil {
		return err
	}
	defer blob.Close()

	stored := io.TeeReader(io.LimitReader(blob, l.size), watcher(func(n int) error {
		u.done += int64(n)
		if u.progress != nil {
			u.progress(u.done, u.total)
		}
		return ctx.Err()
	}))
	if !l.digestIsUnpacked {
		stored = io.TeeReader(stored, check)
	}
	content, err := decompress(stored)
	if err != nil {
		return err
	}
	if l.digestIsUnpacked {
		content = io.TeeReader(content, check)
	}
	if err := u.readTar(io.TeeReader(content, watcher(u.countUnpacked))); err != nil {
		return err
	}
	return check.verify()
}

func (u *unpacker) countUnpacked(n int) error {
	u.unpacked += int64(n)
	if u.unpacked > MaxUnpackedSize {
		return errImageTooLarge
	}
	return nil
}

func (u *unpacker) readTar(content io.Reader) error {
	entries := tar.NewReader(content)
	for {
		header, err := entries.Next()
		if errors.Is(err, io.EOF) {
			// The digest covers the padding after the last entry too.
			_, err := io.Copy(io.Discard, content)
			return err
		}
		if err != nil {
			return err
		}
		u.entries++
		if u.entries > MaxEntries {
			return inputErrorf("it has more than the limit of %d entries", MaxEntries)
		}
		if header.Size > MaxUnpackedSize-u.unpacked {
			return errImageTooLarge
		}
		if err := u.folder.apply(header, entries); err != nil {
			return err
		}
	}
}

const magicLength = 4

var (
	gzipMagic = []byte{0x1f, 0x8b}
	zstdMagic = []byte{0x28, 0xb5, 0x2f, 0xfd}
)

// decompress goes by content, because archives have no media types and
// registries' are often wrong.
func decompress(r io.Reader) (io.Reader, error) {
	buffered := bufio.NewReaderSize(r, 256<<10)
	magic, err := buffered.Peek(magicLength)
	switch {
	case err != nil && !errors.Is(err, io.EOF):
		return nil, err
	case bytes.HasPrefix(magic, gzipMagic):
		return gzip.NewReader(buffered)
	case bytes.HasPrefix(magic, zstdMagic):
		// A concurrency of one starts no goroutine, so there is nothing to close.
		return zstd.NewReader(buffered, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(maxZstdWindow))
	default:
		return buffered, nil
	}
}

func isCompressed(file io.ReaderAt) bool {
	magic := make([]byte, magicLength)
	_, err := file.ReadAt(magic, 0)
	return err == nil && (bytes.HasPrefix(magic, gzipMagic) || bytes.HasPrefix(magic, zstdMagic))
}

// A watcher is told the size of each write, and its error ends the stream.
type watcher func(n int) error

func (w watcher) Write(p []byte) (int, error) {
	if err := w(len(p)); err != nil {
		return 0, err
	}
	return len(p), nil
}

// A verifier checks what is written to it against a digest.
type verifier struct {
	hash.Hash
	want v1.Hash
}

func newVerifier(want v1.Hash) (verifier, error) {
	hasher, err := v1.Hasher(want.Algorithm)
	return verifier{Hash: hasher, want: want}, err
}

func (v verifier) verify() error {
	if hex.EncodeToString(v.Sum(nil)) != v.want.Hex {
		return errors.New("its content does not match its digest; copy the image again")
	}
	return nil
}

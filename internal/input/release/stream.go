package release

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"encoding/hex"
	"errors"
	"hash"
	"io"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/klauspost/compress/zstd"
)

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

// watch reports the size of each read to seen, whose error ends the stream.
func watch(r io.Reader, seen func(n int) error) io.Reader {
	return io.TeeReader(r, watcher(seen))
}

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

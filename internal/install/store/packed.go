package store

import (
	"archive/tar"
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"slices"

	json "github.com/go-json-experiment/json/v1"
	"github.com/klauspost/compress/gzip"
)

// A bucket's object is a line of JSON, the header, and then the state's files as a gzipped tar archive.
type header struct {
	// Format is that of the object. Each file has its own.
	Format int `json:"credmintState"`
	// Writer is a run's random ID, and Serial counts its writes. They tell a run whether a write with no reply was stored.
	// They also make each version's bytes, and so its ETag, unlike any other's.
	Writer string `json:"writer"`
	Serial int    `json:"serial"`
	// Lease is nil once the writer has ended.
	Lease *claim `json:"lease,omitempty"`
}

// claim keeps other runs out for some seconds after the write that it is in.
type claim struct {
	Holder  string `json:"holder"`
	Seconds int    `json:"seconds"`
}

const (
	objectFormat = 1
	// longestHeader is how much to read for the header alone.
	longestHeader = 4 << 10
	// largestState is how many bytes of files a bucket takes, since each write sends them all.
	largestState = 128 << 20
)

var (
	errNotAState = errors.New("is not a credmint state")
	errTooLarge  = fmt.Errorf("a bucket takes at most %d MiB of state", largestState>>20)
)

func (h header) encode(archive []byte) ([]byte, error) {
	h.Format = objectFormat
	line, err := json.Marshal(h)
	return slices.Concat(line, []byte("\n"), archive), err
}

func decodeHeader(data []byte) (h header, archive []byte, _ error) {
	line, archive, _ := bytes.Cut(data, []byte("\n"))
	err := json.Unmarshal(line, &h)
	switch {
	case h.Format > objectFormat:
		return header{}, nil, fmt.Errorf("was %w", errNewer)
	case err != nil || h.Format < 1:
		return header{}, nil, errNotAState
	}
	return h, archive, nil
}

func pack(files map[string][]byte) ([]byte, error) {
	size := 0
	for _, data := range files {
		size += len(data)
	}
	if size > largestState {
		return nil, errTooLarge
	}
	var packed bytes.Buffer
	compressed, err := gzip.NewWriterLevel(&packed, gzip.BestSpeed)
	if err != nil {
		return nil, err
	}
	archive := tar.NewWriter(compressed)
	for _, name := range slices.Sorted(maps.Keys(files)) {
		if err := archive.WriteHeader(&tar.Header{Name: name, Mode: 0o600, Size: int64(len(files[name]))}); err != nil {
			return nil, err
		}
		if _, err := archive.Write(files[name]); err != nil {
			return nil, err
		}
	}
	err = errors.Join(archive.Close(), compressed.Close())
	return packed.Bytes(), err
}

func unpack(packed []byte) (map[string][]byte, error) {
	compressed, err := gzip.NewReader(bytes.NewReader(packed))
	if err != nil {
		return nil, err
	}
	files, room := map[string][]byte{}, int64(largestState)
	for archive := tar.NewReader(compressed); ; {
		entry, err := archive.Next()
		switch {
		case errors.Is(err, io.EOF):
			_, err = io.Copy(io.Discard, compressed) // The checksum comes last.
			return files, err
		case err != nil:
			return nil, err
		case !fs.ValidPath(entry.Name):
			return nil, errors.New("it names a file outside the state")
		case entry.Size > room:
			return nil, errTooLarge
		}
		room -= entry.Size
		files[entry.Name] = make([]byte, entry.Size)
		if _, err := io.ReadFull(archive, files[entry.Name]); err != nil {
			return nil, err
		}
	}
}

package store

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"regexp"

	jsonv2 "github.com/go-json-experiment/json"
	json "github.com/go-json-experiment/json/v1"

	"github.com/credmint/credmint/internal/install"
)

// formatVersion is the format that this release writes. It goes up when an older
// release could misread a file, or drop a field of it. Every earlier format is still read.
const formatVersion = 3

// file is the content of any state file. Its first line holds the version and
// a checksum of the other lines, so that damage within valid JSON is noticed.
type file struct {
	// version is the format that the file was read in.
	version int

	Install *install.Install `json:"install,omitempty"`
	Move    *moveMark        `json:"move,omitempty"`
	Catalog *install.Catalog `json:"catalog,omitempty"`
	Record  *install.Record  `json:"record,omitempty"`
	Run     *install.Run     `json:"run,omitempty"`
	Private *install.Private `json:"private,omitempty"`
	// Encrypted is Private encrypted with age, and EncryptedFor a digest of the recipients.
	Encrypted    []byte `json:"sealed,omitempty"`
	EncryptedFor string `json:"sealedFor,omitempty"`
}

type checksum [sha256.Size]byte

func (f file) encode() ([]byte, checksum, error) {
	data, err := json.MarshalIndent(f, "", " ")
	if err != nil {
		return nil, checksum{}, err
	}
	body := append(bytes.TrimPrefix(data, []byte("{\n")), '\n')
	sum := sha256.Sum256(body)
	return fmt.Appendf(nil, "{\"version\": %d, \"sha256\": \"%x\",\n%s", formatVersion, sum, body), sum, nil
}

// errNewer means that a later release of credmint wrote the state.
var errNewer = errors.New("written by a newer credmint; use that release or a later one")

// ErrConflict means that git has left both sides of a merge in a state file.
var ErrConflict = errors.New("it holds a git merge conflict, as two checkouts changed it")

var conflictMarker = regexp.MustCompile(`(?m)^<{7} `)

func decodeFile(data []byte) (f file, sum checksum, err error) {
	if bytes.IndexByte(data, '\r') >= 0 {
		data = bytes.ReplaceAll(data, []byte("\r\n"), []byte("\n")) // git may have changed the line ends.
	}
	first, body, _ := bytes.Cut(data, []byte("\n"))
	var header struct {
		Version int    `json:"version"`
		SHA256  string `json:"sha256"`
	}
	if json.Unmarshal(fmt.Appendf(nil, "%s}", bytes.TrimSuffix(first, []byte(","))), &header) != nil || header.Version == 0 {
		// A later format may be laid out differently.
		_ = json.Unmarshal(data, &header)
	}
	sum = sha256.Sum256(body)
	switch {
	case header.Version > formatVersion:
		return f, sum, fmt.Errorf("format version %d was %w", header.Version, errNewer)
	case header.SHA256 != fmt.Sprintf("%x", sum) && conflictMarker.Match(data):
		return f, sum, ErrConflict
	case header.Version < 1 || header.SHA256 != fmt.Sprintf("%x", sum):
		return f, sum, damaged(errors.New("it is cut short or was edited"))
	case jsonv2.Unmarshal(data, &f) != nil: // It reads thousands of records in half the time of encoding/json.
		// The parser's own message may quote a secret.
		return f, sum, damaged(errors.New("it does not parse"))
	}
	f.version = header.Version
	return f, sum, damaged(f.check())
}

func damaged(cause error) error {
	if cause == nil {
		return nil
	}
	return fmt.Errorf("the state file is damaged: %w; restore it from a backup or from git", cause)
}

package release

import (
	"archive/tar"
	"encoding/json"
	"io"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

const (
	manifestsDir = "release-manifests"
	metadataFile = "release-metadata"

	// A layer deletes NAME from the layers below with an entry .wh.NAME, and
	// all of a folder's content with an opaque marker in it.
	whiteoutPrefix = ".wh."
	opaqueMarker   = ".wh..wh..opq"
)

var versionPattern = regexp.MustCompile(`^\d+\.\d+\.\d+[\w.+-]{0,128}$`)

// manifestsFolder is release-manifests/ as the layers so far leave it.
type manifestsFolder struct {
	keep func(name string, data []byte) bool
	// A whiteout never hides a file of its own layer, so the two stay apart.
	lower, current map[string]folderEntry

	// These include replaced files, since they too cost time to read.
	size  int64
	count int
}

type folderEntry struct {
	data []byte
	kept bool
	link bool
}

// cleanName makes a tar entry's name relative, with no . or .. in it.
func cleanName(name string) string {
	return path.Clean("/" + name)[1:]
}

// apply makes the change that one entry of the current layer stands for.
func (f *manifestsFolder) apply(header *tar.Header, content io.Reader) error {
	full := cleanName(header.Name)
	dir, name := path.Split(full)
	isDir := header.Typeflag == tar.TypeDir
	switch {
	case full == opaqueMarker, full == whiteoutPrefix+manifestsDir, full == manifestsDir+"/"+opaqueMarker:
		clear(f.lower)
	case full == manifestsDir && !isDir:
		clear(f.lower)
		clear(f.current)
	case dir != manifestsDir+"/":
	case strings.HasPrefix(name, whiteoutPrefix):
		delete(f.lower, strings.TrimPrefix(name, whiteoutPrefix))
	case isDir:
		delete(f.lower, name)
		delete(f.current, name)
	default:
		// A copy, so that the map does not pin the whole header in memory.
		return f.add(strings.Clone(name), header, content)
	}
	return nil
}

func (f *manifestsFolder) add(name string, header *tar.Header, content io.Reader) error {
	if err := f.admit(name, header.Size); err != nil {
		return err
	}
	entry := folderEntry{link: header.Typeflag == tar.TypeSymlink || header.Typeflag == tar.TypeLink}
	if !entry.link && (isManifest(name) || name == metadataFile) {
		data := make([]byte, header.Size)
		if _, err := io.ReadFull(content, data); err != nil {
			return err
		}
		if name == metadataFile || f.keep == nil || f.keep(name, data) {
			entry = folderEntry{data: data, kept: true}
		}
	}
	f.current[name] = entry
	return nil
}

// admit judges a file by its header, before any of it is read.
func (f *manifestsFolder) admit(name string, size int64) error {
	f.count++
	f.size += size
	switch {
	case len(name) > maxNameLength || !utf8.ValidString(name) || strings.ContainsFunc(name, isUnprintable):
		return inputErrorf("%s/ has a file whose name is too long or not printable: %.80q", manifestsDir, name)
	case size < 0 || size > MaxFileSize:
		return inputErrorf("%s/%s is larger than the limit of %d MiB", manifestsDir, name, MaxFileSize>>20)
	case f.size > MaxManifestsSize:
		return inputErrorf("%s/ is larger than the limit of %d MiB", manifestsDir, MaxManifestsSize>>20)
	case f.count > MaxFiles:
		return inputErrorf("%s/ has more than the limit of %d files", manifestsDir, MaxFiles)
	default:
		return nil
	}
}

func isUnprintable(r rune) bool { return !unicode.IsPrint(r) }

// isManifest minds the case, as the cluster does.
func isManifest(name string) bool {
	return slices.Contains([]string{".yaml", ".yml", ".json"}, path.Ext(name))
}

func (f *manifestsFolder) endLayer() {
	maps.Copy(f.lower, f.current)
	clear(f.current)
}

// manifests returns the kept files once the last layer has ended.
func (f *manifestsFolder) manifests() ([]File, error) {
	if len(f.lower) == 0 {
		return nil, inputErrorf("it is not a release image: it has no files in %s/", manifestsDir)
	}
	var files []File
	for _, name := range slices.Sorted(maps.Keys(f.lower)) {
		switch entry := f.lower[name]; {
		case !isManifest(name):
		case entry.link:
			// Its target has streamed past, and skipping it could drop a request.
			return nil, inputErrorf("%s/%s is a link, which a release image should not hold", manifestsDir, name)
		case entry.kept:
			files = append(files, File{Name: name, Data: entry.data})
		}
	}
	return files, nil
}

func (f *manifestsFolder) version() string {
	var metadata struct {
		Version string `json:"version"`
	}
	if json.Unmarshal(f.lower[metadataFile].data, &metadata) != nil || !versionPattern.MatchString(metadata.Version) {
		return ""
	}
	return metadata.Version
}

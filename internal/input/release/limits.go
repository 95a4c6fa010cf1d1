package release

import "time"

// Limits on an image, each far above what a real release needs.
const (
	// MaxFileSize limits one file in release-manifests/.
	MaxFileSize = 32 << 20
	// MaxManifestsSize limits all files in release-manifests/ together.
	MaxManifestsSize = 256 << 20
	// MaxFiles limits the number of files in release-manifests/.
	MaxFiles = 20_000
	// MaxUnpackedSize limits the layers together, once decompressed.
	MaxUnpackedSize = 8 << 30
	// MaxEntries limits the number of tar entries in the layers together.
	MaxEntries = 250_000
	// MaxLayers limits the number of layers.
	MaxLayers = 256

	// StallTimeout is how long a registry may send nothing.
	StallTimeout = time.Minute
)

const (
	maxNameLength     = 255
	maxMetadataSize   = 4 << 20 // an index, an image manifest or a config
	maxIndexDepth     = 4
	maxArchiveEntries = 10_000
	maxZstdWindow     = 128 << 20
)

package release

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/google/go-containerregistry/pkg/name"
)

// Mirror lists the places that have the images of a repository, or of all that is under a prefix.
type Mirror struct {
	Source  string
	Mirrors []string
	// Only forbids a pull from the source itself.
	Only bool
}

// rest returns the part of a repository's name that follows the source.
func (m Mirror) rest(repository string) (rest string, matches bool) {
	host, path, _ := strings.Cut(repository, "/")
	if domain, isWildcard := strings.CutPrefix(m.Source, "*"); isWildcard {
		return "/" + path, strings.HasSuffix(host, domain)
	}
	rest, matches = strings.CutPrefix(repository, strings.TrimSuffix(m.Source, "/"))
	return rest, matches && (rest == "" || rest[0] == '/')
}

// places lists where to look for an image, in order. As in a cluster, only the most specific source counts.
// A digest proves what a mirror sends, so mirrors come first. A tag does not, so they come last.
func places(ref name.Reference, mirrors []Mirror) (texts []string) {
	_, byDigest := ref.(name.Digest)
	separator := ":"
	if byDigest {
		separator = "@"
	}
	longest := 0
	useSource := true
	for _, m := range mirrors {
		rest, matches := m.rest(ref.Context().Name())
		if !matches || len(m.Source) < longest {
			continue
		}
		if len(m.Source) > longest {
			longest = len(m.Source)
			texts, useSource = nil, true
		}
		for _, mirror := range m.Mirrors {
			if text := strings.TrimSuffix(mirror, "/") + rest + separator + ref.Identifier(); !slices.Contains(texts, text) {
				texts = append(texts, text)
			}
		}
		useSource = useSource && !m.Only
	}
	switch {
	case !useSource && len(texts) > 0:
		return texts
	case byDigest:
		return append(texts, ref.String())
	}
	return slices.Insert(texts, 0, ref.String())
}

// readRegistry takes the image from the first place that has it.
func readRegistry(ctx context.Context, text string, opts Options) (*Image, error) {
	ref, err := parseReference(text)
	if err != nil {
		return nil, err
	}
	candidates := places(ref, opts.Mirrors)
	if slices.Equal(candidates, []string{ref.String()}) {
		return readFrom(ctx, text, opts)
	}
	var failures []string
	allBadInput := true
	for _, place := range candidates {
		image, err := readFrom(ctx, place, opts)
		if err == nil {
			image.Failures = append(failures, image.Failures...)
			return image, nil
		}
		_, isBadInput := errors.AsType[*InputError](err)
		allBadInput = allBadInput && isBadInput
		failures = append(failures, fmt.Sprintf("%s: %v", place, err))
	}
	err = errors.New("neither it nor a mirror can be read:\n" + strings.Join(failures, "\n"))
	if allBadInput {
		return nil, &InputError{Err: err}
	}
	return nil, err
}

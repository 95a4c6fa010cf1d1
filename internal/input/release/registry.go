package release

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/remote/transport"
)

// readFrom goes without the install-config's proxy if that cannot be reached, as it may serve only the cluster's network.
func readFrom(ctx context.Context, text string, opts Options) (*Image, error) {
	image, err := readThrough(ctx, text, opts)
	if opts.Proxy == nil || !errors.Is(err, errProxy) {
		return image, err
	}
	opts.Proxy = nil
	image, directErr := readThrough(ctx, text, opts)
	if directErr != nil {
		return nil, fmt.Errorf("%s; without it: %w", err.Error(), directErr)
	}
	image.Failures = []string{err.Error()}
	return image, nil
}

func readThrough(ctx context.Context, text string, opts Options) (*Image, error) {
	ref, err := parseReference(text)
	if err != nil {
		return nil, err
	}
	login := authn.Anonymous
	if opts.Keychain != nil {
		if login, err = authn.Resolve(ctx, opts.Keychain, ref.Context()); err != nil {
			return nil, &InputError{Err: err}
		}
	}
	network := newNetwork(opts)
	defer network.CloseIdleConnections()
	image, err := pull(ctx, ref, login, network, opts)
	if err == nil {
		image.Place = text
		return image, nil
	}
	err = cmp.Or(network.explain(), err)
	if refusal, ok := errors.AsType[*transport.Error](err); ok {
		return nil, explain(refusal, ref.Context(), login)
	}
	return nil, err
}

func pull(ctx context.Context, ref name.Reference, login authn.Authenticator, network http.RoundTripper, opts Options) (*Image, error) {
	puller, err := remote.NewPuller(
		remote.WithAuth(login),
		remote.WithTransport(guardedTransport{next: network, stall: StallTimeout}),
		remote.WithUserAgent("credmint"),
	)
	if err != nil {
		return nil, err
	}
	root, err := puller.Get(ctx, ref)
	if err != nil {
		return nil, err
	}
	layers, err := findLayers(ctx, registryStore{puller: puller, repository: ref.Context()}, root.Manifest)
	if err != nil {
		return nil, err
	}
	return unpack(ctx, source{digest: root.Digest, layers: layers}, opts)
}

// explain replaces the library's message, which repeats the registry's answer
// unfiltered, be that a page of HTML or terminal escapes.
func explain(refusal *transport.Error, repository name.Repository, login authn.Authenticator) error {
	answer := fmt.Sprintf("%s answered %d %s", repository.RegistryStr(), refusal.StatusCode, http.StatusText(refusal.StatusCode))
	if len(refusal.Errors) > 0 {
		answer += fmt.Sprintf(" (%.200q)", refusal.Errors[0].Message)
	}
	switch refusal.StatusCode {
	case http.StatusUnauthorized, http.StatusForbidden:
		if login == authn.Anonymous {
			return inputErrorf("%s; pass --registry-auth with a file that has a login for it", answer)
		}
		return inputErrorf("%s to the login given; pass --registry-auth with one that may pull %s", answer, repository.RepositoryStr())
	case http.StatusNotFound:
		return inputErrorf("%s; check the repository and the tag or digest", answer)
	default:
		return errors.New(answer)
	}
}

type registryStore struct {
	puller     *remote.Puller
	repository name.Repository
}

func (s registryStore) manifest(ctx context.Context, digest v1.Hash) ([]byte, error) {
	found, err := s.puller.Get(ctx, s.repository.Digest(digest.String()))
	if err != nil {
		return nil, err
	}
	return found.Manifest, nil
}

// blob asks by digest alone, so an image cannot send us to URLs of its choosing.
func (s registryStore) blob(ctx context.Context, digest v1.Hash) (io.ReadCloser, error) {
	found, err := s.puller.Layer(ctx, s.repository.Digest(digest.String()))
	if err != nil {
		return nil, err
	}
	return found.Compressed()
}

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

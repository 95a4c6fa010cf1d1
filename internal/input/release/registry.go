package release

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"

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

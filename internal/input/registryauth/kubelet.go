package registryauth

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
)

// Only returns a .dockerconfigjson with the logins for the given registries and
// no others, keyed so that kubelet finds them. A host brings along the logins
// for its repositories; a host/repository narrows the host's login to it. The
// same logins always give the same bytes.
func (l Logins) Only(registries []string) ([]byte, error) {
	if len(registries) == 0 {
		return nil, errors.New("no registry is named")
	}
	auths := map[string]authn.AuthConfig{}
	for _, registry := range registries {
		asked, ok := parseScope(strings.TrimSpace(registry))
		if !ok {
			return nil, fmt.Errorf("%q is not a registry; write it like quay.io or registry.example.com:5000", registry)
		}
		entries := l.within(asked.canonical())
		if len(entries) == 0 {
			return nil, fmt.Errorf("no login for %q; there are logins for: %s", asked.canonical(), l)
		}
		for _, e := range entries {
			if err := e.checkKubeletCanUse(); err != nil {
				return nil, err
			}
			auths[kubeletKey(e.scope, asked)] = authn.AuthConfig{Username: e.login.Username, Password: e.login.Password}
		}
	}
	return json.Marshal(map[string]map[string]authn.AuthConfig{"auths": auths})
}

// within returns the best entry for each part of wanted, narrowed to that part.
func (l Logins) within(wanted scope) []entry {
	var found []entry
	for _, e := range l.entries {
		if !hostMatches(e.scope.host, wanted.host) {
			continue
		}
		e.scope.host = wanted.host
		if e.scope.contains(wanted) {
			e.scope = wanted
		}
		beaten := slices.ContainsFunc(found, func(better entry) bool { return better.scope == e.scope })
		if wanted.contains(e.scope) && !beaten {
			found = append(found, e)
		}
	}
	return found
}

func kubeletKey(s, asked scope) string {
	switch {
	case strings.EqualFold(asked.host, hubRegistry):
		// Some charts name their images so, and to kubelet that is another registry.
		return hubRegistry + s.path
	case s == scope{host: hub}:
		return hubKey
	default:
		return s.String()
	}
}

func (e entry) checkKubeletCanUse() error {
	switch {
	case e.helper != "":
		return e.inHelperError()
	case e.login.Password == "":
		return fmt.Errorf("the login for %s has no password, and kubelet cannot use an identity token in its place; "+
			"log in with a user name and a password or API key", e.scope)
	default:
		return nil
	}
}

// Covers reports whether kubelet would offer one of these logins when it pulls
// image. It follows kubelet's rules, which differ from Resolve's: Docker Hub's
// names are not interchangeable, and a path is a plain string prefix.
func (l Logins) Covers(image string) bool {
	ref, err := name.ParseReference(image)
	if err != nil {
		return false
	}
	host, repository := ref.Context().RegistryStr(), "/"+ref.Context().RepositoryStr()
	if host == hubIndex {
		host = hub
	}
	return slices.ContainsFunc(l.entries, func(e entry) bool {
		matches := hostMatches(e.written.host, host) && strings.HasPrefix(repository, e.written.path)
		isHubDefault := host == hub && e.written == scope{host: hubIndex}
		return (matches || isHubDefault) && e.checkKubeletCanUse() == nil
	})
}

// Package registryauth reads container registry logins from the files that
// Docker, Podman and OpenShift keep them in, and cuts pull secrets from them.
//
// It reads no file of its own accord, runs no credential helper, and puts no
// secret in an error.
package registryauth

import (
	"cmp"
	"fmt"
	"net"
	"net/url"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/google/go-containerregistry/pkg/authn"

	"github.com/credmint/credmint/internal/lists"
)

// Logins is a set of registry logins, and an [authn.Keychain]. The zero value is empty.
type Logins struct {
	entries []entry // narrowest scope first
}

// An entry is one login, or a note of the credential helper that has it.
type entry struct {
	scope   scope // canonical
	written scope // as the file spells it, which is what kubelet goes by
	login   authn.AuthConfig
	helper  string
}

func newLogins(entries []entry) Logins {
	slices.SortStableFunc(entries, func(a, b entry) int {
		// No helper sorts first, so a login at hand beats one that is out of reach.
		return cmp.Or(narrowerFirst(a.scope, b.scope), cmp.Compare(a.helper, b.helper))
	})
	return Logins{entries: entries}
}

func (e entry) inHelperError() error {
	return fmt.Errorf("the login for %s is kept by the credential helper %q, which credmint does not run; "+
		"write it to a file with \"podman login --authfile FILE %s\"", e.scope, e.helper, e.scope)
}

// Resolve returns the most specific login for a registry or repository, or
// anonymous access when there is none.
func (l Logins) Resolve(target authn.Resource) (authn.Authenticator, error) {
	repository := strings.TrimPrefix(target.String(), target.RegistryStr())
	wanted := scope{host: target.RegistryStr(), path: repository}.canonical()
	for _, e := range l.entries {
		if !e.scope.contains(wanted) {
			continue
		}
		if e.helper != "" {
			return nil, e.inHelperError()
		}
		return authn.FromConfig(e.login), nil
	}
	return authn.Anonymous, nil
}

// Merge returns logins that use fallback wherever l has none to offer, however
// specific fallback's are.
func (l Logins) Merge(fallback Logins) Logins {
	own := lists.Filter(l.entries, func(e entry) bool { return e.helper == "" || !fallback.hasLoginFor(e.scope) })
	others := lists.Filter(fallback.entries, func(e entry) bool { return !l.hasLoginFor(e.scope) })
	return newLogins(slices.Concat(own, others))
}

func (l Logins) hasLoginFor(s scope) bool {
	return slices.ContainsFunc(l.entries, func(e entry) bool {
		return e.helper == "" && e.scope.contains(s)
	})
}

// String lists where the logins apply, so that printing them reveals no secret.
func (l Logins) String() string {
	names := lists.Map(l.entries, func(e entry) string { return strconv.Quote(e.scope.String()) })
	return cmp.Or(strings.Join(lists.Distinct(names), ", "), "none")
}

// Docker Hub goes by several names.
const (
	hub         = "docker.io"
	hubIndex    = "index.docker.io"
	hubRegistry = "registry-1.docker.io"
	// hubKey is the spelling that Docker, Podman and kubelet all recognise.
	hubKey = "https://index.docker.io/v1/"
)

// A scope is where a login applies: a registry, or some of its repositories.
type scope struct {
	host string // may have a port, and * for a label
	path string // empty, or starts with a slash
}

// parseScope reads a key of a login file the way kubelet does.
func parseScope(key string) (scope, bool) {
	if !strings.Contains(key, "://") {
		key = "https://" + key
	}
	u, err := url.Parse(key)
	if err != nil || u.Host == "" {
		return scope{}, false
	}
	s := scope{host: u.Host, path: u.Path}
	if strings.HasPrefix(s.path, "/v1/") || strings.HasPrefix(s.path, "/v2/") {
		s.path = s.path[len("/v1"):]
	}
	if s.path == "/" {
		s.path = ""
	}
	return s, true
}

// canonical folds the spellings that a person would call the same.
func (s scope) canonical() scope {
	s.host = strings.ToLower(s.host)
	if s.host == hubIndex || s.host == hubRegistry {
		s.host = hub
	}
	s.path = strings.TrimRight(s.path, "/")
	if s.path == "/v1" || s.path == "/v2" {
		s.path = ""
	}
	return s
}

func (s scope) String() string { return s.host + s.path }

// contains reports whether all of other lies within s.
func (s scope) contains(other scope) bool {
	return hostMatches(s.host, other.host) && strings.HasPrefix(other.path+"/", s.path+"/")
}

// narrowerFirst orders the scopes that match one repository, best match first.
func narrowerFirst(a, b scope) int {
	return cmp.Or(
		cmp.Compare(len(b.path), len(a.path)),
		cmp.Compare(strings.Count(a.host, "*"), strings.Count(b.host, "*")),
	)
}

// hostMatches compares label by label, so that a * never spans a dot.
func hostMatches(pattern, host string) bool {
	if pattern == host {
		return true
	}
	patternLabels, patternPort := splitHost(pattern)
	labels, port := splitHost(host)
	return patternPort == port && slices.EqualFunc(patternLabels, labels, func(pattern, label string) bool {
		matched, err := path.Match(pattern, label)
		return matched && err == nil
	})
}

func splitHost(host string) (labels []string, port string) {
	if name, port, err := net.SplitHostPort(host); err == nil {
		return strings.Split(name, "."), port
	}
	return strings.Split(host, "."), ""
}

package registryauth

import (
	"cmp"
	"net"
	"net/url"
	"path"
	"slices"
	"strings"
)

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

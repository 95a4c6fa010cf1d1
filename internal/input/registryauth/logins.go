// Package registryauth reads container registry logins from the files that
// Docker, Podman and OpenShift keep them in, and cuts pull secrets from them.
//
// It reads no file of its own accord, runs no credential helper, and puts no
// secret in an error.
package registryauth

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/google/go-containerregistry/pkg/authn"
)

// Logins is a set of registry logins. The zero value is empty.
type Logins struct {
	entries []entry // narrowest scope first
}

var _ authn.Keychain = Logins{}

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
	return newLogins(slices.Concat(
		slices.DeleteFunc(slices.Clone(l.entries), func(e entry) bool {
			return e.helper != "" && fallback.hasLoginFor(e.scope)
		}),
		slices.DeleteFunc(slices.Clone(fallback.entries), func(e entry) bool {
			return l.hasLoginFor(e.scope)
		}),
	))
}

func (l Logins) hasLoginFor(s scope) bool {
	return slices.ContainsFunc(l.entries, func(e entry) bool {
		return e.helper == "" && e.scope.contains(s)
	})
}

// String lists where the logins apply, so that printing them reveals no secret.
func (l Logins) String() string {
	var names []string
	for _, e := range l.entries {
		names = append(names, fmt.Sprintf("%q", e.scope))
	}
	slices.Sort(names)
	return cmp.Or(strings.Join(slices.Compact(names), ", "), "none")
}

package reconcile

import (
	"cmp"
	"crypto/rand"
	"maps"

	"github.com/credmint/credmint/internal/input/requests"
	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/pkg/tls"
)

// generated holds the values that requests name and do not give. Each is made once, and then kept.
type generated struct {
	// passwords are those of each Secret's keystores, and entries what credmint writes in a Secret beside any key.
	passwords map[install.ID]tls.Passwords
	entries   map[install.ID]map[string][]byte
	// found holds the entries of the cluster's Secrets that are being adopted.
	found map[install.ID]map[string][]byte
}

func generate(saved install.Records, wanted []requests.Password, found map[install.ID]map[string][]byte) generated {
	g := generated{found: found, passwords: map[install.ID]tls.Passwords{}, entries: map[install.ID]map[string][]byte{}}
	for _, w := range wanted {
		password := w.Given
		if w.KeepLast {
			password = *passwordOf(w.Store, &saved[w.Of].Private.Passwords)
		}
		if w.Holder != nil {
			password = g.put(w.Holder, saved[w.Holder.ID], w.Entry, password)
		}
		ofStores := g.passwords[w.Of]
		*passwordOf(w.Store, &ofStores) = password
		g.passwords[w.Of] = ofStores
	}
	return g
}

// put sets an entry to the given value or, without one, to the value that it has or a new one. saved may be nil.
func (g generated) put(holder *requests.Request, saved *install.Record, entry, given string) string {
	var earlier map[string][]byte
	if saved != nil && saved.Kind != install.KindCopy {
		earlier = saved.Private.Extra
	}
	if g.entries[holder.ID] == nil {
		g.entries[holder.ID] = map[string][]byte{}
		if holder.Kind == install.KindPassword {
			maps.Copy(g.entries[holder.ID], earlier) // A store that is no longer requested may still be in use.
		}
	}
	entries := g.entries[holder.ID]
	entries[entry] = []byte(cmp.Or(given, string(g.found[holder.ID][entry]), string(entries[entry]), string(earlier[entry]), rand.Text()))
	return string(entries[entry])
}

func passwordOf(store requests.Store, passwords *tls.Passwords) *string {
	if store == requests.JKS {
		return &passwords.JKS
	}
	return &passwords.PKCS12
}

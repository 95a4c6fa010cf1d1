// Package state holds the keys that encrypt credmint's state, for mint.Options.
package state

import "github.com/credmint/credmint/internal/install/store"

// Keys are a run's age keys. The zero value reads and writes clear state.
type Keys = store.Keys

// ParseKeys reads age recipients (age1...) and the contents of identity files.
func ParseKeys(recipients []string, identityFiles [][]byte) (Keys, error) {
	return store.ParseKeys(recipients, identityFiles)
}

package install

import (
	"bytes"
	"regexp"
	"strings"

	"github.com/credmint/credmint/internal/lists"
)

// Generator says what credmint makes for one entry of a Secret.
type Generator struct {
	Kind GeneratorKind `json:"kind"`
	// Size counts a password's characters, or a random key's bytes.
	Size int `json:"size,omitempty"`
}

// GeneratorKind is as the annotation credmint.io/generate writes it.
type GeneratorKind string

// The kinds of generated value.
const (
	Password  GeneratorKind = "password"
	Hex       GeneratorKind = "hex"
	Base64    GeneratorKind = "base64"
	Base64URL GeneratorKind = "base64url"
	Htpasswd  GeneratorKind = "htpasswd"
	SSHKey    GeneratorKind = "ssh"
)

// PublicEntry names the entry beside that of an SSH key, which holds the public half.
func PublicEntry(private string) string {
	if stem, found := strings.CutSuffix(private, "privatekey"); found {
		return stem + "publickey"
	}
	return private + ".pub"
}

// GeneratedEntries lists the entries that some generators fill.
func GeneratedEntries(generators map[string]Generator) (entries []string) {
	for entry, g := range generators {
		entries = append(entries, entry)
		if g.Kind == SSHKey {
			entries = append(entries, PublicEntry(entry))
		}
	}
	return lists.Distinct(entries)
}

var reference = regexp.MustCompile(`\$?\$\(([-._a-zA-Z0-9]+)\)`)

// References names the entries that a value refers to as $(entry).
func References(value []byte) (entries []string) {
	for _, match := range reference.FindAllSubmatch(value, -1) {
		if !bytes.HasPrefix(match[0], []byte("$$")) {
			entries = append(entries, string(match[1]))
		}
	}
	return entries
}

// Expand fills in each $(entry) as Kubernetes does for variables: an unknown one stays, and $$(entry) is the text $(entry).
func Expand(value []byte, entries map[string][]byte) []byte {
	return reference.ReplaceAllFunc(value, func(match []byte) []byte {
		if bytes.HasPrefix(match, []byte("$$")) {
			return match[1:]
		}
		if filled, known := entries[string(match[2:len(match)-1])]; known {
			return filled
		}
		return match
	})
}

// MayReplaceValues reports whether the user has asked for new generated values since a Secret got this generation.
func (r *Record) MayReplaceValues(generation int) bool { return r.Regenerated > generation }

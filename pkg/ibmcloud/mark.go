package ibmcloud

import (
	"fmt"
	"regexp"
	"strings"
)

// Mark is what credmint writes in the description of a service ID or key, as
// IAM has no labels and its names are not unique.
type Mark struct {
	// Name and Install are the install's name and random ID.
	Name, Install string
	// Nonce is saved before the create call, and so tells that call's result from any other.
	Nonce string
	// Secret is a digest of the Secret that a service ID is for, which its name cannot always tell. It may be empty.
	Secret string
	// Reclaimed is the run that last requested a service ID again after it was no longer requested. It may be empty.
	Reclaimed string
}

// SameCall reports whether both marks come of one create call.
func (m Mark) SameCall(other Mark) bool {
	return m.Name == other.Name && m.Install == other.Install && m.Nonce == other.Nonce
}

func (m Mark) description() string {
	text := fmt.Sprintf("Managed by credmint; keep this text: name=%s install=%s nonce=%s", m.Name, m.Install, m.Nonce)
	if m.Secret != "" {
		text += " secret=" + m.Secret
	}
	if m.Reclaimed != "" {
		text += " reclaimed=" + m.Reclaimed
	}
	return text
}

// addedTo keeps what people wrote in a description, and replaces any earlier mark.
func (m Mark) addedTo(description string) string {
	return strings.TrimSpace(strings.TrimSpace(markPattern.ReplaceAllString(description, "")) + " " + m.description())
}

var markPattern = regexp.MustCompile(`(?:Managed by )?credmint; keep this text: name=(\S+) install=(\w+) nonce=(\w+)(?: secret=(\w+))?(?: reclaimed=(\w+))?`)

// parseMark gives the zero Mark for a description that is not ours.
func parseMark(description *string) Mark {
	if match := markPattern.FindStringSubmatch(value(description)); match != nil {
		return Mark{match[1], match[2], match[3], match[4], match[5]}
	}
	return Mark{}
}

// value reads a field of a reply: the SDKs leave even required ones nil.
func value[T any](pointer *T) (v T) {
	if pointer != nil {
		return *pointer
	}
	return v
}

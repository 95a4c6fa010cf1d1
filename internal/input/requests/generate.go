package requests

import (
	"bytes"
	"encoding/base64"
	"encoding/hex"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
	corev1 "k8s.io/api/core/v1"

	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/internal/known"
	"github.com/credmint/credmint/internal/problem/words"
)

// sizes holds the kinds that take one, each with its default.
var sizes = map[install.GeneratorKind]int{install.Password: 32, install.Hex: 32, install.Base64: 32, install.Base64URL: 32}

var generatorKinds = []string{"password", "hex", "base64", "base64url", "htpasswd", "ssh"}

const (
	smallestValue, largestValue = 8, 4096
	// longestForBcrypt is all of a password that bcrypt reads.
	longestForBcrypt = 72
)

// readGenerators makes a request of a Secret that has credmint.io/generate.
func (c *checker) readGenerators(r *Request) {
	r.Kind, r.Placement.Declared, r.Generators = install.KindGenerated, true, map[string]install.Generator{}
	text, present := c.annotation(generateAnnotation)
	if !present {
		return
	}
	var kinds map[string]string
	if err := yaml.Unmarshal([]byte(text), &kinds); err != nil || len(kinds) == 0 {
		c.failAnnotation(generateAnnotation, "is not a map from each entry to its kind", "write one ENTRY: KIND a line, as in password: password, and each entry once")
		return
	}
	for entry, kind := range kinds {
		c.entryName(known.AnnotationField(generateAnnotation), entry)
		r.Generators[entry] = c.generator(entry, kind)
	}
	for _, entry := range install.GeneratedEntries(r.Generators) {
		if len(r.Extra[entry]) > 0 {
			c.fail(entryField(c.origin.Object, entry), "has a value, and is also to be generated", "remove the value; to keep one that the cluster has, mint with --adopt")
		}
		delete(r.Extra, entry)
	}
	c.checkReferences(r)
	c.checkGenerated(r)
}

func (c *checker) generator(entry, text string) install.Generator {
	name, size, hasSize := strings.Cut(text, ":")
	g := install.Generator{Kind: install.GeneratorKind(name)}
	g.Size = sizes[g.Kind]
	switch n, err := strconv.Atoi(strings.TrimSpace(size)); {
	case !slices.Contains(generatorKinds, name): // It is not quoted, since it may be the password itself.
		c.failAnnotation(generateAnnotation, "gives "+shown(entry)+" no known kind", words.DidYouMean(name, generatorKinds))
	case !hasSize:
	case g.Size == 0:
		c.failAnnotation(generateAnnotation, "gives "+shown(entry)+" a size, which "+name+" does not take", "write "+name+" alone")
	case err != nil || n < smallestValue || n > largestValue:
		c.failAnnotation(generateAnnotation, fmt.Sprintf("gives %s a size that is not from %d to %d", shown(entry), smallestValue, largestValue), "write it as in "+name+":32")
	default:
		g.Size = n
	}
	return g
}

// checkReferences finds a $(entry) that would stay as it is by mistake.
func (c *checker) checkReferences(r *Request) {
	entries := slices.Concat(install.GeneratedEntries(r.Generators), sortedKeys(r.Extra))
	for entry, value := range r.Extra {
		for _, name := range install.References(value) {
			field, closest := entryField(c.origin.Object, entry), words.Closest(name, entries)
			switch {
			case len(install.References(r.Extra[name])) > 0:
				c.fail(field, "refers to "+name+", which holds a reference itself", "write that entry's text out here")
			case !slices.Contains(entries, name) && closest != "":
				c.fail(field, "refers to an entry that the Secret does not have", "did you mean $("+closest+")? For the text itself, double the $")
			}
		}
	}
}

// entriesOfType lists those of which the API server wants at least one.
var entriesOfType = map[corev1.SecretType][]string{
	corev1.SecretTypeBasicAuth: {corev1.BasicAuthUsernameKey, corev1.BasicAuthPasswordKey}, corev1.SecretTypeSSHAuth: {corev1.SSHAuthPrivateKey},
	corev1.SecretTypeTLS: {corev1.TLSPrivateKeyKey}, corev1.SecretTypeDockerConfigJson: {corev1.DockerConfigJsonKey},
}

func (c *checker) checkGenerated(r *Request) {
	has := func(entry string) bool { return len(r.Extra[entry]) > 0 || r.Generators[entry].Kind != "" }
	if wanted := entriesOfType[r.Shape.Type]; wanted != nil && !slices.ContainsFunc(wanted, has) {
		c.fail("type", "needs the entry "+strings.Join(wanted, " or "), "add it, or use the type Opaque")
	}
	user, password := corev1.BasicAuthUsernameKey, corev1.BasicAuthPasswordKey
	isLogin := func(entry string) bool {
		return has(entry) && (r.Generators[entry].Kind == "" || r.Generators[entry].Size > 0)
	}
	for entry, g := range r.Generators {
		switch {
		case g.Kind == install.SSHKey && r.Generators[install.PublicEntry(entry)].Kind != "":
			c.failAnnotation(generateAnnotation, "lists "+install.PublicEntry(entry)+", which comes with "+entry, "remove that line")
		case g.Kind != install.Htpasswd:
		case !isLogin(user) || !isLogin(password):
			c.failAnnotation(generateAnnotation, "makes "+entry+" from the entries username and password, and one of them is missing", "give or generate both")
		case bytes.ContainsAny(r.Extra[user], ":\r\n"):
			c.fail(entryField(c.origin.Object, user), "holds a colon or a line break, which an htpasswd line cannot", "remove it")
		case max(len(r.Extra[password]), lengthOf(r.Generators[password])) > longestForBcrypt:
			c.failAnnotation(generateAnnotation, fmt.Sprintf("makes %s from a password of more than %d characters, which bcrypt cannot read", entry, longestForBcrypt), "use a shorter one")
		}
	}
}

// lengthOf is at least that of the text of a random value.
func lengthOf(g install.Generator) int {
	switch g.Kind {
	case install.Hex:
		return hex.EncodedLen(g.Size)
	case install.Base64, install.Base64URL:
		return base64.StdEncoding.EncodedLen(g.Size)
	}
	return g.Size
}

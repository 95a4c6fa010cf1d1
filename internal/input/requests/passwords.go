package requests

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"maps"
	"slices"
	"strings"

	cmapi "github.com/cert-manager/cert-manager/pkg/apis/certmanager/v1"
	cmmeta "github.com/cert-manager/cert-manager/pkg/apis/meta/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/internal/problem/words"
	"github.com/credmint/credmint/pkg/manifests"
	"github.com/credmint/credmint/pkg/tls"
)

func (h *hierarchy) addPasswords(c *certificate) {
	r, stores := c.draft, cmp.Or(c.Spec.Keystores, &cmapi.CertificateKeystores{})
	var before tls.Passwords
	if known := h.Known[r.Secret]; known != nil {
		before = known.Private.Passwords
	}
	if r.TLS.Packaging.JKSAlias != "" {
		r.Passwords.JKS = h.password(c, "spec.keystores.jks", stores.JKS.Password, stores.JKS.PasswordSecretRef, before.JKS)
	}
	if r.TLS.Packaging.PKCS12Profile != "" {
		r.Passwords.PKCS12 = h.password(c, "spec.keystores.pkcs12", stores.PKCS12.Password, stores.PKCS12.PasswordSecretRef, before.PKCS12)
	}
	// The input may hold the Secret itself only to give it a password.
	if o, data := h.secret(r.Secret.Ref()); o != nil {
		if slices.ContainsFunc(sortedKeys(data), func(key string) bool { return r.Extra[key] == nil }) && !c.derived {
			c.add(c.origin.Problem("spec.secretName", fmt.Sprintf("Secret %s is also claimed by the input's own (%s)", r.Secret, o.Position()),
				"remove the Secret to have it issued, or the Certificate to use the Secret as it is"))
		}
	}
}

func (h *hierarchy) password(c *certificate, field string, literal *string, ref cmmeta.SecretKeySelector, before string) string {
	if (literal == nil) == (ref.Name == "") {
		c.fail(field, "must have exactly one of password and passwordSecretRef", "name a Secret and key; one that the input lacks is generated")
		return ""
	}
	if literal != nil {
		return c.usablePassword(field+".password", *literal)
	}
	field += ".passwordSecretRef"
	named := &checker{b: h.builder, origin: c.origin}
	named.name(field+".name", ref.Name)
	named.entryName(field+".key", ref.Key)
	if named.failed {
		return ""
	}
	secret := install.ID{Namespace: c.Ref.Namespace, Name: ref.Name}
	o, data := h.secret(secret.Ref())
	known := h.Known[c.secret()]
	gaveBefore := before != "" && known.TLS != nil && slices.Contains(known.TLS.Request.PasswordSecrets, ref.Name)
	switch given, present := data[ref.Key]; {
	case o != nil && !present:
		c.fail(field+".key", fmt.Sprintf("%s has no entry %q", o, ref.Key), words.DidYouMean(ref.Key, sortedKeys(data)))
		return ""
	case o != nil:
		before = h.checker(o).usablePassword(entryField(o, ref.Key), string(given))
	case h.makers[secret.Ref()] != nil && !gaveBefore:
		maker := h.makers[secret.Ref()]
		c.fail(field, fmt.Sprintf("Secret %s is made by %s (%s), so credmint can neither read its password nor generate one", secret, maker, maker.Position()),
			"add the plain Secret to the input, as with -f <(kubectl get secret "+secret.Name+" -n "+secret.Namespace+" -o yaml); or name another Secret, for credmint to generate")
		return ""
	case gaveBefore:
		// A forgotten -f must not replace the user's own Secret with a generated one.
		c.warn(field, "Secret "+secret.String()+" is no longer in the input, so its last password is kept", "add its file with -f")
	default:
		return h.holdPassword(c, field, secret, ref.Key, "")
	}
	c.draft.TLS.PasswordSecrets = append(c.draft.TLS.PasswordSecrets, ref.Name)
	if h.writes(secret, o) {
		h.holdPassword(c, field, secret, ref.Key, before)
	}
	return before
}

// writes reports whether credmint has a manifest for a Secret that a password
// was given in. That must hold the same password, or it would lock the stores.
func (h *hierarchy) writes(secret install.ID, given *manifests.Object) bool {
	if holder := h.Requests[secret]; holder != nil && holder.TLS != nil {
		return holder.TLS.Supplied == nil
	}
	generated := h.Known[secret] != nil && h.Known[secret].Kind == install.KindPassword
	return generated && (given == nil || given.Annotations[namespacesAnnotation] == "")
}

// holdPassword puts a password in a Secret that credmint writes. With none given, it is generated once.
func (h *hierarchy) holdPassword(c *certificate, field string, secret install.ID, key, given string) string {
	if c.request == nil {
		return given
	}
	var earlier map[string][]byte
	if known := h.Known[secret]; known != nil && known.Kind != install.KindCopy {
		earlier = known.Private.Extra
	}
	holder := h.Requests[secret]
	switch {
	case holder == nil:
		holder = &Request{
			Secret: secret, Kind: install.KindPassword, Origin: c.origin, Shape: install.Shape{Type: corev1.SecretTypeOpaque},
			Extra: maps.Clone(earlier),
		}
		h.Requests[secret] = holder
	case holder.Kind != install.KindPassword && holder.TLS == nil:
		c.add(secondClaim(c.origin, field, secret, holder.Origin.Object))
	case holder.TLS != nil && hasEntry(holder.TLS.Packaging, key):
		c.fail(field+".key", fmt.Sprintf("Secret %s already has an entry %q", secret, key), "choose another key")
	}
	if holder.Kind == install.KindPassword {
		h.followStores(c, field, holder)
	}
	if holder.Extra == nil {
		holder.Extra = map[string][]byte{}
	}
	holder.Extra[key] = []byte(cmp.Or(given, string(holder.Extra[key]), string(earlier[key]), rand.Text()))
	return string(holder.Extra[key])
}

func hasEntry(packaging tls.Packaging, name string) bool {
	return slices.ContainsFunc(packaging.Entries(), func(entry string) bool { return packaging.Name(entry) == name })
}

// followStores copies a generated password to the namespaces that get the stores it opens.
func (h *hierarchy) followStores(c *certificate, field string, holder *Request) {
	switch selector := c.draft.Placement.Selector; {
	case holder.Placement.Selector == "":
		holder.Placement.Selector = selector
	case selector != "" && selector != holder.Placement.Selector:
		c.fail(field, "shares a generated password with a certificate that has another namespace selector", "give each its own password Secret")
	}
}

// usablePassword never quotes the password, and never trims it: the pod reads the same bytes.
func (c *checker) usablePassword(field, password string) string {
	switch {
	case password == "":
		c.fail(field, "the password is empty", "give one, or leave the Secret out to have it generated")
	case strings.HasSuffix(password, "\n"):
		c.fail(field, "the password ends in a trailing newline, with which Java cannot open a keystore",
			"encode it with printf %s instead of echo, or write it on one line under stringData")
	case !plainASCII(password):
		c.fail(field, "the password holds a non-ASCII or control character, with which Java cannot open the keystore",
			"use printable ASCII only")
	case placeholder.FindString(password) == password:
		c.fail(field, "the password is a variable that was never expanded", expandHint)
	case len(password) < 6:
		c.warn(field, "the password is shorter than 6 characters: Java reads such a store, but keytool will not change it", "use a longer one")
	}
	return password
}

package requests

import (
	"fmt"
	"slices"
	"strings"

	cmmeta "github.com/cert-manager/cert-manager/pkg/apis/meta/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/internal/lists"
	"github.com/credmint/credmint/internal/problem/words"
	"github.com/credmint/credmint/pkg/manifests"
)

// Store is a keystore's format, as a Certificate's spec names it.
type Store string

// The formats.
const (
	JKS    Store = "jks"
	PKCS12 Store = "pkcs12"
)

// Password says where a keystore's password comes from. Unless it is given or kept, it is the one that Holder has, or else a new one.
type Password struct {
	Of    install.ID
	Store Store
	Given string
	// KeepLast means that the user's Secret has left the input, so the store keeps the password that it has.
	KeepLast bool
	// Holder, when set, is a Secret that credmint writes, and that has the password under Entry.
	Holder *Request
	Entry  string
}

func (h *hierarchy) addPasswords(c *certificate) {
	r, stores := c.draft, c.Spec.Keystores
	if r.TLS.Packaging.JKSAlias != "" {
		h.addPassword(c, JKS, stores.JKS.Password, stores.JKS.PasswordSecretRef)
	}
	if r.TLS.Packaging.PKCS12Profile != "" {
		h.addPassword(c, PKCS12, stores.PKCS12.Password, stores.PKCS12.PasswordSecretRef)
	}
	// The input may hold the Secret itself only to give it a password.
	o, data := h.in.secret(r.ID.Ref())
	if !c.derived && len(lists.Without(sortedKeys(data), r.PasswordEntries)) > 0 {
		c.fail("spec.secretName", fmt.Sprintf("Secret %s is also claimed by the input's own (%s)", r.ID, o.Position()),
			"remove the Secret to have it issued, or the Certificate to use the Secret as it is")
	}
}

func (h *hierarchy) addPassword(c *certificate, store Store, literal *string, ref cmmeta.SecretKeySelector) {
	field := "spec.keystores." + string(store)
	password := Password{Of: c.id(), Store: store, Entry: ref.Key}
	switch {
	case (literal == nil) == (ref.Name == ""):
		c.fail(field, "must have exactly one of password and passwordSecretRef", "name a Secret and key; one that the input lacks is generated")
	case literal != nil:
		password.Given = c.usablePassword(field+".password", *literal)
	default:
		h.followPasswordRef(c, field+".passwordSecretRef", ref, &password)
	}
	if c.request != nil {
		h.set.Passwords = append(h.set.Passwords, password)
	}
}

func (h *hierarchy) followPasswordRef(c *certificate, field string, ref cmmeta.SecretKeySelector, password *Password) {
	named := h.set.checkerAt(c.origin)
	named.name(field+".name", ref.Name)
	named.entryName(field+".key", ref.Key)
	if named.failed {
		return
	}
	secret := install.ID{Namespace: c.Ref.Namespace, Name: ref.Name}
	o, data := h.in.secret(secret.Ref())
	maker := h.makers[secret.Ref()]
	switch given, present := data[ref.Key]; {
	case h.in.isGenerated(secret.Ref()):
		c.fail(field, "names Secret "+secret.String()+", which has "+generateAnnotation, "name a Secret that the input lacks: credmint generates a keystore's password by itself")
		return
	case o != nil && !present:
		c.fail(field+".key", fmt.Sprintf("%s has no entry %q", o, ref.Key), words.DidYouMean(ref.Key, sortedKeys(data)))
		return
	case o != nil:
		password.Given = h.set.checker(o).usablePassword(entryField(o, ref.Key), string(given))
	case slices.Contains(h.options.Earlier[c.id()].PasswordSecrets[password.Store], ref.Name):
		// A forgotten -f must not replace the user's own Secret with a generated one.
		c.warn(field, "Secret "+secret.String()+" is no longer in the input, so its last password is kept", "add its file with -f")
		password.KeepLast = true
	case maker != nil:
		c.fail(field, fmt.Sprintf("Secret %s is made by %s (%s), so credmint can neither read its password nor generate one", secret, maker, maker.Position()),
			"add the plain Secret to the input, as with -f <(kubectl get secret "+secret.Name+" -n "+secret.Namespace+" -o yaml); or name another Secret, for credmint to generate")
		return
	default:
		password.Holder = h.passwordHolder(c, field, secret, ref.Key)
		return
	}
	c.draft.TLS.PasswordSecrets = append(c.draft.TLS.PasswordSecrets, ref.Name)
	if h.writes(secret, o) {
		password.Holder = h.passwordHolder(c, field, secret, ref.Key)
	}
}

// writes reports whether credmint has a manifest for a Secret that a password
// was given in. That must hold the same password, or it would lock the stores.
func (h *hierarchy) writes(secret install.ID, given *manifests.Object) bool {
	if holder := h.set.Requests[secret]; holder != nil && holder.TLS != nil {
		return holder.TLS.Supplied == nil
	}
	return h.options.Earlier[secret].HoldsPasswords && (given == nil || given.Annotations[namespacesAnnotation] == "")
}

// passwordHolder finds or adds the request of a Secret in which credmint writes a password. It is nil for a certificate with a problem.
func (h *hierarchy) passwordHolder(c *certificate, field string, secret install.ID, entry string) *Request {
	if c.request == nil {
		return nil
	}
	if h.set.Requests[secret] == nil {
		h.set.Requests[secret] = &Request{ID: secret, Kind: install.KindPassword, Origin: c.origin, Shape: install.Shape{Type: corev1.SecretTypeOpaque}}
	}
	holder := h.set.Requests[secret]
	switch {
	case holder.Kind == install.KindPassword:
		c.shareSelector(field, holder)
	case holder.TLS == nil:
		c.add(secondClaim(c.origin, field, secret, holder.Origin.Object))
	case slices.Contains(lists.Map(holder.TLS.Packaging.Entries(), holder.TLS.Packaging.Name), entry):
		c.fail(field+".key", fmt.Sprintf("Secret %s already has an entry %q", secret, entry), "choose another key")
	}
	holder.PasswordEntries = append(holder.PasswordEntries, entry)
	return holder
}

// shareSelector copies a generated password to the namespaces that get the stores it opens.
func (c *certificate) shareSelector(field string, holder *Request) {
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
	}
	return password
}

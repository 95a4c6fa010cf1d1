package requests

import (
	"cmp"
	"crypto/rand"
	"crypto/x509"
	"fmt"
	"maps"
	"slices"
	"strings"

	cmapi "github.com/cert-manager/cert-manager/pkg/apis/certmanager/v1"
	cmmeta "github.com/cert-manager/cert-manager/pkg/apis/meta/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/credmint/credmint/internal/suggest"
	"github.com/credmint/credmint/pkg/manifests"
	"github.com/credmint/credmint/pkg/state"
	"github.com/credmint/credmint/pkg/tls"
)

// suppliedCA reads an existing CA. Its key is opened only when it must sign.
func (c *checker) suppliedCA(data map[string][]byte, i *issuer) *Request {
	o := c.origin.Object
	c.namespace("metadata.namespace", o.Namespace)
	for _, entry := range []string{i.certificateEntry, i.keyEntry} {
		if len(data[entry]) == 0 {
			c.fail(entryField(o, entry), "is missing, and "+i.origin.Object.String()+" signs with this Secret", "add the CA's certificate and key as PEM")
		}
	}
	if c.failed {
		return nil
	}
	field := entryField(o, i.certificateEntry)
	certificates := c.certificates(field, data[i.certificateEntry])
	if len(data[tls.CAEntry]) > 0 {
		certificates = certificates.With(c.certificates(entryField(o, tls.CAEntry), data[tls.CAEntry])...)
	}
	if c.failed {
		return nil
	}
	if ca := certificates[0]; !ca.IsCA || ca.KeyUsage != 0 && ca.KeyUsage&x509.KeyUsageCertSign == 0 {
		c.fail(field, fmt.Sprintf("%q is not a CA that may sign certificates", ca.Subject), "put the signing CA first, with CA:TRUE and the keyCertSign usage")
		return nil
	}
	return &Request{
		Secret: o.Ref(), Kind: state.KindCA, Origin: Origin{o, entryField(o, i.keyEntry)}, Placement: state.Placement{Withheld: true},
		TLS: &state.Request{Supplied: tls.ChainFor(certificates), Signs: true}, SuppliedKey: string(manifests.Text(data[i.keyEntry])),
	}
}

func (c *checker) certificates(field string, text []byte) tls.Certificates {
	// Files that were joined with cat keep each one's byte-order mark.
	certificates, err := tls.ParseCertificates([]byte(strings.ReplaceAll(string(manifests.Text(text)), "\ufeff", "")))
	if err != nil {
		c.fail(field, err.Error(), "give PEM text, as openssl x509 -in FILE prints it; under data it is base64-encoded once more")
	}
	return certificates
}

func (h *hierarchy) addExtraTrust(c *certificate) {
	if c.Annotated == nil {
		return
	}
	annotated, anchors := h.checker(c.Annotated), &c.request.TLS.ExtraTrust
	for _, item := range annotated.list(extraTrustAnnotation) {
		parts := strings.Split(item, "/")
		kind := map[string]string{"configmap": "ConfigMap", "secret": "Secret"}[strings.ToLower(parts[0])]
		if len(parts) != 3 || kind == "" {
			annotated.fail(annotationField(extraTrustAnnotation), fmt.Sprintf("%q is not a source", shown(item)), "write configmap/NAME/KEY or secret/NAME/KEY")
			continue
		}
		ref, key := manifests.Ref{Namespace: c.Annotated.Namespace, Name: parts[1]}, parts[2]
		if minted := h.Requests[ref]; kind == "Secret" && minted != nil && minted.TLS != nil && minted.TLS.Supplied == nil &&
			(key == tls.CAEntry || key == tls.CertificateEntry && minted.TLS.Issuer == nil) {
			anchors.Of = append(anchors.Of, ref)
			continue
		}
		anchors.Certificates = anchors.Certificates.With(h.trustedIn(annotated, kind, ref, key)...)
	}
}

func (h *hierarchy) trustedIn(c *checker, kind string, ref manifests.Ref, key string) tls.Certificates {
	source := kind + " " + ref.String() + " " + key
	if certificates, read := h.trusted[source]; read {
		return certificates
	}
	o := h.one("", kind, ref)
	if o == nil {
		c.fail(annotationField(extraTrustAnnotation), fmt.Sprintf("names %s %s, which no input defines", kind, ref), "add its file with -f; of a Secret that credmint makes, name ca.crt")
		return nil
	}
	data := h.entries(o)
	if data[key] == nil {
		c.fail(annotationField(extraTrustAnnotation), fmt.Sprintf("%s has no entry %q", o, key), suggest.Hint(key, sortedKeys(data)))
		return nil
	}
	h.trusted[source] = h.checker(o).certificates(entryField(o, key), data[key])
	return h.trusted[source]
}

func (b *builder) entries(o *manifests.Object) map[string][]byte {
	if o.Kind == "Secret" {
		return manifests.SecretData(b.decodeSecret(o))
	}
	configMap, problems := manifests.Decode[corev1.ConfigMap](o, "")
	b.Problems.Add(problems...)
	return manifests.SecretData(&corev1.Secret{Data: configMap.BinaryData, StringData: configMap.Data})
}

func (h *hierarchy) addPasswords(c *certificate) {
	r, stores := c.request, cmp.Or(c.Spec.Keystores, &cmapi.CertificateKeystores{})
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
	if o, data := h.builder.secret(r.Secret); o != nil {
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
	if named.entryName(field+".key", ref.Key); named.failed {
		return ""
	}
	secret := manifests.Ref{Namespace: c.Ref.Namespace, Name: ref.Name}
	o, data := h.builder.secret(secret)
	known := h.Known[c.secret()]
	switch given, present := data[ref.Key]; {
	case o != nil && !present:
		c.fail(field+".key", fmt.Sprintf("%s has no entry %q", o, ref.Key), suggest.Hint(ref.Key, sortedKeys(data)))
		return ""
	case o != nil:
		before = h.checker(o).usablePassword(entryField(o, ref.Key), string(given))
	case before != "" && known.TLS != nil && slices.Contains(known.TLS.Request.PasswordSecrets, ref.Name):
		// A forgotten -f must not replace the user's own Secret with a generated one.
		c.warn(field, "Secret "+secret.String()+" is no longer in the input, so its last password is kept", "add its file with -f")
	default:
		return h.holdPassword(c, field, secret, ref.Key, "")
	}
	c.request.TLS.PasswordSecrets = append(c.request.TLS.PasswordSecrets, ref.Name)
	if holder := h.Requests[secret]; holder != nil && holder.TLS != nil && holder.TLS.Supplied == nil {
		h.holdPassword(c, field, secret, ref.Key, before)
	}
	return before
}

// holdPassword puts a password in a Secret that credmint writes. With none given, it is generated once.
func (h *hierarchy) holdPassword(c *certificate, field string, secret manifests.Ref, key, given string) string {
	var earlier map[string][]byte
	if known := h.Known[secret]; known != nil && known.Kind != state.KindCopy {
		earlier = known.Private.Extra
	}
	holder := h.Requests[secret]
	switch {
	case holder == nil:
		holder = &Request{Secret: secret, Kind: state.KindPassword, Origin: c.origin, Shape: state.Shape{Type: corev1.SecretTypeOpaque}, Extra: maps.Clone(earlier)}
		h.Requests[secret] = holder
	case holder.Kind != state.KindPassword && holder.TLS == nil:
		c.add(secondClaim(c.origin, field, secret, holder.Origin.Object))
	case holder.TLS != nil && slices.ContainsFunc(holder.TLS.Packaging.Entries(), func(entry string) bool { return holder.TLS.Packaging.Name(entry) == key }):
		c.fail(field+".key", fmt.Sprintf("Secret %s already has an entry %q", secret, key), "choose another key")
	}
	if holder.Kind == state.KindPassword {
		h.followStores(c, field, holder)
	}
	if holder.Extra == nil {
		holder.Extra = map[string][]byte{}
	}
	holder.Extra[key] = []byte(cmp.Or(given, string(holder.Extra[key]), string(earlier[key]), rand.Text()))
	return string(holder.Extra[key])
}

// followStores copies a generated password to the namespaces that get the stores it opens.
func (h *hierarchy) followStores(c *certificate, field string, holder *Request) {
	switch selector := c.request.Placement.Selector; {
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
		c.fail(field, "the password ends in a trailing newline, with which Java cannot open a keystore", "encode it with printf %s instead of echo, or write it on one line under stringData")
	case !plainASCII(password):
		c.fail(field, "the password holds a non-ASCII or control character, with which Java cannot open the keystore", "use printable ASCII only")
	case placeholder.FindString(password) == password:
		c.fail(field, "the password is a variable that was never expanded", expandHint)
	case len(password) < 6:
		c.warn(field, "the password is shorter than 6 characters: Java reads such a store, but keytool will not change it", "")
	}
	return password
}

package requests

import (
	"cmp"
	"crypto"
	"crypto/x509"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/pkg/manifests"
	"github.com/credmint/credmint/pkg/tls"
)

// CorporateCA is an existing CA that the user has supplied. Its key is as it came, so it may be encrypted.
type CorporateCA struct {
	Chain tls.Certificates
	Key   string
}

// supply reads an issuer's CA from the input or, if that does not have it, from the state. It does so once.
func (h *hierarchy) supply(i *issuer) bool {
	if sound, seen := h.supplied[*i.ca]; seen {
		return sound
	}
	var r *Request
	if o, data := h.in.secret(i.ca.Ref()); o != nil {
		r = h.suppliedCA(o, data, i)
	} else if held := h.options.Earlier[*i.ca].CorporateCA; held != nil {
		r = corporateRequest(*i.ca, Origin{Object: i.origin.Object, derivedAt: cmp.Or(i.origin.derivedAt, "spec.ca.secretName")}, held.Chain, held.Key)
	} else {
		h.set.Problems.Add(i.origin.Problem("spec.ca.secretName", fmt.Sprintf("names Secret %s, which no input provides", i.ca), h.missingCAHint(*i.ca)))
	}
	h.supplied[*i.ca] = r != nil && h.set.claim(r, "metadata.name")
	return h.supplied[*i.ca]
}

func (h *hierarchy) missingCAHint(ca install.ID) string {
	hint := "add a Certificate with isCA: true and that secretName, or the Secret of an existing CA"
	for _, ref := range slices.SortedFunc(maps.Keys(h.bySecret), install.ID.Compare) {
		if ref.Name == ca.Name {
			hint = fmt.Sprintf("there is %s; an Issuer looks in its own namespace, and a ClusterIssuer in --cluster-resource-namespace", ref)
		}
	}
	return hint
}

func corporateRequest(id install.ID, origin Origin, chain tls.Certificates, key string) *Request {
	return &Request{
		ID: id, Kind: install.KindCA, Origin: origin, Placement: install.Placement{Withheld: true},
		TLS: &install.Request{Supplied: chain, Signs: true}, SuppliedKey: key,
	}
}

// suppliedCA reads an existing CA from a Secret of the input.
func (h *hierarchy) suppliedCA(o *manifests.Object, data map[string][]byte, i *issuer) *Request {
	c := h.set.checker(o)
	c.namespace("metadata.namespace", o.Namespace)
	keyEntry := keyEntryOf(data, i)
	keyField, field := entryField(o, keyEntry), entryField(o, i.certificateEntry)
	const missing, hint = "is missing, and %s signs with this Secret", "add the CA's certificate and key as PEM, or both as one PKCS#12 file"
	if len(data[keyEntry]) == 0 {
		c.fail(keyField, fmt.Sprintf(missing, i.origin.Object), hint)
	}
	key := tls.KeyText(manifests.Text(data[keyEntry]))
	held := h.options.Earlier[*i.ca].CorporateCA
	beside, err := tls.CertificatesBeside(key, h.options.Passphrases...)
	if errors.Is(err, tls.ErrEncrypted) && held != nil && held.Key == key {
		beside, err = held.Chain, nil // It was opened when it was first given.
	}
	given := tls.Bundle{Certificates: beside}
	switch {
	case errors.Is(err, tls.ErrBER):
		c.fail(keyField, err.Error(), convertBERHint)
	case err != nil:
		c.fail(keyField, err.Error(), "pass its passphrase with --ca-passphrase-file FILE, or CREDMINT_CA_PASSPHRASE")
	case len(data[i.certificateEntry]) > 0 && keyEntry != i.certificateEntry:
		given = c.bundle(field, data[i.certificateEntry]).With(given)
	case beside == nil:
		c.fail(field, fmt.Sprintf(missing, i.origin.Object), hint)
	default:
		field = keyField
	}
	if len(data[tls.CAEntry]) > 0 {
		given = given.With(c.bundle(entryField(o, tls.CAEntry), data[tls.CAEntry]))
	}
	if c.failed {
		return nil
	}
	chain := h.corporateChain(c, field, given, key, held)
	if c.failed {
		return nil
	}
	return corporateRequest(*i.ca, Origin{Object: o, derivedAt: keyField, certificateAt: field}, chain, key)
}

// convertBERHint never writes the key in clear. -legacy adds the ciphers that older programs wrote such files with.
const convertBERHint = "convert the file, and give the result in its place; with the passphrase in CREDMINT_CA_PASSPHRASE, run: " +
	"openssl pkcs12 -legacy -in ca.p12 -passin env:CREDMINT_CA_PASSPHRASE -passout env:CREDMINT_CA_PASSPHRASE -out ca-der.pem && " +
	"openssl pkcs12 -export -in ca-der.pem -passin env:CREDMINT_CA_PASSPHRASE -passout env:CREDMINT_CA_PASSPHRASE -out ca-der.p12 && rm ca-der.pem"

// keyEntryOf is the entry that the issuer expects or, without that, the Secret's one PKCS#12 file.
func keyEntryOf(data map[string][]byte, i *issuer) string {
	stores := slices.DeleteFunc(sortedKeys(data), func(entry string) bool {
		return !slices.Contains([]string{".p12", ".pfx"}, strings.ToLower(path.Ext(entry))) || strings.HasPrefix(entry, "truststore")
	})
	if len(data[i.keyEntry]) == 0 && len(stores) == 1 {
		return stores[0]
	}
	return i.keyEntry
}

// corporateChain picks the best chain for the key. held is the CA as the state has it, or nil.
func (h *hierarchy) corporateChain(c *checker, field string, given tls.Bundle, key string, held *CorporateCA) tls.Certificates {
	if len(given.Certificates) == 0 {
		c.fail(field, given.Unreadable[0].Error(), reissueHint)
		return nil
	}
	var inUse *x509.Certificate
	if held != nil {
		inUse = held.Chain.Top()
	}
	chains := given.Certificates.Chains(publicKey(given.Certificates, key, held, h.options.Passphrases), inUse, h.options.Now)
	chain := chains[0]
	switch err := given.MissingIssuer(chain); {
	case err != nil:
		c.fail(field, err.Error(), reissueHint)
	case !tls.MaySign(chain[0]):
		c.fail(field, fmt.Sprintf("%q is not a CA that may sign certificates", chain[0].Subject), "give a CA's certificate and key, with CA:TRUE and the keyCertSign usage")
	case !chain.HasRoot():
		c.report(field, fmt.Sprintf("lacks the certificate of %q, so ca.crt will hold an intermediate, which OpenSSL does not take for a root", chain.Top().Issuer),
			"append the CAs above it, up to the root")
	}
	for _, other := range chains[1:] {
		if root := other.Top(); other.HasRoot() && tls.Identity(root) != tls.Identity(chain.Top()) && other.VerifyOwn(h.options.Now) == nil {
			c.warn(field, fmt.Sprintf("also leads to the root %q, and credmint leaves that chain out for the one to %q", root.Subject, chain.Top().Subject),
				"a client that trusts only the first refuses what this CA signs; give only the chain that your clients trust")
			break
		}
	}
	return chain
}

const reissueHint = "ask the CA's owner for a certificate that follows RFC 5280"

// publicKey says which of the certificates signs. If the key does not open or is of none of them, planning says so.
func publicKey(certificates tls.Certificates, key string, held *CorporateCA, passphrases []string) crypto.PublicKey {
	var public crypto.PublicKey
	if held != nil && held.Key == key {
		public = held.Chain[0].PublicKey
	} else if signer, err := tls.ParseKey(key, passphrases...); err == nil {
		public = signer.Public()
	}
	i := slices.IndexFunc(certificates, func(certificate *x509.Certificate) bool { return tls.HasKey(certificate, public) })
	// The key of a CA higher up the chain was given by mistake, and must not end up in the state.
	isBelow := func(below *x509.Certificate) bool {
		return !tls.HasKey(below, public) && below.CheckSignatureFrom(certificates[i]) == nil
	}
	if i > 0 && !slices.ContainsFunc(certificates, isBelow) {
		return public
	}
	return certificates[0].PublicKey
}

package requests

import (
	"cmp"
	"encoding/base64"
	"fmt"
	"maps"
	"slices"
	"strings"

	cmacme "github.com/cert-manager/cert-manager/pkg/apis/acme/v1"
	cmmeta "github.com/cert-manager/cert-manager/pkg/apis/meta/v1"

	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/internal/lists"
	"github.com/credmint/credmint/internal/problem/words"
	"github.com/credmint/credmint/pkg/tls"
)

type acmeIssuer struct {
	*checker
	spec cmacme.ACMEIssuer
	// account is nil until the Issuer has been read.
	account *Request
}

func (a *acmeIssuer) serve(h *hierarchy, c *certificate, i *issuer) bool {
	directory, given := i.origin.Object.Text("spec.acme.server"), h.options.ACMEServer
	// A forgotten flag must not make a certificate unrequested. The run is refused if that needs signing.
	isInUse := h.options.Earlier[c.id()].Signer.ACME != "" || given == "" && h.usesSigner(func(e Earlier) bool { return e.Signer.ACME == directory })
	switch {
	case isInUse:
	case given == "":
		c.skipped = "its issuer uses acme, which credmint serves only with --acme-server"
	case given != directory:
		c.skipped = fmt.Sprintf("its issuer's directory, %s, is not that of --acme-server", shown(directory))
	}
	if c.skipped != "" || !a.read(h, i) {
		return false
	}
	request := &install.ACMERequest{Account: a.account.ID, Solvers: map[string]install.Solver{}, PreferredChain: a.spec.PreferredChain, AsksForLife: a.spec.EnableDurationFeature}
	for _, name := range lists.Map(c.Spec.DNSNames, strings.ToLower) {
		if request.Solvers[name], c.skipped = a.solverFor(h, c, name); c.skipped != "" {
			return false
		}
	}
	c.checkForACME()
	if h.options.Sandbox && !c.failed {
		c.skipped = "the sandbox places no ACME order"
		return false
	}
	c.acme, i.signer = request, install.Signer{ACME: directory, ACMEProfile: a.spec.Profile}
	i.broken = a.failed || !a.claimAccount(h)
	return !i.broken
}

// checkForACME refuses what DNS-01 cannot prove.
func (c *certificate) checkForACME() {
	spec := c.Spec
	for field, isSet := range map[string]bool{
		"isCA": spec.IsCA, "ipAddresses": len(spec.IPAddresses) > 0, "uris": len(spec.URIs) > 0, "emailAddresses": len(spec.EmailAddresses) > 0,
		"otherNames": len(spec.OtherNames) > 0, "literalSubject": spec.LiteralSubject != "",
	} {
		if isSet {
			c.fail("spec."+field, "cannot be ordered by ACME, which proves only DNS names", "remove it, or use another Issuer")
		}
	}
	if name := spec.CommonName; name != "" && !slices.ContainsFunc(spec.DNSNames, func(other string) bool { return strings.EqualFold(other, name) }) {
		c.fail("spec.commonName", "is not among dnsNames, and an ACME server signs only those", "add it there, or remove it")
	}
}

// read checks the Issuer once, and reports whether it is sound.
func (a *acmeIssuer) read(h *hierarchy, i *issuer) bool {
	if a.account != nil {
		return !i.broken
	}
	a.checker = h.set.checkerAt(i.origin)
	a.spec, _ = decodeStrict[cmacme.ACMEIssuer](a.checker, "spec.acme")
	a.account = &Request{
		ID:   install.ID{Namespace: cmp.Or(i.origin.Object.Namespace, h.clusterResourceNamespace()), Name: a.spec.PrivateKey.Name},
		Kind: install.KindAccount, Origin: i.origin, Placement: install.Placement{Withheld: true}, Extra: map[string][]byte{},
		Account: &install.Account{Email: a.spec.Email, KeyEntry: cmp.Or(a.spec.PrivateKey.Key, tls.KeyEntry)},
	}
	if !a.failed {
		a.readServer()
		a.readAccountKey(h)
		a.readBinding(h)
	}
	i.broken = a.failed
	return !i.broken
}

func (a *acmeIssuer) readServer() {
	a.text("spec.acme.server", a.spec.Server)
	if a.spec.Email != "" {
		a.text("spec.acme.email", a.spec.Email)
	}
	if a.spec.SkipTLSVerify {
		a.fail("spec.acme.skipTLSVerify", "is true, and credmint always checks the server's certificate", "put the server's CA in caBundle instead")
	}
	if len(a.spec.CABundle) == 0 {
		return
	}
	var err error
	if a.account.Account.CABundle, err = tls.ParseCertificates(a.spec.CABundle); err != nil {
		a.fail("spec.acme.caBundle", err.Error(), "write the CA's PEM file in base64")
	}
}

func (a *acmeIssuer) readAccountKey(h *hierarchy) {
	const field = "spec.acme.privateKeySecretRef"
	a.name(field+".name", a.spec.PrivateKey.Name)
	id, entry := a.account.ID, a.account.Account.KeyEntry
	o, data := h.in.secret(id.Ref())
	if o == nil {
		if a.spec.DisableAccountKeyGeneration && !h.options.Earlier[id].Exists {
			a.fail(field, "names Secret "+id.String()+", which the input lacks, and disableAccountKeyGeneration is true", addSecretHint(id))
		}
		return
	}
	a.account.SuppliedKey = string(data[entry])
	if _, err := tls.ParseKey(a.account.SuppliedKey); err != nil {
		a.add(o.Problem(entryField(o, entry), "is not the key of an ACME account: "+err.Error(), "give an unencrypted PEM key, or leave the Secret out to have one made"))
	}
}

func addSecretHint(id install.ID) string {
	return "add that Secret to the input, as with -f <(kubectl get secret " + id.Name + " -n " + id.Namespace + " -o yaml)"
}

func (a *acmeIssuer) readBinding(h *hierarchy) {
	const field = "spec.acme.externalAccountBinding"
	binding := a.spec.ExternalAccountBinding
	if binding == nil {
		return
	}
	a.text(field+".keyID", binding.KeyID)
	a.account.Account.BindingID = binding.KeyID
	if !a.readKey(h, field+".keySecretRef", binding.Key, install.BindingEntry, base64.RawURLEncoding) {
		a.lacksKey(field+".keySecretRef", binding.Key, "")
	}
}

// readKey puts a key that a Secret has in base64 into the account, in the given encoding.
// It reports false if the input lacks the Secret, and no earlier run has had it.
func (a *acmeIssuer) readKey(h *hierarchy, field string, ref cmmeta.SecretKeySelector, entry string, encoding *base64.Encoding) bool {
	a.name(field+".name", ref.Name)
	a.entryName(field+".key", ref.Key)
	o, data := h.in.secret(a.secretOf(ref).Ref())
	if o == nil {
		return a.failed || slices.Contains(h.options.Earlier[a.account.ID].AccountKeys, entry)
	}
	text, isThere := data[ref.Key]
	// Servers hand such keys out in either alphabet, with or without padding.
	key, err := base64.RawStdEncoding.DecodeString(strings.NewReplacer("-", "+", "_", "/", "=", "").Replace(strings.TrimSpace(string(text))))
	switch {
	case !isThere:
		a.fail(field+".key", fmt.Sprintf("%s has no entry %q", o, ref.Key), words.DidYouMean(ref.Key, sortedKeys(data)))
	case err != nil || len(key) == 0:
		a.add(o.Problem(entryField(o, ref.Key), "is not a key in base64", "give the key as the server has handed it out; under data, it is encoded once more"))
	}
	a.account.Extra[entry] = []byte(encoding.EncodeToString(key))
	return true
}

func (a *acmeIssuer) secretOf(ref cmmeta.SecretKeySelector) install.ID {
	return install.ID{Namespace: a.account.ID.Namespace, Name: ref.Name}
}

func (a *acmeIssuer) lacksKey(field string, ref cmmeta.SecretKeySelector, otherWay string) {
	a.fail(field, "names Secret "+a.secretOf(ref).String()+", which the input lacks", addSecretHint(a.secretOf(ref))+"; one run is enough, as the state keeps the key"+otherWay)
}

// claimAccount lets Issuers share an account on which they agree.
func (a *acmeIssuer) claimAccount(h *hierarchy) bool {
	other := h.set.Requests[a.account.ID]
	if other == nil || other.Account == nil || !install.SavedAlike(other.Account, a.account.Account) {
		return h.set.claim(a.account, "spec.acme.privateKeySecretRef")
	}
	maps.Copy(other.Extra, a.account.Extra)
	return true
}

package acme

import (
	"context"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"errors"
	"net/url"
	"slices"
	"strings"
	"time"

	acmez "github.com/mholt/acmez/v3/acme"

	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/internal/lists"
	"github.com/credmint/credmint/internal/problem"
	"github.com/credmint/credmint/pkg/tls"
)

// Request asks for the certificate that a record requests.
type Request struct {
	Record *install.Record
	// Records holds the accounts.
	Records install.Records
	// Key is PEM. An order that is resumed keeps its own.
	Key string
	Now time.Time
	// Save writes the record durably.
	Save func() error
}

// Issued is what the server has signed. The order stays in the record until the caller has stored this.
type Issued struct {
	Chain tls.Certificates
	Key   string
	// RenewAt is zero if the server gives no renewal information.
	RenewAt time.Time
}

// Names is what an order for a profile lists.
func Names(profile tls.Profile) []string {
	return lists.Distinct(lists.Map(profile.DNSNames, strings.ToLower))
}

// Obtain resumes the record's order or places one, and takes it to its end. It notes a rate limit in the record.
func (c *Client) Obtain(ctx context.Context, r Request) (Issued, error) {
	t := r.Record.TLS
	s, err := c.connect(ctx, r.Records[t.Request.ACME.Account])
	if err != nil {
		return Issued{}, err
	}
	var retryAfter string
	o := &order{Request: r, client: c, session: s}
	issued, err := o.complete(context.WithValue(ctx, retryAfterKey{}, &retryAfter))
	_, isExplained := errors.AsType[*problem.Refusal](err)
	switch {
	case err == nil, isExplained, ctx.Err() != nil:
		return issued, err
	case isProblem(err, acmez.ProblemTypeRateLimited):
		t.ACME.Limit = install.RateLimit{Until: limitEnds(retryAfter, r.Now), Server: c.Server, Names: Names(t.Request.Profile)}
		return issued, problem.Refuse("the ACME server's rate limit is reached: "+brief(err),
			"credmint orders nothing for these names until "+t.ACME.Limit.Until.Format(time.RFC3339)+", and any earlier certificate stays in use")
	}
	return issued, problem.Refuse("the ACME order failed: "+brief(err), rerun)
}

// Forget drops a record's order.
func Forget(record *install.Record) { record.TLS.ACME.Order, record.Private.OrderKey = nil, "" }

// order is one certificate on its way through the server.
type order struct {
	Request
	client  *Client
	session *session
	account acmez.Account
	// state is what the server last said of it.
	state acmez.Order
}

func (o *order) complete(ctx context.Context) (_ Issued, err error) {
	if o.account, err = o.session.signIn(ctx); err != nil {
		return Issued{}, err
	}
	isResumed, err := o.resume(ctx)
	if err == nil && !isResumed {
		err = o.place(ctx)
	}
	if err != nil {
		return Issued{}, err
	}
	if err := o.advance(ctx); err != nil {
		return Issued{}, err
	}
	issued, err := o.download(ctx)
	isUseless := isFinal(err) || err == nil && !issued.Chain.Expiry().After(o.Now)
	if isResumed && isUseless {
		Forget(o.Record)
		return o.complete(ctx)
	}
	return issued, err
}

// resume reports false if there is no order that can still give the certificate.
func (o *order) resume(ctx context.Context) (_ bool, err error) {
	t := o.Record.TLS
	saved := t.ACME.Order
	// Only the run may say where a request goes, so a saved URL on another host is ignored.
	if !saved.IsFor(t.Requested()) || !sameHost(saved.URL, o.session.directory.NewOrder) {
		return false, nil
	}
	o.state, err = o.session.GetOrder(ctx, o.account, acmez.Order{Location: saved.URL})
	if isFinal(err) {
		return false, nil
	}
	return o.state.Status != acmez.StatusInvalid, err
}

func sameHost(a, b string) bool {
	first, firstErr := url.Parse(a)
	second, secondErr := url.Parse(b)
	return firstErr == nil && secondErr == nil && first.Scheme == second.Scheme && first.Host == second.Host
}

// place saves the order with its key. A kill before that leaves an order that is never finalized, which costs no certificate.
func (o *order) place(ctx context.Context) (err error) {
	Forget(o.Record)
	t := o.Record.TLS
	request := t.Request
	wanted := acmez.Order{
		Profile: request.Signer.ACMEProfile, Replaces: o.replaces(),
		Identifiers: lists.Map(Names(request.Profile), func(name string) acmez.Identifier { return acmez.Identifier{Type: "dns", Value: name} }),
	}
	if request.ACME.AsksForLife {
		wanted.NotAfter = new(o.Now.Add(request.Profile.Duration.Duration))
	}
	o.state, err = o.session.NewOrder(ctx, o.account, wanted)
	if isFinal(err) && wanted.Replaces != "" {
		// Another account may have ordered that certificate, or a lost order may count as its replacement.
		wanted.Replaces = ""
		o.state, err = o.session.NewOrder(ctx, o.account, wanted)
	}
	if err != nil {
		return err
	}
	t.ACME.Order, o.Record.Private.OrderKey = &install.Order{URL: o.state.Location, Signer: request.Signer, Profile: request.Profile}, o.Key
	return o.Save()
}

// replaces identifies the certificate in use, since Let's Encrypt exempts its renewal from the rate limits.
func (o *order) replaces() string {
	current := o.Record.TLS.Current
	if current == nil || current.Signer.ACME != o.client.Server || o.session.directory.RenewalInfo == "" {
		return ""
	}
	id, _ := acmez.ARIUniqueIdentifier(current.Certificates[0]) // Without one, it is a plain order.
	return id
}

// advance forgets an order that has failed. It keeps one that may have been finalized, since that has used up a certificate.
func (o *order) advance(ctx context.Context) (err error) {
	if o.state.Status == acmez.StatusPending {
		if err := o.authorize(ctx); err != nil {
			if ctx.Err() == nil {
				Forget(o.Record)
			}
			return err
		}
	}
	if o.state.Status == acmez.StatusValid {
		return nil
	}
	csr, err := o.csr()
	if err != nil {
		return err
	}
	// The library asks how the order stands if it has been finalized before.
	if o.state, err = o.session.FinalizeOrder(ctx, o.account, o.state, csr); isFinal(err) && o.state.Status != acmez.StatusProcessing {
		return o.checkRefusal(ctx, err)
	}
	return err
}

// checkRefusal looks at the order again, since the library repeats a request whose answer was lost.
func (o *order) checkRefusal(ctx context.Context, refusal error) (err error) {
	o.state, err = o.session.GetOrder(ctx, o.account, o.state)
	switch {
	case err == nil && o.state.Status == acmez.StatusValid:
		return nil
	case err == nil && o.state.Status != acmez.StatusProcessing, isFinal(err):
		Forget(o.Record)
	}
	return refusal
}

// csr has only the names, since a server decides all else, and some refuse a request for more.
func (o *order) csr() ([]byte, error) {
	key, err := tls.ParseKey(o.Record.Private.OrderKey)
	if err != nil {
		return nil, err
	}
	profile := o.Record.TLS.Request.Profile
	return x509.CreateCertificateRequest(rand.Reader, &x509.CertificateRequest{Subject: pkix.Name{CommonName: strings.ToLower(profile.CommonName)}, DNSNames: Names(profile)}, key)
}

// download takes the chain whose top is signed by the preferred root, or else the server's first.
func (o *order) download(ctx context.Context) (best Issued, _ error) {
	offered, err := o.session.GetCertificateChain(ctx, o.account, o.state.Certificate)
	if err != nil {
		return best, err
	}
	for _, certificate := range slices.Backward(offered) {
		chain, err := tls.ParseCertificates(certificate.ChainPEM)
		if err != nil {
			return best, err
		}
		best = Issued{Chain: chain, Key: o.Record.Private.OrderKey, RenewAt: middleOf(offered[0].RenewalInfo)}
		if preferred := o.Record.TLS.Request.ACME.PreferredChain; preferred != "" && chain.Top().Issuer.CommonName == preferred {
			break
		}
	}
	return best, nil
}

// Package acme orders, and revokes, certificates at an ACME server, and answers its DNS-01 challenges.
// It notes each step in the certificate's record, and has that saved before it takes the step.
package acme

import (
	"cmp"
	"context"
	"crypto"
	cryptotls "crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"os/exec"
	"strconv"
	"strings"
	"sync"
	"time"

	acmez "github.com/mholt/acmez/v3/acme"

	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/internal/problem"
	"github.com/credmint/credmint/pkg/ibmcloud"
	"github.com/credmint/credmint/pkg/manifests"
	"github.com/credmint/credmint/pkg/tls"
)

// Config says which ACME server a run may use. Only the person who runs credmint supplies it, and so agrees to that server's terms.
type Config struct {
	// Server is the URL of the directory.
	Server string
	// DNSCommand is a program that takes the place of every solver. It is run as PROGRAM present|cleanup FQDN. VALUE.
	DNSCommand string
	// DNSResolver is the HOST:PORT of the only name server to ask. By default, the system's resolvers find the zone's own servers.
	DNSResolver string
	// Backoff is the wait between two looks at a record or an order, by default a second. Timeout ends each such wait, by default after ten minutes.
	Backoff, Timeout time.Duration
}

// Check finds what is wrong with the settings that are given.
func (c Config) Check() (problems manifests.Problems) {
	if c.Server != "" && !isDirectory(c.Server) {
		// The text is not quoted, as it may hold a password.
		problems.Add(problem.New("--acme-server must be an https URL with no login", "copy the Issuer's spec.acme.server, like https://acme-v02.api.letsencrypt.org/directory"))
	}
	if _, err := exec.LookPath(c.DNSCommand); c.DNSCommand != "" && err != nil {
		problems.Add(problem.New("--acme-dns-command cannot be run: "+errors.Unwrap(err).Error(), "name one program, with no arguments; write ./NAME for one in this folder"))
	}
	if _, port, err := net.SplitHostPort(c.DNSResolver); c.DNSResolver != "" && (err != nil || port == "") {
		problems.Add(problem.New("--acme-dns-resolver must be HOST:PORT", "write it like 192.0.2.53:53"))
	}
	return problems
}

// isDirectory reports whether a URL can be a server's: it uses https, or stays on this machine.
func isDirectory(text string) bool {
	address, err := url.Parse(text)
	if err != nil || address.Hostname() == "" || address.User != nil {
		return false
	}
	ip, _ := netip.ParseAddr(address.Hostname())
	return address.Scheme == "https" || address.Scheme == "http" && (ip.IsLoopback() || address.Hostname() == "localhost")
}

// Client is one run's use of a server. It is safe for concurrent use, and sends nothing until it is asked to.
type Client struct {
	Config
	// IBMCloud signs the admin in, and is called at most once. It is nil if the run has no login.
	IBMCloud func(context.Context) (*ibmcloud.Client, error)
	// Log is told of each wait for the DNS.
	Log func(line string)

	sessions shared[install.ID, *session]
	cloud    shared[struct{}, *ibmcloud.Client]
	zones    shared[ibmcloud.Instance, []ibmcloud.Zone]
	// names keeps two orders from proving one name at once, since the server may give both the same challenge.
	names shared[string, *sync.Mutex]
	// command runs one at a time, since a script may rewrite a whole zone.
	command sync.Mutex
}

func (c *Client) backoff() time.Duration { return cmp.Or(c.Backoff, time.Second) }
func (c *Client) timeout() time.Duration { return cmp.Or(c.Timeout, 10*time.Minute) }

// shared works each value out once. It keeps an error too, so that a server which is down is not tried for each certificate.
type shared[K comparable, V any] struct {
	mu     sync.Mutex
	values map[K]func() (V, error)
}

func (s *shared[K, V]) get(key K, work func() (V, error)) (V, error) {
	s.mu.Lock()
	if s.values == nil {
		s.values = map[K]func() (V, error){}
	}
	if s.values[key] == nil {
		s.values[key] = sync.OnceValues(work)
	}
	value := s.values[key]
	s.mu.Unlock()
	return value()
}

// session is one account's connection to the server.
type session struct {
	*acmez.Client
	directory acmez.Directory
	record    *install.Record
	account   shared[struct{}, acmez.Account]
}

func (c *Client) connect(ctx context.Context, account *install.Record) (*session, error) {
	return c.sessions.get(account.ID, func() (_ *session, err error) {
		s := &session{record: account, Client: &acmez.Client{
			Directory: c.Server, UserAgent: "credmint", PollInterval: c.backoff(), PollTimeout: c.timeout(), HTTPClient: httpClient(account.Account.CABundle),
		}}
		if s.directory, err = s.GetDirectory(ctx); err != nil {
			return nil, problem.Refuse("the ACME server cannot be reached: "+brief(err), "check --acme-server, and the Issuer's caBundle; "+rerun)
		}
		return s, nil
	})
}

// signIn registers the account's key unless the server knows it. A binding may serve only once, so it is not sent again.
func (s *session) signIn(ctx context.Context) (acmez.Account, error) {
	return s.account.get(struct{}{}, func() (acmez.Account, error) {
		key, err := tls.ParseKey(s.record.Private.Key)
		if err != nil {
			return acmez.Account{}, err
		}
		account, err := s.GetAccount(ctx, acmez.Account{PrivateKey: key})
		if isProblem(err, acmez.ProblemTypeAccountDoesNotExist) {
			return s.register(ctx, key)
		}
		return account, err
	})
}

func (s *session) register(ctx context.Context, key crypto.Signer) (acmez.Account, error) {
	settings := s.record.Account
	account := acmez.Account{PrivateKey: key, TermsOfServiceAgreed: true}
	if settings.Email != "" {
		account.Contact = []string{"mailto:" + settings.Email}
	}
	if settings.BindingID != "" {
		binding := acmez.EAB{KeyID: settings.BindingID, MACKey: string(s.record.Private.Extra[install.BindingEntry])}
		if err := account.SetExternalAccountBinding(ctx, s.Client, binding); err != nil {
			return account, err
		}
	}
	account, err := s.NewAccount(ctx, account)
	if err != nil && isFinal(err) {
		err = problem.Refuse("the ACME server refuses to register account "+s.record.ID.String()+": "+brief(err),
			"check the Issuer's email and externalAccountBinding; some servers take a binding only once")
	}
	return account, err
}

// httpClient follows no redirect, and notes how long the server asks to be left alone.
func httpClient(cas tls.Certificates) *http.Client {
	transport := http.DefaultTransport.(*http.Transport).Clone()
	transport.MaxIdleConnsPerHost, transport.IdleConnTimeout = AtOnce, 10*time.Second
	transport.TLSClientConfig = &cryptotls.Config{MinVersion: cryptotls.VersionTLS12}
	if len(cas) > 0 {
		transport.TLSClientConfig.RootCAs = cas.Pool()
	}
	return &http.Client{
		Transport: observer{transport}, Timeout: 30 * time.Second,
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
}

// AtOnce is how many certificates are with the server at once. Let's Encrypt takes 20 requests a second from one address.
const AtOnce = 20

// retryAfterKey finds a *string in a request's context, for the header that acmez does not pass on.
type retryAfterKey struct{}

type observer struct{ next http.RoundTripper }

func (o observer) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := o.next.RoundTrip(request)
	if err != nil {
		return nil, err
	}
	if header, isWanted := request.Context().Value(retryAfterKey{}).(*string); isWanted {
		*header = response.Header.Get("Retry-After")
	}
	response.Body = http.MaxBytesReader(nil, response.Body, 1<<20)
	return response, nil
}

// limitEnds reads a Retry-After header. Without one, a limit lasts an hour. No limit lasts over a week, which is Let's Encrypt's longest.
func limitEnds(header string, now time.Time) time.Time {
	const longest = 7 * 24 * time.Hour
	wait := time.Hour
	if seconds, err := strconv.ParseUint(header, 10, 32); err == nil {
		wait = time.Duration(seconds) * time.Second
	} else if date, err := http.ParseTime(header); err == nil {
		wait = date.Sub(now)
	}
	return now.Add(min(wait, longest))
}

const rerun = "the other credentials are saved, so fix this and run the same command again"

func isProblem(err error, kind string) bool {
	refusal, ok := errors.AsType[acmez.Problem](err)
	return ok && refusal.Type == kind
}

// isFinal reports whether the server has refused a request, and would refuse it again.
func isFinal(err error) bool {
	refusal, ok := errors.AsType[acmez.Problem](err)
	return ok && refusal.Status < http.StatusInternalServerError && refusal.Type != acmez.ProblemTypeRateLimited && refusal.Type != acmez.ProblemTypeBadNonce
}

// brief is the server's own reason, or the cause of a failed connection, on one line.
func brief(err error) string {
	text := err.Error()
	if refusal, ok := errors.AsType[acmez.Problem](err); ok {
		text = refusal.Detail
		for _, part := range refusal.Subproblems {
			text += "; " + part.Detail
		}
		text += " (" + strings.TrimPrefix(refusal.Type, acmez.ProblemTypeNamespace) + ")"
	} else if failure, ok := errors.AsType[*url.Error](err); ok {
		text = failure.Err.Error()
	}
	return oneLine(text)
}

func oneLine(text string) string {
	return fmt.Sprintf("%.500s", strings.Join(strings.Fields(text), " "))
}

// RenewalTime asks when a certificate should be renewed. It is zero if the server gives no such information.
func (c *Client) RenewalTime(ctx context.Context, account *install.Record, certificate *x509.Certificate) (time.Time, error) {
	s, err := c.connect(ctx, account)
	if err != nil || s.directory.RenewalInfo == "" {
		return time.Time{}, err
	}
	info, err := s.GetRenewalInfo(ctx, certificate)
	return middleOf(&info), err
}

// middleOf is the same for every run that gets the same window, where the library would pick a random time.
func middleOf(info *acmez.RenewalInfo) time.Time {
	if info == nil || !info.HasWindow() {
		return time.Time{}
	}
	window := info.SuggestedWindow
	return window.Start.Add(window.End.Sub(window.Start) / 2).UTC().Truncate(time.Second)
}

// Revoke reports a certificate's key as compromised. With that key, which may be nil, it works whichever account has ordered the certificate.
func (c *Client) Revoke(ctx context.Context, account *install.Record, certificate *x509.Certificate, key crypto.Signer) error {
	s, err := c.connect(ctx, account)
	if err != nil {
		return err
	}
	var signedIn acmez.Account
	if key == nil {
		if signedIn, err = s.signIn(ctx); err != nil {
			return err
		}
	}
	err = s.RevokeCertificate(ctx, signedIn, certificate, key, acmez.ReasonKeyCompromise)
	if isProblem(err, acmez.ProblemTypeBadRevocationReason) { // Vault takes no reason.
		err = s.RevokeCertificate(ctx, signedIn, certificate, key, acmez.ReasonUnspecified)
	}
	if err != nil && !isProblem(err, acmez.ProblemTypeAlreadyRevoked) {
		return errors.New(brief(err))
	}
	return nil
}

package release

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"sync"
	"time"

	"github.com/google/go-containerregistry/pkg/v1/remote"
)

// guardedTransport adds two rules to the registry library, which would fall
// back to plain HTTP on any private network and wait for an answer for ever.
type guardedTransport struct {
	next http.RoundTripper
	// stall limits silence rather than total time, so a slow line still finishes.
	stall time.Duration
}

func (t guardedTransport) RoundTrip(req *http.Request) (*http.Response, error) {
	if req.URL.Scheme != "https" && !isLoopback(req.URL.Host) {
		return nil, fmt.Errorf("refusing plain HTTP to %s, which is not this machine", req.URL.Host)
	}
	ctx, cancel := context.WithCancelCause(req.Context())
	timer := time.AfterFunc(t.stall, func() {
		cancel(fmt.Errorf("%s sent nothing for %s", req.URL.Host, t.stall))
	})
	defer timer.Stop()

	resp, err := t.next.RoundTrip(req.WithContext(ctx))
	if err != nil {
		defer cancel(nil)
		return nil, cmp.Or(context.Cause(ctx), err) // HTTP/2 drops the reason for a cancellation.
	}
	resp.Body = &watchedBody{body: resp.Body, ctx: ctx, cancel: cancel, timer: timer, stall: t.stall}
	return resp, nil
}

// watchedBody gives up on a read that stalls.
type watchedBody struct {
	body   io.ReadCloser
	ctx    context.Context
	cancel context.CancelCauseFunc
	timer  *time.Timer
	stall  time.Duration
}

func (b *watchedBody) Read(p []byte) (int, error) {
	b.timer.Reset(b.stall)
	defer b.timer.Stop()
	n, err := b.body.Read(p)
	if err != nil && !errors.Is(err, io.EOF) {
		err = cmp.Or(context.Cause(b.ctx), err)
	}
	return n, err
}

func (b *watchedBody) Close() error {
	defer b.cancel(nil)
	return b.body.Close()
}

func isLoopback(hostPort string) bool {
	host := (&url.URL{Host: hostPort}).Hostname()
	return host == "localhost" || net.ParseIP(host).IsLoopback()
}

// errProxy means that no connection could be made to the proxy.
var errProxy = errors.New("the proxy cannot be reached")

// network is the transport of one pull. The registry library flattens the errors of its first request to text, so it notes those that have a way out.
type network struct {
	*http.Transport
	mu    sync.Mutex
	fault error
}

func newNetwork(opts Options) *network {
	transport := remote.DefaultTransport.(*http.Transport).Clone()
	if opts.Roots != nil {
		transport.TLSClientConfig = &tls.Config{RootCAs: opts.Roots}
	}
	if opts.Proxy != nil {
		transport.Proxy = opts.Proxy
	}
	return &network{Transport: transport}
}

func (n *network) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := n.Transport.RoundTrip(request)
	n.mu.Lock()
	defer n.mu.Unlock()
	if untrusted, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		n.fault = fmt.Errorf("the certificate of %s is not accepted (%w); put its CA in the install-config's additionalTrustBundle and pass --install-config, "+
			"or on Linux set SSL_CERT_FILE", request.URL.Host, untrusted.Err)
	} else if failed, ok := errors.AsType[*net.OpError](err); ok && failed.Op == "proxyconnect" {
		n.fault = fmt.Errorf("%w: %s", errProxy, failed.Err.Error())
	}
	return response, err
}

// explain returns the cause of a pull's failure, or nil if it has noted none.
func (n *network) explain() error {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.fault
}

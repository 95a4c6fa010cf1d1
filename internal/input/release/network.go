package release

import (
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"sync"

	"github.com/google/go-containerregistry/pkg/v1/remote"
)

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

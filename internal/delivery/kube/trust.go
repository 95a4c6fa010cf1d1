package kube

import (
	"crypto/x509"
	"slices"
	"strings"
	"time"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/cert"
)

// podTokenFile is where a pod finds its ServiceAccount's token.
const podTokenFile = "/var/run/secrets/kubernetes.io/serviceaccount/token"

// WouldTrust reports whether a client would still reach its cluster if the API's public name had a certificate under this root.
// A pod's own client always would, as it reaches the API by an address for which the cluster keeps its own certificate.
func WouldTrust(c *Client, root *x509.Certificate) bool {
	config := rest.CopyConfig(c.config)
	inCluster := config.BearerTokenFile == podTokenFile || strings.HasPrefix(config.Host, "https://kubernetes.default.svc")
	if config.Insecure || inCluster {
		return true
	}
	if rest.LoadTLSFiles(config) != nil {
		return false
	}
	if len(config.CAData) == 0 {
		_, err := root.Verify(x509.VerifyOptions{KeyUsages: []x509.ExtKeyUsage{x509.ExtKeyUsageAny}}) // The system's roots count.
		return err == nil
	}
	cas, _ := cert.ParseCertsPEM(config.CAData) // CAs that cannot be read vouch for nothing.
	return slices.ContainsFunc(cas, func(ca *x509.Certificate) bool {
		// An earlier certificate for the root's key verifies its signature, and so does the root's own issuer.
		return time.Now().Before(ca.NotAfter) && (ca.Equal(root) || root.CheckSignatureFrom(ca) == nil)
	})
}

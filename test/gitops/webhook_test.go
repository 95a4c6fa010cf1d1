package gitops_test

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	admissionv1 "k8s.io/api/admission/v1"
	registrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/cert"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// webhook is a real server in place of the webhook's pod.
type webhook struct {
	port    string
	serves  atomic.Pointer[tls.Certificate]
	reviews atomic.Int64
}

func startWebhook(t *testing.T) *webhook {
	w := &webhook{}
	server := httptest.NewUnstartedServer(w)
	server.TLS = &tls.Config{GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return w.serves.Load(), nil }}
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.Config.SetKeepAlivesEnabled(false) // Each call must check the certificate anew.
	server.StartTLS()
	t.Cleanup(server.Close)
	_, w.port, _ = net.SplitHostPort(server.Listener.Addr().String())
	return w
}

// ServeHTTP allows every request.
func (w *webhook) ServeHTTP(reply http.ResponseWriter, r *http.Request) {
	var review admissionv1.AdmissionReview
	if json.NewDecoder(r.Body).Decode(&review) != nil || review.Request == nil {
		reply.WriteHeader(http.StatusBadRequest)
		return
	}
	w.reviews.Add(1)
	review.Request, review.Response = nil, &admissionv1.AdmissionResponse{UID: review.Request.UID, Allowed: true}
	reply.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(reply).Encode(review)
}

// admits fails the test unless the API server can call the webhook, if there is one, with what its pod among these has loaded.
func (s *shop) admits(step string, running pods) {
	s.t.Helper()
	pod, runs := running["webhook"]
	caBundles := s.caBundles()
	if !runs || len(caBundles) == 0 {
		return
	}
	// The API server may answer from an earlier configuration for a moment, so a call alone would prove too little.
	s.trustWebhook(step, caBundles, running)
	data := s.server.Kubelet.ReadBy(pod, "webhook-tls")
	certificate, err := tls.X509KeyPair(data["tls.crt"], data["tls.key"])
	s.Check(err)
	s.webhook.serves.Store(&certificate)
	s.await("admission after "+step, func() error {
		reviews := s.webhook.reviews.Load()
		prices := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{
			Namespace: s.ns, Name: "prices", Labels: map[string]string{s.local("shop.example.com/price-list"): "true"},
		}}
		if err := s.admin.Create(s.t.Context(), prices, client.DryRunAll); err != nil || s.webhook.reviews.Load() > reviews {
			return err
		}
		return errors.New("the API server has not called the webhook")
	})
}

func (s *shop) trustWebhook(step string, caBundles map[string][]byte, running pods) {
	s.t.Helper()
	pod, runs := running["webhook"]
	if !runs {
		return
	}
	for name, caBundle := range caBundles {
		if err := verify(s.server.Kubelet.ReadBy(pod, "webhook-tls")["tls.crt"], caBundle); err != nil {
			s.t.Fatalf("%s: the caBundle of %s refuses the webhook's pod: %v", step, name, err)
		}
	}
}

// caBundles is those of the shop's webhooks in the cluster, by the webhook's name.
func (s *shop) caBundles() map[string][]byte {
	var list registrationv1.ValidatingWebhookConfigurationList
	s.list(&list)
	caBundles := map[string][]byte{}
	for _, configuration := range list.Items {
		for _, hook := range configuration.Webhooks {
			if strings.HasPrefix(configuration.Name, s.ns) {
				caBundles[hook.Name] = hook.ClientConfig.CABundle
			}
		}
	}
	return caBundles
}

// verify checks a server's chain against some roots, both in PEM.
func verify(chain, roots []byte) error {
	certificates, err := cert.ParseCertsPEM(chain)
	if err != nil {
		return fmt.Errorf("the chain: %w", err)
	}
	options := x509.VerifyOptions{Intermediates: x509.NewCertPool()}
	options.Intermediates.AppendCertsFromPEM(chain)
	if options.Roots, err = cert.NewPoolFromBytes(roots); err != nil {
		return fmt.Errorf("the roots: %w", err)
	}
	_, err = certificates[0].Verify(options)
	return err
}

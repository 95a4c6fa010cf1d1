package gitops_test

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"crypto/x509/pkix"
	"fmt"
	"os"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	registration "k8s.io/client-go/applyconfigurations/admissionregistration/v1"
	core "k8s.io/client-go/applyconfigurations/core/v1"
	"k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

const (
	certManagerAPI = "cert-manager.io/v1"
	// certificateAge leaves a leaf ten days until it is due.
	certificateAge = 50 * day
)

// issued is a key and its certificate, made without any of credmint's code.
type issued struct {
	key         crypto.Signer
	certificate *x509.Certificate
}

// startUnderCertManager deploys the shop as it was before credmint: cert-manager has issued the certificates
// and set the caBundle, and a person has made the password. It leaves the edits for the adoption uncommitted.
func (s *shop) startUnderCertManager() {
	s.t.Helper()
	password, err := os.ReadFile(s.path("base/password.yaml"))
	hasDatabase := err == nil
	if hasDatabase {
		s.drop("password.yaml")
		byHand := rand.Text()
		s.KeepSecret(byHand)
		s.create("{apiVersion: v1, kind: Secret, metadata: {name: db-login, namespace: shop}, stringData: {username: orders, password: " + byHand + "}}")
	}
	s.unwire()
	s.commit()
	s.follow("the last commit for cert-manager", s.actAsCertManager)
	s.wire()
	if hasDatabase {
		s.add("password.yaml", string(password))
	}
}

func (s *shop) actAsCertManager() {
	root := s.issue("root", &x509.Certificate{Subject: pkix.Name{CommonName: "Shop CA"}, IsCA: true, KeyUsage: x509.KeyUsageCertSign}, 3650*day, nil)
	s.store("root", "selfsigned", "root-ca", root, root)
	for _, name := range []string{"webhook", "db"} {
		if s.exists(certManagerAPI, "Certificate", name) {
			s.store(name, "ca", name+"-tls", s.issue(name, &x509.Certificate{DNSNames: []string{name + "." + s.ns + ".svc"}}, 90*day, &root), root)
		}
	}
	for name := range s.caBundles() {
		hook := registration.ValidatingWebhook().WithName(name).WithClientConfig(registration.WebhookClientConfig().WithCABundle(s.pem(root)...))
		s.applyAs("cert-manager-cainjector", registration.ValidatingWebhookConfiguration(s.local("shop-prices")).WithWebhooks(hook))
	}
}

// newKey is of the kind that a Certificate asks for, which is RSA if it names none.
func (s *shop) newKey(certificate string) crypto.Signer {
	algorithm, _, _ := unstructured.NestedString(s.get(certManagerAPI, "Certificate", certificate).Object, "spec", "privateKey", "algorithm")
	if algorithm == "ECDSA" {
		key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
		s.Check(err)
		return key
	}
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	s.Check(err)
	return key
}

// issue signs with the certificate's own key if there is no issuer.
func (s *shop) issue(request string, template *x509.Certificate, duration time.Duration, issuer *issued) issued {
	key := s.newKey(request)
	template.NotBefore = time.Now().Add(-certificateAge)
	template.NotAfter, template.BasicConstraintsValid = template.NotBefore.Add(duration), true
	template.KeyUsage |= x509.KeyUsageDigitalSignature | x509.KeyUsageKeyEncipherment
	if issuer == nil {
		issuer = &issued{key, template}
	}
	der, err := x509.CreateCertificate(rand.Reader, template, issuer.certificate, key.Public(), issuer.key)
	s.Check(err)
	certificate, err := x509.ParseCertificate(der)
	s.Check(err)
	return issued{key, certificate}
}

func (s *shop) pem(i issued) []byte {
	text, err := cert.EncodeCertificates(i.certificate)
	s.Check(err)
	return text
}

// store writes a Certificate's Secret and status. As cert-manager does, it keeps the type of a Secret that is there.
func (s *shop) store(certificate, issuer, name string, own, root issued) {
	key, err := keyutil.MarshalPrivateKeyToPEM(own.key)
	s.Check(err)
	s.KeepSecret(string(key))
	secret := core.Secret(name, s.ns).WithType(corev1.SecretTypeTLS).
		WithData(entries{"tls.key": key, "tls.crt": s.pem(own), "ca.crt": s.pem(root)}).
		WithLabels(map[string]string{"controller.cert-manager.io/fao": "true"}).
		WithAnnotations(map[string]string{
			"cert-manager.io/certificate-name": certificate, "cert-manager.io/common-name": own.certificate.Subject.CommonName,
			"cert-manager.io/issuer-name": issuer, "cert-manager.io/issuer-kind": "", "cert-manager.io/issuer-group": "",
			"cert-manager.io/alt-names": strings.Join(own.certificate.DNSNames, ","), "cert-manager.io/ip-sans": "", "cert-manager.io/uri-sans": "",
		})
	if s.exists("v1", "Secret", name) {
		secret.WithType(s.live(name).Type)
	}
	s.applyAs("cert-manager-certificates-issuing", secret)
	s.markReady(certificate)
}

func (s *shop) markReady(certificate string) {
	status := fmt.Sprintf(`{"status": {"revision": 1, "conditions": [{"type": "Ready", "status": "True", "reason": "Ready", "observedGeneration": 1, "lastTransitionTime": %q}]}}`,
		time.Now().UTC().Format(time.RFC3339))
	s.Check(s.admin.Status().Patch(s.t.Context(), s.get(certManagerAPI, "Certificate", certificate), client.RawPatch(types.MergePatchType, []byte(status))))
}

func (s *shop) applyAs(manager string, object runtime.ApplyConfiguration) {
	s.Check(s.admin.Apply(s.t.Context(), object, client.FieldOwner(manager), client.ForceOwnership))
}

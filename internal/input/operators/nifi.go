package operators

import (
	"cmp"
	"fmt"

	cmapi "github.com/cert-manager/cert-manager/pkg/apis/certmanager/v1"
	cmmeta "github.com/cert-manager/cert-manager/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/pkg/manifests"
)

const (
	nifiGroup = "nifi.konpyutaika.com"

	nifiSSLField       = "spec.listenersConfig.sslSecrets"
	nifiTLSSecretField = nifiSSLField + ".tlsSecretName"

	nifiPasswordEntry = "password"
	nifiCAEntry       = "caCert"
	nifiCAKeyEntry    = "caKey"
)

var nifiClusterKind = schema.GroupKind{Group: nifiGroup, Kind: "NifiCluster"}

func isExternalNifi(o *manifests.Object) bool { return o.Text("spec.type") == "external" }

// nifiWithoutPKI says why the operator wants no certificates for a NifiCluster, or is empty.
func nifiWithoutPKI(o *manifests.Object) string {
	switch {
	case isExternalNifi(o):
		return "spec.type is external"
	case !o.Has(nifiSSLField):
		return nifiSSLField + " is not set"
	}
	return ""
}

func readNifiCluster(o *manifests.Object, problems *manifests.Problems) (nifiCluster, bool) {
	spec, ok := decode[nifiSpec](o, "spec", problems)
	return nifiCluster{o, spec}, ok
}

// nifiPKI is a cluster whose signer is settled.
type nifiPKI struct {
	nifiCluster
	members []nifiIdentity
	signer  cmmeta.IssuerReference
	// signerField is where the cluster chooses that.
	signerField string
	// derived is the signer when it is not one of the input's.
	derived *Issuer
}

func deriveNifiCluster(d *deriver, o *manifests.Object) {
	if reason := nifiWithoutPKI(o); reason != "" {
		d.skip(o, reason)
		return
	}
	d.nifiPKI(o)
}

// nifiPKI adds a cluster's requests when it is first asked for, which may be by
// a NifiUser that comes earlier in the input. It is nil for a faulty cluster.
func (d *deriver) nifiPKI(o *manifests.Object) *nifiPKI {
	pki, known := d.nifiClusters[o]
	if !known {
		pki = d.addNifiCluster(o)
		d.nifiClusters[o] = pki
	}
	return pki
}

func (d *deriver) addNifiCluster(o *manifests.Object) *nifiPKI {
	cluster, readable := readNifiCluster(o, &d.Problems)
	annotated, wellFormed := d.annotatedIssuer(o)
	if !readable || !wellFormed {
		return nil
	}
	ssl := cluster.Listeners.SSL
	if !ssl.Create && ssl.TLSSecretName == "" {
		d.Problems.Add(o.Problem(nifiTLSSecretField, "is empty, but without create: true NiFiKop waits for a Secret of this name",
			"set create: true, or name the Secret that is to hold the CA"))
		return nil
	}
	pki := &nifiPKI{nifiCluster: cluster, members: cluster.identities(&d.Problems), signerField: nifiSSLField}
	switch {
	case annotated != nil:
		pki.signer, pki.signerField = *annotated, annotationField(issuerAnnotation)
	case ssl.Create && ssl.IssuerRef != nil:
		pki.signer, pki.signerField = *ssl.IssuerRef, nifiSSLField+".issuerRef"
	default:
		d.addNifiIssuer(pki)
	}
	for i, member := range pki.members {
		certificate := pki.certificate(member)
		if i == 0 && annotated != nil {
			// With no CA of its own, the controller carries it: unlike a node, it is never removed.
			d.addNifiCASecret(cluster, &certificate)
		}
		d.addCertificate(certificate)
	}
	return pki
}

// addNifiIssuer stands in for the operator's own issuer, with the user's CA or a new one.
func (d *deriver) addNifiIssuer(pki *nifiPKI) {
	o, ssl := pki.object, pki.Listeners.SSL
	issuer := pki.operatorsIssuer()
	if ssl.IssuerRef != nil {
		d.Warnings.Add(o.Problem(nifiSSLField+".issuerRef", "does not sign credmint's certificates, because create is not true",
			"set create: true to have it sign"))
	}
	given := d.find(secretKind, beside(o, ssl.TLSSecretName))
	if !ssl.Create && given != nil && hasEntry(given, nifiCAEntry) && hasEntry(given, nifiCAKeyEntry) {
		issuer.Origin.Field, issuer.CA = nifiTLSSecretField, new(install.IDOf(given.Ref()))
		issuer.CertificateEntry, issuer.KeyEntry = nifiCAEntry, nifiCAKeyEntry
	} else {
		d.addNifiCA(pki.nifiCluster, issuer)
	}
	d.addIssuer(issuer)
	pki.signer = issuer.reference()
	if d.find(issuerKind, issuer.Ref) == nil {
		pki.derived = &issuer
	}
}

func (d *deriver) addNifiCA(c nifiCluster, issuer Issuer) {
	o, ssl := c.object, c.Listeners.SSL
	ca := d.selfSignedCA(issuer, fmt.Sprintf("%s-ca.%s.%s", o.Name, o.Namespace, c.domain()))
	if d.addNifiCASecret(c, &ca) {
		ca.CAKeyEntry = nifiCAKeyEntry
	} else if !ssl.Create {
		d.Warnings.Add(o.Problem(nifiTLSSecretField,
			fmt.Sprintf("Secret %s does not hold both caCert and caKey, so a CA of credmint's own signs instead", beside(o, ssl.TLSSecretName)),
			"add both entries, or choose the signer with the annotation "+issuerAnnotation))
	}
	d.addCertificate(ca)
}

// addNifiCASecret has a certificate bring the Secret tlsSecretName, if the
// operator would otherwise wait for it before it starts any pod.
func (d *deriver) addNifiCASecret(c nifiCluster, certificate *Certificate) bool {
	ssl := c.Listeners.SSL
	if ssl.Create || d.supplied[beside(c.object, ssl.TLSSecretName)] {
		return false
	}
	certificate.CASecret, certificate.CAEntry = ssl.TLSSecretName, nifiCAEntry
	return true
}

// operatorsIssuer is the one that NiFiKop makes when it is given no issuerRef.
func (c nifiCluster) operatorsIssuer() Issuer {
	kind := cmapi.IssuerKind
	if c.Listeners.SSL.ClusterScoped {
		kind = cmapi.ClusterIssuerKind
	}
	return ownIssuer(Origin{c.object, nifiSSLField}, kind, c.object.Name+"-ca-certificate")
}

func (pki *nifiPKI) certificate(identity nifiIdentity) Certificate {
	ref := beside(identity.origin.Object, identity.name)
	published := &cmapi.CertificateSpec{
		SecretName: identity.secret,
		CommonName: identity.name,
		DNSNames:   identity.dnsNames,
		URIs:       []string{fmt.Sprintf("spiffe://%s/ns/%s/nifiuser/%s", pki.object.Name, ref.Namespace, ref.Name)},
		Usages:     []cmapi.KeyUsage{cmapi.UsageClientAuth, cmapi.UsageServerAuth},
		PrivateKey: &cmapi.CertificatePrivateKey{Algorithm: cmapi.RSAKeyAlgorithm, Size: 4096, Encoding: cmapi.PKCS8},
		IssuerRef:  *cmp.Or(pki.Listeners.SSL.IssuerRef, new(pki.operatorsIssuer().reference())),
	}
	if identity.jks {
		password := cmmeta.SecretKeySelector{LocalObjectReference: cmmeta.LocalObjectReference{Name: identity.secret}, Key: nifiPasswordEntry}
		published.Keystores = &cmapi.CertificateKeystores{JKS: &cmapi.JKSKeystore{Create: true, PasswordSecretRef: password}}
	}
	spec := published.DeepCopy()
	spec.IssuerRef = pki.signer
	fields := signerFields(Origin{pki.object, pki.signerField})
	for _, name := range locate(identity.dnsNames, "spec.dnsNames") {
		if field := identity.hostFields[name.value]; field != "" {
			fields[name.field] = Origin{identity.origin.Object, field}
		}
	}
	// The operator's password-only stubs are Opaque, and a Secret's type cannot be changed.
	return Certificate{Origin: identity.origin, Ref: ref, Spec: *spec, Fields: fields, Annotated: pki.object, Opaque: true, FixedEntries: true, Publish: published}
}

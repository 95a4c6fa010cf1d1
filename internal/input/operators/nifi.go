package operators

import (
	"cmp"
	"fmt"
	"slices"

	cmapi "github.com/cert-manager/cert-manager/pkg/apis/certmanager/v1"
	cmmeta "github.com/cert-manager/cert-manager/pkg/apis/meta/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/internal/known"
	"github.com/credmint/credmint/internal/problem"
	"github.com/credmint/credmint/pkg/manifests"
)

const (
	NifiGroup = "nifi.konpyutaika.com"

	nifiSSLField       = "spec.listenersConfig.sslSecrets"
	NifiTLSSecretField = nifiSSLField + ".tlsSecretName"

	NifiPasswordEntry = "password"
	NifiCAEntry       = "caCert"
	nifiCAKeyEntry    = "caKey"
)

var NifiClusterKind = schema.GroupKind{Group: NifiGroup, Kind: "NifiCluster"}

// IsExternalNifi reports whether the operator only connects to the cluster, and runs no pod for it.
func IsExternalNifi(o *manifests.Object) bool { return o.Text("spec.type") == "external" }

// NifiWithoutPKI says why the operator wants no certificates for a NifiCluster, or is empty.
func NifiWithoutPKI(o *manifests.Object) string {
	switch {
	case IsExternalNifi(o):
		return "spec.type is external"
	case !o.Has(nifiSSLField):
		return nifiSSLField + " is not set"
	}
	return ""
}

// ReadNifiCluster reports false after adding to problems when the spec is malformed.
func ReadNifiCluster(o *manifests.Object, problems *manifests.Problems) (NifiCluster, bool) {
	spec, ok := Decode[nifiSpec](o, "spec", problems)
	return NifiCluster{o, spec}, ok
}

// nifiPKI is a cluster whose signer is settled.
type nifiPKI struct {
	NifiCluster
	members []NifiIdentity
	signer  cmmeta.IssuerReference
	// signerField is where the cluster chooses that.
	signerField string
	// derived is the signer when it is not one of the input's.
	derived *Issuer
}

func deriveNifiCluster(d *deriver, o *manifests.Object) {
	if reason := NifiWithoutPKI(o); reason != "" {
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
	cluster, readable := ReadNifiCluster(o, &d.Problems)
	annotated, wellFormed := d.annotatedIssuer(o)
	if !readable || !wellFormed {
		return nil
	}
	ssl := cluster.Listeners.SSL
	if !ssl.Create && ssl.TLSSecretName == "" {
		d.Problems.Add(o.Problem(NifiTLSSecretField, "is empty, but without create: true NiFiKop waits for a Secret of this name",
			"set create: true, or name the Secret that is to hold the CA"))
		return nil
	}
	pki := &nifiPKI{NifiCluster: cluster, members: cluster.Identities(&d.Problems), signerField: nifiSSLField}
	switch {
	case annotated != nil:
		pki.signer, pki.signerField = *annotated, known.AnnotationField(IssuerAnnotation)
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
	issuer := pki.OperatorsIssuer()
	if ssl.IssuerRef != nil {
		d.Warnings.Add(o.Problem(nifiSSLField+".issuerRef", "does not sign credmint's certificates, because create is not true",
			"set create: true to have it sign"))
	}
	given := d.Find(secretKind, Beside(o, ssl.TLSSecretName))
	if !ssl.Create && given != nil && hasEntry(given, NifiCAEntry) && hasEntry(given, nifiCAKeyEntry) {
		issuer.Origin.Field = NifiTLSSecretField
		issuer.CA = new(install.IDOf(given.Ref()))
		issuer.CertificateEntry, issuer.KeyEntry = NifiCAEntry, nifiCAKeyEntry
	} else {
		d.addNifiCA(pki.NifiCluster, issuer)
	}
	d.addIssuer(issuer)
	pki.signer = issuer.reference()
	if d.Find(issuerKind, issuer.Ref) == nil {
		pki.derived = &issuer
	}
}

func (d *deriver) addNifiCA(c NifiCluster, issuer Issuer) {
	o, ssl := c.object, c.Listeners.SSL
	ca := d.selfSignedCA(issuer, fmt.Sprintf("%s-ca.%s.%s", o.Name, o.Namespace, c.domain()))
	if d.addNifiCASecret(c, &ca) {
		ca.CAKeyEntry = nifiCAKeyEntry
	} else if !ssl.Create {
		// Half a CA in the input was meant to sign. A Certificate's Secret never has those entries.
		report := &d.Warnings
		if d.Find(secretKind, Beside(o, ssl.TLSSecretName)) != nil {
			report = &d.Problems
		}
		report.Add(o.Problem(NifiTLSSecretField,
			fmt.Sprintf("Secret %s does not hold both caCert and caKey, so it cannot sign", Beside(o, ssl.TLSSecretName)),
			"add both entries, or choose the signer with the annotation "+IssuerAnnotation))
	}
	d.addCertificate(ca)
}

// addNifiCASecret has a certificate bring the Secret tlsSecretName, if the
// operator would otherwise wait for it before it starts any pod.
func (d *deriver) addNifiCASecret(c NifiCluster, certificate *Certificate) bool {
	ssl := c.Listeners.SSL
	if ssl.Create || d.supplied[Beside(c.object, ssl.TLSSecretName)] {
		return false
	}
	certificate.CASecret, certificate.CAEntry = ssl.TLSSecretName, NifiCAEntry
	return true
}

// OperatorsIssuer is the one that NiFiKop makes when it is given no issuerRef.
func (c NifiCluster) OperatorsIssuer() Issuer {
	kind := cmapi.IssuerKind
	if c.Listeners.SSL.ClusterScoped {
		kind = cmapi.ClusterIssuerKind
	}
	return ownIssuer(Origin{c.object, nifiSSLField}, kind, c.object.Name+"-ca-certificate")
}

func (pki *nifiPKI) certificate(identity NifiIdentity) Certificate {
	ref := Beside(identity.Origin.Object, identity.name)
	published := &cmapi.CertificateSpec{
		SecretName: identity.Secret,
		CommonName: identity.name,
		DNSNames:   identity.dnsNames,
		URIs:       []string{fmt.Sprintf("spiffe://%s/ns/%s/nifiuser/%s", pki.object.Name, ref.Namespace, ref.Name)},
		Usages:     []cmapi.KeyUsage{cmapi.UsageClientAuth, cmapi.UsageServerAuth},
		PrivateKey: &cmapi.CertificatePrivateKey{Algorithm: cmapi.RSAKeyAlgorithm, Size: 4096, Encoding: cmapi.PKCS8},
		IssuerRef:  *cmp.Or(pki.Listeners.SSL.IssuerRef, new(pki.OperatorsIssuer().reference())),
	}
	if identity.Jks {
		password := cmmeta.SecretKeySelector{LocalObjectReference: cmmeta.LocalObjectReference{Name: identity.Secret}, Key: NifiPasswordEntry}
		published.Keystores = &cmapi.CertificateKeystores{JKS: &cmapi.JKSKeystore{Create: true, PasswordSecretRef: password}}
	}
	spec := published.DeepCopy()
	spec.IssuerRef = pki.signer
	fields := signerFields(Origin{pki.object, pki.signerField})
	for i, name := range identity.dnsNames {
		if field := identity.hostFields[name]; field != "" {
			fields[item("spec.dnsNames", i)] = Origin{identity.Origin.Object, field}
		}
	}
	// The operator's password-only stubs are Opaque, and a Secret's type cannot be changed.
	return Certificate{Origin: identity.Origin, Ref: ref, Spec: *spec, Fields: fields, Annotated: pki.object, Opaque: true, FixedEntries: true, Publish: published}
}

var NifiUserKind = schema.GroupKind{Group: NifiGroup, Kind: "NifiUser"}

// NifiUser is the part of a NifiUser's spec that decides its certificate.
type NifiUser struct {
	SecretName string   `json:"secretName"`
	DNSNames   []string `json:"dnsNames"`
	IncludeJKS bool     `json:"includeJKS"`
	CreateCert *bool    `json:"createCert"`
	Cluster    struct {
		Name      string `json:"name"`
		Namespace string `json:"namespace"`
	} `json:"clusterRef"`
}

func (u NifiUser) WantsCertificate() bool { return u.CreateCert == nil || *u.CreateCert }

// Identity goes by the object's name, as the operator does, and not by spec.identity.
func (u NifiUser) Identity(o *manifests.Object) NifiIdentity {
	hostFields := map[string]string{}
	for i, name := range u.DNSNames {
		hostFields[name] = item("spec.dnsNames", i)
	}
	return NifiIdentity{Origin: Origin{o, "spec"}, name: o.Name, Secret: u.SecretName, dnsNames: u.DNSNames, hostFields: hostFields, Jks: u.IncludeJKS}
}

func deriveNifiUser(d *deriver, o *manifests.Object) {
	user, ok := Decode[NifiUser](o, "spec", &d.Problems)
	if !ok {
		return
	}
	if !user.WantsCertificate() {
		d.skip(o, "spec.createCert is false")
		return
	}
	pki := d.nifiClusterOf(o, user)
	if pki == nil {
		return
	}
	identity := user.Identity(o)
	unfit := identityProblem(Origin{o, "metadata.name"}, o.Name, "rename the NifiUser")
	switch {
	case pki.made(identity):
		d.skip(o, "the operator made it for "+pki.object.String())
	case user.SecretName == "":
		d.Problems.Add(o.Problem("spec.secretName", "is empty, so the certificate has nowhere to go", "name a Secret, or set createCert: false"))
	case unfit != nil:
		d.Problems.Add(*unfit)
	case d.reachSigner(pki, o):
		d.addCertificate(pki.certificate(identity))
	}
}

// nifiClusterOf returns nil, having said why, when the user's cluster cannot sign.
func (d *deriver) nifiClusterOf(o *manifests.Object, user NifiUser) *nifiPKI {
	ref := manifests.Ref{Namespace: cmp.Or(user.Cluster.Namespace, o.Namespace), Name: user.Cluster.Name}
	cluster := d.Find(NifiClusterKind, ref)
	if cluster == nil {
		d.Problems.Add(o.Problem("spec.clusterRef", fmt.Sprintf("names NifiCluster %q, %s", ref, problem.Undefined),
			"pass that NifiCluster with -f, since it decides who signs, or set createCert: false"))
		return nil
	}
	if reason := NifiWithoutPKI(cluster); reason != "" {
		d.skip(o, fmt.Sprintf("%s has no certificates: %s", cluster, reason))
		return nil
	}
	return d.nifiPKI(cluster)
}

// made recognises the users of the nodes and the controller in a dump of the cluster.
func (pki *nifiPKI) made(user NifiIdentity) bool {
	o := user.Origin.Object
	owners, _ := manifests.Decode[[]metav1.OwnerReference](o, "metadata.ownerReferences")
	isOwned := slices.ContainsFunc(owners, func(owner metav1.OwnerReference) bool { return owner.Kind == NifiClusterKind.Kind })
	isMember := slices.ContainsFunc(pki.members, func(m NifiIdentity) bool { return m.name == user.name && m.Secret == user.Secret })
	return o.Namespace == pki.object.Namespace && (isOwned || isMember)
}

// reachSigner sees to it that the cluster's signer exists in the user's namespace.
func (d *deriver) reachSigner(pki *nifiPKI, user *manifests.Object) bool {
	local := Beside(user, pki.signer.Name)
	isIssuer := cmp.Or(pki.signer.Kind, cmapi.IssuerKind) == cmapi.IssuerKind && cmp.Or(pki.signer.Group, certManagerGroup) == certManagerGroup
	switch {
	case user.Namespace == pki.object.Namespace, !isIssuer, d.Find(issuerKind, local) != nil:
		return true
	case pki.derived != nil:
		issuer := *pki.derived
		issuer.Origin = Origin{user, "spec.clusterRef"}
		issuer.Ref = local
		d.addIssuer(issuer)
		return true
	}
	d.Problems.Add(user.Problem("spec.clusterRef",
		fmt.Sprintf("%s is signed by Issuer %q, which cannot sign in namespace %s", pki.object, pki.signer.Name, user.Namespace),
		fmt.Sprintf("move the NifiUser to namespace %s, or have a ClusterIssuer sign for the cluster", pki.object.Namespace)))
	return false
}

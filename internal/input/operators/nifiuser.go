package operators

import (
	"cmp"
	"fmt"
	"slices"

	cmapi "github.com/cert-manager/cert-manager/pkg/apis/certmanager/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/credmint/credmint/pkg/manifests"
)

var nifiUserKind = schema.GroupKind{Group: nifiGroup, Kind: "NifiUser"}

type nifiUser struct {
	SecretName string   `json:"secretName"`
	DNSNames   []string `json:"dnsNames"`
	IncludeJKS bool     `json:"includeJKS"`
	CreateCert *bool    `json:"createCert"`
	Cluster    struct {
		Name      string `json:"name"`
		Namespace string `json:"namespace"`
	} `json:"clusterRef"`
}

func (u nifiUser) wantsCertificate() bool { return u.CreateCert == nil || *u.CreateCert }

// identity goes by the object's name, as the operator does, and not by spec.identity.
func (u nifiUser) identity(o *manifests.Object) nifiIdentity {
	hostFields := map[string]string{}
	for _, name := range locate(u.DNSNames, "spec.dnsNames") {
		hostFields[name.value] = name.field
	}
	return nifiIdentity{origin: Origin{o, "spec"}, name: o.Name, secret: u.SecretName, dnsNames: u.DNSNames, hostFields: hostFields, jks: u.IncludeJKS}
}

func deriveNifiUser(d *deriver, o *manifests.Object) {
	user, ok := decode[nifiUser](o, "spec", &d.Problems)
	if !ok {
		return
	}
	if !user.wantsCertificate() {
		d.skip(o, "spec.createCert is false")
		return
	}
	pki := d.nifiClusterOf(o, user)
	if pki == nil {
		return
	}
	identity := user.identity(o)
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
func (d *deriver) nifiClusterOf(o *manifests.Object, user nifiUser) *nifiPKI {
	ref := manifests.Ref{Namespace: cmp.Or(user.Cluster.Namespace, o.Namespace), Name: user.Cluster.Name}
	cluster := d.find(nifiClusterKind, ref)
	if cluster == nil {
		d.Problems.Add(o.Problem("spec.clusterRef", fmt.Sprintf("names NifiCluster %q, which no input defines", ref),
			"pass that NifiCluster with -f, since it decides who signs, or set createCert: false"))
		return nil
	}
	if reason := nifiWithoutPKI(cluster); reason != "" {
		d.skip(o, fmt.Sprintf("%s has no certificates: %s", cluster, reason))
		return nil
	}
	return d.nifiPKI(cluster)
}

// made recognises the users of the nodes and the controller in a dump of the cluster.
func (pki *nifiPKI) made(user nifiIdentity) bool {
	o := user.origin.Object
	owners, _ := manifests.Decode[[]metav1.OwnerReference](o, "metadata.ownerReferences")
	isOwned := slices.ContainsFunc(owners, func(owner metav1.OwnerReference) bool { return owner.Kind == nifiClusterKind.Kind })
	isMember := slices.ContainsFunc(pki.members, func(m nifiIdentity) bool { return m.name == user.name && m.secret == user.secret })
	return o.Namespace == pki.object.Namespace && (isOwned || isMember)
}

// reachSigner sees to it that the cluster's signer exists in the user's namespace.
func (d *deriver) reachSigner(pki *nifiPKI, user *manifests.Object) bool {
	local := beside(user, pki.signer.Name)
	isIssuer := cmp.Or(pki.signer.Kind, cmapi.IssuerKind) == cmapi.IssuerKind && cmp.Or(pki.signer.Group, certManagerGroup) == certManagerGroup
	switch {
	case user.Namespace == pki.object.Namespace, !isIssuer, d.find(issuerKind, local) != nil:
		return true
	case pki.derived != nil:
		issuer := *pki.derived
		issuer.Origin, issuer.Ref = Origin{user, "spec.clusterRef"}, local
		d.addIssuer(issuer)
		return true
	}
	d.Problems.Add(user.Problem("spec.clusterRef",
		fmt.Sprintf("%s is signed by Issuer %q, which cannot sign in namespace %s", pki.object, pki.signer.Name, user.Namespace),
		fmt.Sprintf("move the NifiUser to namespace %s, or have a ClusterIssuer sign for the cluster", pki.object.Namespace)))
	return false
}

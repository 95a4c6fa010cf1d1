package delivery

import (
	cmapi "github.com/cert-manager/cert-manager/pkg/apis/certmanager/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/credmint/credmint/internal/lists"
	"github.com/credmint/credmint/pkg/tls"
)

// formerOwners are the kinds whose job credmint takes over, each with the label by which its controller finds its objects, if any.
// While an object names such an owner, removing that deletes the object.
var formerOwners = map[string]string{"RBACDefinition": "rbac-manager", bundleKind: "trust.cert-manager.io/bundle", cmapi.CertificateKind: ""}

const bundleKind = "Bundle"

func isFormerOwner(owner metav1.OwnerReference) bool {
	_, is := formerOwners[owner.Kind]
	return is
}

// formerOwner returns one that the object in the cluster names, or the zero value. A Certificate counts only for a Secret that was adopted.
func (it *item) formerOwner() (none metav1.OwnerReference) {
	if it.live == nil {
		return none
	}
	for _, owner := range lists.Filter(it.live.GetOwnerReferences(), isFormerOwner) {
		if owner.Kind != cmapi.CertificateKind || it.isAdopted() && mayHaveRival(it.inv, it.record) {
			return owner
		}
	}
	return none
}

// takesFromOwner reports whether delivering is to cut an object loose from its former owner.
func (it *item) takesFromOwner() bool {
	kind := it.formerOwner().Kind
	return kind == cmapi.CertificateKind || kind != "" && (it.force || it.isOurs())
}

// isFilledByTrustManager is true of a Bundle's target that a running trust-manager fills. credmint then only checks it.
func (it *item) isFilledByTrustManager() bool {
	return it.record != nil && it.record.IsBundle() && it.formerOwner().Kind == bundleKind && !it.takesFromOwner()
}

// hasOurCAs passes over the order and the stores, which trust-manager writes in its own way.
func (it *item) hasOurCAs() bool {
	entry := it.record.Trust.Entry
	held, _ := tls.ParseCertificates(it.liveSecret.Data[entry])
	wanted, err := tls.ParseCertificates(it.record.Private.Data[entry])
	return err == nil && held.HasAll(wanted)
}

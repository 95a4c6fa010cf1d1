package delivery

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/credmint/credmint/internal/lists"
	"github.com/credmint/credmint/pkg/tls"
)

// formerOwners are the kinds whose job credmint takes over, each with the label by which its controller finds its objects.
// While an object names such an owner, removing that deletes the object.
var formerOwners = map[string]string{"RBACDefinition": "rbac-manager", bundleKind: "trust.cert-manager.io/bundle"}

const bundleKind = "Bundle"

func isFormerOwner(owner metav1.OwnerReference) bool { return formerOwners[owner.Kind] != "" }

// formerOwner returns the kind of one that the object in the cluster names, or "".
func (it *item) formerOwner() string {
	if it.live != nil {
		for _, owner := range lists.Filter(it.live.GetOwnerReferences(), isFormerOwner) {
			return owner.Kind
		}
	}
	return ""
}

// takesFromOwner reports whether delivering is to cut an object loose from its former owner.
func (it *item) takesFromOwner() bool { return it.formerOwner() != "" && (it.force || it.isOurs()) }

// isTrustManagers is true of a Bundle's target that a running trust-manager fills. credmint then only checks it.
func (it *item) isTrustManagers() bool {
	return it.record != nil && it.record.IsBundle() && it.formerOwner() == bundleKind && !it.takesFromOwner()
}

// hasOurCAs passes over the order and the stores, which trust-manager writes in its own way.
func (it *item) hasOurCAs() bool {
	entry := it.record.Trust.Entry
	held, _ := tls.ParseCertificates(it.liveSecret.Data[entry])
	wanted, err := tls.ParseCertificates(it.record.Private.Data[entry])
	return err == nil && held.HasAll(wanted)
}

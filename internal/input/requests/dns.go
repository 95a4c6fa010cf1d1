package requests

import (
	"slices"

	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/pkg/ibmcloud"
)

// IngressSecret holds the key with which the ingress operator keeps the cluster's DNS records.
var IngressSecret = install.ID{Namespace: "openshift-ingress-operator", Name: "cloud-credentials"}

// IsDNSGrant reports whether a grant is on every instance of Internet Services or of DNS Services, as the ingress operator's are.
func IsDNSGrant(grant ibmcloud.Grant) bool {
	return len(grant.Target) == 1 && slices.Contains([]string{"internet-svcs", "dns-svcs"}, grant.Target.Service())
}

// limitDNSGrants gives the ingress operator its roles on the instance that holds the cluster's zone, and on no other.
// That instance exists before the cluster does, so it is seldom in the cluster's resource group.
func (b *builder) limitDNSGrants() {
	r, instance := b.Requests[IngressSecret], b.Settings.DNSInstance
	if r == nil || instance.IsZero() || b.Settings.AccountWide && hasWideDNSGrants(b.Known[IngressSecret]) {
		return
	}
	for _, grant := range r.Grants {
		if IsDNSGrant(grant) && grant.Target.Service() == instance.Service {
			r.OnInstance = append(r.OnInstance, ibmcloud.Grant{Target: instance.Target(), Roles: grant.Roles})
		}
	}
	if len(r.OnInstance) > 0 {
		r.Grants = slices.DeleteFunc(r.Grants, IsDNSGrant)
	}
}

// hasWideDNSGrants reports whether the record holds its DNS roles on the whole account, where they reach the instance already.
func hasWideDNSGrants(record *install.Record) bool {
	return record != nil && record.IBM != nil && slices.ContainsFunc(record.IBM.Held, IsDNSGrant)
}

package property_test

import (
	"slices"
	"strings"

	"pgregory.net/rapid"

	"github.com/credmint/credmint/internal/testkit/clitest"
	"github.com/credmint/credmint/pkg/ibmcloud/sandbox"
)

// scope is where an install's grants go. groupID is "" for the whole account.
type scope struct{ flag, groupID string }

var scopes = []scope{{"--resource-group-name=" + clitest.Group, clitest.GroupID}, {"--resource-group-name=next", "rg-next"}, {"--account-wide", ""}}

// wanted is what a mint is asked for. dnsID is "" unless an ingress operator is requested, and an installer's folder names its instance.
type wanted struct{ groupID, dnsID string }

// rescope names another group, or has the installer write its folder with a DNS instance.
func (m *model) rescope(t *rapid.T) {
	m.scope = rapid.SampledFrom(scopes).Draw(t, "scope")
	if field := rapid.SampledFrom([]string{"", "cisInstanceCRN: '" + clitest.PublicDNS, "dnsInstanceCRN: '" + clitest.PrivateDNS}).Draw(t, "dns"); field != "" {
		m.CreateManifests("out", "{apiVersion: v1, metadata: {name: demo}, credentialsMode: Manual, platform: {ibmcloud: {}}}", "ibmcloud: {"+field+"'}")
	}
}

func (m *model) wanted() *wanted {
	w := &wanted{groupID: m.scope.groupID}
	for _, id := range []string{clitest.PublicDNSID, clitest.PrivateDNSID} {
		if m.parts["ingress"] != "" && strings.Contains(m.Files()["manifests/cluster-infrastructure-02-config.yml"], id) {
			w.dnsID = id
		}
	}
	return w
}

func attribute(policy sandbox.Policy, name string) string {
	for _, a := range policy.Attributes {
		if a.Name == name {
			return a.Value
		}
	}
	return ""
}

// checkDNSIsReached wants a policy on the instance itself, or one on the whole account for its service.
func (m *model) checkDNSIsReached(t *rapid.T) {
	if m.minted == nil || m.minted.dnsID == "" {
		return
	}
	service := map[string]string{clitest.PublicDNSID: "internet-svcs", clitest.PrivateDNSID: "dns-svcs"}[m.minted.dnsID]
	account := m.IAM.Account()
	owner := account.ServiceIDs[slices.IndexFunc(account.ServiceIDs, func(id sandbox.ServiceID) bool { return strings.Contains(id.Name, "ingress") })].IAMID
	for _, policy := range account.Policies {
		reaches := attribute(policy, "serviceInstance") == m.minted.dnsID || attribute(policy, "serviceInstance")+attribute(policy, "resourceGroupId") == ""
		if policy.IAMID == owner && attribute(policy, "serviceName") == service && reaches {
			return
		}
	}
	t.Fatalf("the ingress operator has no role on its DNS instance")
}

// checkNothingIsWider is for after a prune.
func (m *model) checkNothingIsWider(t *rapid.T) {
	for _, policy := range m.IAM.Account().Policies {
		isOurs := !strings.HasPrefix(policy.Description, "theirs-")
		if m.minted != nil && isOurs && attribute(policy, "serviceInstance") == "" && attribute(policy, "resourceGroupId") != m.minted.groupID {
			t.Fatalf("a policy is outside the install's scope %q: %+v", m.minted.groupID, policy)
		}
	}
}

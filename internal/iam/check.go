package iam

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/internal/install/change"
	"github.com/credmint/credmint/internal/lists"
	"github.com/credmint/credmint/internal/problem/advice"
	"github.com/credmint/credmint/pkg/ibmcloud"
	"github.com/credmint/credmint/pkg/manifests"
)

// checkOwnership refuses a service ID that is not this install's, and an adoption that would widen its grants.
func (p *planner) checkOwnership(record *install.Record, s survey) manifests.Problems {
	refuse := func(message, hint string, commands ...advice.Command) manifests.Problems {
		return manifests.Problems{p.Origins.Problem(record, "spec.secretRef", message, hint, commands...)}
	}
	name := record.IBM.Name
	switch others := s.notOwned; {
	case len(others) > 1:
		return refuse(fmt.Sprintf("%d service IDs are named %s, and none is this install's", len(others), name),
			"delete the ones that are not in use, or choose another --name")
	case len(others) == 1 && !p.mayAdopt(others[0]):
		return refuse(fmt.Sprintf("service ID %s belongs to the install %q", name, others[0].Mark.Name), "choose another --name")
	case len(others) == 1 && !isForSecret(others[0], record.ID):
		return refuse(fmt.Sprintf("service ID %s was made for another Secret, whose namespace and name join to the same text", name),
			"use that install's state, or give this Secret another name")
	case len(others) == 1:
		return refuse(fmt.Sprintf("service ID %s exists, and %s", name, p.describeOwner(others[0].Mark)),
			"use that install's state, or another --name; if its state is lost or ccoctl made it, take it over with", advice.Mint("--adopt"))
	}
	wanted, present := p.wantedGrants(record), ibmcloud.Granted(s.policies)
	wasLimited := slices.ContainsFunc(ibmcloud.Subtract(present, wanted), func(g ibmcloud.Grant) bool { return !isAccountWide(g) })
	if p.Adopt && p.Grant && wasLimited && slices.ContainsFunc(ibmcloud.Subtract(wanted, present), isAccountWide) {
		return refuse(fmt.Sprintf("service ID %s is limited to a resource group, and adopting it like this would make its grants account-wide", name),
			"pass --resource-group-name")
	}
	return nil
}

func isAccountWide(grant ibmcloud.Grant) bool { return grant.Target.AccountWide() }

// checkScope refuses a policy that names another resource group than the install's.
func (p *planner) checkScope() (problems manifests.Problems) {
	settings := p.install.Settings
	for _, record := range p.records {
		for _, grant := range ibmcloud.Scope(record.IBM.Requested, settings.ResourceGroupID) {
			if group := grant.Target.Group(); settings.ResourceGroup != "" && group != settings.ResourceGroupID {
				message := fmt.Sprintf("the policy on %s names resource group %s, and the install is in %s (%s)",
					grant.Target, cmp.Or(group, "by a pattern"), settings.ResourceGroup, settings.ResourceGroupID)
				problems.Add(p.Origins.Problem(record, "spec.providerSpec.policies", message,
					"remove that attribute, as --resource-group-name scopes every policy; for another group, annotate the request with credmint.io/resource-group"))
			}
		}
	}
	return problems
}

// describeScope works out what the admin needs in order to make the grants.
func (p *planner) describeScope() {
	var all []ibmcloud.Grant
	for _, record := range p.records {
		all = append(all, p.wantedGrants(record)...)
	}
	p.plan.AdminAccess = p.permissions(change.Needed, ibmcloud.AdminAccess(all))
}

// DNSAccess is what the admin needs in order to answer ACME's challenges in these instances of Internet Services.
func DNSAccess(instances []ibmcloud.Instance) []change.Permission {
	return lists.Map(ibmcloud.DNSAccess(instances), func(grant ibmcloud.Grant) change.Permission {
		return change.Permission{Change: change.Needed, Target: grant.Target.String(), Attributes: grant.Target, Roles: grant.Roles}
	})
}

// GrantsAccountWide reports whether any of these credentials requests a grant that only the install's resource group would limit, and it has none.
func GrantsAccountWide(inv *install.Inventory, secrets []install.ID) bool {
	return inv.Install.Settings.ResourceGroup == "" && slices.ContainsFunc(inv.Records.Named(secrets), func(record *install.Record) bool {
		return slices.ContainsFunc(record.IBM.Requested, isAccountWide)
	})
}

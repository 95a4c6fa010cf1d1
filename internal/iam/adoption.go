package iam

import (
	"fmt"
	"slices"

	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/internal/lists"
	"github.com/credmint/credmint/internal/problem/advice"
	"github.com/credmint/credmint/pkg/ibmcloud"
	"github.com/credmint/credmint/pkg/manifests"
)

// adoptedGrants is those of a service ID's roles that its request lists. The others are someone else's, and stay so.
func (o owner) adoptedGrants(record *install.Record, policies []ibmcloud.Policy) []ibmcloud.Grant {
	// ccoctl knows one resource group, so a grant in a second is a person's.
	present, listed := ibmcloud.Granted(policies), ibmcloud.Scope(record.IBM.Requested, o.install.Settings.ResourceGroupID)
	if len(ibmcloud.Intersect(present, listed)) == 0 {
		// It was made with no resource group, so it has the request's roles account-wide.
		listed = slices.Concat(listed, record.IBM.Requested)
	}
	return ibmcloud.Intersect(present, listed)
}

// noteAdoption writes what a service ID came with into its record.
func (t *task) noteAdoption(ibm *install.IBM) {
	ibm.Adopting, ibm.Adopted = true, true
	ibm.Held = t.adopted
	ibm.FormerInstall = t.id.Mark.Install
	ibm.Inherited, ibm.Ccoctl, ibm.Lost = nil, nil, nil
	for _, key := range t.keys {
		if slices.Contains(install.KeyIDs(ibm.Keys()), key.ID) {
			continue
		}
		ibm.Inherited = append(ibm.Inherited, key.ID)
		if key.ByCcoctl() {
			ibm.Ccoctl = append(ibm.Ccoctl, key.ID)
		} else if key.Mark.Name != "" {
			ibm.Lost = append(ibm.Lost, key.ID)
		}
	}
}

// retirableKeys lists the inherited keys that have ccoctl's name, or are a lost state's. A key that was added since, under any name, is not among them.
func (s survey) retirableKeys(ibm *install.IBM) (ids []string) {
	if s.id == nil {
		return slices.Concat(ibm.Ccoctl, ibm.Lost) // The plan is offline, or the keys went with their service ID.
	}
	for _, key := range s.keys {
		if key.ByCcoctl() && slices.Contains(ibm.Inherited, key.ID) || slices.Contains(ibm.Lost, key.ID) {
			ids = append(ids, key.ID)
		}
	}
	return ids
}

// warnOfOtherInheritedKeys names those that retire --inherited leaves.
func (s survey) warnOfOtherInheritedKeys(record *install.Record) (warnings manifests.Problems) {
	staying := lists.Without(record.IBM.Inherited, s.retirableKeys(record.IBM))
	for _, key := range s.keys {
		if slices.Contains(staying, key.ID) {
			warnings.Add(record.Problem(fmt.Sprintf("API key %s (%s) stays, as neither ccoctl nor a lost state made it", key.ID, key.Name),
				"once nothing uses it:", advice.IBMCloud("iam", "service-api-key-delete", key.ID, s.id.ID)))
		}
	}
	return warnings
}

package iam

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/internal/install/change"
	"github.com/credmint/credmint/internal/problem"
	"github.com/credmint/credmint/internal/problem/advice"
	"github.com/credmint/credmint/pkg/ibmcloud"
	"github.com/credmint/credmint/pkg/manifests"
)

const mayBeHiddenHint = "IAM does not list a policy that is minutes old, or on a service that the admin may not view"

// Verdict is what Verify has found, and what it could not check.
type Verdict struct{ Findings, Unchecked manifests.Problems }

// Verify checks that each API key works, and that its service ID has exactly the requested roles and the recorded keys.
func Verify(ctx context.Context, session *Session, inv *install.Inventory) (v Verdict, err error) {
	records := inv.Records.Where(func(record *install.Record) bool {
		// A pruned record stays only while its service ID holds something of someone else's.
		pruned := record.Orphaned && len(record.Copies) == 0
		return record.IBM != nil && !record.IBM.Passthrough && !pruned
	})
	if len(records) == 0 {
		return v, nil
	}
	if !session.CanSignIn() {
		v.Unchecked.Add(problem.New("no API key is set, so the keys and their grants were not checked", "export IC_API_KEY, or pass --no-cloud to check all else"))
		return v, nil
	}
	a, err := session.signInFor(ctx, inv)
	if err != nil {
		return v, err
	}
	v.Findings, err = surveyEach(ctx, a, records, surveyOptions{policies: true}, func(record *install.Record, s survey) ([]manifests.Problem, error) {
		return a.verify(ctx, record, s)
	})
	return v, err
}

func (a account) verify(ctx context.Context, record *install.Record, s survey) (findings manifests.Problems, _ error) {
	if s.id == nil || record.IBM.Key == nil {
		return manifests.Problems{record.Problem("service ID "+record.IBM.Name+" is gone, unfinished or another install's", "", advice.Mint())}, nil
	}
	wanted := a.wantedGrants(record)
	if record.Orphaned {
		// mint grants it nothing more, so it keeps the scope that it had even if the install has moved to another group.
		wanted = record.IBM.Held
	}
	// A policy that was made a moment ago may not be listed yet.
	missing, err := a.client.Lacks(ctx, s.id.IAMID, wanted, s.policies)
	if err != nil {
		return nil, problem.About(record.ID, err)
	}
	permissions := a.compare(s.policies, record.IBM.Held, wanted, missing)
	a.nameGroups(ctx, permissions)
	findings = slices.Concat(grantFindings(record, s, permissions), keyFindings(record, s))
	if expires := expiryOf(record, s.keys); !expires.IsZero() && expires.Sub(a.now) < expiryNotice {
		findings.Add(record.Problem("its API key has an expiry date in IAM, "+expires.Format(time.RFC3339), "", advice.Renew(record.ID.String())))
	}
	works, err := a.getsToken(ctx, record.Private.APIKey, s.id.IAMID)
	if !works && err == nil {
		findings.Add(record.Problem("its API key gets no token", "", replaceKey(record, s)))
	}
	return findings, problem.About(record.ID, err)
}

func grantFindings(record *install.Record, s survey, permissions []change.Permission) (findings manifests.Problems) {
	for _, p := range permissions {
		switch p.Change {
		case change.Added:
			findings.Add(record.Problem("lacks "+p.String(), mayBeHiddenHint+"; otherwise run", advice.Mint()))
		case change.Unrequested:
			findings.Add(record.Problem("still has "+p.String()+", which is no longer requested", "", advice.Retire("--prune")))
		case change.Foreign:
			findings.Add(record.Problem("has an extra grant that credmint did not make: "+p.String(),
				"remove it in IAM, or declare it in a request with credmint.io/extends; see", advice.IBMCloud("iam", "service-policies", s.id.ID)))
		}
	}
	for _, policy := range s.policies {
		if policy.Opaque {
			findings.Add(record.Problem("has an extra policy that credmint did not make: "+policy.ID,
				"", advice.IBMCloud("iam", "service-policy-delete", s.id.ID, policy.ID)))
		}
	}
	return findings
}

func keyFindings(record *install.Record, s survey) (findings manifests.Problems) {
	for _, key := range s.keys {
		same := func(k install.Key) bool { return k.ID == key.ID || k.ID == "" && k.Nonce == key.Mark.Nonce }
		switch {
		case slices.ContainsFunc(record.IBM.Keys(), same):
		case slices.Contains(s.retirableKeys(record.IBM), key.ID):
			findings.Add(record.Problem(fmt.Sprintf("has an extra API key: %s (%s)", key.ID, key.Name), "", advice.Retire("--inherited")))
		default:
			findings.Add(record.Problem(fmt.Sprintf("has an extra API key: %s (%s)", key.ID, key.Name),
				"once nothing uses it:", advice.IBMCloud("iam", "service-api-key-delete", key.ID, s.id.ID)))
		}
	}
	return findings
}

// VerifyDNS checks that the credential which keeps a cluster's DNS records is sure to reach the instance that holds them. That may be zero.
func VerifyDNS(inv *install.Inventory, secret install.ID, instance ibmcloud.Instance) manifests.Problems {
	record := inv.Records[secret]
	if instance.IsZero() || record == nil || !record.HasKey() || record.Orphaned {
		return nil
	}
	ownGroup, requested := inv.Install.Settings.ResourceGroupID, false
	for _, grant := range ownerOf(inv).wantedGrants(record) {
		if grant.Target.Service() != instance.Service {
			continue
		}
		// Whoever has named another group for this service knows where the instance is.
		inNamedGroup := grant.Target.Group() != "" && grant.Target.Group() != ownGroup
		if grant.Target.Instance() == instance.ID || grant.Target.AccountWide() || inNamedGroup {
			return nil
		}
		requested = true
	}
	if !requested && len(record.IBM.OnInstance) == 0 {
		return nil
	}
	return manifests.Problems{record.Problem("has no role on "+instance.CRN+", which holds the cluster's DNS zone, so it may be unable to make the *.apps record",
		"to grant its roles there, run", advice.Mint())}
}

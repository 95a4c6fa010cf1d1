package pki

import (
	"cmp"
	"fmt"
	"time"

	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/internal/install/change"
	"github.com/credmint/credmint/internal/problem"
	"github.com/credmint/credmint/internal/problem/advice"
	"github.com/credmint/credmint/internal/problem/words"
	"github.com/credmint/credmint/pkg/manifests"
	"github.com/credmint/credmint/pkg/tls"
)

// Condition says how a certificate stands.
func Condition(records install.Records, record *install.Record, now time.Time) (condition change.Condition) {
	h := hierarchyOf(records)
	if current := record.TLS.Current; current != nil {
		condition.Issued = tls.IssuedAt(current.Certificates[0])
		if specOf(current).source != minted {
			condition.Issued = current.Certificates[0].NotBefore
		}
		condition.Expires, condition.Due = h.chain(current).Expiry(), h.due(record)
		if now.Before(current.Certificates[0].NotBefore) {
			condition.Due = now
		}
	}
	if csr := record.TLS.CSR; csr != nil {
		condition.Waiting = csr.Since
	}
	if next := record.TLS.Next; next != nil {
		condition.Rotating = tls.IssuedAt(next.Certificates[0])
	} else if record.HasPreviousKey() {
		condition.Rotating = condition.Issued
	}
	condition.Summary = summary(record, condition.Expires, now)
	return condition
}

func summary(record *install.Record, expires, now time.Time) string {
	switch t := record.TLS; {
	case nextIsOutdated(t):
		return "its request changed after its rollover began"
	case t.CSR != nil:
		return waitsForReply(t.CSR).Reason
	case t.Next != nil && record.Kind != install.KindCA:
		return "rollover: its new root is trusted, and the old certificate still serves"
	case t.Previous != nil && record.Kind != install.KindCA:
		return "rollover: the new certificate serves, and the old root is still trusted"
	case t.Next != nil:
		return "rollover: the new key is trusted, and does not sign yet"
	case t.Previous != nil:
		return "rollover: the new key signs, and the old one is still trusted"
	case len(t.Former) > 0:
		return "its earlier certificate is still trusted"
	case awaitsRollover(t):
		return "its request changed, and takes a rollover"
	case record.Placement.Withheld:
		return "key stays outside the cluster"
	case t.Current == nil:
		return t.Request.Profile.Key.String() + ", for " + words.Span(t.Request.Profile.Duration.Duration)
	case expires.After(now):
		return "expires in " + words.Span(expires.Sub(now))
	}
	return "has expired"
}

// Reminders lists the certificates that are due. rotate is the command that renews the selection.
func Reminders(records install.Records, selection change.Selection, now time.Time, rotate advice.Command) map[install.ID]change.Reminder {
	reminders := map[install.ID]change.Reminder{}
	for _, a := range (assessor{Selection: selection, now: now}).assess(records) {
		record, reminder := a.record, change.Reminder{Need: a.headline()}
		switch {
		case reminder.Action == change.Wait:
			reminder.Fix = wayOn(record)
		case reminder.Action != change.Keep && requested(record.TLS).isVaults():
			reminder.Reason = cmp.Or(reminder.Reason, "it has no certificate yet")
			reminder.Fix = new(advice.New("", rotate.With("--vault-addr", "URL")))
		case reminder.Action != change.Keep:
			reminder.Fix = new(advice.New("", rotate))
		case record.TLS.Current == nil || record.Orphaned && record.TLS.Request.Signer.CSR || !selection.Covers(Condition(records, record, now).Due):
			continue
		case record.TLS.Request.Renewal.Disabled:
			reminder.Reason, reminder.Fix = "its renewal is disabled", new(advice.New("", advice.Renew(record.ID.String())))
		case isCorporate(record.TLS):
			reminder.Reason, reminder.Fix = "only its owner can renew it", new(replaceCorporateCA(record))
		default:
			reminder.Reason = "it cannot outlive its CA, which must be renewed first"
		}
		reminders[record.ID] = reminder
	}
	return reminders
}

// WarnOfWithheldKeys explains why signing CAs get no Secret: when one is new, or when no Secret is written at all.
func WarnOfWithheldKeys(planned *install.Inventory) manifests.Problems {
	var names []string
	isNew := false
	for _, ca := range planned.Records.Where(func(record *install.Record) bool {
		return record.TLS != nil && record.Placement.Withheld && !record.Orphaned && requested(record.TLS).source != corporate
	}) {
		names, isNew = append(names, ca.ID.String()), isNew || ca.TLS.Current == nil && ca.TLS.CSR == nil
	}
	if len(names) == 0 || !isNew && planned.HasSecrets() {
		return nil
	}
	return manifests.Problems{problem.New(
		fmt.Sprintf("no Secret is written for %s: a CA that an Issuer signs with keeps its key outside the cluster", words.List(names)),
		"a cert-manager that finds such a CA's Certificate without its Secret silently makes a second CA; "+
			"to hand the CA over to it, pass --include-ca-keys")}
}

// WarnOfUnsigned names the Secrets that cannot be delivered, as they wait for their first certificate.
func WarnOfUnsigned(records install.Records) manifests.Problems {
	var names []string
	for _, record := range records.Where(func(record *install.Record) bool {
		return record.TLS != nil && record.TLS.Current == nil && !record.Orphaned && !record.Placement.Withheld
	}) {
		names = append(names, record.ID.String())
	}
	if len(names) == 0 {
		return nil
	}
	return manifests.Problems{problem.New("there is no certificate yet for "+words.List(names)+", so nothing is delivered for that", "see what it waits for with", advice.Status())}
}

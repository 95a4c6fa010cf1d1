package pki

import (
	"cmp"
	"fmt"
	"time"

	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/internal/install/change"
	"github.com/credmint/credmint/internal/lists"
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
		if !current.IsMinted() {
			condition.Issued = current.Certificates[0].NotBefore
		}
		condition.Expires = h.chain(current).Expiry()
		condition.Due = h.due(record)
		if now.Before(current.Certificates[0].NotBefore) && !current.IsExternal() {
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

// What to say of a record that has kept roots, and of one that is withheld.
const (
	KeepsRoots   = "it still trusts a root that it no longer requests"
	StaysOutside = "key stays outside the cluster"
)

func summary(record *install.Record, expires, now time.Time) string {
	t := record.TLS
	switch phase := t.Phase(); {
	case phase == install.NextOutdated:
		return "its request changed after its rollover began"
	case t.CSR != nil:
		return waitsForReply(t.CSR).Reason
	case phase == install.NextTrusted && isCA(record):
		return "rollover: the new key is trusted, and does not sign yet"
	case phase == install.NextTrusted:
		return "rollover: its new certificate is ready, and the old one still serves"
	case phase == install.Switched:
		return "rollover: " + describeSwitched(record)
	case len(t.Former) > 0:
		return "its earlier certificate is still trusted"
	case len(record.Kept) > 0:
		return KeepsRoots
	case phase == install.RollWanted:
		return "its request changed, and takes a rollover"
	case record.Placement.Withheld:
		return StaysOutside
	case t.Current == nil && t.Request.ACME != nil:
		return t.Request.Profile.Key.String() + ", by ACME"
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
	for _, a := range (assessor{Selection: selection, now: now}).assess(hierarchyOf(records)) {
		record, t := a.record, a.record.TLS
		reminder := change.Reminder{Need: a.headline()}
		signer := signerOf(t.Requested())
		switch flags := signer.lacks(Signers{}, t); {
		case isRateLimited(t, reminder.Need):
			reminder.Fix = new(advice.New("after that, run", withFlags(rotate, flags...)))
			reminder.WaitsForSigner, reminder.NeedsPerson = true, !servesUntil(t, signer.busyUntil(t))
		case reminder.Action == change.Wait:
			reminder.Fix = nextAction(record)
			reminder.WaitsForSigner, reminder.NeedsPerson = t.CSR != nil, reminder.Fix != nil
		case reminder.Action != change.Keep && flags != nil:
			reminder.Reason = cmp.Or(reminder.Reason, "it has no certificate yet")
			reminder.Fix = new(advice.New("", withFlags(rotate, flags...)))
		case reminder.Action != change.Keep:
			reminder.Fix = new(advice.New("", rotate))
		case t.Current == nil, record.Orphaned && signer.about().waits, !selection.Covers(issuedAt(t.Current), Condition(records, record, now).Due):
			continue
		case t.Request.Renewal.Disabled:
			reminder.Reason, reminder.Fix = "its renewal is disabled", new(advice.New("", advice.Renew(record.ID.String())))
			reminder.NeedsPerson = true
		case isCorporate(t):
			reminder.Reason, reminder.Fix = "it is due, and only its owner can renew it", new(replaceCorporateCA(record))
			reminder.NeedsPerson = true
			if NextStep(record) != nil {
				reminder.Reason = "it is due, and its successor waits for a rollover"
			}
		default:
			reminder.Reason = "it cannot outlive its CA, which must be renewed first"
		}
		reminders[record.ID] = reminder
	}
	return reminders
}

// servesUntil reports whether the certificate in use is as requested, and lasts a day beyond a time.
func servesUntil(t *install.TLS, until time.Time) bool {
	current := t.Current
	return current != nil && current.Signer == t.Request.Signer && len(current.Profile.Differences(t.Request.Profile)) == 0 &&
		current.Certificates.Expiry().After(until.Add(24*time.Hour))
}

// nextAction is the command that unblocks a waiting certificate. It is nil for one that waits for its CA.
func nextAction(record *install.Record) *advice.Advice {
	switch t := record.TLS; {
	case t.CSR != nil:
		return new(advice.New("have csr/"+t.CSRFile+" signed, and run", advice.Accept()))
	case t.Next != nil && NextStep(record) != nil:
		return new(advice.New("", *NextStep(record)))
	}
	return nil
}

// WarnOfWithheldKeys explains why an input that has only signing CAs gets no Secret at all.
func WarnOfWithheldKeys(planned *install.Inventory) manifests.Problems {
	withheld := planned.Records.Where(func(record *install.Record) bool {
		return record.TLS != nil && record.Placement.Withheld && !record.Orphaned && !record.TLS.Requested().IsSupplied()
	})
	if len(withheld) == 0 || planned.HasSecrets() {
		return nil
	}
	return manifests.Problems{problem.New(
		fmt.Sprintf("no Secret is written for %s: a CA that an Issuer signs with keeps its key outside the cluster", words.List(lists.Map(install.IDs(withheld), install.ID.String))),
		"a cert-manager that finds such a CA's Certificate without its Secret silently makes a second CA; "+
			"to hand the CA over to it, pass --include-ca-keys")}
}

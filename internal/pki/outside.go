package pki

import (
	"cmp"
	"crypto"
	"time"

	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/internal/install/change"
	"github.com/credmint/credmint/internal/problem/advice"
	"github.com/credmint/credmint/pkg/tls"
)

// whoMeets turns a need that this run cannot meet into a CSR, or into a wait. forNext means that it is that of a rollover's next key.
func (s assessor) whoMeets(record *install.Record, need change.Need, forNext bool, issuer issuerOutlook) change.Need {
	t, want := record.TLS, wantedFor(record.TLS, forNext)
	isRolling := t.Next != nil || record == s.roll || t.CSR != nil && t.CSR.ForNext
	switch {
	case s.signsNothing || record.Orphaned && (t.Current == nil || want.signer.CSR):
		return nothing
	case want.source == outside && !forNext && isRolling:
		// The certificate in use is on its way out, so only the next one is kept fresh.
		if t.Next != nil && s.Covers(dueAt(t.Current, t.Request.Renewal)) {
			return change.Need{Action: change.Wait, Reason: "it is due, and its next certificate waits for the switch"}
		}
		return nothing
	case s.hasCSRFor(record, want, forNext) && t.CSR.Profile.CSROptions != want.profile.CSROptions:
		return change.Need{Action: change.Request, Reason: csrReason(record, change.Need{Reason: "the form of its CSR changed"})}
	case s.hasCSRFor(record, want, forNext):
		return waitsForReply(t.CSR)
	case need == nothing:
		return nothing
	case want.signer.CSR:
		return change.Need{Action: change.Request, Reason: csrReason(record, need)}
	case want.isVaults() && s.lacksVault:
		return change.Need{Action: change.Wait, Reason: "needs Vault, and no --vault-addr is given: " + vaultReason(need)}
	case issuer.awaited != nil:
		return change.Need{Action: change.Wait, Reason: "waits for the certificate of CA " + issuer.awaited.ID.String()}
	}
	return need
}

// hasCSRFor reports whether the CSR that waits asks for the wanted certificate, with a key that has not leaked.
func (s assessor) hasCSRFor(record *install.Record, want spec, forNext bool) bool {
	csr := record.TLS.CSR
	if !want.signer.CSR || csr == nil || csr.ForNext != forNext {
		return false
	}
	mayHaveLeaked := s.leaked && s.Names(record.ID) && !csr.Leaked
	return !mayHaveLeaked && csr.Profile.Differences(*want.profile) == nil
}

func csrReason(record *install.Record, need change.Need) string {
	switch file := "csr/" + record.TLS.CSRFile; {
	case need.Action == change.Roll:
		return file + ", for a new key"
	case need.Reason == "":
		return file
	default:
		return file + ": " + need.Reason
	}
}

func vaultReason(need change.Need) string {
	if need.Action == change.Roll {
		return "a new key was asked for"
	}
	return cmp.Or(need.Reason, "it is new")
}

// hasLeakedKey reports whether revoke has asked for a certificate's replacement, and that has yet to come.
func hasLeakedKey(t *install.TLS) bool { return t.CSR != nil && t.CSR.Leaked }

func waitsForReply(csr *install.CSR) change.Need {
	return change.Need{Action: change.Wait, Reason: "its CSR has waited since " + csr.Since.Format(time.DateOnly)}
}

// awaited returns the CA that must get a certificate from outside before this one can sign, or nil.
func (s assessor) awaited(ca assessment, issuer issuerOutlook) *install.Record {
	t := ca.record.TLS
	if !ca.issues() && (t.Current == nil || wanted(t).source == outside && !ca.expiry.After(s.now)) {
		return cmp.Or(issuer.awaited, ca.record)
	}
	return issuer.awaited
}

// wayOn says what a certificate that waits needs of the user. It is nil for one that waits for its CA.
func wayOn(record *install.Record) *advice.Advice {
	switch t := record.TLS; {
	case t.CSR != nil:
		return new(advice.New("have csr/"+t.CSRFile+" signed, and run", advice.Accept()))
	case t.Next != nil && NextStep(record) != nil:
		return new(advice.New("", *NextStep(record)))
	}
	return nil
}

// csrOrder is a CSR to write. key is empty for a new one.
type csrOrder struct {
	forNext, leaked bool
	key             string
}

// planCSR withdraws a CSR that is no longer needed, from a record that the plan owns, or orders a new one.
func (t *task) planCSR(a assessment, leaked bool) {
	certificate, private := a.record.TLS, &a.record.Private
	earlier, forNext := certificate.CSR, a.next.Action == change.Request
	if !forNext && a.current.Action != change.Request {
		if earlier != nil && !a.record.Orphaned && a.current != waitsForReply(earlier) && a.next != waitsForReply(earlier) {
			certificate.CSR, private.CSRKey = nil, ""
			if !t.change.Action.IsWork() {
				t.change.Action, t.change.Detail = change.Update, "its CSR is no longer needed"
			}
		}
		return
	}
	t.csr = &csrOrder{forNext: forNext, leaked: leaked}
	switch {
	case leaked && !hasLeakedKey(certificate):
	case earlier != nil && earlier.ForNext == forNext && earlier.Profile.Key == certificate.Request.Profile.Key:
		t.csr.key = private.CSRKey // A reply that is on its way may still serve.
	case forNext && a.record.Kind == install.KindCA:
		t.csr.key = private.NextKey
	case !forNext && !leaked && keepsKey(certificate):
		t.csr.key = private.Key
	}
}

// write gives a record its CSR and that one's key, in memory. The file is written only once both are saved.
func (o csrOrder) write(record *install.Record, now time.Time) (err error) {
	profile := *wantedFor(record.TLS, o.forNext).profile
	var key crypto.Signer
	if o.key == "" {
		key, o.key, err = newKey(profile.Key)
	} else {
		key, err = tls.ParseKey(o.key)
	}
	if err != nil {
		return err
	}
	text, err := profile.CSR(key)
	record.TLS.CSR, record.Private.CSRKey = &install.CSR{Text: text, Profile: profile, Since: now, ForNext: o.forNext, Leaked: o.leaked}, o.key
	return err
}

package mint

import (
	"slices"
	"strings"
	"time"

	"github.com/credmint/credmint/pkg/manifests"
	"github.com/credmint/credmint/pkg/state"
	"github.com/credmint/credmint/pkg/tls"
)

// intent is what a command wants renewed. The zero value, which is mint's, is only what has expired.
type intent struct {
	// dueBy renews what falls due by then.
	dueBy time.Time
	all   bool
	only  []manifests.Ref
	// roll is the CA to make a next key for.
	roll *state.Record
	// repackageOnly signs nothing.
	repackageOnly bool
}

func (i intent) covers(due time.Time) bool { return !i.dueBy.IsZero() && !due.After(i.dueBy) }

// need answers "what does this credential need, and why?".
type need struct {
	action Action
	reason string
}

// issuerOutlook is how a certificate's issuer will stand once its own need is met.
type issuerOutlook struct {
	lineage []string
	// expiry is the earliest in its chain; it is zero for a self-signed certificate.
	expiry time.Time
}

// certificateNeed decides from the request, the record and the time alone.
// plan, mint, status and rotate all ask it.
func certificateNeed(record *state.Record, issuer issuerOutlook, i intent, now time.Time) need {
	return versionNeed(record, record.TLS.Current, wanted(record.TLS), issuer, i, now)
}

// nextNeed is certificateNeed for the key that a rollover is bringing in. Its
// certificate is kept fresh too, since a switch may be months away.
func nextNeed(record *state.Record, issuer issuerOutlook, i intent, now time.Time) need {
	t := record.TLS
	switch {
	case record == i.roll:
		return need{Roll, "a new key is trusted, and does not sign yet"}
	case t.Next == nil || nextIsOutdated(t):
		return need{action: Keep}
	}
	n := versionNeed(record, t.Next, requested(t.Request), issuer, i, now)
	if n.action != Keep {
		n.reason = "the certificate of its next key: " + n.reason
	}
	return n
}

func versionNeed(record *state.Record, have *state.Version, want state.Version, issuer issuerOutlook, i intent, now time.Time) need {
	switch {
	case have == nil && want.Profile == nil:
		return need{Create, "supplied by the input"}
	case have == nil:
		return need{Create, ""}
	case i.repackageOnly:
		return need{action: Keep}
	case want.Profile == nil && !want.Certificates.Equal(have.Certificates):
		return need{Update, "the input has a new certificate for the same key"}
	case want.Profile == nil:
		return need{action: Keep}
	case !sameRef(want.Issuer, have.Issuer):
		return need{Reissue, "its issuer changed"}
	case !slices.Equal(issuer.lineage, have.Lineage):
		return need{Reissue, "a CA above it has a new key"}
	}
	if differences := have.Profile.Differences(*want.Profile); len(differences) > 0 {
		return need{Reissue, strings.Join(differences, ", ") + " changed"}
	}
	return renewalNeed(record, have, issuer, i, now)
}

func renewalNeed(record *state.Record, have *state.Version, issuer issuerOutlook, i intent, now time.Time) need {
	request, expiry := record.TLS.Request, have.Certificates[0].NotAfter
	unprompted := !request.Renewal.Disabled && len(i.only) == 0
	switch expired := !now.Before(expiry); {
	case slices.Contains(i.only, record.Secret) || i.all && !request.Signs:
		return need{Renew, "as asked"}
	case !issuer.expiry.IsZero() && (!issuer.expiry.After(expiry) || !issuer.expiry.After(now)):
		// It is cut to its chain's life, or that is over, so a renewal would gain nothing.
		return need{action: Keep}
	case expired && (unprompted || request.Signs):
		return need{Renew, "it has expired"}
	case unprompted && !i.dueBy.IsZero() && i.covers(dueAt(have, request.Renewal)):
		if due := dueAt(have, request.Renewal); due.After(now) {
			return need{Renew, "it is due in " + Span(due.Sub(now))}
		}
		return need{Renew, "it is due"}
	}
	return need{action: Keep}
}

// suppliedNotice caps how long before its expiry a supplied CA is due, as a third of twenty years is no use.
const suppliedNotice = 90 * 24 * time.Hour

func dueAt(v *state.Version, renewal tls.Renewal) time.Time {
	chain := v.Certificates
	if v.Profile != nil {
		return renewal.Due(chain[0])
	}
	return chain.Expiry().Add(-min(suppliedNotice, chain.Expiry().Sub(chain[0].NotBefore)/3))
}

// keepsKey says whether a certificate that is issued again has the key it had.
func keepsKey(t *state.TLS) bool {
	want, policy := wanted(t), t.Request.Renewal.RotationPolicy
	switch {
	case t.Current == nil || t.Current.Profile == nil || t.Current.Profile.Key != want.Profile.Key:
		return false
	case t.Request.Signs && !t.Current.Profile.IsCA:
		// A leaf's key has been in the cluster, where a signing CA's must never be.
		return false
	case t.Request.Signs || want.Profile.IsCA && want.Issuer == nil:
		// A new key for one of these is a new CA, which takes a rollover.
		return true
	case want.Profile.IsCA:
		return policy != tls.RotateAlways
	}
	return policy == tls.RotateNever
}

// keyNeed is certificateNeed's twin for an API key that exists. What the account lacks is the survey's to add.
func keyNeed(record *state.Record, maxAge time.Duration, i intent, now time.Time) need {
	switch key := record.IBM.Key; {
	case key == nil || len(record.Copies) == 0:
	case slices.Contains(i.only, record.Secret) || i.all:
		return need{Renew, "as asked"}
	case record.IBM.Pending != nil && !i.dueBy.IsZero():
		return need{Renew, "the last rotation was cut short"}
	case i.covers(key.Created.Add(maxAge)):
		return need{Renew, "it is " + Span(now.Sub(key.Created)) + " old"}
	}
	return need{action: Keep}
}

package pki

import (
	"context"
	"time"

	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/internal/install/change"
	"github.com/credmint/credmint/pkg/tls"
)

// csrSigner writes a CSR, which people carry to a CA.
type csrSigner struct{ traits }

// csrNotice is the least time that people get to have a CSR signed, unless that is more than half of the certificate's life.
const csrNotice = 30 * 24 * time.Hour

func (s csrSigner) due(v *install.Version, renewal tls.Renewal) time.Time {
	due := s.traits.due(v, renewal)
	if renewal.Disabled {
		return due
	}
	expiry := v.Certificates.Expiry()
	life := expiry.Sub(v.Certificates[0].NotBefore)
	return earliest(due, expiry.Add(-min(csrNotice, life/2)))
}

func (csrSigner) check(c *checker, a assessment) {
	if a.headline().Action == change.Request {
		c.checkSigning(a.record, a.record.TLS.Requested())
	}
}

// obtain gives a record its CSR and that one's key. The file is written only once both are saved.
func (csrSigner) obtain(_ context.Context, i *issuer, j job) error {
	text, err := j.want.Profile.CSR(j.opened)
	j.record.TLS.CSR = &install.CSR{Text: text, Profile: *j.want.Profile, Since: i.journal.Now, ForNext: j.stage == install.Next, Leaked: j.leaked}
	j.record.Private.CSRKey = j.key
	return err
}

func stageOf(csr *install.CSR) install.Stage {
	if csr.ForNext {
		return install.Next
	}
	return install.Current
}

// csrAnswersLeak reports whether revoke wrote the CSR that waits.
func csrAnswersLeak(t *install.TLS) bool { return t.CSR != nil && t.CSR.Leaked }

func waitsForReply(csr *install.CSR) change.Need {
	return change.Need{Action: change.Wait, Reason: "its CSR has waited since " + csr.Since.Format(time.DateOnly)}
}

// csrNeed turns a need into a Request, or into a Wait if the record has a CSR that will meet it.
func (s assessor) csrNeed(record *install.Record, stage install.Stage, need change.Need) change.Need {
	csr := record.TLS.CSR
	want := record.TLS.Wanted(stage).Profile
	isWanted := csr != nil && stageOf(csr) == stage && csr.Profile.Differences(*want) == nil
	mayHaveLeaked := s.leaked[record.ID] && !csrAnswersLeak(record.TLS)
	request := change.Need{Action: change.Request, Reason: "csr/" + record.TLS.CSRFile}
	switch serves := isWanted && !mayHaveLeaked; {
	case serves && csr.Profile.CSROptions == want.CSROptions:
		return waitsForReply(csr)
	case serves:
		request.Reason += ": the form of its CSR changed"
	case need == nothing:
		return nothing
	case need.Action == change.Roll:
		request.Reason += ", for a new key"
	case need.Reason != "":
		request.Reason += ": " + need.Reason
	}
	return request
}

// orderCSR chooses the key of a new CSR.
func orderCSR(record *install.Record, stage install.Stage, leaked bool) *order {
	t := record.TLS
	var key string
	switch {
	case leaked && !csrAnswersLeak(t): // Every key that it has may have leaked.
	case t.CSR != nil && stageOf(t.CSR) == stage && t.CSR.Profile.Key == t.Request.Profile.Key:
		key = record.Private.CSRKey // A reply that is on its way may still serve.
	case stage == install.Next && isCA(record), stage == install.Current && !leaked && keepsKey(t):
		key = record.Slot(stage).Key
	}
	return &order{stage: stage, key: key, newKey: key == "", leaked: leaked}
}

func isByCSR(v *install.Version) bool { return signerOf(v).about().waits }

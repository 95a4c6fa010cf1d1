package install

import (
	"crypto/x509"
	"encoding/hex"
	"slices"
	"time"

	"github.com/credmint/credmint/internal/lists"
	"github.com/credmint/credmint/pkg/tls"
)

// Serial writes a certificate's serial number in hexadecimal, in whole bytes as OpenSSL does.
func Serial(certificate *x509.Certificate) string {
	return hex.EncodeToString(certificate.SerialNumber.Bytes())
}

// EventOf says what was made and replaced between two versions of a record. before is nil for
// a new one, and after for a deleted one. Revoked keys are not in it, since only IAM's answer shows them.
func EventOf(secret ID, before, after *Record, now time.Time) Event {
	event := Event{Credential: secret}
	if before != nil && before.Generation > 0 && (after == nil || after.Revision != before.Revision) {
		event.Replaced = new(before.Revision)
	}
	event.KeysMade = lists.Without(KeyIDs(keysOf(after)), KeyIDs(keysOf(before)))
	if len(event.KeysMade) > 0 {
		event.ServiceID = after.IBM.ID
	}
	for _, certificate := range certificatesOf(after) {
		// A corporate or renamed CA is new to its record, but was made earlier.
		isFromSigner := !after.TLS.Request.Signer.IsZero() && before != nil
		if (tls.IssuedAt(certificate).Equal(now) || isFromSigner) && !slices.Contains(serials(before), Serial(certificate)) {
			event.SerialsMade = append(event.SerialsMade, Serial(certificate))
		}
	}
	if before != nil && before.Kind == KindCA && before.Successor != nil {
		return event // The CA lives on under another name.
	}
	for _, serial := range lists.Without(serials(before), serials(after)) {
		isPrunedCA := before.Kind == KindCA && after == nil
		isRetired := before.TLS.Previous != nil && Serial(before.TLS.Previous.Certificates[0]) == serial
		if isPrunedCA || isRetired {
			event.SerialsRevoked = append(event.SerialsRevoked, serial)
		} else {
			event.SerialsReplaced = append(event.SerialsReplaced, serial)
		}
	}
	event.SerialsRevoked = append(event.SerialsRevoked, lists.Without(listedSerials(after), listedSerials(before))...)
	return event
}

// listedSerials lists those on a CA's revocation lists.
func listedSerials(record *Record) []string {
	if record == nil || record.TLS == nil {
		return nil
	}
	return lists.Map(record.TLS.Revoked, func(entry Issued) string { return entry.Serial })
}

// HadCertificate names the Secret whose certificate with this serial number a run has made or replaced.
func (h History) HadCertificate(serial string) (_ ID, found bool) {
	for _, run := range h.Runs {
		for _, event := range run.Events {
			if slices.Contains(event.SerialsMade, serial) || slices.Contains(event.SerialsReplaced, serial) {
				return event.Credential, true
			}
		}
	}
	return ID{}, false
}

func keysOf(record *Record) []Key {
	if record == nil || record.IBM == nil {
		return nil
	}
	return lists.Filter(record.IBM.Keys(), func(key Key) bool { return key.ID != "" })
}

func certificatesOf(record *Record) []*x509.Certificate {
	if record == nil || record.TLS == nil {
		return nil
	}
	return lists.Map(record.TLS.Versions(), func(v *Version) *x509.Certificate { return v.Certificates[0] })
}

func serials(record *Record) []string { return lists.Map(certificatesOf(record), Serial) }

// completeKilledRuns adds to the entry of each run that was killed the keys and certificates that it made.
// They bear its time, and no other entry has them. It edits the runs in memory.
func (h History) completeKilledRuns(records []*Record) {
	if !slices.ContainsFunc(h.Runs, func(run *Run) bool { return run.Unfinished }) {
		return
	}
	listed := map[string]bool{}
	for _, run := range h.Runs {
		for _, event := range run.Events {
			for _, id := range slices.Concat(event.KeysMade, event.SerialsMade) {
				listed[id] = true
			}
		}
	}
	for _, run := range slices.Backward(h.Runs) {
		if run.Unfinished && run.Generation > 0 {
			for _, event := range unlistedEvents(run, records, listed) {
				run.addMade(event)
			}
		}
	}
}

// addMade joins new API keys to what the run has announced for their credential. Nothing is announced for a certificate.
func (r *Run) addMade(made Event) {
	i := -1
	if len(made.KeysMade) > 0 {
		i = slices.IndexFunc(r.Events, func(e Event) bool { return e.Credential == made.Credential })
	}
	if i < 0 {
		r.Events = append(r.Events, made)
		return
	}
	r.Events[i].ServiceID = made.ServiceID
	r.Events[i].KeysMade = append(r.Events[i].KeysMade, made.KeysMade...)
}

// unlistedEvents adds what it finds to listed.
func unlistedEvents(run *Run, records []*Record, listed map[string]bool) (events []Event) {
	for _, record := range records {
		event := Event{Credential: record.ID}
		for _, key := range keysOf(record) {
			if !listed[key.ID] && key.Created.Equal(run.Time) {
				listed[key.ID] = true
				event.ServiceID = record.IBM.ID
				event.KeysMade = append(event.KeysMade, key.ID)
			}
		}
		for _, certificate := range certificatesOf(record) {
			if serial := Serial(certificate); !listed[serial] && tls.IssuedAt(certificate).Equal(run.Time) {
				listed[serial] = true
				event.SerialsMade = append(event.SerialsMade, serial)
			}
		}
		if len(event.KeysMade)+len(event.SerialsMade) > 0 {
			events = append(events, event)
		}
	}
	return events
}

// RecoverLostKeys marks as superseded each key that a run has made and none has revoked, and that its record lacks. When two
// checkouts rotate one key, resolving the conflict keeps one record, and both entries of the history. It edits the records in memory.
func (h History) RecoverLostKeys(records map[ID]*Record) {
	revoked, outdated := map[string]bool{}, lists.Set(h.Outdated(records))
	for _, run := range h.Runs {
		for _, event := range run.Events {
			for _, id := range event.KeysRevoked {
				revoked[id] = revoked[id] || !run.Unfinished
			}
		}
	}
	for _, run := range h.Runs {
		for _, event := range run.Events {
			record := records[event.Credential]
			if record == nil || record.IBM == nil || record.IBM.ID != event.ServiceID || outdated[event.Credential] {
				continue
			}
			for _, id := range lists.Without(event.KeysMade, slices.Concat(KeyIDs(keysOf(record)), record.IBM.Inherited)) {
				if !revoked[id] {
					record.IBM.Superseded = append(record.IBM.Superseded, Key{ID: id, Created: run.Time})
				}
			}
		}
	}
}

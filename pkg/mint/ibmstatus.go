package mint

import (
	"github.com/credmint/credmint/pkg/state"
)

// lacksKey reports whether the record's mint never got as far as a key.
func lacksKey(record *state.Record) bool {
	return record.IBM != nil && record.IBM.Key == nil && !record.IBM.Passthrough
}

// describeKey fills in a key's dates, and names the workloads that would go on using an earlier one.
func (r *run) describeKey(record *state.Record, step *Step) {
	ibm := record.IBM
	if ibm.Key != nil {
		step.Issued, step.Due = ibm.Key.Created, ibm.Key.Created.Add(r.keyMaxAge())
	}
	if step.Action == Orphan {
		step.Permissions = r.permissions(Unrequested, ibm.Held)
	}
	hadEarlierKey := len(ibm.Superseded) > 0 || len(ibm.Inherited) > 0
	if step.SecretChanged && hadEarlierKey && !r.Restart {
		r.noteRestarts(record.Secret)
	}
}

func (r *run) keyCondition(ibm *state.IBM, step *Step) string {
	switch {
	case ibm.Passthrough && step.Permissions == nil:
		return "a key that was passed through"
	case len(ibm.Superseded) > 0:
		return count(len(ibm.Superseded), "superseded key") + " not yet retired"
	case ibm.Key != nil && step.Action == Keep:
		return "key is " + Span(r.now.Sub(ibm.Key.Created)) + " old"
	}
	return "service ID " + ibm.Name
}

func (r *run) holdsKeys() bool {
	for _, record := range r.records {
		if record.IBM != nil && record.IBM.Key != nil {
			return true
		}
	}
	return false
}

package mint

import (
	"cmp"
	"context"
	"time"

	cmapi "github.com/cert-manager/cert-manager/pkg/apis/certmanager/v1"

	"github.com/credmint/credmint/internal/suggest"
	"github.com/credmint/credmint/pkg/manifests"
	"github.com/credmint/credmint/pkg/state"
)

// Rotation says what to renew. The zero value is what is due.
type Rotation struct {
	Within time.Duration
	All    bool
	Only   []manifests.Ref
	// CA is rolled to a new key: trusted first, and signing after Switch.
	CA     *manifests.Ref
	Switch bool
}

// Rotate renews credentials from the state alone. What it replaces keeps working until Retire.
func Rotate(ctx context.Context, o Options, rotation Rotation) (*Report, error) {
	return command(o, state.Write, func(r *run) error {
		if err := r.needsState(); err != nil {
			return err
		}
		if err := r.checkRecipients(); err != nil {
			return err
		}
		p, err := r.planRotation(ctx, rotation)
		if err != nil {
			return err
		}
		return r.execute(ctx, p)
	})
}

func (r *run) planRotation(ctx context.Context, rotation Rotation) (*plan, error) {
	p, i := &plan{kind: state.UnfinishedRun}, intent{all: rotation.All, only: rotation.Only}
	if err := r.checkNamed(rotation).Err(); err != nil {
		return nil, err
	}
	r.trustsMarks = len(rotation.Only) > 0
	if r.install.Minting {
		r.addWarning(mintCutShort)
	}
	if err := r.checkOutput(ctx, p, false); err != nil {
		return nil, err
	}
	switch {
	case rotation.CA != nil && rotation.Switch:
		p.kind = state.UnfinishedSwitch
		if err := r.switchCA(ctx, r.records[*rotation.CA]); err != nil {
			return nil, err
		}
	case rotation.CA != nil:
		i.roll = r.startRollover(r.records[*rotation.CA])
	case len(rotation.Only) == 0:
		i.dueBy = r.now.Add(rotation.Within)
	}
	problems, err := r.followSelectors(ctx, p)
	problems.Add(r.planCertificates(p, i)...)
	if err != nil || len(problems) > 0 {
		return nil, asError(problems, err)
	}
	if r.Cluster != nil {
		// A namespace that has come to match brings new files.
		if err := r.checkOverwrites(p, false); err != nil {
			return nil, err
		}
	}
	for _, record := range r.store.Sorted() {
		if record.IBM != nil && keyNeed(record, r.keyMaxAge(), i, r.now).action == Renew {
			p.cloud = append(p.cloud, record)
		}
		if t := record.TLS; t != nil && t.Current.Profile == nil && i.covers(r.records.due(record)) {
			r.addWarning(r.problem(record, "", "is due, and only its owner can renew it", suppliedNext(record)))
		}
	}
	if err := r.planKeys(ctx, p, keyPolicy{intent: i}); err != nil {
		return nil, err
	}
	return p, r.checkCluster(ctx)
}

const suppliedAdvice = "put the renewed CA in the input, and run credmint mint"

// suppliedNext is the way on from a corporate CA that is running out.
func suppliedNext(ca *state.Record) string {
	return cmp.Or(continuation(ca), suppliedAdvice)
}

// checkNamed makes sure that each name is something that can be rotated in that way.
func (r *run) checkNamed(rotation Rotation) (problems manifests.Problems) {
	find := func(ref manifests.Ref) *state.Record {
		if record := r.records[ref]; record != nil {
			return record
		}
		var names []string
		for known := range r.records {
			names = append(names, known.String())
		}
		hint := "name the Secret, as credmint status lists it"
		if closest := cmp.Or(r.secretOfCertificate(ref), suggest.Closest(ref.String(), names)); closest != "" {
			hint = "did you mean " + closest + "?"
		}
		problems.Add(usage("there is no credential "+ref.String(), hint)...)
		return nil
	}
	for _, ref := range rotation.Only {
		switch record := find(ref); {
		case record == nil:
		case record.TLS != nil && record.TLS.Current.Profile == nil:
			problems.Add(r.problem(record, "", "came from the input, so credmint cannot renew it", suppliedNext(record)))
		case record.TLS == nil && (record.IBM == nil || record.IBM.Key == nil):
			problems.Add(r.problem(record, "", "holds no key or certificate that credmint made, so there is nothing to renew",
				"change the input, and run credmint mint"))
		}
	}
	if rotation.CA != nil {
		switch record := find(*rotation.CA); {
		case record == nil:
		case record.Kind != state.KindCA:
			problems.Add(r.problem(record, "", "is not a CA", "renew it with --only"))
		case rotation.Switch && nextIsOutdated(record.TLS):
			problems.Add(r.problem(record, "", "its request changed after this rollover began",
				"run "+continuation(record)+" again, and deliver its Secrets first"))
		case record.TLS.Next != nil || record.TLS.Previous != nil:
		case rotation.Switch:
			problems.Add(r.problem(record, "", "has no rollover to switch",
				"start one with credmint rotate --ca "+record.Secret.String()+", and deliver its Secrets first"))
		case record.TLS.Request.Supplied != nil && !awaitsRollover(record.TLS):
			problems.Add(r.problem(record, "", "came from the input, and the input has no other",
				"put the new CA in the input, and run credmint mint first"))
		}
	}
	return problems
}

// secretOfCertificate takes ref for the name of a Certificate, and returns that of its Secret, or "".
func (r *run) secretOfCertificate(ref manifests.Ref) string {
	for _, record := range r.store.Sorted() {
		if record.Secret.Namespace == ref.Namespace && record.Shape.Annotations[cmapi.CertificateNameKey] == ref.Name {
			return record.Secret.String()
		}
	}
	return ""
}

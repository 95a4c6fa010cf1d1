package delivery

import (
	"context"
	"slices"

	"github.com/credmint/credmint/internal/assess"
	"github.com/credmint/credmint/internal/delivery/kube"
	"github.com/credmint/credmint/internal/delivery/serving"
	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/internal/install/change"
	"github.com/credmint/credmint/internal/known"
	"github.com/credmint/credmint/internal/lists"
	"github.com/credmint/credmint/internal/pki"
	"github.com/credmint/credmint/pkg/manifests"
)

// Proof is what a run has seen in its cluster before a step that takes something away.
type Proof struct {
	Look
	target Target
}

// Prove looks at the Secrets of the credentials that a step could break. losers names those that lose a key, a root or their Secret.
func Prove(ctx context.Context, t Target, inv *install.Snapshot, atRisk map[install.ID]bool, losers []install.ID) (Proof, error) {
	if err := t.checkIsProof(ctx, inv, losers); err != nil {
		return Proof{}, err
	}
	look, err := Observe(ctx, t, inv, func(record *install.Record) bool { return atRisk[record.ID] })
	if err != nil {
		return Proof{}, err
	}
	for id, h := range look.holders {
		hasHeld := func(c install.Cluster) bool { return c.Seen[id.String()].UID != "" }
		isOnlyElsewhere := t.Known && !hasHeld(t.remembered) && slices.ContainsFunc(t.Others, hasHeld) // As after apply --only.
		switch {
		case h.Lag == assess.Missing && !h.IsRead && isOnlyElsewhere:
			h = assess.Holder{}
			look.seen[id.String()] = install.Unused
		case h.Lag == assess.Unchecked:
			h.Oldest = "" // What an earlier run saw is no proof for one that may not look.
		}
		look.holders[id] = h
	}
	return Proof{look, t}, nil
}

// Observed is what the step is to be judged by.
func (p Proof) Observed() assess.Observed { return p.target.Observed(p.Look) }

// Step notes in the history what the proof has seen.
func (p Proof) Step() change.Step {
	return change.Note(func(journal *change.Journal) { journal.Saw(p.target.unrecorded(p.seen)) })
}

// HasNoOldPods reports whether the run's cluster was seen to have no pod that keeps a Secret's earlier value.
func (p Proof) HasNoOldPods(secret manifests.Ref) bool {
	h := p.holders[install.SecretID(secret)]
	return h != assess.Holder{} && h.Lag == assess.Current
}

// RootChanges lists those of OpenShift's own certificates that a step moves to another root.
type RootChanges struct {
	client *kube.Client
	before install.Records
	moved  []serving.Certificate
}

// RootChanges compares the records before and after a step. outputDir is for messages.
func (p Proof) RootChanges(before, after install.Records, outputDir string) RootChanges {
	changes := RootChanges{client: p.target.Client, before: before}
	for _, record := range lists.Filter(known.MaybeServing(after), (*install.Record).HasCertificate) {
		from, to := pki.RootOf(before, before[record.ID]), pki.RootOf(after, record)
		if !to.Certificate.Equal(from.Certificate) {
			changes.moved = append(changes.moved, served(record, to, outputDir))
		}
	}
	return changes
}

// Under keeps only the certificates under one CA.
func (r RootChanges) Under(ca install.ID) RootChanges {
	r.moved = lists.Filter(r.moved, func(c serving.Certificate) bool {
		return pki.IsUnderAny(r.before, r.before[c.Record.ID], map[install.ID]bool{ca: true})
	})
	return r
}

// CheckTrusted refuses the step unless the cluster trusts each new root.
func (r RootChanges) CheckTrusted(ctx context.Context) error {
	return explain(r.client, serving.CheckTrust(ctx, r.client, r.moved))
}

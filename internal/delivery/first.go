package delivery

import (
	"context"
	"slices"

	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/internal/lists"
	"github.com/credmint/credmint/internal/problem"
	"github.com/credmint/credmint/internal/problem/advice"
	"github.com/credmint/credmint/internal/problem/words"
)

// The state does not know a cluster that the installer or kubectl has filled. So when the first
// cluster that it meets is empty, the values that are on their way out may be in use in another.

// isRotating reports whether a record has a key or a root that a later step will take away.
func isRotating(record *install.Record) bool {
	return record.HasSupersededKey() || record.TLS != nil && record.TLS.Next != nil || record.HasPreviousKey()
}

// admit refuses a cluster that holds nothing of the install, unless it is the first and nothing has been rotated, or the user means it.
func (p *Plan) admit(ctx context.Context, preview *install.Snapshot, items []*item) error {
	t := p.target
	isFirst := len(t.Others) == 0
	// In the first cluster, a Secret of the same name is ccoctl's or a lost state's, and the check of its owner decides.
	isFilled := slices.ContainsFunc(items, func(it *item) bool { return it.isOurs() || isFirst && it.record != nil && it.live != nil })
	if t.Known || isFilled || len(items) == 0 || p.options.Owners != nil {
		return nil
	}
	if holds, err := t.holdsAnything(ctx, preview); holds || err != nil {
		return err
	}
	hasRotated := preview.History.HasRotated() || preview.Records.Any(func(record *install.Record) bool {
		saved := t.saved[record.ID]
		isReplaced := saved != nil && saved.Generation > 0 && saved.Version() != record.Version()
		return isRotating(record) || p.options.Rotates && isReplaced
	})
	const hint = "check --kubeconfig and --context; if this cluster is meant to have the install, pass --add-cluster"
	switch empty := "cluster " + t.String() + " holds nothing of this install, "; {
	case p.options.AddCluster:
	case !isFirst:
		return problem.Refuse(empty+"which was delivered to "+words.List(lists.Map(t.Others, install.Cluster.String)), hint)
	case hasRotated:
		return problem.Refuse(empty+"whose earlier values may be in use in another", hint)
	}
	if isFirst {
		p.Cluster.NeverHadOld = install.IDs(preview.Records.Where(func(record *install.Record) bool { return record.Orphaned || isRotating(record) }))
	}
	return nil
}

const assumeHint = "if the earlier values are in use nowhere, vouch for that with --assume-delivered"

// checkIsProof refuses a cluster that can show nothing about the earlier values of these credentials.
func (t Target) checkIsProof(ctx context.Context, inv *install.Snapshot, losers []install.ID) error {
	if err := t.CheckHeldEarlier(losers...); err != nil || t.Known {
		return err
	}
	if holds, err := t.holdsAnything(ctx, inv); holds || err != nil {
		return err
	}
	return problem.Refuse("cluster "+t.String()+" holds nothing of this install, so it is no proof", "check --kubeconfig and --context; "+assumeHint)
}

// CheckHeldEarlier refuses if the only known cluster never held these credentials' earlier values.
func (t Target) CheckHeldEarlier(losers ...install.ID) error {
	never := lists.Filter(losers, func(id install.ID) bool { return t.neverHadOld[id] })
	if len(never) == 0 || len(t.Others) > 0 {
		return nil
	}
	return problem.Refuse("this cluster never held the earlier value of "+words.List(lists.Map(never, install.ID.String))+", so that may be in use in another",
		assumeHint+"; otherwise deliver to the cluster that has them:", advice.InOtherCluster(advice.Apply()))
}

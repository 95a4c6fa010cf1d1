package mint

import (
	"context"
	"errors"
	"slices"

	"github.com/credmint/credmint/pkg/manifests"
	"github.com/credmint/credmint/pkg/state"
)

// pruning is what is no longer requested.
type pruning struct {
	// records go whole, each before its issuer; narrowed ones lose some roles.
	records, narrowed []*state.Record
	copies            []secretCopy
	// objects go whole, or are ServiceAccounts that lose some pull secrets.
	objects []state.Object
	surveys map[*state.Record]*survey
}

func (r *run) listPruning(prune bool) pruning {
	p := pruning{surveys: map[*state.Record]*survey{}}
	needed := r.stillNeeded()
	for _, record := range r.store.Sorted() {
		if record.Orphaned && !needed[record.Secret] {
			p.records = append(p.records, record)
		} else if record.IBM != nil && len(r.surplus(record)) > 0 {
			p.narrowed = append(p.narrowed, record)
		}
		for _, c := range record.Copies {
			if c.Orphaned || record.Orphaned {
				p.copies = append(p.copies, secretCopy{record, c})
			}
		}
	}
	p.objects = where(r.store.Catalog.Objects, func(o state.Object) bool { return o.Orphaned || len(o.Detached) > 0 })
	if !prune {
		if len(p.records)+len(p.narrowed)+len(p.copies)+len(p.objects) > 0 {
			r.next("Some things are no longer requested, and stay. To see them: credmint retire --prune --dry-run")
		}
		return pruning{surveys: p.surveys}
	}
	depth := func(record *state.Record) int {
		if record.TLS == nil {
			return 0
		}
		return len(r.records.ancestors(record))
	}
	slices.SortStableFunc(p.records, func(a, b *state.Record) int { return depth(b) - depth(a) })
	r.reportPruning(p)
	return p
}

// stillNeeded holds the CAs that a requested certificate chains to or trusts, as one awaiting a rollover may.
func (r *run) stillNeeded() map[manifests.Ref]bool {
	needed := map[manifests.Ref]bool{}
	for _, record := range r.records {
		if record.TLS != nil && !record.Orphaned {
			for _, source := range r.records.trustSources(record) {
				needed[source.Secret] = true
			}
		}
	}
	return needed
}

func (r *run) reportPruning(p pruning) {
	for _, record := range p.records {
		switch {
		case mayHaveServiceID(record):
			r.note(record, Delete, "no longer requested; delete service ID "+record.IBM.Name)
			r.step(record).Permissions = r.permissions(Removed, record.IBM.Held)
		case record.Kind == state.KindCA:
			r.note(record, Delete, "no longer requested; its key is archived")
		default:
			r.note(record, Delete, "no longer requested")
		}
	}
	for _, record := range p.narrowed {
		r.note(record, Revoke, "remove "+r.describeGrants(r.surplus(record)))
		r.step(record).Permissions = r.permissions(Removed, r.surplus(record))
	}
	for _, c := range p.copies {
		if c.ref() != c.record.Secret || !slices.Contains(p.records, c.record) {
			r.noteObject("Secret", c.ref(), Delete, "no longer requested")
		}
	}
	for _, object := range p.objects {
		switch {
		case !object.Orphaned:
			r.noteObject(object.Kind, refOf(object), Update, "detach "+listOf(object.Detached))
		case object.Shared:
			r.noteObject(object.Kind, refOf(object), Delete, "its manifest only; it stays in the cluster")
		default:
			r.noteObject(object.Kind, refOf(object), Delete, "no longer requested")
		}
	}
}

// prune withdraws Secrets before it revokes what they hold, so that no manifest ever has a dead key.
func (r *run) prune(ctx context.Context, p pruning) error {
	if err := r.withdraw(ctx, p); err != nil {
		return err
	}
	narrowErr := everyOne(ctx, p.narrowed, r.iamWorkers(), func(record *state.Record) error {
		return r.failing(record, errors.Join(r.narrow(ctx, record, p.surveys[record]), r.save(record)))
	})
	deleteErr := everyOne(ctx, p.records, r.iamWorkers(), func(record *state.Record) error {
		return r.failing(record, r.deleteFromIAM(ctx, record, p.surveys[record]))
	})
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	leaving := where(p.records, func(record *state.Record) bool {
		return r.step(record).Action != Failed && !r.isShared(record, p.surveys[record])
	})
	return errors.Join(narrowErr, deleteErr, r.saved(r.forget(leaving)))
}

func (r *run) withdraw(ctx context.Context, p pruning) error {
	if r.Cluster != nil {
		if err := r.pruneCluster(ctx, p); err != nil {
			return err
		}
	} else if len(p.copies)+len(p.objects) > 0 {
		r.warn("what was pruned is not removed from any cluster, as no --kubeconfig was given", "delete those objects yourself")
	}
	if err := r.withdrawCopies(p.copies); err != nil || len(p.objects) == 0 {
		return err
	}
	return r.withdrawObjects()
}

func (r *run) withdrawCopies(copies []secretCopy) error {
	losing := map[*state.Record]bool{}
	for _, c := range copies {
		if err := r.removeFiles(copyPath(c.Copy)); err != nil {
			return err
		}
		losing[c.record] = true
	}
	for record := range losing {
		record.Copies = slices.DeleteFunc(record.Copies, func(c state.Copy) bool { return c.Orphaned || record.Orphaned })
		if record.Kind.IsCloudKey() && len(record.Copies) == 0 {
			record.Private.Data = nil
		}
		if err := r.save(record); err != nil {
			return err
		}
	}
	return r.saved(r.store.Sync())
}

func (r *run) withdrawObjects() error {
	var kept []state.Object
	for _, object := range r.store.Catalog.Objects {
		if !object.Orphaned {
			object.Detached = nil
			kept = append(kept, object)
		} else if err := r.removeFiles(objectPath(object)); err != nil {
			return err
		}
	}
	r.store.Catalog.Objects = kept
	return r.saved(r.store.SaveCatalog())
}

// planClusterPruning gives a step to each leaving object that the cluster has.
// It deletes only what carries this install's mark, and never what others share.
func (r *run) planClusterPruning(ctx context.Context, p pruning) ([]*delivery, error) {
	deliveries := slices.Concat(objectDeliveries(p.objects), secretDeliveries(p.copies))
	if err := r.fetch(ctx, deliveries); err != nil {
		return nil, err
	}
	deliveries = where(deliveries, func(d *delivery) bool { return d.live != nil })
	for _, d := range deliveries {
		d.step = &Step{Name: d.ref().String(), Kind: d.id.Kind}
		goesWhole := d.object == nil || d.object.Orphaned && !d.object.Shared
		switch {
		case goesWhole && r.marks(d):
			d.step.Action = Delete
		case d.id.Kind == accountKind:
			d.step.Action, d.step.Detail = Update, "detach "+listOf(toDetach(d.object))
		default:
			d.step.Action, d.step.Detail = Keep, "it is not credmint's alone"
		}
	}
	return deliveries, nil
}

func toDetach(account *state.Object) []string {
	if account.Orphaned {
		return slices.Concat(account.Detached, account.Attached)
	}
	return account.Detached
}

// pruneCluster looks at the cluster afresh, since the user may have been slow to confirm.
func (r *run) pruneCluster(ctx context.Context, p pruning) error {
	deliveries, err := r.planClusterPruning(ctx, p)
	if err != nil {
		return err
	}
	for _, d := range deliveries {
		switch d.step.Action {
		case Delete:
			err = r.Cluster.Delete(ctx, d.live)
		case Update:
			err = r.Cluster.EditPullSecrets(ctx, d.id, nil, toDetach(d.object))
		}
		if err != nil {
			return err
		}
		r.report.Cluster = append(r.report.Cluster, d.step)
	}
	return nil
}

// forget deletes records and their files. A CA's keys are archived first.
func (r *run) forget(records []*state.Record) error {
	if err := r.listAuthorities(records...); err != nil {
		return err
	}
	for _, record := range records {
		var paths []string
		for _, c := range record.Copies {
			paths = append(paths, copyPath(c))
		}
		if record.Kind == state.KindCA {
			if err := r.archiveKeys(record); err != nil {
				return err
			}
		}
		if record.TLS != nil && record.TLS.File != "" {
			paths = append(paths, caPath(record))
		}
		if err := r.removeFiles(paths...); err != nil {
			return err
		}
		if err := r.store.Delete(record.Secret); err != nil {
			return err
		}
	}
	return nil
}

func (r *run) archiveKeys(ca *state.Record) error {
	t, private := ca.TLS, ca.Private
	keys := map[*state.Version]string{t.Current: private.Key, t.Next: private.NextKey, t.Previous: private.PreviousKey}
	for _, version := range versions(t) {
		if err := r.store.Archive(ca.Secret, version, keys[version]); err != nil {
			return err
		}
	}
	return nil
}

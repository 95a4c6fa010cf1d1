package mint

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/credmint/credmint/pkg/ibmcloud"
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

func (r *run) surplus(record *state.Record) []ibmcloud.Grant {
	return ibmcloud.Subtract(record.IBM.Held, r.wantedGrants(record))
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
	p.objects = slices.DeleteFunc(slices.Clone(r.store.Catalog.Objects), func(o state.Object) bool { return !o.Orphaned && len(o.Detached) == 0 })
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
		case record.IBM != nil && record.IBM.Nonce != "":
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
	leaving := slices.DeleteFunc(slices.Clone(p.records), func(record *state.Record) bool { return r.step(record).Action == Failed })
	return errors.Join(narrowErr, deleteErr, r.saved(r.forget(leaving)))
}

func (r *run) withdraw(ctx context.Context, p pruning) error {
	if r.Cluster != nil {
		if err := r.pruneCluster(ctx, slices.Concat(objectDeliveries(p.objects), secretDeliveries(p.copies))); err != nil {
			return err
		}
	} else if len(p.copies)+len(p.objects) > 0 {
		r.warn("what was pruned is not removed from any cluster, as no --kubeconfig was given", "delete those objects yourself")
	}
	for _, c := range p.copies {
		if err := r.removeFiles(copyPath(c.Copy)); err != nil {
			return err
		}
		if c.record.Copies = slices.DeleteFunc(c.record.Copies, func(other state.Copy) bool { return other == c.Copy }); c.record.IBM != nil && len(c.record.Copies) == 0 {
			c.record.Private.Data = nil
		}
		if err := r.saveDurably(c.record); err != nil {
			return err
		}
	}
	var kept []state.Object
	for _, object := range r.store.Catalog.Objects {
		if gone := slices.ContainsFunc(p.objects, func(o state.Object) bool { return idOf(o) == idOf(object) }); gone && object.Orphaned {
			if err := r.removeFiles(objectPath(object)); err != nil {
				return err
			}
			continue
		} else if gone {
			object.Detached = nil
		}
		kept = append(kept, object)
	}
	r.store.Catalog.Objects = kept
	return r.saved(r.store.SaveCatalog())
}

// pruneCluster deletes only what carries this install's mark, and never what others share.
func (r *run) pruneCluster(ctx context.Context, deliveries []*delivery) error {
	if err := r.fetch(ctx, deliveries); err != nil {
		return err
	}
	for _, d := range deliveries {
		step := &Step{Name: d.ref().String(), Kind: d.id.Kind, Action: Delete}
		var err error
		switch deletable := d.mark().Install == r.install.ID && (d.object == nil || d.object.Orphaned && !d.object.Shared); {
		case d.live == nil:
			continue
		case deletable:
			err = r.Cluster.Delete(ctx, d.live)
		case d.id.Kind == accountKind:
			detached := d.object.Detached
			if d.object.Orphaned {
				detached = slices.Concat(detached, d.object.Attached)
			}
			step.Action, step.Detail = Update, "detach "+listOf(detached)
			err = r.Cluster.EditPullSecrets(ctx, d.id, nil, detached)
		default:
			step.Action, step.Detail = Keep, "it is not credmint's alone"
		}
		if err != nil {
			return err
		}
		r.report.Cluster = append(r.report.Cluster, step)
	}
	return nil
}

// narrow removes the roles that are no longer requested, once those that are have been granted.
func (r *run) narrow(ctx context.Context, record *state.Record, s *survey) error {
	if s == nil || s.id == nil {
		return nil
	}
	for _, grant := range ibmcloud.Subtract(r.wantedGrants(record), ibmcloud.Granted(s.policies)) {
		if !record.IBM.Passthrough {
			return &Refusal{"the requested policy on " + grant.Target.String() + " is not in place, so the earlier ones stay", "run credmint mint first"}
		}
	}
	return r.revoke(ctx, record, r.surplus(record), s)
}

func (r *run) revoke(ctx context.Context, record *state.Record, grants []ibmcloud.Grant, s *survey) error {
	ibm := record.IBM
	for _, grant := range grants {
		var id string
		if i := slices.IndexFunc(s.policies, func(p ibmcloud.Policy) bool { return !p.Opaque && p.Target.Equal(grant.Target) }); i >= 0 {
			id = s.policies[i].ID
		} else if i := slices.IndexFunc(ibm.PolicyIDs, func(p state.PolicyID) bool { return p.Target.Equal(grant.Target) }); i >= 0 {
			id = ibm.PolicyIDs[i].ID
		}
		if id != "" {
			if err := r.session.Revoke(ctx, id, grant); err != nil {
				return err
			}
		}
		ibm.Held = ibmcloud.Subtract(ibm.Held, []ibmcloud.Grant{grant})
	}
	ibm.PolicyIDs = slices.DeleteFunc(ibm.PolicyIDs, func(p state.PolicyID) bool {
		return !slices.ContainsFunc(ibm.Held, func(g ibmcloud.Grant) bool { return g.Target.Equal(p.Target) })
	})
	return nil
}

// deleteFromIAM deletes the service ID unless that would take someone else's key or grant with it.
func (r *run) deleteFromIAM(ctx context.Context, record *state.Record, s *survey) error {
	if s == nil || s.id == nil {
		return nil
	}
	ibm := record.IBM
	ours := slices.DeleteFunc(slices.Clone(s.keys), func(key ibmcloud.Key) bool {
		return key.Mark.Install != r.install.ID || slices.Contains(ibm.Inherited, key.ID)
	})
	if len(ours) == len(s.keys) && len(ibmcloud.Subtract(ibmcloud.Granted(s.policies), ibm.Held)) == 0 &&
		!slices.ContainsFunc(s.policies, func(p ibmcloud.Policy) bool { return p.Opaque }) {
		return errors.Join(r.clearTwins(ctx, &keyTask{survey: *s}), r.session.DeleteServiceID(ctx, s.id.ID))
	}
	r.warn(fmt.Sprintf("%s: service ID %s stays, as it has a key or policy that credmint did not make; only credmint's own were removed", record.Secret, ibm.Name),
		"when nothing needs it: ibmcloud iam service-id-delete "+s.id.ID)
	for _, key := range ours {
		if err := r.session.DeleteKey(ctx, key.ID); err != nil {
			return err
		}
	}
	return r.revoke(ctx, record, ibm.Held, s)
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
		if t, private := record.TLS, record.Private; record.Kind == state.KindCA {
			for version, key := range map[*state.Version]string{t.Current: private.Key, t.Next: private.NextKey, t.Previous: private.PreviousKey} {
				if version == nil {
					continue
				}
				if err := r.store.Archive(record.Secret, version, key); err != nil {
					return err
				}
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

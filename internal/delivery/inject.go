package delivery

import (
	"context"
	"crypto/x509"
	"errors"
	"slices"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/credmint/credmint/internal/assess"
	"github.com/credmint/credmint/internal/delivery/kube"
	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/internal/install/change"
	"github.com/credmint/credmint/internal/known"
	"github.com/credmint/credmint/internal/lists"
	"github.com/credmint/credmint/internal/parallel"
	"github.com/credmint/credmint/internal/pki"
	"github.com/credmint/credmint/internal/problem"
	"github.com/credmint/credmint/internal/problem/advice"
	"github.com/credmint/credmint/pkg/manifests"
	"github.com/credmint/credmint/pkg/tls"
)

// injection is an object whose caBundle credmint fills.
type injection struct {
	id    install.ObjectID
	patch install.Object
	inv   *install.Snapshot
	// live is nil if the cluster lacks the object, or if hidden says that the user may not read it.
	live   *unstructured.Unstructured
	hidden bool
	// trims means that the CAs which it had before credmint's are to go. It and change are set by a plan.
	trims  bool
	change change.Change
	// revision is that of this run's own write, which the history does not have yet.
	revision string
}

// fetchInjections reads the objects whose CAs come from a matching record, or from any if matches is nil.
func fetchInjections(ctx context.Context, client *kube.Client, inv *install.Snapshot, matches func(*install.Record) bool) (all []*injection, _ error) {
	for _, patch := range inv.Catalog.Objects {
		in := &injection{id: patch.ID(), patch: patch, inv: inv}
		sources := lists.Without(inv.Records.Named(pki.SourcesOf(inv.Records, patch)), []*install.Record{nil})
		if len(in.wanted()) > 0 && (matches == nil || slices.ContainsFunc(sources, matches)) {
			all = append(all, in)
		}
	}
	err := parallel.UntilError(ctx, all, func(in *injection) error { return in.fetch(ctx, client) })
	// One that is no longer requested is kept current only as long as it trusts that certificate.
	return slices.DeleteFunc(all, func(in *injection) bool { return in.patch.Orphaned && !in.trustsAny() }), explain(client, err)
}

func (in *injection) fetch(ctx context.Context, client *kube.Client) (err error) {
	if in.live, err = client.Get(ctx, in.id); apierrors.IsForbidden(err) {
		in.hidden, err = true, nil
	}
	return err
}

func (in *injection) source() install.ID { return pki.SourceOf(in.inv.Records, in.patch) }

// wanted is the CAs that the state wants in the caBundle.
func (in *injection) wanted() tls.Certificates { return pki.CABundle(in.inv.Records, in.patch) }

func (in *injection) bundles() []tls.Certificates {
	if in.live == nil {
		return nil
	}
	return known.CABundlesIn(in.live)
}

// held lists each CA that is in any of the live object's caBundles, once.
func (in *injection) held() tls.Certificates { return slices.Concat(in.bundles()...).Without(nil) }

func (in *injection) trustsAny() bool {
	wanted := lists.Set(lists.Map(in.wanted(), tls.Identity))
	return slices.ContainsFunc(in.held(), func(c *x509.Certificate) bool { return wanted[tls.Identity(c)] })
}

// spare lists the CAs in the live caBundle that are not wanted, and under which its server may still present a certificate.
// It leaves out those that have expired, or that credmint has retired.
func (in *injection) spare() tls.Certificates {
	wanted := lists.Set(lists.Map(in.wanted(), pki.AnchorID))
	inUse := sync.OnceValue(func() map[string]bool { return pki.LiveAnchors(in.inv.Records) })
	return lists.Filter(in.held(), func(c *x509.Certificate) bool {
		if wanted[pki.AnchorID(c)] || time.Now().After(c.NotAfter) {
			return false
		}
		_, wasOurs := in.inv.History.HadCertificate(install.Serial(c))
		return inUse()[pki.AnchorID(c)] || !wasOurs && !in.wasTrusted(c)
	})
}

// wasTrusted reports whether a CA was ever in the chain of the caBundle's own certificate.
func (in *injection) wasTrusted(c *x509.Certificate) bool {
	source := in.inv.Records[in.source()]
	return source != nil && slices.ContainsFunc(source.Editions, func(e install.Edition) bool { return slices.Contains(e.Chain, pki.AnchorID(c)) })
}

// desired is the CAs that a write puts in the caBundle.
func (in *injection) desired() tls.Certificates {
	if in.trims {
		return in.wanted()
	}
	return in.wanted().With(in.spare()...)
}

// isFromLaterRun reports whether another copy of the state has written it since the two parted.
func (in *injection) isFromLaterRun() bool {
	if in.live == nil {
		return false
	}
	mark := manifests.MarkOf(in.live.GetAnnotations())
	return mark.Install == in.inv.Install.ID && mark.Revision != "" && mark.Revision != in.revision && !in.inv.History.Has(mark.Revision)
}

func (in *injection) staleProblem() manifests.Problem {
	return problem.New(in.id.String()+" has a caBundle that is newer than this state, so the state is a stale copy", staleHint, advice.Apply("--force"))
}

// holder is Outdated if the API server would refuse the certificate, now or after a switch.
func (in *injection) holder() assess.Holder {
	h := assess.Holder{Object: in.id, Credential: in.source(), ByCommit: in.inv.Install.Settings.GitOps}
	if h.ByCommit {
		h.HasSpareCAs = len(in.patch.SpareCAs) > 0
	} else {
		h.HasSpareCAs = len(in.spare()) > 0
	}
	needed := pki.RootsOf(in.inv.Records, h.Credential)
	lacks := func(held tls.Certificates) bool { return !held.HasAll(needed) }
	switch bundles := in.bundles(); {
	case in.hidden:
		h.Lag, h.Detail = assess.Unchecked, "get "+in.id.String()
	case len(bundles) == 0:
		h.Lag, h.Detail = assess.Missing, "is not in the cluster yet"
	case in.isFromLaterRun() && (h.HasSpareCAs || slices.ContainsFunc(bundles, lacks)):
		h.Lag, h.Detail = assess.Newer, "is newer than this state"
	case slices.ContainsFunc(bundles, func(held tls.Certificates) bool { return len(held) == 0 }):
		h.Lag, h.Detail = assess.Outdated, "has no caBundle"
	case slices.ContainsFunc(bundles, lacks):
		h.Lag, h.Detail = assess.Outdated, "has a stale caBundle"
	}
	return h
}

func (l Look) addInjections(all []*injection) {
	for _, in := range all {
		h := in.holder()
		l.holders[in.id] = h
		switch h.Lag {
		case assess.Current:
			l.seen[in.id.String()] = install.Observation{Holds: assess.CABundleVersion(in.inv.Records, in.patch)}
		case assess.Missing:
			l.seen[in.id.String()] = install.Unused
		case assess.Unchecked: // What was last seen stands.
		default:
			l.seen[in.id.String()] = install.Observation{}
		}
	}
}

func (in *injection) difference() change.Change {
	desired := in.desired()
	switch {
	case in.hidden:
		return change.ToCluster(in.id, change.Skip, "this user may not read it")
	case len(in.bundles()) == 0:
		return change.ToCluster(in.id, change.Skip, "it is not in the cluster yet")
	case slices.ContainsFunc(in.bundles(), func(held tls.Certificates) bool { return !held.HasAll(desired) || !desired.HasAll(held) }):
		return change.ToCluster(in.id, change.Update, "caBundle")
	}
	return change.ToCluster(in.id, change.Keep, "")
}

// planInjections returns the objects to patch.
func (p *Plan) planInjections(ctx context.Context, preview *install.Snapshot) (writes []*item, problems manifests.Problems, err error) {
	p.injections, err = fetchInjections(ctx, p.target.Client, preview, p.options.Only)
	trims := lists.Set(p.options.Trims)
	for _, in := range p.injections {
		in.trims = trims[in.source()]
		in.change = in.difference()
		switch {
		case p.look.aside[in.id]:
			in.change = change.ToCluster(in.id, change.Skip, "this user may not set its caBundle")
		case in.hidden && p.bringsNewRoot(preview, in.source()):
			err = errors.Join(err, problem.Refuse("this user may not read "+in.id.String()+", whose caBundle must have the new root of "+
				in.source().String()+" first", assess.RightsHint))
		case !p.options.Force && (in.holder().Lag == assess.Newer || in.change.Action.IsWork() && in.isFromLaterRun()):
			problems.Add(in.staleProblem())
		case in.change.Action.IsWork():
			writes = append(writes, &item{id: in.id, live: in.live})
		}
	}
	return writes, problems, err
}

// bringsNewRoot reports whether the plan replaces a certificate in the cluster with one under another root.
func (p *Plan) bringsNewRoot(preview *install.Snapshot, source install.ID) bool {
	record, h := preview.Records[source], p.look.holders[source.In(source.Namespace)]
	if h.Lag != assess.Outdated || p.options.MayBreak {
		return false
	}
	since := record.EditionsSince(pki.ContentsOf(preview.Records).Editions(source), h.Holds)
	root := func(e install.Edition) []string { return e.Chain[max(0, len(e.Chain)-1):] }
	return h.Holds == "" || !slices.Equal(root(since[0]), root(since[len(since)-1]))
}

// inject must come before the Secrets, so that a server's new certificate is trusted by the time it serves.
func (d *deliverer) inject(ctx context.Context, journal *change.Journal) error {
	inv := journal.Inventory
	mark := manifests.Mark{Install: inv.Install.ID, Generation: inv.Install.Generation, Revision: inv.History.Head()}
	if inv.Install.Generation > d.generation {
		mark.Revision = inv.Run
	}
	for _, in := range d.injections {
		in.inv, in.revision = &inv.Snapshot, mark.Revision
		if in.change.Action.IsWork() && len(in.wanted()) > 0 {
			if err := journal.Record(in.change, in.write(ctx, d.target.Client, mark, d.options.Force)); err != nil {
				return explain(d.target.Client, err)
			}
		}
		d.look.addInjections([]*injection{in})
	}
	return nil
}

// write sends the object back with only its caBundles and credmint's mark changed, so credmint comes to own those fields and no other.
// Server-side apply would also claim each webhook's name, and its owner could then no longer remove it.
func (in *injection) write(ctx context.Context, client *kube.Client, mark manifests.Mark, force bool) error {
	return kube.RetryOnConflict(func() (err error) {
		if in.live, err = client.Get(ctx, in.id); in.live == nil {
			return err
		}
		if in.isFromLaterRun() && !force {
			return problem.RefusalOf(in.staleProblem())
		}
		changed := in.live.DeepCopy()
		known.SetCABundles(changed, in.desired())
		changed.SetAnnotations(labels.Merge(changed.GetAnnotations(), mark.Annotations()))
		changed.SetManagedFields(nil)
		if err = kube.MergePatch(ctx, client, in.id, changed); err == nil {
			in.live = changed
		}
		return err
	})
}

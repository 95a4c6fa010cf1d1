package delivery

import (
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/credmint/credmint/internal/delivery/kube"
	"github.com/credmint/credmint/internal/disk"
	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/internal/install/change"
	"github.com/credmint/credmint/internal/known"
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
	// wanted is all that it should trust, and needed the part without which a call fails.
	wanted, needed tls.Certificates
	// live is nil if the cluster lacks the object, or if hidden says that the user may not read it.
	live   *unstructured.Unstructured
	hidden bool
	// change is set by a plan.
	change change.Change
}

// fetchInjections reads the objects whose CAs come from a matching record, or from any if matches is nil.
func fetchInjections(ctx context.Context, client *kube.Client, inv *install.Snapshot, matches func(*install.Record) bool) (all []*injection, _ error) {
	for _, patch := range inv.Catalog.Objects {
		wanted := pki.CABundle(inv.Records, patch)
		if len(wanted) > 0 && (matches == nil || slices.ContainsFunc(inv.Records.Named(pki.SourcesOf(inv.Records, patch)), matches)) {
			all = append(all, &injection{id: patch.ID(), patch: patch, wanted: wanted, needed: pki.RootsOf(inv.Records, *patch.InjectedFrom)})
		}
	}
	err := parallel.UntilError(ctx, all, func(in *injection) (err error) {
		if in.live, err = client.Get(ctx, in.id); apierrors.IsForbidden(err) {
			in.hidden, err = true, nil
		}
		return err
	})
	// One that is no longer requested is kept current only as long as it trusts that certificate.
	return slices.DeleteFunc(all, func(in *injection) bool { return in.patch.Orphaned && !in.trustsAny() }), explain(client, err)
}

func (in *injection) bundles() []tls.Certificates {
	if in.live == nil {
		return nil
	}
	return known.CABundlesIn(in.live)
}

func (in *injection) trustsAny() bool {
	return slices.ContainsFunc(slices.Concat(in.bundles()...), func(held *x509.Certificate) bool {
		return slices.ContainsFunc(in.wanted, func(c *x509.Certificate) bool { return tls.Identity(c) == tls.Identity(held) })
	})
}

// fault is "" unless the API server would refuse the certificate, now or after a switch.
func (in *injection) fault() string {
	for _, held := range in.bundles() {
		if len(held) == 0 {
			return "has no caBundle"
		} else if !held.HasAll(in.needed) {
			return "has a stale caBundle"
		}
	}
	return ""
}

func (in *injection) difference() change.Change {
	switch {
	case in.hidden:
		return change.ToCluster(in.id, change.Skip, "this user may not read it")
	case len(in.bundles()) == 0:
		return change.ToCluster(in.id, change.Skip, "it is not in the cluster yet")
	case slices.ContainsFunc(in.bundles(), func(held tls.Certificates) bool { return !held.HasAll(in.wanted) || !in.wanted.HasAll(held) }):
		return change.ToCluster(in.id, change.Update, "caBundle")
	}
	return change.ToCluster(in.id, change.Keep, "")
}

func (in *injection) warnings() manifests.Problems {
	switch {
	case in.hidden:
		return manifests.Problems{problem.New("this user may not read "+in.id.String()+", so credmint has neither checked nor set its caBundle", rightsHint)}
	case len(in.bundles()) == 0:
		return manifests.Problems{problem.New(in.id.String()+" is not in the cluster yet, so it has no caBundle", "once it is there, run", advice.Apply())}
	case len(slices.Concat(in.bundles()...)) > 0 && !in.trustsAny():
		return manifests.Problems{problem.New(in.id.String()+" stops trusting all the CAs that it has now",
			"calls fail until its server has read Secret "+in.patch.InjectedFrom.String()+" again")}
	}
	return nil
}

// observation is what a later proof, in another cluster, wants to have been seen.
func (in *injection) observation() install.Observation {
	return install.Observation{Holds: disk.Digest(string(in.needed.PEM()))}
}

// planInjections returns the objects to patch.
func (p *Plan) planInjections(ctx context.Context, preview *install.Snapshot) (writes []*item, err error) {
	p.injections, err = fetchInjections(ctx, p.target.Client, preview, p.options.Only)
	for _, in := range p.injections {
		p.Warnings.Add(in.warnings()...)
		in.change = in.difference()
		if in.change.Action.IsWork() {
			writes = append(writes, &item{id: in.id, live: in.live})
		}
	}
	return writes, err
}

// inject must come before the Secrets, so that a server's new certificate is trusted by the time it serves.
func (p Plan) inject(ctx context.Context, journal *change.Journal) error {
	for _, planned := range p.injections {
		in, records := *planned, journal.Inventory.Records
		in.wanted = pki.CABundle(records, in.patch)
		in.needed = pki.RootsOf(records, *in.patch.InjectedFrom)
		if c := planned.change; c.Action.IsWork() && len(in.wanted) > 0 {
			if err := journal.Record(c, in.write(ctx, p.target.Client)); err != nil {
				return explain(p.target.Client, err)
			}
		}
		journal.Saw(p.target.news(observations{in.id.String(): in.observation()}))
	}
	return nil
}

// write sends the object back with only its caBundles changed, so credmint comes to own those fields and no other.
// Server-side apply would also claim each webhook's name, and its owner could then no longer remove it.
func (in *injection) write(ctx context.Context, client *kube.Client) error {
	return kube.RetryOnConflict(func() error {
		live, err := client.Get(ctx, in.id)
		if live == nil {
			return err
		}
		known.SetCABundles(live, in.wanted)
		live.SetManagedFields(nil)
		return kube.MergePatch(ctx, client, in.id, live)
	})
}

// proveInjections checks the caBundles that rest on the replaced records, here and as last seen elsewhere.
func (p *Proof) proveInjections(ctx context.Context, t Target, inv *install.Snapshot) error {
	all, err := fetchInjections(ctx, t.Client, inv, func(record *install.Record) bool { return slices.Contains(p.claim.Replaced, record) })
	for _, in := range all {
		if in.hidden {
			p.Warnings.Add(in.warnings()...)
		}
		if fault := in.fault(); fault != "" {
			err = errors.Join(err, problem.Refuse(in.id.String()+" "+fault+", which lacks a root that it is about to need", "run", advice.Apply()))
		}
		p.Seen[in.id.String()] = in.observation()
		for _, other := range t.Others {
			if other.Seen[in.id.String()].Holds != in.observation().Holds {
				p.Elsewhere = errors.Join(p.Elsewhere, problem.Refuse(fmt.Sprintf("cluster %s was not seen with the current caBundle of %s", other, in.id),
					fmt.Sprintf(forgetHint, other.ID)+" otherwise deliver to it first:", advice.InOtherCluster(advice.Apply())))
			}
		}
	}
	return err
}

package assess

import (
	"slices"
	"time"

	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/internal/lists"
	"github.com/credmint/credmint/internal/pki"
)

// Plan is a step that is about to be taken.
type Plan struct {
	// After is the install as the step leaves it. It may be a preview.
	After *install.Snapshot
	// Ends names the credentials whose earlier values stop working, whatever their peers trust: an API key that is revoked.
	Ends []install.ID
	// Successors names those that must be delivered, as they take the place of what is pruned.
	Successors []install.ID
}

// Step has one rule: whatever works now must work afterwards. It judges by every content that each holder may have loaded.
func Step(saved *install.Snapshot, plan Plan, observed Observed, now time.Time) Breaks {
	s := newStep(saved, plan.After, observed, now)
	var breaks Breaks
	if shifts := s.shifts(); len(shifts) > 0 {
		loaded := s.loaded()
		breaks = slices.Concat(refusedCertificates(shifts, loaded, now), lockedOutPeers(shifts, loaded, now), s.hiddenCABundles(shifts))
	}
	breaks = append(breaks, s.behind(install.SecretsOf(saved.Records.Named(plan.Ends)), Reloading)...)
	breaks = append(breaks, s.behind(plan.takenOver(saved), Reloading)...)
	return append(breaks, s.behind(install.SecretsOf(saved.Records.Named(plan.Successors)), Outdated)...)
}

type step struct {
	saved, after *install.Snapshot
	contents     pki.Contents
	clusters     []Cluster
	grace        time.Duration
	now          time.Time
}

func newStep(saved, after *install.Snapshot, observed Observed, now time.Time) step {
	return step{saved: saved, after: after, contents: pki.ContentsOf(saved.Records), clusters: observed.Clusters, grace: observed.Grace, now: now}
}

// holderIn counts a holder as still reloading during the grace period.
func (s step) holderIn(cluster int, secret install.Secret) (_ Holder, exists bool) {
	h, exists := s.clusters[cluster].holderOf(secret, s.now)
	if until := h.Settled.Add(s.grace); s.grace > 0 && h.Lag == Current && s.now.Before(until) {
		h.Lag, h.Settled = Reloading, until
		if editions := s.contents.Editions(secret.Record.ID); len(editions) > 1 {
			h.Oldest = editions[len(editions)-2].Version
		}
	}
	return h, exists
}

// shifts lists the Secrets and caBundles that present or trust something else after the step.
func (s step) shifts() []shift {
	return s.shiftsOf(func(record *install.Record) bool { return s.saved.Records[record.ID].Version() != record.Version() })
}

// shiftsOf compares only the matching records.
func (s step) shiftsOf(mayDiffer func(*install.Record) bool) (all []shift) {
	planned := pki.ContentsOf(s.after.Records)
	compared := s.after.Records.Where(func(record *install.Record) bool {
		before := s.saved.Records[record.ID]
		return before != nil && (hasSecret(before) && mayDiffer(record) || signs(before))
	})
	for _, record := range compared {
		from, to := s.contents.Wanted(record.ID), planned.Wanted(record.ID)
		if !hasSecret(s.saved.Records[record.ID]) {
			from.Acceptance, to.Acceptance = install.Acceptance{}, install.Acceptance{}
		}
		if !from.LooksLike(to) {
			all = append(all, shift{credential: record.ID, from: from, to: to})
		}
	}
	for _, patch := range s.saved.Catalog.CABundlePatches() {
		if from, to := s.trustOf(patch); !patch.Orphaned && !from.Equal(to) {
			all = append(all, shift{
				credential: s.sourceOf(patch), caBundle: s.scopeOf(patch),
				from: install.Edition{Acceptance: from}, to: install.Edition{Acceptance: to},
			})
		}
	}
	return all
}

func hasSecret(record *install.Record) bool { return record.Generation > 0 && len(record.Copies) > 0 }

// signs is true of a CA that an Issuer signs with. It counts even with no Secret, for the certificates that it has yet to sign.
func signs(record *install.Record) bool { return record.HasCertificate() && record.TLS.Request.Signs }

// trustOf returns what a saved patch trusts, before and after. One that the step points at another certificate keeps its old CAs in the cluster.
func (s step) trustOf(patch install.Object) (from, to install.Acceptance) {
	return pki.AcceptanceOf(pki.CABundle(s.saved.Records, patch)), pki.AcceptanceOf(pki.CABundle(s.after.Records, patch))
}

func (s step) sourceOf(patch install.Object) install.ID { return pki.SourceOf(s.saved.Records, patch) }

func (s step) scopeOf(patch install.Object) *scope {
	if source := s.saved.Records[s.sourceOf(patch)]; source != nil && source.Kind == install.KindCA {
		return &scope{}
	}
	return &scope{s.sourceOf(patch)}
}

// loaded lists every content that a holder may have loaded.
func (s step) loaded() []held { return slices.Concat(s.secrets(), s.caBundles()) }

// secrets lists what the holders of each Secret that stays should have, and what else they may have.
func (s step) secrets() (all []held) {
	for _, secret := range delivered(s.saved) {
		record, editions := secret.Record, s.contents.Editions(secret.Record.ID)
		if len(editions) == 0 || !s.stays(secret) {
			continue
		}
		last := len(editions) - 1
		all = append(all, held{Edition: editions[last], holder: Holder{Object: secret.ID(), Credential: record.ID}})
		for i := range s.clusters {
			h, exists := s.holderIn(i, secret)
			since := record.EditionsSince(editions, h.Oldest)
			for _, earlier := range since[:len(since)-1] {
				if exists && !earlier.LooksLike(editions[last]) {
					all = append(all, held{Edition: earlier, holder: h, cluster: &s.clusters[i]})
				}
			}
		}
	}
	return all
}

// stays is false of a Secret that the step prunes. The prune makes sure that nothing uses it.
func (s step) stays(secret install.Secret) bool {
	after := s.after.Records[secret.Record.ID]
	return after != nil && (!secret.Orphaned || slices.ContainsFunc(after.Copies, func(c install.Copy) bool { return c.Namespace == secret.Namespace }))
}

// caBundles leaves out those that the step changes: each is written before the Secrets, and the API server reads it at once.
func (s step) caBundles() (all []held) {
	for _, patch := range s.saved.Catalog.CABundlePatches() {
		from, to := s.trustOf(patch)
		if len(from.Roots) == 0 || !from.Equal(to) {
			continue
		}
		source, scope := s.sourceOf(patch), s.scopeOf(patch)
		if !patch.Orphaned {
			all = append(all, held{Edition: install.Edition{Acceptance: from}, holder: Holder{Object: patch.ID(), Credential: source}, caBundle: scope})
		}
		for i := range s.clusters {
			h, exists := s.clusters[i].caBundleOf(s.saved.Records, patch)
			isBehind := exists && h.Lag != Current && h.Lag != Missing
			if isBehind && s.saved.Records[source] != nil {
				// Nothing records what it had, so it is taken to trust only the root that its server uses.
				inUse := s.contents.Wanted(source).Chain
				least := install.Acceptance{Roots: lists.Filter(from.Roots, func(root install.Root) bool { return slices.Contains(inUse, root.ID) })}
				all = append(all, held{Edition: install.Edition{Acceptance: least}, holder: h, cluster: &s.clusters[i], caBundle: scope})
			}
		}
	}
	return all
}

// hiddenCABundles returns a break for each caBundle that the step must change, and that the user may not read.
func (s step) hiddenCABundles(shifts []shift) (breaks Breaks) {
	changed := map[install.ID]bool{}
	for _, sh := range shifts {
		if sh.caBundle != nil {
			changed[sh.credential] = true
		}
	}
	for _, patch := range s.saved.Catalog.CABundlePatches() {
		for i, c := range s.clusters {
			if h := c.Live[patch.ID()]; h.Lag == Unchecked && changed[s.sourceOf(patch)] {
				breaks = append(breaks, Break{Holder: h, cluster: &s.clusters[i]})
			}
		}
	}
	return breaks
}

// behind lists the holders of these Secrets that lag by this much or more.
func (s step) behind(secrets []install.Secret, least Lag) (breaks Breaks) {
	for _, secret := range secrets {
		for i := range s.clusters {
			if h, exists := s.holderIn(i, secret); exists && h.Lag >= least && s.stays(secret) {
				breaks = append(breaks, Break{Holder: h, cluster: &s.clusters[i]})
			}
		}
	}
	return breaks
}

// Delivery is [Step] for a cluster that may have missed a step: it lists the holders there that the arrival of these Secrets would break.
func Delivery(inv *install.Snapshot, c Cluster, arriving map[install.ObjectID]bool, now time.Time) Breaks {
	s := newStep(inv, inv, Observed{Clusters: []Cluster{c}}, now)
	var shifts []shift
	for _, secret := range delivered(inv) {
		if h := c.Live[secret.ID()]; arriving[secret.ID()] && h.Holds != "" {
			editions := s.contents.Editions(secret.Record.ID)
			since := secret.Record.EditionsSince(editions, h.Holds)
			if len(since) > 1 && since[0].Version == h.Holds {
				shifts = append(shifts, shift{credential: secret.Record.ID, from: since[0], to: since[len(since)-1]})
			}
		}
	}
	if !slices.ContainsFunc(shifts, func(sh shift) bool { return !sh.from.LooksLike(sh.to) }) {
		return nil
	}
	// Only earlier contents count. The wanted ones were judged when the state took the step.
	loaded := lists.Filter(s.secrets(), func(h held) bool {
		outlastsDelivery := h.holder.IsRead || !arriving[h.holder.Object]
		return h.cluster != nil && h.holder.Lag != Missing && outlastsDelivery
	})
	return slices.Concat(refusedCertificates(shifts, loaded, now), lockedOutPeers(shifts, loaded, now))
}

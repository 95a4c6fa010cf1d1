package assess

import (
	"slices"
	"time"

	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/internal/lists"
	"github.com/credmint/credmint/internal/pki"
	"github.com/credmint/credmint/internal/problem"
	"github.com/credmint/credmint/internal/problem/advice"
	"github.com/credmint/credmint/internal/reconcile"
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

// Break is a holder that works now, and may not after a step.
type Break struct {
	Holder
	// cluster is nil if the holder would fail even with the content that the state wants it to have.
	cluster *Cluster
	// causes names the credentials whose change does it. lostRoot is set if they stop accepting the holder, and empty if it would refuse them.
	causes   []install.ID
	lostRoot string
}

// Breaks is all that a step would break.
type Breaks []Break

// Step has one rule: whatever works now must work afterwards. It judges by every content that each holder may have loaded.
func Step(saved *install.Snapshot, plan Plan, observed Observed, now time.Time) Breaks {
	s := newStep(saved, plan.After, observed, now)
	var breaks Breaks
	if shifts := s.shifts(); len(shifts) > 0 {
		loaded := slices.Concat(s.secrets(), s.caBundles())
		breaks = slices.Concat(refusedCertificates(shifts, loaded, now), lockedOutPeers(shifts, loaded, now), s.hiddenCABundles(shifts))
	}
	breaks = append(breaks, s.behind(install.SecretsOf(saved.Records.Named(plan.Ends)), Reloading)...)
	breaks = append(breaks, s.behind(s.takenOver(plan.Ends), Reloading)...)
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
	for _, record := range s.after.Records.Where(func(record *install.Record) bool {
		before := s.saved.Records[record.ID]
		return before != nil && (hasSecret(before) && mayDiffer(record) || signs(before))
	}) {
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
			all = append(all, shift{s.sourceOf(patch), install.Edition{Acceptance: from}, install.Edition{Acceptance: to}, s.scopeOf(patch)})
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
			if h, exists := s.clusters[i].caBundleOf(s.saved.Records, patch); exists && h.Lag != Current && h.Lag != Missing && s.saved.Records[source] != nil {
				inUse := s.contents.Wanted(source).Chain
				least := install.Acceptance{Roots: lists.Filter(from.Roots, func(root install.Root) bool { return slices.Contains(inUse, root.ID) })}
				all = append(all, held{Edition: install.Edition{Acceptance: least}, holder: h, cluster: &s.clusters[i], caBundle: scope})
			}
		}
	}
	return all
}

// hiddenCABundles lists those that the step must change, and that the user may not read.
func (s step) hiddenCABundles(shifts []shift) (breaks Breaks) {
	for _, patch := range s.saved.Catalog.CABundlePatches() {
		changes := slices.ContainsFunc(shifts, func(sh shift) bool { return sh.caBundle != nil && sh.credential == s.sourceOf(patch) })
		for i, c := range s.clusters {
			if h := c.Live[patch.ID()]; changes && h.Lag == Unchecked {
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

// takenOver lists the Secrets that hold another request's value until they are delivered, if the step may end that value.
func (s step) takenOver(ends []install.ID) []install.Secret {
	return reconcile.TakenOverFrom(s.saved, s.saved.Records.Where(func(giver *install.Record) bool {
		after := s.after.Records[giver.ID]
		changes := after == nil || after.Version() != giver.Version() || len(after.Copies) != len(giver.Copies)
		return len(giver.TakenOverIn) > 0 && (changes || slices.Contains(ends, giver.ID))
	}))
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
	// What the state wants of each holder was judged when it took the step.
	loaded := lists.Filter(s.secrets(), func(h held) bool {
		return h.cluster != nil && h.holder.Lag != Missing && (h.holder.IsRead || !arriving[h.holder.Object])
	})
	return slices.Concat(refusedCertificates(shifts, loaded, now), lockedOutPeers(shifts, loaded, now))
}

// Credentials holds those whose holders would break.
func (b Breaks) Credentials() map[install.ID]bool {
	return lists.Set(lists.Map(b, func(one Break) install.ID { return one.Credential }))
}

// Hold adds to a hold what would avoid these breaks, and reports whether that is anything new.
// Certificates are staged first, since a staged one keeps its old root by itself.
func (b Breaks) Hold(hold *pki.Hold) (grew bool) {
	if hold.Staged == nil {
		*hold = pki.Hold{Staged: map[install.ID]bool{}, Roots: map[install.ID][]string{}}
	}
	// The breaks of one group share their causes.
	type group struct {
		first *install.ID
		root  string
	}
	done := map[group]bool{}
	each := func(losesRoot bool, add func(id install.ID, root string)) {
		for _, one := range b {
			if len(one.causes) == 0 || losesRoot != (one.lostRoot != "") || done[group{&one.causes[0], one.lostRoot}] {
				continue
			}
			done[group{&one.causes[0], one.lostRoot}] = true
			for _, id := range one.causes {
				add(id, one.lostRoot)
			}
		}
	}
	each(false, func(id install.ID, _ string) {
		grew = grew || !hold.Staged[id]
		hold.Staged[id] = true
	})
	if grew {
		return true
	}
	each(true, func(id install.ID, root string) {
		if !slices.Contains(hold.Roots[id], root) {
			hold.Roots[id] = append(hold.Roots[id], root)
			grew = true
		}
	})
	return grew
}

// CheckTakeovers refuses to end a value that a Secret must keep, as the request which has taken it over has nothing yet.
func CheckTakeovers(saved *install.Snapshot, plan Plan) error {
	for _, secret := range (step{saved: saved, after: plan.After}).takenOver(plan.Ends) {
		if !secret.Ready() && !secret.Orphaned {
			return problem.Refuse("Secret "+secret.Ref().String()+" has no new key yet, and still holds what an earlier request gave it",
				"before you try again, get this to succeed and deliver its Secrets:", advice.Mint())
		}
	}
	return nil
}

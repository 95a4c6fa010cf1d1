package mint

import (
	"bytes"
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/credmint/credmint/internal/delivery"
	"github.com/credmint/credmint/internal/input/requests"
	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/internal/lists"
	"github.com/credmint/credmint/internal/pki"
)

// adopts reports whether a mint is to take over what its cluster has.
func (in Input) adopts(s *session) bool { return in.Adopt && !in.CloudOnly && s.Cluster != nil }

// mayAdopt refuses a credential that another cluster may have been given, since that cluster would lose its value.
func (s *session) mayAdopt(id install.ID) bool {
	return s.saved.Records[id] == nil || len(s.clusters.others()) == 0
}

// findValues reads the cluster's generated values and keystore passwords. It passes over those that the user has since asked to replace.
func findValues(ctx context.Context, s *session, set *requests.Set) (map[install.ID]map[string][]byte, error) {
	target, err := s.clusters.reach(ctx)
	if err != nil {
		return nil, err
	}
	var secrets []install.Secret
	for _, r := range set.Sorted() {
		if len(r.Generators)+len(r.PasswordEntries) > 0 && s.mayAdopt(r.ID) {
			secrets = append(secrets, ownSecret(cmp.Or(s.saved.Records[r.ID], &install.Record{ID: r.ID})))
		}
	}
	found, err := delivery.Find(ctx, target.Client, &s.saved.Snapshot, secrets)
	values := map[install.ID]map[string][]byte{}
	for _, f := range found {
		isForeign := f.Mark.Install != s.saved.Install.ID
		keepsValues := f.Record.Generators != nil && !f.Record.MayReplaceValues(f.Mark.Generation)
		if isForeign || keepsValues {
			values[f.Record.ID] = f.Entries
		}
	}
	return values, err
}

func ownSecret(record *install.Record) install.Secret {
	return install.Secret{Record: record, Copy: install.Copy{Namespace: record.ID.Namespace}}
}

// adopt gives the wanted records the keys and certificates of the cluster's Secrets, and lets delivery overwrite those Secrets.
func (p *plan) adopt(ctx context.Context, s *session, w *wanted, intent *pki.Intent) error {
	inv := w.inventory.Clone()
	foreign, found, err := findForeign(ctx, s, inv)
	if err != nil {
		return err
	}
	adoption := pki.Adopt(inv.Records, found, s.now)
	adoption.AddTo(intent, inv.Records)
	for _, f := range foreign {
		if own := f.Record.CopyIn(f.Namespace); own != nil && mayOverwrite(inv.Records, f, adoption, s.now) {
			own.Adopted = append(slices.Clip(own.Adopted), f.UID)
		}
		if former := f.Mark.Install; former != "" {
			inv.Install.Predecessors = lists.Distinct(append(slices.Clip(inv.Install.Predecessors), former))
		}
		if f.Record.Placement.Withheld && adoption.Taken[f.Record.ID] {
			p.spareKeys = append(p.spareKeys, f.Ref())
		}
	}
	w.inventory = inv
	p.edits = slices.Concat(adoption.Changes, p.edits)
	if !s.Force {
		w.problems.Add(adoption.Problems...)
	}
	return nil
}

// findForeign lists the requested Secrets that someone else has put in the cluster, and what may be adopted from them.
func findForeign(ctx context.Context, s *session, inv *install.Inventory) (foreign []delivery.Found, found pki.Found, _ error) {
	records := inv.Records.Where(func(record *install.Record) bool { return !record.Orphaned })
	withheld := lists.Filter(records, func(record *install.Record) bool { return record.Placement.Withheld })
	all, err := delivery.Find(ctx, s.clusters.client, &inv.Snapshot, slices.Concat(install.SecretsOf(records), lists.Map(withheld, ownSecret)))
	if err != nil {
		return nil, found, err
	}
	found = pki.Found{Secrets: map[install.ID]map[string][]byte{}, KeepsOwnCAs: len(s.saved.History.Clusters()) > 0}
	for _, f := range all {
		if f.Mark.Install == inv.Install.ID {
			found.KeepsOwnCAs = true
		} else if !slices.Contains(f.Adopted, f.UID) {
			foreign = append(foreign, f)
		}
	}
	for _, f := range foreign {
		// A Bundle has no original, so its first copy stands for one.
		isSource := f.IsOriginal() || f.Record.IsBundle() && found.Secrets[f.Record.ID] == nil
		if isSource && s.mayAdopt(f.Record.ID) {
			found.Secrets[f.Record.ID] = f.Entries
		}
	}
	found.CAs, err = delivery.FindCAs(ctx, s.clusters.client, &inv.Snapshot)
	return foreign, found, err
}

// mayOverwrite reports whether the install now has what a foreign Secret holds, or is meant to replace that.
func mayOverwrite(records install.Records, f delivery.Found, adoption pki.Adoption, now time.Time) bool {
	record := f.Record
	switch {
	case record.IsTLSOrTrust():
		return adoption.Taken[record.ID] || pki.IsCompatible(records, record, f.Entries, now)
	case record.IBM != nil && !record.IBM.Passthrough:
		return false // Its service ID shows whose it is.
	case record.Kind == install.KindGenerated:
		return true // Delivery refuses to replace another value.
	case f.Mark.Install != "" && record.Kind != install.KindPassword:
		return true // A lost state wrote it from the input.
	}
	for entry, value := range record.Private.Data {
		if live := f.Entries[entry]; live != nil && !bytes.Equal(live, value) {
			return false
		}
	}
	return true
}

package mint

import (
	"bytes"
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/credmint/credmint/internal/delivery"
	"github.com/credmint/credmint/internal/input/requests"
	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/internal/lists"
	"github.com/credmint/credmint/internal/pki"
	"github.com/credmint/credmint/internal/problem/advice"
	"github.com/credmint/credmint/pkg/manifests"
)

// adopts reports whether a mint is to take over what its cluster has.
func (in Input) adopts(s *session) bool { return in.Adopt && !in.CloudOnly && s.Cluster != nil }

// mayAdopt is false of a credential that another cluster has been given, since that one would lose its value.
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
		if f.Mark.Install != s.saved.Install.ID || f.Record.Generators != nil && !f.Record.MayReplaceValues(f.Mark.Generation) {
			values[f.Record.ID] = f.Entries
		}
	}
	return values, err
}

func ownSecret(record *install.Record) install.Secret {
	return install.Secret{Record: record, Copy: install.Copy{Namespace: record.ID.Namespace}}
}

// adopt gives the wanted records the keys and certificates of the cluster's Secrets, and leave to write those.
func (p *plan) adopt(ctx context.Context, s *session, w *wanted, intent *pki.Intent) error {
	inv, client := w.inventory.Clone(), s.clusters.client
	records := inv.Records.Where(func(record *install.Record) bool { return !record.Orphaned })
	withheld := lists.Filter(records, func(record *install.Record) bool { return record.Placement.Withheld })
	all, err := delivery.Find(ctx, client, &inv.Snapshot, slices.Concat(install.SecretsOf(records), lists.Map(withheld, ownSecret)))
	if err != nil {
		return err
	}
	found := pki.Found{Secrets: map[install.ID]map[string][]byte{}, KeepsOwnCAs: len(s.saved.History.Clusters()) > 0}
	if found.CAs, err = delivery.FindCAs(ctx, client, &inv.Snapshot); err != nil {
		return err
	}
	foreign := lists.Filter(all, func(f delivery.Found) bool {
		return f.Mark.Install != inv.Install.ID && !slices.Contains(f.Adopted, f.UID)
	})
	found.KeepsOwnCAs = found.KeepsOwnCAs || slices.ContainsFunc(all, func(f delivery.Found) bool { return f.Mark.Install == inv.Install.ID })
	for _, f := range foreign {
		isFirst := f.IsOriginal() || f.Record.IsBundle() && found.Secrets[f.Record.ID] == nil
		if isFirst && s.mayAdopt(f.Record.ID) {
			found.Secrets[f.Record.ID] = f.Entries
		}
	}
	adoption := pki.Adopt(inv.Records, found, s.now)
	adoption.Follow(inv.Records, intent)
	for _, f := range foreign {
		if own := f.Record.CopyIn(f.Namespace); own != nil && isAdopted(inv.Records, f, adoption, s.now) {
			own.Adopted = append(slices.Clip(own.Adopted), f.UID)
		}
		if former := f.Mark.Install; former != "" {
			inv.Install.Predecessors = lists.Distinct(append(slices.Clip(inv.Install.Predecessors), former))
		}
	}
	w.inventory, p.edits = inv, slices.Concat(adoption.Changes, p.edits)
	if !s.Force {
		w.problems.Add(adoption.Problems...)
	}
	p.spareKeys = lists.Map(lists.Filter(foreign, func(f delivery.Found) bool { return f.Record.Placement.Withheld && adoption.Taken[f.Record.ID] }), delivery.Found.Ref)
	return nil
}

// isAdopted reports whether the install now has what a Secret in the cluster holds, or is meant to replace that.
func isAdopted(records install.Records, f delivery.Found, adoption pki.Adoption, now time.Time) bool {
	record := f.Record
	switch {
	case record.IsTLSOrTrust():
		return adoption.Taken[record.ID] || pki.Fits(records, record, f.Entries, now)
	case record.IBM != nil && !record.IBM.Passthrough:
		return false // Its service ID shows whose it is.
	case record.Kind == install.KindGenerated:
		return true // Delivery refuses to replace another value.
	}
	return f.Mark.Install != "" && record.Kind != install.KindPassword || !slices.ContainsFunc(slices.Collect(maps.Keys(record.Private.Data)), func(entry string) bool {
		return f.Entries[entry] != nil && !bytes.Equal(f.Entries[entry], record.Private.Data[entry])
	})
}

// adviseOfSpareKeys names the CAs and ACME accounts whose keys were adopted, and are still in the cluster.
func (r nextSteps) adviseOfSpareKeys(secrets []manifests.Ref) {
	for _, secret := range secrets {
		r.advise("The key of "+string(r.latest.Records[install.IDOf(secret)].Kind)+" "+secret.String()+" is still in the cluster. Once the state is safe and cert-manager has let go, delete it there:",
			advice.Kubectl("delete", "secret", secret.Name, "-n", secret.Namespace))
	}
}

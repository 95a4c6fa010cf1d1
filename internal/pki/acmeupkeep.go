package pki

import (
	"context"
	"crypto"
	"errors"
	"time"

	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/internal/install/change"
	"github.com/credmint/credmint/internal/parallel"
	"github.com/credmint/credmint/internal/pki/acme"
	"github.com/credmint/credmint/internal/problem"
	"github.com/credmint/credmint/internal/problem/words"
	"github.com/credmint/credmint/pkg/ibmcloud"
	"github.com/credmint/credmint/pkg/manifests"
	"github.com/credmint/credmint/pkg/tls"
)

// isServedBy reports whether a record requests its certificate from the run's ACME server.
func isServedBy(client *acme.Client, record *install.Record) bool {
	return record.TLS != nil && client.Server != "" && record.TLS.Request.Signer.ACME == client.Server
}

// AskRenewalTimes returns the inventory with the renewal times that the ACME server gives now.
// If the server gives none, a certificate is due by its own dates.
func AskRenewalTimes(ctx context.Context, client *acme.Client, from *install.Inventory, now time.Time) (_ *install.Inventory, edits change.List, warnings manifests.Problems) {
	type answer struct {
		id  install.ID
		at  time.Time
		err error
	}
	asked := from.Records.Where(func(record *install.Record) bool {
		if !isServedBy(client, record) || !record.HasCertificate() {
			return false
		}
		current := record.TLS.Current
		return current.Signer.ACME == client.Server && now.Before(current.Certificates.Expiry())
	})
	answers, _ := parallel.Collect(ctx, asked, acme.AtOnce, func(record *install.Record) ([]answer, error) {
		at, err := client.RenewalTime(ctx, from.Records[record.TLS.Request.ACME.Account], record.TLS.Current.Certificates[0])
		return []answer{{record.ID, at, err}}, nil
	})
	inv := from
	for _, a := range answers {
		switch {
		case a.err != nil:
			warnings.Add(problem.New("the ACME server gave no renewal information, so the saved due dates stand: "+a.err.Error(), ""))
		case !a.at.Equal(from.Records[a.id].TLS.Current.RenewAt):
			if inv == from {
				inv = from.Clone()
			}
			editVersion(inv.Records[a.id], install.Current).RenewAt = a.at
			edits = append(edits, change.ToObject(install.SecretID(a.id.Ref()), change.Update, "its ACME server has moved its renewal"))
		}
	}
	return inv, edits, warnings
}

// FinishACME is the last step of a run. It removes the TXT records and orders that are left, and revokes the leaked certificates that are out of use.
func FinishACME(client *acme.Client, planned install.Records) change.Step {
	var changes change.List
	for _, record := range planned.Where(func(record *install.Record) bool {
		return isServedBy(client, record) && len(record.TLS.ACME.Leaked) > 0
	}) {
		changes = append(changes, change.To(record, change.Revoke, "revokes "+words.Count(len(record.TLS.ACME.Leaked), "certificate")+" at the ACME server"))
	}
	revoke := change.Step{Changes: changes, Apply: func(ctx context.Context, journal *change.Journal) error {
		return parallel.All(ctx, changes, acme.AtOnce, func(c change.Change) error {
			record := journal.Inventory.Records[c.Credential]
			err := revokeLeaked(ctx, client, journal, record)
			return journal.Record(c, errors.Join(err, journal.Save(record)))
		})
	}}
	tidy := change.Step{Apply: func(ctx context.Context, journal *change.Journal) error {
		for _, record := range journal.Inventory.Records.Where(hasLeftovers) {
			if t := record.TLS; !t.ACME.Order.IsFor(t.Requested()) {
				acme.Forget(record)
			}
			journal.Warnings.Add(problem.ListOf(client.RemoveRecords(ctx, journal.Inventory.Records, record, journal.Now))...)
			if err := journal.Save(record); err != nil {
				return err
			}
		}
		return nil
	}}
	return change.InOrder(revoke.Optional(), tidy)
}

func hasLeftovers(record *install.Record) bool {
	t := record.TLS
	return t != nil && (len(t.ACME.TXT) > 0 || t.ACME.Order != nil && !t.ACME.Order.IsFor(t.Requested()))
}

// revokeLeaked revokes a record's leaked certificates, and keeps on its list those that are still to be revoked.
// It leaves the one in use alone, since clients would refuse it and there is no other.
func revokeLeaked(ctx context.Context, client *acme.Client, journal *change.Journal, record *install.Record) (failures error) {
	t := record.TLS
	leakedKey, _ := tls.ParseKey(record.Private.LeakedKey)
	var left tls.Certificates
	for _, c := range t.ACME.Leaked {
		if c.Equal(t.Current.Certificates[0]) {
			left = append(left, c)
			continue
		}
		if !c.NotAfter.After(journal.Now) {
			continue
		}
		var key crypto.Signer
		if leakedKey != nil && tls.Matches(leakedKey, c) {
			key = leakedKey
		}
		if err := client.Revoke(ctx, journal.Inventory.Records[t.Request.ACME.Account], c, key); err != nil {
			left = append(left, c)
			failures = errors.Join(failures, problem.Refuse(record.ID.String()+": the ACME server did not revoke serial "+install.Serial(c)+": "+err.Error(),
				"each later run with --acme-server tries again"))
		}
	}
	t.ACME.Leaked = left
	if len(left) == 0 {
		record.Private.LeakedKey = ""
	}
	return failures
}

// DNSInstances lists those of IBM Cloud Internet Services in which the requested certificates need TXT records.
func DNSInstances(records install.Records) (instances []ibmcloud.Instance) {
	for _, record := range records.Where(func(record *install.Record) bool {
		return record.TLS != nil && record.TLS.Request.ACME != nil && !record.Orphaned
	}) {
		for _, solver := range solversOf(record.TLS) {
			instances = append(instances, solver.CIS...)
		}
	}
	return instances
}

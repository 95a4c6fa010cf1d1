package mint

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/credmint/credmint/internal/advice"
	"github.com/credmint/credmint/internal/change"
	"github.com/credmint/credmint/internal/delivery"
	"github.com/credmint/credmint/internal/iam"
	"github.com/credmint/credmint/internal/inventory"
	"github.com/credmint/credmint/internal/output"
	"github.com/credmint/credmint/internal/pki"
	"github.com/credmint/credmint/internal/problem"
	"github.com/credmint/credmint/internal/words"
	"github.com/credmint/credmint/pkg/manifests"
	"github.com/credmint/credmint/pkg/state"
)

// RevokeCredentials answers a leak. It replaces these credentials, delivers only their Secrets, and at once
// deletes every earlier API key that credmint made or inherited. It asks for no proof, so pods may break.
func RevokeCredentials(ctx context.Context, o Options, secrets ...manifests.Ref) (*Report, error) {
	c := command{line: commandLine{"revoke"}.withEach("", secrets), access: state.Write, guards: ofWriters, problems: o.checkDelivery()}
	if len(secrets) == 0 {
		c.problems.Add(problem.New("revoke needs the Secret that has leaked, as NS/NAME", "the Secrets are listed by", advice.Status()))
	}
	return c.run(o, func(r *run) error {
		if err := cmp.Or(r.checkRecipients(), checkLeaked(r.saved.Records, secrets, r.certificateIntent().Vault).Err(), checkNotOutdated(r.saved)); err != nil {
			return err
		}
		v := &revocation{run: r, named: inventory.Distinct(r.saved.Records.Named(secrets))}
		p, err := v.plan(ctx)
		if err != nil {
			r.warn("nothing was revoked, so the leaked value still works", "if a cluster is in the way, revoke without --kubeconfig, and deliver afterwards")
			return err
		}
		v.warnOfWhatBreaks()
		err = r.carryOut(ctx, p)
		v.warnOfUnreplaced()
		r.nextSteps().adviseOfCSRs()
		return err
	})
}

func checkLeaked(records inventory.Records, secrets []manifests.Ref, vault pki.VaultAccess) manifests.Problems {
	problems := checkNamed(records, Rotation{Only: secrets})
	for _, secret := range secrets {
		if record := records[secret]; record != nil && record.TLS != nil && !isRenamedCA(record) {
			problems.Add(pki.CheckRevocable(records, record, vault)...)
		}
	}
	return problems
}

// revocation is the plans of one run of revoke.
type revocation struct {
	*run
	named []*state.Record
	// delivered names the Secrets that must reach every cluster.
	delivered []manifests.Ref
	keys      iam.Refresh
	update    *update
}

func (r *revocation) plan(ctx context.Context) (_ plan, err error) {
	contents, err := r.readOutput(ctx, output.ByGeneration, r.saved, false)
	if err != nil {
		return plan{}, err
	}
	r.update = &update{run: r.run, kind: state.UnfinishedRun, inventory: r.saved}
	delivered, err := r.planCertificates()
	if err != nil {
		return plan{}, err
	}
	keys := inventory.Refs(inventory.Filter(r.named, iam.HasKey))
	r.keys, r.update.inventory, err = iam.NewRevocation(ctx, r.iam, r.update.inventory, iam.Intent{Secrets: keys, Offline: r.DryRun, Now: r.now})
	if r.warnings.Add(r.keys.Warnings...); err != nil {
		return plan{}, err
	}
	r.update.keys = r.keys.Plan
	options := r.deliveryOptions()
	r.delivered = slices.Compact(slices.SortedFunc(slices.Values(slices.Concat(keys, delivered)), manifests.Ref.Compare))
	options.Only, options.NamesEveryPod = isAmong(r.delivered), true
	p, err := r.update.planOutput(ctx, contents, options)
	p.changes, p.destroys, p.apply = append(p.changes, r.keys.Revocations()...), true, r.apply
	return p, err
}

// planCertificates returns the Secrets that the new certificates change. A fault in the PKI holds up no API key.
func (r *revocation) planCertificates() (secrets []manifests.Ref, _ error) {
	leaked := inventory.Filter(r.named, func(record *state.Record) bool { return record.TLS != nil })
	if len(leaked) == 0 {
		return nil, nil
	}
	var problems manifests.Problems
	intent := r.certificateIntent()
	intent.Renew, intent.Leaked = change.Selection{Only: inventory.Refs(leaked)}, true
	r.update.certificates, r.update.inventory, problems = pki.NewPlan(r.saved, intent)
	secrets = inventory.Refs(pki.Checking(r.saved.Records, leaked))
	r.warnings.Add(r.update.certificates.Warnings...)
	for _, record := range leaked {
		r.warnings.Add(pki.WarnOfLeaked(r.saved.Records, record, r.now)...)
		// A certificate that signs itself is also in the Secrets that trust it.
		if secrets = append(secrets, record.Secret); record.TLS.Current.IsSelfSigned() || len(record.TLS.Former) > 0 {
			secrets = append(secrets, inventory.Refs(pki.Dependents(r.saved.Records, record.Secret))...)
		}
	}
	return secrets, problems.Err()
}

// warnOfWhatBreaks names the clusters that this run does not deliver to.
func (r *revocation) warnOfWhatBreaks() {
	deliver := advice.Apply("--restart")
	for _, record := range r.saved.Records.Named(r.delivered) {
		if !record.Placement.Withheld {
			deliver = deliver.With("--only", record.Secret.String())
		}
	}
	var names []string
	for _, other := range r.clusters().others() {
		names = append(names, other.String())
	}
	var keyNote string
	if slices.ContainsFunc(r.named, func(record *state.Record) bool { return record.IBM != nil }) {
		keyNote = "; pods there lose access within the hour, as their API key is revoked"
	}
	switch {
	case len(names) > 0:
		r.warn("the leaked value stays in cluster "+words.List(names)+keyNote, "deliver to each at once:", advice.InOtherCluster(deliver))
	case r.Cluster == nil:
		r.warn("no cluster is named, so the leaked value stays in any that has it"+keyNote, "deliver at once:", deliver)
	}
}

// warnOfUnreplaced names the certificates that a signer outside has not replaced yet.
func (r *revocation) warnOfUnreplaced() {
	for _, leaked := range r.named {
		if record := r.latest.Records[leaked.Secret]; r.applied && leaked.TLS != nil && record.TLS.Current == leaked.TLS.Current {
			r.warnings.Add(problem.In(record, "its Secret still holds the leaked key, so delivering it does not help yet", "see what it waits for with", advice.Status()))
		}
	}
}

// apply revokes before it restarts, since evictions can take minutes.
func (r *revocation) apply(ctx context.Context, journal *change.Journal) error {
	cloudErr, err := r.update.makeAndWrite(ctx, journal)
	var written delivery.Written
	if err == nil {
		written, err = r.update.cluster.Write(ctx, journal)
	}
	if err != nil {
		return errors.Join(cloudErr, err, problem.Refuse("nothing was revoked, so the earlier keys still work",
			"fix this, and run the same command again; without --kubeconfig it revokes them whatever the cluster has"))
	}
	return errors.Join(cloudErr, r.keys.RevokeEarlier(ctx, r.iam, journal), written.Finish(ctx, journal))
}

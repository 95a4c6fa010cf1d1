package mint

import (
	"context"
	"errors"
	"slices"

	"github.com/credmint/credmint/internal/change"
	"github.com/credmint/credmint/internal/delivery"
	"github.com/credmint/credmint/internal/iam"
	"github.com/credmint/credmint/internal/inventory"
	"github.com/credmint/credmint/internal/output"
	"github.com/credmint/credmint/internal/pki"
	"github.com/credmint/credmint/internal/vault"
	"github.com/credmint/credmint/internal/workloads"
	"github.com/credmint/credmint/pkg/state"
)

// update is the plans of a command that only adds: mint, rotate, and the first half of refresh-keys.
type update struct {
	*run
	kind state.Unfinished
	// isMint is true for the one command that sees every request.
	isMint bool

	// inventory is the one that the last planner returned.
	inventory *inventory.Inventory
	// savedOnly is the changes that need nothing but the saving of that inventory.
	savedOnly    change.List
	certificates pki.Plan
	keys         iam.Plan
	sealing      output.Sealing
	files        output.Plan
	cluster      delivery.Plan
}

// certificateIntent has what every command that signs tells the planner.
func (r *run) certificateIntent() pki.Intent {
	return pki.Intent{Now: r.now, Passphrases: r.Passphrases, Vault: vault.Config(r.Vault).Access()}
}

// finishUpdate carries out the plan of mint, rotate or accept, and says what comes next.
func (r *run) finishUpdate(ctx context.Context, p plan) error {
	r.describeAll(p.inventory)
	if err := r.carryOut(ctx, p); err != nil {
		return err
	}
	r.nextSteps().adviseAfterUpdate()
	return nil
}

// planOutput completes an update with the files and the cluster's objects that its new keys and certificates will change.
// contents is nil for a run that writes no file.
func (u *update) planOutput(ctx context.Context, contents *output.Contents, options delivery.Options) (_ plan, err error) {
	u.rememberSealing(&u.inventory.Install)
	mayEdit, seals := u.certificates.MayEdit(), u.inventory.Install.Sealing != ""
	preview := u.inventory.CloneWhere(func(record *state.Record) bool { return seals || mayEdit(record) })
	u.certificates.Preview(preview)
	u.keys.Preview(preview)
	if contents != nil {
		scope := output.AllFiles
		if u.Stream != nil {
			scope = output.AllButManifests
		}
		if u.sealing, u.files, err = u.planFiles(ctx, contents, preview, scope); err != nil {
			return plan{}, err
		}
	}
	if u.cluster, err = u.clusters().planDelivery(ctx, u.inventory, preview, options); err != nil {
		return plan{}, err
	}
	changes := slices.Concat(u.stateChanges(), u.files.Changes(), u.cluster.Changes())
	for i, c := range changes {
		if c.NewContent && !u.Restart && iam.HasEarlierKeys(preview.Records[c.Ref]) {
			changes[i].ManualRestarts = workloads.ManualRestarts(c.Ref)
		}
	}
	return plan{
		inventory: u.inventory, changes: changes, blocked: u.keys.Blocked(),
		resumes: u.inventory.Install.Unfinished != "", unsealed: len(u.store.Unsealed()),
		apply: u.apply,
	}, nil
}

// planChecked is planOutput for a command that hands out every key, and not only those that it has compared with the account.
func (u *update) planChecked(ctx context.Context, contents *output.Contents) (plan, error) {
	options := u.deliveryOptions()
	options.ExpectsInstall = !u.isMint
	p, err := u.planOutput(ctx, contents, options)
	if err != nil {
		return p, err
	}
	compared, delivered := u.keys.Compared(), u.cluster.Credentials()
	return p, u.checkKeysAreLive(ctx, func(record *state.Record) bool {
		ref := record.Secret
		return !compared[ref] && iam.HasKey(u.inventory.Records[ref]) && (u.Stream != nil || u.files.Credentials[ref] || delivered[ref])
	})
}

func (u *update) stateChanges() change.List {
	return slices.Concat(u.savedOnly, u.certificates.Changes(), u.keys.Changes())
}

func (u *update) apply(ctx context.Context, journal *change.Journal) error {
	cloudErr, err := u.makeAndWrite(ctx, journal)
	if err == nil {
		err = u.cluster.Apply(ctx, journal)
	}
	return errors.Join(cloudErr, err)
}

// makeAndWrite makes the keys and certificates, saves them, and only then writes the manifests.
// With cloudErr alone, IAM or Vault has refused some credentials, and the others are written all the same.
func (u *update) makeAndWrite(ctx context.Context, journal *change.Journal) (cloudErr, err error) {
	install := &journal.Inventory.Install
	hasWork := u.stateChanges().HasWork(change.Credential, change.Object)
	install.Minting = install.Minting || u.isMint && hasWork
	if err := journal.Begin(kindToBegin(hasWork || u.sealing.HasWork() || !u.store.Existed(), u.kind)); err != nil {
		return nil, err
	}

	cloudDone := make(chan error, 1)
	go func() { cloudDone <- u.keys.Apply(ctx, u.iam, journal) }()
	signed, err := u.certificates.Apply(ctx, pki.Signers{State: &pki.StateSigner{Passphrases: u.Passphrases}, Vault: vault.NewSigner(vault.Config(u.Vault))}, journal)
	u.warnings.Add(signed.Warnings...)
	cloudErr, u.attention = errors.Join(<-cloudDone, signed.Refused), signed.Waits || u.certificates.Waits()
	switch {
	case ctx.Err() != nil:
		return nil, context.Cause(ctx)
	case err != nil || journal.Unsaved():
		return nil, errors.Join(cloudErr, err)
	}
	if err := u.sealing.Apply(ctx, journal); err != nil {
		return cloudErr, err
	}
	if err := journal.Commit(ctx); err != nil {
		return cloudErr, err
	}
	journal.Done(u.savedOnly...)
	install.Minting = install.Minting && !u.isMint

	// Whatever reads a stream takes it for the whole set, so a part of one is not written.
	if cloudErr != nil && u.Stream != nil {
		return nil, cloudErr
	}
	if err := u.files.Write(ctx, journal); err != nil {
		return cloudErr, err
	}
	if u.Stream != nil && !u.stateless() {
		if err := output.Stream(u.Stream, journal.Inventory); err != nil {
			return cloudErr, err
		}
	}
	return cloudErr, journal.Finish()
}

package mint

import (
	"context"
	"errors"

	"github.com/credmint/credmint/pkg/state"
)

// plan is the work that a run has checked and may now carry out.
type plan struct {
	kind state.Unfinished
	// certificates has a task for each certificate, issuers before what they sign.
	certificates []*certificateTask
	// cloud is the records to look up in IAM, and keys the tasks that came of it.
	cloud []*state.Record
	keys  []*keyTask
	// saveAll is set when records may have changed that no task saves.
	saveAll bool
	// mints is set when the plan comes of the whole input.
	mints bool
}

// execute carries out a plan, or on a dry run says which files it would write.
func (r *run) execute(ctx context.Context, p *plan) error {
	r.describe()
	if r.DryRun {
		r.report.Changes = r.install.Unfinished != ""
		err := r.previewFiles(ctx)
		r.advise()
		return errors.Join(err, p.blockedKeys())
	}
	cloudErr, err := r.change(ctx, p)
	if err != nil || cloudErr != nil && r.Stream != nil {
		return errors.Join(cloudErr, err)
	}
	// What did work is handed out even when IAM refused the rest.
	if err := r.publish(ctx); err != nil {
		return errors.Join(cloudErr, err)
	}
	if r.Cluster != nil {
		err = r.deliver(ctx, r.deliveries())
	}
	r.describe()
	if cloudErr == nil && err == nil {
		r.advise()
	}
	return errors.Join(cloudErr, err)
}

// change does the work and saves it. After cloudErr alone, memory and disk still agree.
func (r *run) change(ctx context.Context, p *plan) (cloudErr, err error) {
	r.install.Minting = r.install.Minting || p.mints && r.plansChanges()
	if err := r.begin(p.kind); err != nil {
		return nil, err
	}
	r.report.Changes = r.report.Changes || r.plansChanges()
	for _, step := range r.report.Credentials {
		if step.Action.changes() {
			r.total.Add(1)
		}
	}
	cloudDone := make(chan error, 1)
	go func() { cloudDone <- r.changeKeys(ctx, p.keys) }()
	err = r.changeCertificates(ctx, p.certificates)
	cloudErr = <-cloudDone
	switch {
	case ctx.Err() != nil:
		return nil, context.Cause(ctx)
	case err != nil || r.unsaved.Load():
		return nil, errors.Join(cloudErr, err)
	}
	if err := r.saveRest(ctx, p.saveAll || len(r.install.Handovers) > 0); err != nil {
		return cloudErr, err
	}
	if err := r.store.SaveCatalog(); err != nil {
		return cloudErr, err
	}
	if err := r.commitHandovers(); err != nil {
		return cloudErr, err
	}
	// It is saved when the run is marked finished.
	r.install.Minting = r.install.Minting && !p.mints
	return cloudErr, nil
}

// saveRest fills the Secrets that hold only trust, and saves them and, if all is set, every record that no task has saved.
func (r *run) saveRest(ctx context.Context, all bool) error {
	packed := func(record *state.Record) bool { return record.TLS != nil && r.step(record).SecretChanged }
	rest := r.recordsWhere(func(record *state.Record) bool { return record.Trust != nil || all && !packed(record) })
	if err := inParallel(ctx, rest, func(record *state.Record) error {
		if record.Trust != nil {
			r.fillTrust(record)
		}
		return r.save(record)
	}); err != nil {
		return err
	}
	return r.store.Sync()
}

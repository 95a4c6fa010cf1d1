package mint

import (
	"slices"

	"github.com/credmint/credmint/pkg/manifests"
	"github.com/credmint/credmint/pkg/state"
)

// begin is the first write of a run. It saves the install's ID before anything
// is made, and notes that the manifests will lag until the run ends.
func (r *run) begin(kind state.Unfinished) error {
	if err := r.store.Begin(); err != nil {
		return err
	}
	if r.plansChanges() || !r.store.Existed() {
		r.install.Generation, r.install.Unfinished = r.generation, kind
	}
	resealed, err := r.store.Reseal()
	if resealed > 0 {
		r.report.Changes = true
		r.warn("encrypted "+count(resealed, "record")+" for this run's recipients",
			"a copy of the state made before now is as readable as it was")
	}
	if err != nil {
		return err
	}
	return r.store.SaveInstall()
}

// checkFinished stops a step that relies on the last run's Secrets having been handed out.
func (r *run) checkFinished(own state.Unfinished) error {
	if unfinished := r.install.Unfinished; unfinished != "" && unfinished != own {
		return errCutShort
	}
	return nil
}

var errCutShort = refusal("the last run was cut short, so the cluster cannot have all of its Secrets",
	"run the same command again, then deliver the Secrets")

// mintCutShort is what to say while Install.Minting is set.
var mintCutShort = manifests.Problem{
	Message: "the last mint was cut short, so some of its requests may be missing from the state",
	Hint:    "run that mint again",
}

func (r *run) save(record *state.Record) error { return r.saved(r.store.Save(record)) }

// saveDurably is for an intent, which must outlive a power cut before IAM hears of it.
func (r *run) saveDurably(record *state.Record) error {
	if err := r.save(record); err != nil {
		return err
	}
	return r.saved(r.store.Sync())
}

func (r *run) saved(err error) error {
	if err != nil {
		r.unsaved.Store(true)
	}
	return err
}

// beginHandover notes, for begin to save, how to undo a handover. A run that was cut short may have done so already.
func (r *run) beginHandover(giver *state.Record, c state.Copy) {
	if h := (state.Handover{From: giver.Secret, Copy: c}); !slices.Contains(r.install.Handovers, h) {
		r.install.Handovers = append(r.install.Handovers, h)
	}
	if !slices.Contains(giver.Yielded, c.Namespace) {
		giver.Yielded = append(giver.Yielded, c.Namespace)
	}
}

// commitHandovers must follow the saving of every record, and come before any Secret is handed out.
func (r *run) commitHandovers() error {
	if len(r.install.Handovers) == 0 {
		return nil
	}
	r.install.Handovers = nil
	return r.store.SaveInstall()
}

func (r *run) markFinished() error {
	r.install.Unfinished = ""
	return r.store.SaveInstall()
}

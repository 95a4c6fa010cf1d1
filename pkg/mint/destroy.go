package mint

import (
	"context"
	"slices"

	"github.com/credmint/credmint/internal/change"
	"github.com/credmint/credmint/internal/iam"
	"github.com/credmint/credmint/internal/inventory"
	"github.com/credmint/credmint/internal/output"
	"github.com/credmint/credmint/internal/pki"
	"github.com/credmint/credmint/internal/problem"
	"github.com/credmint/credmint/internal/words"
	"github.com/credmint/credmint/pkg/state"
)

// Destroy deletes this install's service IDs, found by their descriptions, and then its files and state.
func Destroy(ctx context.Context, o Options) (*Report, error) {
	c := command{line: commandLine{"destroy"}, access: state.Demolish, guards: []guard{notARehearsal, namesItsFolder}, stateOptional: true}
	return c.run(o, func(r *run) error {
		hasState := r.store.Existed()
		if !hasState && r.Name == "" {
			return problem.Usage("there is no state in "+r.StateDir,
				"give the install's --output-dir, or its --name to find its service IDs without state")
		}
		contents, err := r.folder.Read(ctx, output.ByGeneration)
		if err != nil {
			return err
		}
		serviceIDs, installID, err := destroying{r}.findServiceIDs(ctx, contents)
		if err != nil {
			return err
		}
		files := output.NewDestruction(contents, installID, hasState)
		r.warnings.Add(slices.Concat(serviceIDs.Warnings, files.Warnings)...)
		var ofState change.List
		if hasState {
			ofState = destroying{r}.listState(len(files.Changes()))
		}
		// The history goes with the state, so the report keeps its last entry, and then destroy's own.
		runs := changingRuns(r.saved)
		r.runs = runs[max(0, len(runs)-1):]
		return r.carryOut(ctx, plan{
			inventory: r.saved, changes: slices.Concat(serviceIDs.Changes(), files.Changes(), ofState), destroys: true,
			apply: func(ctx context.Context, journal *change.Journal) error {
				// The state goes last, so that a run that fails can be repeated.
				if err := serviceIDs.Apply(ctx, r.iam, journal); err != nil {
					return err
				}
				if err := files.Remove(journal); err != nil {
					return err
				}
				if err := r.folder.Tidy(); err != nil || !hasState {
					return err
				}
				return journal.Destroy(ofState)
			},
		})
	})
}

// destroying finds what destroy deletes.
type destroying struct{ *run }

// findServiceIDs goes by the install's ID or, with no state, by its exact name.
func (r destroying) findServiceIDs(ctx context.Context, contents *output.Contents) (_ iam.Deletion, installID string, _ error) {
	install := r.saved.Install
	if r.store.Existed() {
		found, err := iam.DeletionOfInstall(ctx, r.iam, r.saved)
		return found, install.ID, err
	}
	found, foundID, err := iam.DeletionByName(ctx, r.iam, install.Name)
	if err != nil {
		return found, "", err
	}
	if foundID == "" {
		r.warn("found nothing of an install named "+install.Name, "")
		return found, install.ID, nil
	}
	install.ID = foundID
	return found, foundID, contents.CheckBelongsTo(install)
}

// listState lists the deletion of each record, and of the state folder.
func (r destroying) listState(files int) (changes change.List) {
	for _, record := range r.saved.Records.Sorted() {
		c := change.To(record, change.Delete, "")
		if pki.IsMintedCA(record) {
			c.Detail = "its key is erased, and there is no other copy"
		}
		changes = append(changes, c)
	}
	return append(changes, change.ToObject(inventory.ID{Kind: "state", Name: r.StateDir}, change.Delete, "with "+words.Count(files, "output file")))
}

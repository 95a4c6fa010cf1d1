package mint

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/credmint/credmint/internal/change"
	"github.com/credmint/credmint/internal/iam"
	"github.com/credmint/credmint/internal/input"
	"github.com/credmint/credmint/internal/inventory"
	"github.com/credmint/credmint/internal/output"
	"github.com/credmint/credmint/internal/problem"
	"github.com/credmint/credmint/pkg/manifests"
	"github.com/credmint/credmint/pkg/state"
)

// ccoctlCommand needs no state, as ccoctl has none. If the named install's state is in the folder, it keeps that up to date.
func ccoctlCommand(name string, o Options, problems manifests.Problems) command {
	if o.Name == "" {
		problems.Add(problem.New("service IDs are named after the install, and it has no name", "pass --name NAME"))
	}
	return command{
		line: commandLine{"ibmcloud", name}, access: state.Write, guards: ofWriters, problems: problems,
		stateOptional: true, ignoreOtherInstall: true, likeCcoctl: true,
	}
}

// readCloudRequests reads the CredentialsRequests alone, and wants at least one.
func (r *run) readCloudRequests(ctx context.Context, in Input, unfiltered bool) (*input.Reading, *inventory.Inventory, error) {
	if err := r.checkRecipients(); err != nil {
		return nil, nil, err
	}
	in.CloudOnly = true
	reading, inv, err := r.read(ctx, in, unfiltered)
	switch {
	case err != nil:
	case len(reading.Problems) > 0:
		err = reading.Problems.Err()
	case len(reading.Requests) == 0:
		err = problem.Usage("the input holds no CredentialsRequest for IBM Cloud", "check --credentials-requests-dir")
	}
	return reading, inv, err
}

// DeleteServiceIDs is ccoctl's delete-service-id: it deletes the service IDs
// that the requests name, whoever made them. Several of one name need force.
func DeleteServiceIDs(ctx context.Context, o Options, in Input, force bool) (*Report, error) {
	return ccoctlCommand("delete-service-id", o, nil).run(o, func(r *run) error {
		reading, _, err := r.readCloudRequests(ctx, in, true)
		if err != nil {
			return err
		}
		serviceIDs, err := iam.DeletionOfRequests(ctx, r.iam, r.saved, slices.Collect(maps.Keys(reading.Requests)), force)
		if r.warnings.Add(serviceIDs.Warnings...); err != nil {
			return err
		}
		records := r.saved.Records.Where(func(record *state.Record) bool { return record.IBM != nil && reading.Requests[record.Secret] != nil })
		files, err := planFilesWithout(ctx, r.folder, r.saved, records)
		if err != nil {
			return err
		}
		var forgotten change.List
		for _, record := range records {
			forgotten = append(forgotten, change.To(record, change.Delete, "with its service ID"))
		}
		return r.carryOut(ctx, plan{
			inventory: r.saved.Clone(), changes: slices.Concat(serviceIDs.Changes(), files.Changes(), forgotten),
			apply: func(ctx context.Context, journal *change.Journal) (err error) {
				if err := journal.Announce(); err != nil {
					return err
				}
				if err := serviceIDs.Apply(ctx, r.iam, journal); err != nil {
					return err
				}
				if err := files.Remove(journal); err != nil {
					return err
				}
				for _, c := range forgotten {
					err = errors.Join(err, journal.Record(c, journal.Delete(c.Ref)))
				}
				return err
			},
		})
	})
}

// planFilesWithout plans to remove the files of these records.
func planFilesWithout(ctx context.Context, folder *output.Folder, saved *inventory.Inventory, records []*state.Record) (output.Plan, error) {
	if len(records) == 0 {
		return output.Plan{}, nil
	}
	contents, err := folder.Read(ctx, output.ByGeneration)
	if err != nil {
		return output.Plan{}, err
	}
	preview := saved.Clone()
	for _, record := range records {
		delete(preview.Records, record.Secret)
	}
	return output.NewRemoval(contents, preview), nil
}

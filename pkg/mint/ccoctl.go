package mint

import (
	"context"
	"maps"
	"slices"

	"github.com/credmint/credmint/internal/iam"
	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/internal/install/change"
	"github.com/credmint/credmint/internal/reconcile"
)

// DeleteServiceIDs is ccoctl's delete-service-id: it deletes the service IDs
// that the requests name, whoever made them. Several of one name need force.
func DeleteServiceIDs(ctx context.Context, o Options, in Input, force bool) (*Report, error) {
	return ccoctlCommand("delete-service-id", o).run(ctx, o, func(s *session, r *result) error {
		p, err := planDeleteServiceIDs(ctx, s, in, force)
		return r.carryOut(ctx, s, p, err)
	})
}

func planDeleteServiceIDs(ctx context.Context, s *session, in Input, force bool) (plan, error) {
	reading, _, said, err := s.readCloudRequests(ctx, in, true)
	p := plan{remarks: said, inventory: s.saved.Clone()}
	if err != nil {
		return p, err
	}
	serviceIDs, err := iam.DeletionOfRequests(ctx, s.iam, s.saved, slices.Collect(maps.Keys(reading.Requests)), force)
	p.warnings.Add(serviceIDs.Warnings...)
	if err != nil {
		return p, err
	}
	p.add(announce, serviceIDs.Step(s.iam))
	records := s.saved.Records.Where(func(record *install.Record) bool { return record.IBM != nil && reading.Requests[record.ID] != nil })
	if len(records) == 0 {
		return p, nil
	}
	contents, err := s.folder.Read(ctx)
	if err != nil {
		return p, err
	}
	preview := s.saved.Preview(install.NoRecord)
	var deletions change.List
	for _, record := range records {
		delete(preview.Records, record.ID)
		deletions = append(deletions, change.To(record, change.Delete, "with its service ID"))
	}
	p.add(contents.Removal(preview), reconcile.DeleteRecords(deletions))
	return p, nil
}

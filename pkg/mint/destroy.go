package mint

import (
	"context"
	"slices"

	"github.com/credmint/credmint/internal/iam"
	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/internal/install/change"
	"github.com/credmint/credmint/internal/lists"
	"github.com/credmint/credmint/internal/output"
	"github.com/credmint/credmint/internal/pki"
	"github.com/credmint/credmint/internal/problem"
	"github.com/credmint/credmint/internal/problem/advice"
	"github.com/credmint/credmint/internal/problem/words"
)

// Destroy deletes this install's service IDs, found by their descriptions, and then its files and state.
func Destroy(ctx context.Context, o Options) (*Report, error) {
	return destroyCommand().run(ctx, o, func(s *session, r *result) error {
		p, err := planDestroy(ctx, s)
		// The history goes with the state, so the report keeps its last entry, and then destroy's own.
		if runs := changingRuns(s.saved); err == nil && len(runs) > 0 {
			r.runs = runs[len(runs)-1:]
		}
		return r.carryOut(ctx, s, p, err)
	})
}

func planDestroy(ctx context.Context, s *session) (plan, error) {
	p := plan{inventory: s.saved, destroys: true}
	hasState := s.store.Existed()
	if !hasState && s.Name == "" {
		return p, problem.Usage("there is no state in "+s.StateDir, "give the install's --output-dir, or its --name to find its service IDs without state")
	}
	forgotten, err := p.forgetClusters(s.clusters)
	if err != nil {
		return p, err
	}
	if left := s.clusters.others(); len(left) > 0 {
		forget := advice.Destroy()
		for _, c := range s.saved.History.Clusters() {
			forget = forget.With("--forget-cluster", c.ID)
		}
		return p, problem.Refuse("this install is in cluster "+words.List(lists.Map(left, install.Cluster.String))+", which needs its keys and CAs",
			"once that cluster is gone, run", forget)
	}
	p.add(forgetStep(forgotten))
	contents, err := s.folder.Read(ctx)
	if err != nil {
		return p, err
	}
	serviceIDs, installID, err := findServiceIDs(ctx, s, contents)
	if err != nil {
		return p, err
	}
	files, ofFiles := contents.Destruction(installID, hasState)
	p.warnings = slices.Concat(serviceIDs.Warnings, ofFiles)
	p.add(serviceIDs.Step(s.iam), files)
	if hasState {
		// The state goes last, so that a run that fails can be repeated.
		p.add(destroyState(s.saved.Records, s.StateDir, len(files.Changes)))
	}
	return p, nil
}

// findServiceIDs goes by the install's ID or, with no state, by its exact name.
func findServiceIDs(ctx context.Context, s *session, contents *output.Contents) (_ iam.Deletion, installID string, _ error) {
	info := s.saved.Install
	if s.store.Existed() {
		found, err := iam.DeletionOfInstall(ctx, s.iam, s.saved)
		return found, info.ID, err
	}
	found, foundID, err := iam.DeletionByName(ctx, s.iam, s.saved)
	if err != nil {
		return found, "", err
	}
	if foundID == "" {
		found.Warnings.Add(problem.New("found nothing of an install named "+info.Name, ""))
		return found, info.ID, nil
	}
	info.ID = foundID
	return found, foundID, contents.CheckBelongsTo(info)
}

func destroyState(records install.Records, dir string, files int) change.Step {
	var changes change.List
	for _, record := range records.Sorted() {
		c := change.To(record, change.Delete, "")
		if pki.IsMintedCA(record) {
			c.Detail = "its key is erased, and there is no other copy"
		}
		changes = append(changes, c)
	}
	changes = append(changes, change.ToState(dir, change.Delete, "with "+words.Count(files, "output file")))
	return change.AllOrNone(changes, func(_ context.Context, journal *change.Journal) error { return journal.Destroy() })
}

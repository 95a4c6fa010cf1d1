package mint

import (
	"context"
	"slices"

	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/internal/install/change"
	"github.com/credmint/credmint/internal/install/store"
	"github.com/credmint/credmint/internal/lists"
	"github.com/credmint/credmint/internal/problem"
)

// MoveState moves the state to a folder or to s3://BUCKET/NAME. The old place then refuses every run, and says where it went.
func MoveState(ctx context.Context, o Options, destination string) (*Report, error) {
	report := NewReport()
	from, to := o.withFolders(), o.withFolders()
	to.StateDir = destination
	if destination == "" {
		return report, problem.Usage("move-state needs a destination", "name a folder, or s3://BUCKET/NAME")
	}
	if err := slices.Concat(from.check(), to.checkPlaces()).Err(); err != nil {
		return report, err
	}
	options, login := o.storeOptions(store.Peek, true)
	defer login.Close()
	move, err := store.PlanMove(ctx, from.StateDir, destination, options)
	if err != nil {
		return report, err
	}
	defer move.Close()

	moving := install.New()
	moving.Install = move.Install
	report.Time, report.DryRun, report.Install = o.now(), o.DryRun, summaryOf(moving, "")
	if move.IsDone() {
		return report, nil
	}
	if !o.DryRun {
		if err := move.Apply(ctx); err != nil {
			return report, err
		}
		next := Advice{Text: "Give every later run --state-dir " + destination + ", or set state-dir in its config file."}
		report.Next, report.Advice = []string{next.String()}, []Advice{next}
	}
	report.Changes = true
	report.Objects = lists.Map(change.List{
		change.ToState(destination, change.Create, "from "+from.StateDir),
		change.ToState(from.StateDir, change.Delete, "but for a note of where it went"),
	}, stepOf)
	return report, nil
}

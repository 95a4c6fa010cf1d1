package mint

import (
	"context"
	"errors"
	"time"

	"github.com/credmint/credmint/internal/advice"
	"github.com/credmint/credmint/internal/iam"
	"github.com/credmint/credmint/internal/inventory"
	"github.com/credmint/credmint/internal/problem"
	"github.com/credmint/credmint/internal/words"
	"github.com/credmint/credmint/pkg/manifests"
	"github.com/credmint/credmint/pkg/state"
)

// outdatedRecords describes records that are older than the history, as after git checkout of an earlier commit's files.
func outdatedRecords(inv *inventory.Inventory) manifests.Problems {
	var names []string
	for _, secret := range inv.History.Outdated(inv.Records) {
		names = append(names, secret.String())
	}
	if len(names) == 0 {
		return nil
	}
	return manifests.Problems{problem.New("this state is stale: its history shows that a later run has changed "+words.List(names),
		"restore the latest records, or after a merge conflict take the other side; if they are lost, carry on from these with", advice.Mint("--adopt"))}
}

func checkNotOutdated(inv *inventory.Inventory) error {
	for _, p := range outdatedRecords(inv) {
		return problem.Refuse(p.Message, p.Advice.Text, p.Advice.Commands...)
	}
	return nil
}

// explainConflict adds the way out to an error from opening the state.
func explainConflict(err error) error {
	if !errors.Is(err, state.ErrConflict) {
		return err
	}
	return problem.Refuse(err.Error(), "keep one side of each such file whole, with git checkout --ours FILE, and keep all of history/; "+
		"the other side's API key then counts as superseded, so these end with one key:", advice.Apply("--restart"), advice.Retire())
}

// clockTolerance is how far two machines' clocks may differ before certificates fail, since those start that much early.
const clockTolerance = 5 * time.Minute

func warnOfClock(inv *inventory.Inventory, now time.Time) manifests.Problems {
	if last := inv.History.LastTime(); last.Sub(now) > clockTolerance {
		return manifests.Problems{problem.New(
			"this machine's clock is "+words.Span(last.Sub(now))+" behind that of the state's last run, at "+last.Format(time.RFC3339),
			"if this one is wrong, correct it first: what it issues would expire early")}
	}
	return nil
}

// checkKeysAreLive asks IAM about the keys of earlier runs that this one hands out. It does nothing for a
// run that has no admin key and hands out no stream, since a cluster and a folder show stale state by themselves.
func (r *run) checkKeysAreLive(ctx context.Context, handsOut func(*state.Record) bool) error {
	if !r.iam.CanSignIn() && r.Stream == nil {
		return nil
	}
	warnings, err := iam.CheckLive(ctx, r.iam, r.saved, r.Force, r.saved.Records.Where(func(record *state.Record) bool {
		return iam.HasKey(record) && len(record.Copies) > 0 && handsOut(record)
	}))
	r.warnings.Add(warnings...)
	return err
}

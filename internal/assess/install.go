// Package assess says whether an install is sound, and what must hold before a step may take something away. It does no I/O.
package assess

import (
	"time"

	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/internal/lists"
	"github.com/credmint/credmint/internal/pki"
	"github.com/credmint/credmint/internal/problem"
	"github.com/credmint/credmint/internal/problem/advice"
	"github.com/credmint/credmint/internal/problem/words"
	"github.com/credmint/credmint/pkg/manifests"
)

// checks each find one thing that is wrong with a state. Both status and verify report them all.
var checks = []func(*install.Inventory) manifests.Problems{Outdated, cutShort, lagging}

// Install lists what needs a person's attention in the state itself.
func Install(inv *install.Inventory) (problems manifests.Problems) {
	for _, check := range checks {
		problems.Add(check(inv)...)
	}
	return problems
}

// Outdated finds records that are older than the history, as after git checkout of an earlier commit's files.
func Outdated(inv *install.Inventory) manifests.Problems {
	names := lists.Map(inv.History.Outdated(inv.Records), install.ID.String)
	if len(names) == 0 {
		return nil
	}
	return manifests.Problems{problem.New("this state is stale: its history shows that a later run has changed "+words.List(names),
		"restore the latest records, or after a merge conflict take the other side; if they are lost, carry on from these with", advice.Mint("--adopt"))}
}

// MintCutShort is what to say while Install.Minting is set.
var MintCutShort = problem.New("the last mint was cut short, so some of its requests may be missing from the state", "run that mint again")

func cutShort(inv *install.Inventory) manifests.Problems {
	switch {
	case inv.Install.Minting:
		return manifests.Problems{MintCutShort}
	case inv.Install.Unfinished == install.UnfinishedRetire:
		return manifests.Problems{problem.New("the last retire was cut short, or is still going", "to finish it, run", advice.Retire())}
	case inv.Install.Unfinished != "":
		return manifests.Problems{problem.New("the last run was cut short, or is still going", "run it again")}
	}
	return nil
}

// lagging finds what a git merge has left out of step. After a run that was cut short, finishing that run is the way out.
func lagging(inv *install.Inventory) manifests.Problems {
	if inv.Install.Unfinished != "" {
		return nil
	}
	names := lists.Map(pki.Lagging(inv.Records), install.ID.String)
	if len(names) == 0 {
		return nil
	}
	return manifests.Problems{problem.New("these are out of step with their CAs: "+words.List(names), "to mend them, run", advice.Rotate())}
}

// clockTolerance is how far two machines' clocks may differ before certificates fail, since those start that much early.
const clockTolerance = 5 * time.Minute

// Clock warns of a machine whose clock is behind the last run's.
func Clock(inv *install.Inventory, now time.Time) manifests.Problems {
	last := inv.History.LastTime()
	if last.Sub(now) <= clockTolerance {
		return nil
	}
	return manifests.Problems{problem.New(
		"this machine's clock is "+words.Span(last.Sub(now))+" behind that of the state's last run, at "+last.Format(time.RFC3339),
		"if this one is wrong, correct it first: what it issues would expire early")}
}

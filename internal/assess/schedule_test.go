package assess_test

import (
	"testing"
	"time"

	"github.com/credmint/credmint/internal/assess"
	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/internal/install/change"
	"github.com/credmint/credmint/internal/pki"
	"github.com/credmint/credmint/internal/testkit/enginetest"
)

func TestWhichStepIsRipe(t *testing.T) {
	t.Parallel()
	const grace = 12 * time.Hour
	stages := rollover(t)
	cutShort := stages[1].Clone()
	cutShort.Install.Unfinished = install.UnfinishedRun
	for name, c := range map[string]struct {
		inv  *install.Inventory
		last change.Action
		age  time.Duration
		want pki.Advance
	}{
		"no rollover":             {stages[0], change.Create, grace, pki.Advance{}},
		"just rolled":             {stages[1], change.Roll, time.Hour, pki.Advance{}},
		"rolled":                  {stages[1], change.Roll, grace, pki.Advance{Switch: []install.ID{root}}},
		"just renewed, meanwhile": {stages[1], change.Renew, time.Hour, pki.Advance{Switch: []install.ID{root}}},
		"rolled, and cut short":   {cutShort, change.Roll, grace, pki.Advance{}},
		"just switched":           {stages[2], change.Switch, time.Hour, pki.Advance{}},
		"switched":                {stages[2], change.Switch, grace, pki.Advance{Retire: []install.ID{root}}},
	} {
		inv := c.inv.Clone()
		event := install.Event{Credential: root, Effects: install.Effects{Actions: []string{string(c.last)}}}
		inv.History.Runs = []*install.Run{{Time: enginetest.Now, Events: []install.Event{event}}}
		enginetest.Same(t, name, assess.Ripe(inv, grace, enginetest.Now.Add(c.age)).Advance, c.want)
	}
}

func TestOnlyTheStepThatBreaksSomethingWaits(t *testing.T) {
	t.Parallel()
	other := enginetest.ID("other")
	minted := enginetest.Minted(t, roots+leaves("other", "root"))
	both := []install.ID{other, root}
	rolled := enginetest.Issued(t, minted, pki.Intent{Operation: pki.Advance{Roll: both}})
	switched := enginetest.Issued(t, rolled, pki.Intent{Operation: pki.Advance{Switch: both}})
	for name, c := range map[string]struct {
		saved, podsAt *install.Inventory
		step, want    pki.Advance
	}{
		"switches": {rolled, minted, pki.Advance{Switch: both}, pki.Advance{Switch: []install.ID{other}}},
		"retires":  {switched, rolled, pki.Advance{Retire: both}, pki.Advance{Retire: []install.ID{other}}},
	} {
		after := enginetest.Issued(t, c.saved, pki.Intent{Operation: c.step})
		breaks := assess.Step(&c.saved.Snapshot, assess.Plan{After: &after.Snapshot}, clusterAt(c.saved, c.podsAt, assess.OldPods), enginetest.Now)
		enginetest.Same(t, name, assess.Steps{Advance: c.step}.WithoutCausesOf(breaks, c.saved.Records).Advance, c.want)
	}
}

package assess

import (
	"testing"
	"time"

	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/internal/pki"
)

func TestWhoMustSeeToACommit(t *testing.T) {
	t.Parallel()
	changed := time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	for name, c := range map[string]struct {
		holder Holder
		// left is how long the cluster's certificate had when it was replaced.
		left, waited time.Duration
		want         Actor
	}{
		"on its way":                   {Holder{Lag: Outdated}, 900 * time.Hour, 23 * time.Hour, Credmint},
		"a day late":                   {Holder{Lag: Outdated}, 900 * time.Hour, 24 * time.Hour, Person},
		"a short certificate in time":  {Holder{Lag: Outdated}, 8 * time.Hour, 3 * time.Hour, Credmint},
		"a short certificate, late":    {Holder{Lag: Outdated}, 8 * time.Hour, 4 * time.Hour, Person},
		"an expired certificate":       {Holder{Lag: Outdated}, -time.Hour, 0, Person},
		"a new copy of an old Secret":  {Holder{Lag: Missing}, 900 * time.Hour, 60 * time.Hour, Credmint},
		"a copy that never arrives":    {Holder{Lag: Missing}, 900 * time.Hour, 72 * time.Hour, Person},
		"a rollout":                    {Holder{Lag: StuckPods}, 900 * time.Hour, time.Hour, Time},
		"a rollout that does not end":  {Holder{Lag: OldPods}, 900 * time.Hour, 25 * time.Hour, Person},
		"pods that no commit restarts": {Holder{Lag: OldPods, Unstamped: "db-0"}, 900 * time.Hour, 0, Person},
	} {
		record := &install.Record{Generation: 2, Changed: changed, Editions: []install.Edition{{Version: "1/", Offer: install.Offer{Expires: changed.Add(c.left)}}, {}}}
		f := facts{now: changed.Add(c.waited), contents: pki.ContentsOf(install.Records{record.ID: record}), past: past{lastChange: changed.Add(48 * time.Hour)}}
		c.holder.Oldest = "1/"
		if got := f.judgeCommit(c.holder, record).Needs; got != c.want {
			t.Errorf("%s: it needs %s, want %s", name, got, c.want)
		}
	}
}

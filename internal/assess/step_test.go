package assess_test

import (
	"slices"
	"testing"
	"time"

	"github.com/credmint/credmint/internal/assess"
	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/internal/lists"
	"github.com/credmint/credmint/internal/pki"
	"github.com/credmint/credmint/internal/testkit/clitest"
	"github.com/credmint/credmint/internal/testkit/enginetest"
)

var (
	root, web, db = enginetest.ID("root"), enginetest.ID("web"), enginetest.ID("db")
	roots         = clitest.CA("shop/root", "") + clitest.CA("shop/other", "")
)

func leaves(webIssuer, dbIssuer string) string {
	return clitest.Certificate("shop/web", webIssuer, "commonName: web") + clitest.Certificate("shop/db", dbIssuer, "commonName: db")
}

// rollover is an install before the steps of its root's rollover, and after each.
func rollover(t *testing.T) []*install.Inventory {
	t.Helper()
	stages := []*install.Inventory{enginetest.Minted(t, roots+leaves("root", "root"))}
	for _, operation := range []pki.Operation{pki.Roll{CA: root}, pki.Switch{CA: root}, pki.Retire{}} {
		stages = append(stages, enginetest.Issued(t, stages[len(stages)-1], pki.Intent{Operation: operation}))
	}
	return stages
}

// clusterAt has each Secret of an inventory, and current pods for all but db, which lags back to an earlier one.
func clusterAt(inv, earlier *install.Inventory, lag assess.Lag) assess.Observed {
	live := map[install.ObjectID]assess.Holder{}
	for _, secret := range inv.Secrets() {
		version := secret.Record.Version()
		h := assess.Holder{Object: secret.ID(), Credential: secret.Record.ID, Holds: version, Oldest: version, IsRead: true}
		if secret.Record.ID == db {
			h.Lag, h.Oldest = lag, earlier.Records[db].Version()
		}
		live[secret.ID()] = h
	}
	return assess.Observed{Clusters: []assess.Cluster{{Cluster: install.Cluster{ID: "east", Servers: []string{"east"}}, Live: live}}}
}

func broken(saved, after *install.Inventory, observed assess.Observed) []string {
	breaks := assess.Step(&saved.Snapshot, assess.Plan{After: &after.Snapshot}, observed, enginetest.Now)
	return slices.Sorted(slices.Values(lists.Distinct(lists.Map(breaks, func(b assess.Break) string { return b.Credential.Name }))))
}

func TestARolloverStepBreaksOnlyWhatHasMissedTheLast(t *testing.T) {
	t.Parallel()
	const minted, rolled, switched = 0, 1, 2
	stages := rollover(t)
	for name, c := range map[string]struct {
		from, podsAt int
		want         []string
	}{
		"a roll":                        {minted, minted, nil},
		"a switch":                      {rolled, rolled, nil},
		"a switch past old pods":        {rolled, minted, []string{"db"}},
		"a retire":                      {switched, switched, nil},
		"a retire past old pods":        {switched, rolled, []string{"db"}},
		"a retire past very early pods": {switched, minted, []string{"db"}},
	} {
		observed := clusterAt(stages[c.from], stages[c.podsAt], assess.OldPods)
		enginetest.Same(t, name, broken(stages[c.from], stages[c.from+1], observed), c.want)
	}
	enginetest.Same(t, "a switch in a cluster that nobody has seen", broken(stages[rolled], stages[switched], assess.Unseen()), []string{"db", "web"})
}

func TestAnEditIsHeldUntilItBreaksNothing(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		input  string
		staged []install.ID
	}{
		"no edit":        {roots + leaves("root", "root"), nil},
		"one leaf moves": {roots + leaves("other", "root"), []install.ID{web}},
		"both move":      {roots + leaves("other", "other"), []install.ID{db, web}},
	} {
		saved := enginetest.Minted(t, roots+leaves("root", "root"))
		edited, intent := enginetest.Requested(t, saved, c.input), pki.Intent{Saved: saved.Records}
		for assess.Step(&saved.Snapshot, assess.Plan{After: &enginetest.Issued(t, edited, intent).Snapshot}, assess.Observed{}, enginetest.Now).Hold(&intent.Hold) {
			continue
		}
		after := enginetest.Issued(t, edited, intent)
		enginetest.Same(t, name, install.IDs(after.Records.Where(func(r *install.Record) bool { return r.TLS.Next != nil })), c.staged)
		enginetest.Same(t, name+", broken", broken(saved, after, assess.Unseen()), nil)
	}
}

func TestWhoEndsAHoldersCondition(t *testing.T) {
	t.Parallel()
	type standing struct {
		Reason assess.Reason
		Needs  assess.Actor
	}
	earlier := enginetest.Minted(t, roots+leaves("root", "root"))
	intent := pki.Intent{}
	intent.Renew.Only = []install.ID{db}
	renewed := enginetest.Issued(t, earlier, intent)
	for name, c := range map[string]struct {
		lag  assess.Lag
		want []standing
	}{
		"current":                {assess.Current, nil},
		"pods that reload":       {assess.Reloading, []standing{{assess.PodsBehind, assess.Time}}},
		"pods that end":          {assess.EndingPods, []standing{{assess.PodsBehind, assess.Time}}},
		"pods that may reload":   {assess.OldPods, []standing{{assess.PodsBehind, assess.Credmint}}},
		"pods that cannot":       {assess.StuckPods, []standing{{assess.PodsBehind, assess.Person}}},
		"an earlier Secret":      {assess.Outdated, []standing{{assess.Undelivered, assess.Credmint}}},
		"no Secret":              {assess.Missing, []standing{{assess.Undelivered, assess.Credmint}}},
		"a later state's Secret": {assess.Newer, []standing{{assess.Stale, assess.Person}}},
	} {
		conditions := assess.Install(withoutSecrets(renewed), clusterAt(renewed, earlier, c.lag), enginetest.Now.Add(time.Hour))
		enginetest.Same(t, name, lists.Map(conditions, func(c assess.Condition) standing { return standing{c.Reason, c.Needs} }), c.want)
	}
}

func TestApplyIsNoNextStepForASecretThatIsSetAside(t *testing.T) {
	t.Parallel()
	inv := enginetest.Minted(t, roots+leaves("root", "root"))
	for _, lag := range []assess.Lag{assess.Outdated, assess.Missing} {
		for _, isAside := range []bool{false, true} {
			observed := clusterAt(inv, inv, lag)
			observed.Clusters[0].Aside = map[install.ObjectID]bool{db.In(db.Namespace): isAside}
			conditions := assess.Install(inv, observed, enginetest.Now)
			hasCommand := lists.Map(conditions, func(c assess.Condition) bool { return c.Problem.Advice != nil })
			enginetest.Same(t, "has a command", hasCommand, []bool{!isAside})
		}
	}
}

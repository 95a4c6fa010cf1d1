package history_test

import (
	"testing"

	et "github.com/credmint/credmint/internal/enginetest"
	"github.com/credmint/credmint/internal/history"
	"github.com/credmint/credmint/pkg/manifests"
	"github.com/credmint/credmint/pkg/state"
)

func TestAMarkIsKnownByItsRunAndNotItsCount(t *testing.T) {
	t.Parallel()
	log := history.New([]*state.Run{{ID: "first", Generation: 5}, {ID: "second", Generation: 6}})
	for mark, unknown := range map[manifests.Mark]bool{
		{Generation: 6, Revision: "second"}: false,
		{Generation: 2, Revision: "other"}:  true,
		{Generation: 9, Revision: "record"}: false,
		// Format 1 has only the count, and this state left that format at generation 5.
		{Generation: 4}: false,
		{Generation: 5}: true,
	} {
		if got := log.IsUnknown(mark, &state.Record{Revision: "record"}); got != unknown {
			t.Errorf("%+v is unknown: %t", mark, got)
		}
	}
}

func TestWhichClustersAreRemembered(t *testing.T) {
	t.Parallel()
	held := map[string]state.Sighting{"Secret shop/key": {UID: "1"}}
	visit := func(id, server string, seen map[string]state.Sighting) *state.Run {
		return &state.Run{Visit: &state.Visit{ID: id, Server: server, Seen: seen}}
	}
	for name, c := range map[string]struct {
		runs []*state.Run
		want []string
	}{
		"one that holds nothing":     {[]*state.Run{visit("a", "one", map[string]state.Sighting{"Secret shop/key": {}})}, nil},
		"one where a run was killed": {[]*state.Run{{Unfinished: true, Visit: &state.Visit{ID: "a", Server: "one"}}}, []string{"a (one)"}},
		"a new URL":                  {[]*state.Run{visit("a", "one", held), visit("a", "two", nil)}, []string{"a (two)"}},
		"a rebuilt cluster":          {[]*state.Run{visit("a", "one", held), visit("b", "one", held)}, []string{"a (one)", "b (one)"}},
		"a forgotten one":            {[]*state.Run{visit("a", "one", held), {Forgot: []string{"a"}}}, nil},
		"one that comes back":        {[]*state.Run{visit("a", "one", held), {Forgot: []string{"a"}}, visit("a", "one", held)}, []string{"a (one)"}},
		"an ID that is read later":   {[]*state.Run{visit("url-1", "one", held), {Visit: &state.Visit{ID: "a", Formerly: "url-1", Server: "one"}}}, []string{"a (one)"}},
	} {
		var got []string
		for _, cluster := range history.New(c.runs).Clusters() {
			got = append(got, cluster.String())
		}
		et.Same(t, name, got, c.want)
	}
}

func TestAKeyThatAMergeDroppedBecomesSuperseded(t *testing.T) {
	t.Parallel()
	secret := et.Ref("key")
	made := func(id, serviceID, key string) *state.Run {
		return &state.Run{ID: id, Events: []state.Event{{Secret: secret, ServiceID: serviceID, KeysMade: []string{key}}}}
	}
	revoked := func(key string, unfinished bool) *state.Run {
		return &state.Run{Unfinished: unfinished, Events: []state.Event{{Secret: secret, KeysRevoked: []string{key}}}}
	}
	record := &state.Record{Secret: secret, Generation: 1, Revision: "ours", IBM: &state.IBM{ID: "id", Key: &state.Key{ID: "kept"}}}
	history.New([]*state.Run{
		made("a", "an earlier ID", "elsewhere"), made("b", "id", "retired"), revoked("retired", false), made("c", "id", "perhaps"), revoked("perhaps", true),
		made("theirs", "id", "dropped"), made("ours", "id", "kept"),
	}).RecoverLostKeys(map[manifests.Ref]*state.Record{secret: record})
	et.Same(t, "superseded", record.IBM.Superseded, []state.Key{{ID: "perhaps"}, {ID: "dropped"}})
}

package install_test

import (
	"testing"

	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/internal/testkit/enginetest"
	"github.com/credmint/credmint/pkg/manifests"
)

func TestAMarkIsKnownByItsRunAndNotItsCount(t *testing.T) {
	t.Parallel()
	log := install.NewHistory([]*install.Run{{ID: "first", Generation: 5}, {ID: "second", Generation: 6}})
	for mark, unknown := range map[manifests.Mark]bool{
		{Generation: 6, Revision: "second"}: false,
		{Generation: 2, Revision: "other"}:  true,
		{Generation: 9, Revision: "record"}: false,
		// Format 1 has only the count, and this state left that format at generation 5.
		{Generation: 4}: false,
		{Generation: 5}: true,
	} {
		if got := log.IsUnknown(mark, &install.Record{Revision: "record"}); got != unknown {
			t.Errorf("%+v is unknown: %t", mark, got)
		}
	}
}

func TestWhichClustersAreRemembered(t *testing.T) {
	t.Parallel()
	held := map[string]install.Observation{"Secret shop/key": {UID: "1"}}
	visit := func(id, server string, seen map[string]install.Observation) *install.Run {
		return &install.Run{Cluster: &install.ClusterState{ID: id, Server: server, Seen: seen}}
	}
	for name, c := range map[string]struct {
		runs []*install.Run
		want []string
	}{
		"one that holds nothing":     {[]*install.Run{visit("a", "one", map[string]install.Observation{"Secret shop/key": {}})}, nil},
		"one where a run was killed": {[]*install.Run{{Unfinished: true, Cluster: &install.ClusterState{ID: "a", Server: "one"}}}, []string{"a (one)"}},
		"a new URL":                  {[]*install.Run{visit("a", "one", held), visit("a", "two", nil)}, []string{"a (two)"}},
		"a rebuilt cluster":          {[]*install.Run{visit("a", "one", held), visit("b", "one", held)}, []string{"a (one)", "b (one)"}},
		"a forgotten one":            {[]*install.Run{visit("a", "one", held), {Forgot: []string{"a"}}}, nil},
		"one that comes back":        {[]*install.Run{visit("a", "one", held), {Forgot: []string{"a"}}, visit("a", "one", held)}, []string{"a (one)"}},
		"an ID that is read later":   {[]*install.Run{visit("url-1", "one", held), {Cluster: &install.ClusterState{ID: "a", Formerly: "url-1", Server: "one"}}}, []string{"a (one)"}},
	} {
		var got []string
		for _, cluster := range install.NewHistory(c.runs).Clusters() {
			got = append(got, cluster.String())
		}
		enginetest.Same(t, name, got, c.want)
	}
}

func TestAKeyThatAMergeDroppedBecomesSuperseded(t *testing.T) {
	t.Parallel()
	secret := enginetest.ID("key")
	made := func(id, serviceID, key string) *install.Run {
		return &install.Run{ID: id, Events: []install.Event{{Credential: secret, ServiceID: serviceID, Effects: install.Effects{KeysMade: []string{key}}}}}
	}
	revoked := func(key string, unfinished bool) *install.Run {
		return &install.Run{Unfinished: unfinished, Events: []install.Event{{Credential: secret, Effects: install.Effects{KeysRevoked: []string{key}}}}}
	}
	record := &install.Record{ID: secret, Generation: 1, Revision: "ours", IBM: &install.IBM{ID: "id", Key: &install.Key{ID: "kept"}}}
	install.NewHistory([]*install.Run{
		made("a", "an earlier ID", "elsewhere"), made("b", "id", "retired"), revoked("retired", false), made("c", "id", "perhaps"), revoked("perhaps", true),
		made("theirs", "id", "dropped"), made("ours", "id", "kept"),
	}).RecoverLostKeys(map[install.ID]*install.Record{secret: record})
	enginetest.Same(t, "superseded", record.IBM.Superseded, []install.Key{{ID: "perhaps"}, {ID: "dropped"}})
}

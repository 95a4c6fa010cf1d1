package iam

import (
	"strings"
	"testing"

	"github.com/credmint/credmint/internal/disk"
	"github.com/credmint/credmint/internal/install"
)

func TestFindGoesByTheRecordsAndThenTheHistory(t *testing.T) {
	kept, pruned := install.ID{Namespace: "a", Name: "b-c"}, install.ID{Namespace: "a-b", Name: "c"}
	inv := install.New()
	inv.Install.Name = "demo"
	inv.Records[kept] = &install.Record{ID: kept, IBM: &install.IBM{
		Name: "demo-a-b-c", Key: &install.Key{ID: "current", Digest: disk.Digest("VALUE")}, Pending: &install.Key{}, Inherited: []string{"inherited"},
	}}
	inv.History = install.NewHistory([]*install.Run{{Events: []install.Event{
		{Credential: pruned, ServiceID: "gone", Effects: install.Effects{KeysMade: []string{"made"}, KeysRevoked: []string{"revoked"}}},
	}}})
	for name, want := range map[string]install.ID{
		"current": kept, "inherited": kept, "demo-a-b-c": kept,
		"made": pruned, "revoked": pruned, "gone": pruned, "iam-gone": pruned, ownerOf(inv).digestName(pruned): pruned,
		"": {}, "VALUE": {}, "UNKNOWN": {},
	} {
		got, problems := Find(inv, name)
		if got != want || len(problems) > 0 != (want == install.ID{}) {
			t.Errorf("%q is %v, want %v: %v", name, got, want, problems)
		}
		if name != "" && len(problems) > 0 && strings.Contains(problems[0].String()+problems[0].Hint, name) {
			t.Errorf("%q is repeated: %v", name, problems)
		}
	}
}

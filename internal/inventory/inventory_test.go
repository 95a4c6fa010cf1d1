package inventory_test

import (
	"testing"

	"github.com/credmint/credmint/internal/clitest"
	et "github.com/credmint/credmint/internal/enginetest"
	"github.com/credmint/credmint/internal/inventory"
	"github.com/credmint/credmint/pkg/manifests"
	"github.com/credmint/credmint/pkg/state"
)

func TestEditingACloneLeavesTheOriginal(t *testing.T) {
	t.Parallel()
	inv := et.Minted(t, clitest.Request("shop/key", "is:Viewer")+clitest.CA("shop/root", ""))
	inv.Catalog.Objects, inv.Install.Handovers = []state.Object{{Name: "a", Body: []byte("{}")}}, []state.Handover{{From: et.Ref("key")}}
	key := inv.Records[et.Ref("key")]
	key.Yielded, key.Dropped = []string{"a"}, []string{"ibmcloud_api_key", "old"}
	key.IBM = &state.IBM{Key: &state.Key{}, Pending: &state.Key{}, Superseded: []state.Key{{}}, Inherited: []string{"a"}, PolicyIDs: []state.PolicyID{{}}}
	et.Unchanged(t, inv, func() {
		clone := inv.Clone()
		clone.Catalog.Objects[0].Orphaned, clone.Install.Handovers[0].Copy.File = true, "x"
		key := clone.Records[et.Ref("key")]
		key.Copies[0].File, key.Yielded[0] = "x", "x"
		key.IBM.Key.ID, key.IBM.Pending.ID, key.IBM.Superseded[0].ID, key.IBM.Inherited[0], key.IBM.PolicyIDs[0].ID = "x", "x", "x", "x", "x"
		inventory.APIKey("x").PutIn(key, inventory.Stamp{Generation: 9}, et.Now)
		clone.Records[et.Ref("root")].TLS.Current = nil
		delete(clone.Records, et.Ref("root"))
	})
}

func TestNewContentRemembersTheEntriesThatItDrops(t *testing.T) {
	t.Parallel()
	record := &state.Record{}
	for generation, c := range []struct{ entries, dropped []string }{{[]string{"a", "b"}, nil}, {[]string{"c"}, []string{"a", "b"}}, {[]string{"a"}, []string{"b", "c"}}} {
		content := inventory.Opaque(map[string][]byte{})
		for _, entry := range c.entries {
			content.Data[entry] = []byte("value")
		}
		et.Same(t, "it is there before", content.IsIn(record), false)
		content.PutIn(record, inventory.Stamp{Generation: generation}, et.Now)
		et.Same(t, "it is there after", content.IsIn(record), true)
		et.Same(t, "dropped", record.Dropped, c.dropped)
	}
}

func TestAWithheldCAHasNoSecret(t *testing.T) {
	t.Parallel()
	inv := et.Minted(t, clitest.CA("shop/root", "")+clitest.Certificate("shop/web", "root", "commonName: web"))
	inv.Records[et.Ref("root")].Copies = []state.Copy{{Namespace: "shop", Orphaned: true}}
	secrets := inv.Secrets()
	if len(secrets) != 1 || manifests.MarkOf(inv.Manifest(secrets[0]).Annotations) != (manifests.Mark{Install: inv.Install.ID, Generation: 1, Revision: secrets[0].Record.Revision}) {
		t.Errorf("the Secrets are %v", secrets)
	}
}

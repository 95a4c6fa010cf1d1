package install_test

import (
	"testing"

	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/internal/testkit/clitest"
	"github.com/credmint/credmint/internal/testkit/enginetest"
	"github.com/credmint/credmint/pkg/manifests"
)

func TestEditingACloneLeavesTheOriginal(t *testing.T) {
	t.Parallel()
	inv := enginetest.Minted(t, clitest.Request("shop/key", "is:Viewer")+clitest.CA("shop/root", ""))
	inv.Catalog.Objects, inv.Install.Takeovers = []install.Object{{Name: "a", Body: []byte("{}")}}, []install.Takeover{{From: enginetest.ID("key")}}
	key := inv.Records[enginetest.ID("key")]
	key.TakenOverIn, key.Dropped = []string{"a"}, []string{"ibmcloud_api_key", "old"}
	key.IBM = &install.IBM{Key: &install.Key{}, Pending: &install.Key{}, Superseded: []install.Key{{}}, Inherited: []string{"a"}, PolicyIDs: []install.PolicyID{{}}}
	enginetest.Unchanged(t, inv, func() {
		clone := inv.Clone()
		clone.Catalog.Objects[0].Orphaned, clone.Install.Takeovers[0].Copy.File = true, "x"
		key := clone.Records[enginetest.ID("key")]
		key.Copies[0].File, key.TakenOverIn[0] = "x", "x"
		key.IBM.Key.ID, key.IBM.Pending.ID, key.IBM.Superseded[0].ID, key.IBM.Inherited[0], key.IBM.PolicyIDs[0].ID = "x", "x", "x", "x", "x"
		install.APIKey("x").PutIn(key, install.Stamp{Generation: 9}, enginetest.Now)
		clone.Records[enginetest.ID("root")].TLS.Current = nil
		delete(clone.Records, enginetest.ID("root"))
	})
}

func TestNewContentRemembersTheEntriesThatItDrops(t *testing.T) {
	t.Parallel()
	record := &install.Record{}
	for generation, c := range []struct{ entries, dropped []string }{{[]string{"a", "b"}, nil}, {[]string{"c"}, []string{"a", "b"}}, {[]string{"a"}, []string{"b", "c"}}} {
		content := install.Opaque(map[string][]byte{})
		for _, entry := range c.entries {
			content.Data[entry] = []byte("value")
		}
		enginetest.Same(t, "it is there before", content.IsIn(record), false)
		content.PutIn(record, install.Stamp{Generation: generation}, enginetest.Now)
		enginetest.Same(t, "it is there after", content.IsIn(record), true)
		enginetest.Same(t, "dropped", record.Dropped, c.dropped)
	}
}

func TestAWithheldCAHasNoSecret(t *testing.T) {
	t.Parallel()
	inv := enginetest.Minted(t, clitest.CA("shop/root", "")+clitest.Certificate("shop/web", "root", "commonName: web"))
	inv.Records[enginetest.ID("root")].Copies = []install.Copy{{Namespace: "shop", Orphaned: true}}
	secrets := inv.Secrets()
	if len(secrets) != 1 || manifests.MarkOf(inv.Manifest(secrets[0]).Annotations) != (manifests.Mark{Install: inv.Install.ID, Generation: 1, Revision: secrets[0].Record.Revision}) {
		t.Errorf("the Secrets are %v", secrets)
	}
}

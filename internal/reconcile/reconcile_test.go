package reconcile_test

import (
	"strings"
	"testing"

	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/internal/reconcile"
	"github.com/credmint/credmint/internal/testkit/clitest"
	"github.com/credmint/credmint/internal/testkit/enginetest"
	"github.com/credmint/credmint/pkg/manifests"
)

var (
	key  = clitest.Request("shop/key", "is:Viewer")
	root = clitest.CA("shop/root", "")
	web  = clitest.Certificate("shop/web", "root", "commonName: web", "keystores: {jks: {create: true, passwordSecretRef: {name: store, key: password}}}")
)

func plan(t *testing.T, from *install.Inventory, text string, options reconcile.Options) (p reconcile.Plan, inv *install.Inventory, problems manifests.Problems) {
	t.Helper()
	enginetest.Unchanged(t, from, func() { p, inv, problems = reconcile.NewPlan(from, enginetest.Requests(t, from, text), options) })
	return p, inv, problems
}

func TestOnlyASecretThatNeedsNoKeyIsAChange(t *testing.T) {
	t.Parallel()
	first, inv, _ := plan(t, enginetest.Empty(), key+root+web, reconcile.Options{})
	enginetest.Same(t, "changes", enginetest.Work(first.Changes), []string{"create shop/store"})
	enginetest.Same(t, "keys", first.Keys, []install.ID{install.IDOf(enginetest.ID("key").Ref())})
	second, _, _ := plan(t, inv, key+root+web, reconcile.Options{})
	enginetest.Same(t, "changes of the second run", enginetest.Work(second.Changes), nil)

	passed, inv, _ := plan(t, inv, key+root+web, reconcile.Options{PassthroughKey: "given"})
	enginetest.Same(t, "changes and keys", []int{len(passed.Changes), len(passed.Keys)}, []int{1, 0})
	enginetest.Same(t, "the Secret holds the given key", install.APIKey("given").IsIn(inv.Records[enginetest.ID("key")]), true)
}

func TestTheScopeDecidesWhatIsOrphaned(t *testing.T) {
	t.Parallel()
	from := enginetest.Minted(t, key+root)
	for scope, want := range map[reconcile.Scope][]install.ID{
		reconcile.AllCredentials: {install.IDOf(enginetest.ID("key").Ref()), install.IDOf(enginetest.ID("root").Ref())}, reconcile.CloudKeys: {install.IDOf(enginetest.ID("key").Ref())}, reconcile.OnlyRequested: nil,
	} {
		_, inv, _ := plan(t, from, clitest.Request("shop/other", "is:Viewer"), reconcile.Options{Scope: scope})
		enginetest.Same(t, "orphans", install.IDs(inv.Records.Where(func(record *install.Record) bool { return record.Orphaned })), want)
	}
}

func TestAKeyOrACAIsNeverReplacedByAnotherKind(t *testing.T) {
	t.Parallel()
	_, inv, problems := plan(t, enginetest.Minted(t, key+root), clitest.Request("shop/root", "is:Viewer")+clitest.CA("shop/key", ""), reconcile.Options{})
	enginetest.Same(t, "problems", strings.Count(problems.Error(), "already holds an earlier request's"), 2)
	enginetest.Same(t, "kinds", []install.Kind{inv.Records[enginetest.ID("key")].Kind, inv.Records[enginetest.ID("root")].Kind}, []install.Kind{install.KindAPIKey, install.KindCA})
}

func TestARenameIsRecognisedOnlyWhereItIsPlain(t *testing.T) {
	t.Parallel()
	minted := enginetest.Minted(t, root+web)
	twin := func(name string) string { return clitest.CA("shop/"+name, "", "commonName: root") }
	for name, c := range map[string]struct{ input, successor string }{
		"another Secret":            {strings.ReplaceAll(root, "secretName: root", "secretName: new"), "shop/new"},
		"another name, one subject": {twin("new"), "shop/new"},
		"another subject too":       {clitest.CA("shop/new", ""), ""},
		"two that could be it":      {twin("one") + twin("two"), ""},
	} {
		_, inv, _ := plan(t, minted, c.input, reconcile.Options{})
		old, successor := inv.Records[enginetest.ID("root")], ""
		if old.Successor != nil {
			successor = old.Successor.String()
			enginetest.Same(t, name+": same key", inv.Records[*old.Successor].Private.Key == old.Private.Key, true)
		}
		enginetest.Same(t, name, successor, c.successor)
	}
}

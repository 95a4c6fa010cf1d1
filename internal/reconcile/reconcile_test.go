package reconcile_test

import (
	"strings"
	"testing"

	"github.com/credmint/credmint/internal/clitest"
	et "github.com/credmint/credmint/internal/enginetest"
	"github.com/credmint/credmint/internal/inventory"
	"github.com/credmint/credmint/internal/reconcile"
	"github.com/credmint/credmint/pkg/manifests"
	"github.com/credmint/credmint/pkg/state"
)

var (
	key  = clitest.Request("shop/key", "is:Viewer")
	root = clitest.CA("shop/root", "")
	web  = clitest.Certificate("shop/web", "root", "commonName: web", "keystores: {jks: {create: true, passwordSecretRef: {name: store, key: password}}}")
)

func plan(t *testing.T, from *inventory.Inventory, text string, options reconcile.Options) (p reconcile.Plan, inv *inventory.Inventory, problems manifests.Problems) {
	t.Helper()
	et.Unchanged(t, from, func() { p, inv, problems = reconcile.NewPlan(from, et.Requests(t, from, text), options) })
	return p, inv, problems
}

func TestOnlyASecretThatNeedsNoKeyIsAChange(t *testing.T) {
	t.Parallel()
	first, inv, _ := plan(t, et.Empty(), key+root+web, reconcile.Options{})
	et.Same(t, "changes", et.Work(first.Changes), []string{"create shop/store"})
	et.Same(t, "keys", first.Keys, []manifests.Ref{et.Ref("key")})
	second, _, _ := plan(t, inv, key+root+web, reconcile.Options{})
	et.Same(t, "changes of the second run", et.Work(second.Changes), nil)

	passed, inv, _ := plan(t, inv, key+root+web, reconcile.Options{PassthroughKey: "given"})
	et.Same(t, "changes and keys", []int{len(passed.Changes), len(passed.Keys)}, []int{1, 0})
	et.Same(t, "the Secret holds the given key", inventory.APIKey("given").IsIn(inv.Records[et.Ref("key")]), true)
}

func TestTheScopeDecidesWhatIsOrphaned(t *testing.T) {
	t.Parallel()
	from := et.Minted(t, key+root)
	for scope, want := range map[reconcile.Scope][]manifests.Ref{
		reconcile.AllCredentials: {et.Ref("key"), et.Ref("root")}, reconcile.CloudKeys: {et.Ref("key")}, reconcile.OnlyRequested: nil,
	} {
		_, inv, _ := plan(t, from, clitest.Request("shop/other", "is:Viewer"), reconcile.Options{Scope: scope})
		et.Same(t, "orphans", inventory.Refs(inv.Records.Where(func(record *state.Record) bool { return record.Orphaned })), want)
	}
}

func TestAKeyOrACAIsNeverReplacedByAnotherKind(t *testing.T) {
	t.Parallel()
	_, inv, problems := plan(t, et.Minted(t, key+root), clitest.Request("shop/root", "is:Viewer")+clitest.CA("shop/key", ""), reconcile.Options{})
	et.Same(t, "problems", strings.Count(problems.Error(), "already holds an earlier request's"), 2)
	et.Same(t, "kinds", []state.Kind{inv.Records[et.Ref("key")].Kind, inv.Records[et.Ref("root")].Kind}, []state.Kind{state.KindAPIKey, state.KindCA})
}

func TestARenameIsRecognisedOnlyWhereItIsPlain(t *testing.T) {
	t.Parallel()
	minted := et.Minted(t, root+web)
	twin := func(name string) string { return clitest.CA("shop/"+name, "", "commonName: root") }
	for name, c := range map[string]struct{ input, successor string }{
		"another Secret":            {strings.ReplaceAll(root, "secretName: root", "secretName: new"), "shop/new"},
		"another name, one subject": {twin("new"), "shop/new"},
		"another subject too":       {clitest.CA("shop/new", ""), ""},
		"two that could be it":      {twin("one") + twin("two"), ""},
	} {
		_, inv, _ := plan(t, minted, c.input, reconcile.Options{})
		old, successor := inv.Records[et.Ref("root")], ""
		if old.Successor != nil {
			successor = old.Successor.String()
			et.Same(t, name+": same key", inv.Records[*old.Successor].Private.Key == old.Private.Key, true)
		}
		et.Same(t, name, successor, c.successor)
	}
}

package reconcile_test

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/internal/reconcile"
	"github.com/credmint/credmint/internal/testkit/enginetest"
)

// teams is namespaces that have the label team.
func teams(names ...string) (namespaces []corev1.Namespace) {
	for _, name := range names {
		namespaces = append(namespaces, corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{"team": name}}})
	}
	return namespaces
}

func add(inv *install.Inventory, namespace, name string, p install.Placement) {
	ref := install.ID{Namespace: namespace, Name: name}
	inv.Records[install.IDOf(ref.Ref())] = &install.Record{ID: install.IDOf(ref.Ref()), Kind: install.KindPullSecret, Placement: p}
}

func place(t *testing.T, from *install.Inventory, live []corev1.Namespace, want ...string) (inv *install.Inventory) {
	t.Helper()
	enginetest.Unchanged(t, from, func() {
		plan := reconcile.PlaceForCluster(from, live, nil)
		placed, problems := plan.Inventory, plan.Problems
		enginetest.Must(t, problems.Err())
		enginetest.Same(t, "changes", enginetest.Work(plan.Changes), want)
		inv = placed
	})
	return inv
}

func TestCopiesAndBindingsFollowLabels(t *testing.T) {
	t.Parallel()
	inv := enginetest.Empty()
	add(inv, "shop", "pull", install.Placement{Selector: "team", ServiceAccounts: []string{"builder"}})
	inv.Catalog.Rules.Bindings = []install.Binding{{Name: "view", Role: rbacv1.RoleRef{Kind: "ClusterRole", Name: "view"}, Selector: new("team")}}
	inv = place(t, inv, teams("a"), "create a/pull", "create a/builder", "create shop/builder", "create a/view")
	inv = place(t, inv, teams("a"))

	inv = place(t, inv, nil)
	enginetest.Same(t, "orphans", len(reconcile.SelectableOrphans(inv)), 2)
	enginetest.Same(t, "selected again", reconcile.SelectedAgain(inv, teams("a")), []string{"RoleBinding a/view", "Secret a/pull"})
	place(t, inv, teams("a"), "update a/pull", "update a/builder", "update a/view")
}

func TestASecretThatChangesHandsKeepsItsFile(t *testing.T) {
	t.Parallel()
	inv := enginetest.Empty()
	add(inv, "shop", "pull", install.Placement{Selector: "team"})
	inv = place(t, inv, teams("a"), "create a/pull")
	giver := inv.Records[enginetest.ID("pull")]
	giver.Placement.Selector = ""
	add(inv, "other", "pull", install.Placement{Selector: "team"})
	inv = place(t, inv, teams("a"), "create a/pull")

	enginetest.Same(t, "handovers", inv.Install.Takeovers, []install.Takeover{{From: giver.ID, Copy: install.Copy{Namespace: "a", File: "a-pull-secret.yaml"}}})
	taken := reconcile.TakenOverFrom(&inv.Snapshot, inv.Records.Named([]install.ID{install.IDOf(giver.ID.Ref())}))
	if len(taken) != 1 || taken[0].File != "a-pull-secret.yaml" || taken[0].Record.ID.Namespace != "other" {
		t.Errorf("taken over: %+v", taken)
	}
}

func TestTwoSourcesForOneSecretAreAProblem(t *testing.T) {
	t.Parallel()
	inv := enginetest.Empty()
	add(inv, "shop", "pull", install.Placement{Selector: "team"})
	add(inv, "a", "pull", install.Placement{})
	if problems := reconcile.PlaceForCluster(inv, teams("a"), nil).Problems; !strings.Contains(problems.Error(), "would come from both a/pull and shop/pull") {
		t.Errorf("got %v", problems)
	}
}

func TestFileNamesThatClashGetADigestAndThenStay(t *testing.T) {
	t.Parallel()
	inv := enginetest.Empty()
	add(inv, "a-b", "c", install.Placement{})
	inv = place(t, inv, nil)
	add(inv, "a", "b-c", install.Placement{})
	secrets := place(t, inv, nil).Secrets()
	if later, first := secrets[0].File, secrets[1].File; first != "a-b-c-secret.yaml" || later == first {
		t.Errorf("the files are %s and %s", first, later)
	}
}

func TestANamespaceThatNothingCreatesIsRefusedOrWritten(t *testing.T) {
	t.Parallel()
	inv := enginetest.Empty()
	for _, namespace := range []string{"shop", "defined", "openshift-config"} {
		add(inv, namespace, "pull", install.Placement{})
	}
	in := reconcile.PlacementInput{Provided: &reconcile.Provided{Defined: map[string]bool{"defined": true}, BuiltIn: map[string]bool{"openshift-config": true}}}
	if problems := reconcile.PlaceForInput(inv, in).Problems; len(problems) != 1 || !strings.Contains(problems.Error(), "namespace shop is created neither") {
		t.Errorf("got %v", problems)
	}
	inv.Install.Settings.CreateNamespaces = true
	plan := reconcile.PlaceForInput(inv, in)
	problems := plan.Problems
	enginetest.Must(t, problems.Err())
	enginetest.Same(t, "changes", enginetest.Work(plan.Changes), []string{"create shop"})
}

package placement_test

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	et "github.com/credmint/credmint/internal/enginetest"
	"github.com/credmint/credmint/internal/inventory"
	"github.com/credmint/credmint/internal/placement"
	"github.com/credmint/credmint/pkg/manifests"
	"github.com/credmint/credmint/pkg/state"
)

// teams is namespaces that have the label team.
func teams(names ...string) (namespaces []corev1.Namespace) {
	for _, name := range names {
		namespaces = append(namespaces, corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{"team": name}}})
	}
	return namespaces
}

func add(inv *inventory.Inventory, namespace, name string, p state.Placement) {
	ref := manifests.Ref{Namespace: namespace, Name: name}
	inv.Records[ref] = &state.Record{Secret: ref, Kind: state.KindPullSecret, Placement: p}
}

func place(t *testing.T, from *inventory.Inventory, live []corev1.Namespace, want ...string) (inv *inventory.Inventory) {
	t.Helper()
	et.Unchanged(t, from, func() {
		plan, placed, problems := placement.ForCluster(from, live)
		et.Must(t, problems.Err())
		et.Same(t, "changes", et.Work(plan.Changes), want)
		inv = placed
	})
	return inv
}

func TestCopiesAndBindingsFollowLabels(t *testing.T) {
	t.Parallel()
	inv := et.Empty()
	add(inv, "shop", "pull", state.Placement{Selector: "team", ServiceAccounts: []string{"builder"}})
	inv.Catalog.Rules.Bindings = []state.Binding{{Name: "view", Role: rbacv1.RoleRef{Kind: "ClusterRole", Name: "view"}, Selector: new("team")}}
	inv = place(t, inv, teams("a"), "create a/pull", "create a/builder", "create shop/builder", "create a/view")
	inv = place(t, inv, teams("a"))

	inv = place(t, inv, nil)
	et.Same(t, "orphans", len(placement.SelectableOrphans(inv)), 2)
	et.Same(t, "selected again", placement.SelectedAgain(inv, teams("a")), []string{"RoleBinding a/view", "Secret a/pull"})
	place(t, inv, teams("a"), "update a/pull", "update a/builder", "update a/view")
}

func TestASecretThatChangesHandsKeepsItsFile(t *testing.T) {
	t.Parallel()
	inv := et.Empty()
	add(inv, "shop", "pull", state.Placement{Selector: "team"})
	inv = place(t, inv, teams("a"), "create a/pull")
	giver := inv.Records[et.Ref("pull")]
	giver.Placement.Selector = ""
	add(inv, "other", "pull", state.Placement{Selector: "team"})
	inv = place(t, inv, teams("a"), "create a/pull")

	et.Same(t, "handovers", inv.Install.Handovers, []state.Handover{{From: giver.Secret, Copy: state.Copy{Namespace: "a", File: "a-pull-secret.yaml"}}})
	taken := placement.TakenOverFrom(inv, inv.Records.Named([]manifests.Ref{giver.Secret}))
	if len(taken) != 1 || taken[0].File != "a-pull-secret.yaml" || taken[0].Record.Secret.Namespace != "other" {
		t.Errorf("taken over: %+v", taken)
	}
}

func TestTwoSourcesForOneSecretAreAProblem(t *testing.T) {
	t.Parallel()
	inv := et.Empty()
	add(inv, "shop", "pull", state.Placement{Selector: "team"})
	add(inv, "a", "pull", state.Placement{})
	if _, _, problems := placement.ForCluster(inv, teams("a")); !strings.Contains(problems.Error(), "would come from both a/pull and shop/pull") {
		t.Errorf("got %v", problems)
	}
}

func TestFileNamesThatClashGetADigestAndThenStay(t *testing.T) {
	t.Parallel()
	inv := et.Empty()
	add(inv, "a-b", "c", state.Placement{})
	inv = place(t, inv, nil)
	add(inv, "a", "b-c", state.Placement{})
	secrets := place(t, inv, nil).Secrets()
	if later, first := secrets[0].File, secrets[1].File; first != "a-b-c-secret.yaml" || later == first {
		t.Errorf("the files are %s and %s", first, later)
	}
}

func TestANamespaceThatNothingCreatesIsRefusedOrWritten(t *testing.T) {
	t.Parallel()
	inv := et.Empty()
	for _, namespace := range []string{"shop", "defined", "openshift-config"} {
		add(inv, namespace, "pull", state.Placement{})
	}
	in := placement.Input{Provided: &placement.Provided{Defined: map[string]bool{"defined": true}, BuiltIn: map[string]bool{"openshift-config": true}}}
	if _, _, problems := placement.ForInput(inv, in); len(problems) != 1 || !strings.Contains(problems.Error(), "namespace shop is created neither") {
		t.Errorf("got %v", problems)
	}
	inv.Install.Settings.CreateNamespaces = true
	plan, _, problems := placement.ForInput(inv, in)
	et.Must(t, problems.Err())
	et.Same(t, "changes", et.Work(plan.Changes), []string{"create shop"})
}

package lint

import (
	"cmp"
	"slices"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/credmint/credmint/internal/input/operators"
	"github.com/credmint/credmint/internal/lists"
	"github.com/credmint/credmint/pkg/manifests"
)

var (
	roleKind               = schema.GroupKind{Group: rbacv1.GroupName, Kind: "Role"}
	clusterRoleKind        = schema.GroupKind{Group: rbacv1.GroupName, Kind: "ClusterRole"}
	roleBindingKind        = schema.GroupKind{Group: rbacv1.GroupName, Kind: "RoleBinding"}
	clusterRoleBindingKind = schema.GroupKind{Group: rbacv1.GroupName, Kind: "ClusterRoleBinding"}
	definitionKind         = schema.GroupKind{Group: "rbacmanager.reactiveops.io", Kind: "RBACDefinition"}
)

// access is the roles and bindings of the input.
type access struct {
	rules    map[*manifests.Object][]rbacv1.PolicyRule
	bindings []binding
	// byNamespace has the ClusterRoleBindings under "".
	byNamespace map[string][]binding
}

type binding struct {
	RoleRef  rbacv1.RoleRef   `json:"roleRef"`
	Subjects []rbacv1.Subject `json:"subjects"`

	// namespace is empty for a ClusterRoleBinding.
	namespace string
	// role is nil when the input does not define it.
	role *manifests.Object
}

func readAccess(in operators.Input, problems *manifests.Problems) access {
	a := access{rules: map[*manifests.Object][]rbacv1.PolicyRule{}, byNamespace: map[string][]binding{}}
	for _, o := range slices.Concat(in.ByKind[roleKind], in.ByKind[clusterRoleKind]) {
		if rules, ok := operators.Decode[[]rbacv1.PolicyRule](o, "rules", problems); ok {
			a.rules[o] = rules
		}
	}
	for _, o := range slices.Concat(in.ByKind[roleBindingKind], in.ByKind[clusterRoleBindingKind]) {
		b, _ := operators.Decode[binding](o, "", problems)
		b.namespace = o.Namespace
		a.add(in, b)
	}
	for _, o := range in.ByKind[definitionKind] {
		for _, b := range definedBindings(o) {
			a.add(in, b)
		}
	}
	return a
}

func (a *access) add(in operators.Input, b binding) {
	b.role = in.Find(roleKind, manifests.Ref{Namespace: b.namespace, Name: b.RoleRef.Name})
	if b.RoleRef.Kind == clusterRoleKind.Kind {
		b.role = in.Find(clusterRoleKind, manifests.Ref{Name: b.RoleRef.Name})
	}
	a.bindings = append(a.bindings, b)
	a.byNamespace[b.namespace] = append(a.byNamespace[b.namespace], b)
}

// definedBindings reads an RBACDefinition, whose faults are mint's to report.
// A binding by selector has no namespace here, since it may come to be in any.
func definedBindings(o *manifests.Object) (bindings []binding) {
	type grant struct {
		ClusterRole string `json:"clusterRole"`
		Role        string `json:"role"`
		Namespace   string `json:"namespace"`
	}
	entries, _ := manifests.Decode[[]struct {
		Subjects    []rbacv1.Subject `json:"subjects"`
		ClusterWide []grant          `json:"clusterRoleBindings"`
		Namespaced  []grant          `json:"roleBindings"`
	}](o, "rbacBindings")
	for _, entry := range entries {
		for _, g := range slices.Concat(entry.ClusterWide, entry.Namespaced) {
			role := rbacv1.RoleRef{Kind: clusterRoleKind.Kind, Name: g.ClusterRole}
			if g.ClusterRole == "" {
				role = rbacv1.RoleRef{Kind: roleKind.Kind, Name: g.Role}
			}
			bindings = append(bindings, binding{RoleRef: role, Subjects: entry.Subjects, namespace: g.Namespace})
		}
	}
	return bindings
}

// namesOf lists a ServiceAccount's user name and groups.
func namesOf(account manifests.Ref) []string {
	return []string{
		"system:serviceaccount:" + account.Namespace + ":" + account.Name,
		"system:serviceaccounts:" + account.Namespace,
		"system:serviceaccounts",
		"system:authenticated",
	}
}

func (b binding) accounts() (accounts []manifests.Ref) {
	for _, subject := range b.Subjects {
		if subject.Kind == rbacv1.ServiceAccountKind {
			accounts = append(accounts, manifests.Ref{Namespace: cmp.Or(subject.Namespace, b.namespace), Name: subject.Name})
		}
	}
	return accounts
}

func (b binding) includes(account manifests.Ref) bool {
	names := namesOf(account)
	return slices.Contains(b.accounts(), account) ||
		slices.ContainsFunc(b.Subjects, func(s rbacv1.Subject) bool { return slices.Contains(names, s.Name) })
}

// heldBy lists the bindings that give an account rights in its own namespace.
func (a access) heldBy(account manifests.Ref) []binding {
	return lists.Filter(slices.Concat(a.byNamespace[""], a.byNamespace[account.Namespace]), func(b binding) bool { return b.includes(account) })
}

// overlaps compares two namespaces, of which an empty one stands for all.
func overlaps(a, b string) bool { return a == "" || b == "" || a == b }

func grants(rule rbacv1.PolicyRule, verb, group, resource string) bool {
	_, subresource, _ := strings.Cut(resource, "/")
	return containsAny(rule.Verbs, verb, rbacv1.VerbAll) &&
		containsAny(rule.APIGroups, group, rbacv1.APIGroupAll) &&
		containsAny(rule.Resources, resource, rbacv1.ResourceAll, "*/"+subresource)
}

func containsAny[T comparable](values []T, wanted ...T) bool {
	return slices.ContainsFunc(wanted, func(w T) bool { return slices.Contains(values, w) })
}

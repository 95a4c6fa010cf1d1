package workloads

import (
	"cmp"
	"slices"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/credmint/credmint/pkg/manifests"
)

var (
	roleKind               = schema.GroupKind{Group: rbacv1.GroupName, Kind: "Role"}
	clusterRoleKind        = schema.GroupKind{Group: rbacv1.GroupName, Kind: "ClusterRole"}
	roleBindingKind        = schema.GroupKind{Group: rbacv1.GroupName, Kind: "RoleBinding"}
	clusterRoleBindingKind = schema.GroupKind{Group: rbacv1.GroupName, Kind: "ClusterRoleBinding"}
)

// access is the roles and bindings of the input.
type access struct {
	rules    map[*manifests.Object][]rbacv1.PolicyRule
	bindings []binding
}

type binding struct {
	RoleRef  rbacv1.RoleRef   `json:"roleRef"`
	Subjects []rbacv1.Subject `json:"subjects"`

	// namespace is empty for a ClusterRoleBinding.
	namespace string
	// role is nil when the input does not define it.
	role *manifests.Object
}

func readAccess(in input, problems *manifests.Problems) access {
	a := access{rules: map[*manifests.Object][]rbacv1.PolicyRule{}}
	for _, o := range slices.Concat(in.byKind[roleKind], in.byKind[clusterRoleKind]) {
		if rules, ok := decode[[]rbacv1.PolicyRule](o, "rules", problems); ok {
			a.rules[o] = rules
		}
	}
	for _, o := range slices.Concat(in.byKind[roleBindingKind], in.byKind[clusterRoleBindingKind]) {
		b, _ := decode[binding](o, "", problems)
		b.namespace, b.role = o.Namespace, in.find(roleKind, beside(o, b.RoleRef.Name))
		if b.RoleRef.Kind == clusterRoleKind.Kind {
			b.role = in.find(clusterRoleKind, manifests.Ref{Name: b.RoleRef.Name})
		}
		a.bindings = append(a.bindings, b)
	}
	return a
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

// appliesTo reports whether the binding gives an account rights in its own namespace.
func (b binding) appliesTo(account manifests.Ref) bool {
	return overlaps(b.namespace, account.Namespace) && b.includes(account)
}

// overlaps compares two namespaces, of which an empty one stands for all.
func overlaps(a, b string) bool { return a == "" || b == "" || a == b }

func grants(rule rbacv1.PolicyRule, verb, group, resource string) bool {
	_, subresource, _ := strings.Cut(resource, "/")
	return containsAny(rule.Verbs, verb, rbacv1.VerbAll) &&
		containsAny(rule.APIGroups, group, rbacv1.APIGroupAll) &&
		containsAny(rule.Resources, resource, rbacv1.ResourceAll, "*/"+subresource)
}

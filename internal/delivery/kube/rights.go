package kube

import (
	"bytes"
	"cmp"
	"errors"
	"maps"
	"slices"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/yaml"

	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/internal/lists"
	"github.com/credmint/credmint/pkg/manifests"
)

// Right allows one kind of request. With no Namespace it holds in the whole cluster, and with no Name for every object.
type Right struct{ Namespace, Group, Resource, Name, Verb string }

// Rights may repeat and overlap.
type Rights []Right

// RightsTo allows these verbs on an object or, if the ID has no name, on all of its kind.
func RightsTo(id install.ObjectID, verbs ...string) Rights {
	// There is no cluster to ask. Every kind that credmint touches has a regular plural.
	resource, _ := meta.UnsafeGuessKindToResource(schema.FromAPIVersionAndKind(id.APIVersion, id.Kind))
	return lists.Map(verbs, func(verb string) Right { return Right{id.Namespace, resource.Group, resource.Resource, id.Name, verb} })
}

// RightsToPut is what [Client.Put] needs, with the read before it. Server-side apply names its object even when it creates it.
func RightsToPut(id install.ObjectID) Rights { return RightsTo(id, "get", "create", "patch") }

// RightsToWorkloads allows a verb on the kinds that [Client.Workloads] lists.
func RightsToWorkloads(namespace, verb string) (rights Rights) {
	for _, kind := range workloadKinds {
		rights = append(rights, RightsTo(install.ObjectID{APIVersion: "apps/v1", Kind: kind, Namespace: namespace}, verb)...)
	}
	return rights
}

// RightToEvict is what [Client.Evict] needs.
func RightToEvict(namespace string) Right {
	return Right{Namespace: namespace, Resource: "pods/eviction", Verb: "create"}
}

// Least sorts the rights, and leaves out each that another includes.
func (rs Rights) Least() Rights {
	has := lists.Set(rs)
	least := lists.Filter(slices.Collect(maps.Keys(has)), func(r Right) bool {
		anywhere, anyName, both := r, r, r
		anywhere.Namespace, anyName.Name, both.Namespace, both.Name = "", "", "", ""
		return !slices.ContainsFunc([]Right{anywhere, anyName, both}, func(wider Right) bool { return wider != r && has[wider] })
	})
	slices.SortFunc(least, func(a, b Right) int {
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Group, b.Group), cmp.Compare(a.Resource, b.Resource),
			cmp.Compare(a.Name, b.Name), cmp.Compare(a.Verb, b.Verb))
	})
	return least
}

// Manifest is a YAML stream that gives a ServiceAccount these rights and no other: a role of this name and its binding for each namespace, and for the cluster.
func (rs Rights) Manifest(name string, account manifests.Ref) ([]byte, error) {
	byNamespace := lists.Group(rs.Least(), func(r Right) string { return r.Namespace })
	var documents [][]byte
	for _, namespace := range slices.Sorted(maps.Keys(byNamespace)) {
		kind, version := "Role", rbacv1.SchemeGroupVersion.String()
		if namespace == "" {
			kind = "ClusterRole" // It has a Role's fields, and its binding a RoleBinding's.
		}
		metadata := metav1.ObjectMeta{Namespace: namespace, Name: name}
		role, ofRole := yaml.Marshal(rbacv1.Role{
			TypeMeta: metav1.TypeMeta{APIVersion: version, Kind: kind}, ObjectMeta: metadata, Rules: rulesOf(byNamespace[namespace]),
		})
		binding, ofBinding := yaml.Marshal(rbacv1.RoleBinding{
			TypeMeta: metav1.TypeMeta{APIVersion: version, Kind: kind + "Binding"}, ObjectMeta: metadata,
			RoleRef:  rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: kind, Name: name},
			Subjects: []rbacv1.Subject{{Kind: rbacv1.ServiceAccountKind, Namespace: account.Namespace, Name: account.Name}},
		})
		if err := errors.Join(ofRole, ofBinding); err != nil {
			return nil, err
		}
		documents = append(documents, role, binding)
	}
	return bytes.Join(documents, []byte("---\n")), nil
}

// rulesOf takes one namespace's sorted rights. Objects of a kind share a rule if they have the same verbs, and so do whole kinds of a group.
func rulesOf(rights Rights) (rules []rbacv1.PolicyRule) {
	verbs := map[Right][]string{}
	var targets []Right
	for _, r := range rights {
		target := Right{Group: r.Group, Resource: r.Resource, Name: r.Name}
		if verbs[target] == nil {
			targets = append(targets, target)
		}
		verbs[target] = append(verbs[target], r.Verb)
	}
	for _, target := range targets {
		isNamed := target.Name != ""
		i := slices.IndexFunc(rules, func(rule rbacv1.PolicyRule) bool {
			isAlike := rule.APIGroups[0] == target.Group && slices.Equal(rule.Verbs, verbs[target]) && isNamed == (rule.ResourceNames != nil)
			return isAlike && (!isNamed || rule.Resources[0] == target.Resource)
		})
		if i < 0 {
			i = len(rules)
			rules = append(rules, rbacv1.PolicyRule{APIGroups: []string{target.Group}, Verbs: verbs[target]})
		}
		if !slices.Contains(rules[i].Resources, target.Resource) {
			rules[i].Resources = append(rules[i].Resources, target.Resource)
		}
		if isNamed {
			rules[i].ResourceNames = append(rules[i].ResourceNames, target.Name)
		}
	}
	return rules
}

package lint

import (
	"fmt"
	"slices"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"

	"github.com/credmint/credmint/internal/input/operators"
	"github.com/credmint/credmint/internal/lists"
	"github.com/credmint/credmint/pkg/manifests"
)

// checkNifiRole looks for the rule without which OpenShift refuses every object
// that the operator makes, since each one blocks its owner's deletion.
func checkNifiRole(c *checker, role *manifests.Object) {
	if !c.access.isNifiOperatorRole(role) {
		return
	}
	rules := c.access.rulesAlongside(role)
	missing := slices.DeleteFunc([]string{"nificlusters/finalizers", "nifiusers/finalizers"},
		func(resource string) bool { return grantsNifi(rules, "update", resource) })
	if len(missing) > 0 {
		c.report(operators.At(role, "rules"),
			fmt.Sprintf("lacks update on %s, which NiFiKop needs on OpenShift", strings.Join(missing, " and ")),
			fmt.Sprintf("add this rule:\n- apiGroups: [%s]\n  resources: [%s]\n  verbs: [update]", operators.NifiGroup, strings.Join(missing, ", ")))
	}
}

func grantsNifi(rules []rbacv1.PolicyRule, verb, resource string) bool {
	return slices.ContainsFunc(rules, func(rule rbacv1.PolicyRule) bool { return grants(rule, verb, operators.NifiGroup, resource) })
}

// isNifiOperatorRole tells the operator's role from those of people who edit its resources.
func (a access) isNifiOperatorRole(role *manifests.Object) bool {
	rules := a.rules[role]
	if !namesNifi(rules) || !grantsNifi(rules, "create", "nifiusers") || !grantsNifi(rules, "update", "nificlusters") {
		return false
	}
	for label := range role.Labels {
		if strings.HasPrefix(label, rbacv1.GroupName+"/aggregate-to-") {
			return false
		}
	}
	bindings := a.bindingsOf(role)
	return len(bindings) == 0 || slices.ContainsFunc(bindings, func(b binding) bool { return len(b.accounts()) > 0 })
}

func namesNifi(rules []rbacv1.PolicyRule) bool {
	return slices.ContainsFunc(rules, func(rule rbacv1.PolicyRule) bool { return slices.Contains(rule.APIGroups, operators.NifiGroup) })
}

func (a access) bindingsOf(role *manifests.Object) []binding {
	return lists.Filter(a.bindings, func(b binding) bool { return b.role == role })
}

// rulesAlongside adds to a role's rules those of the other roles that the
// operator has, since people often patch a chart's role with a second one.
func (a access) rulesAlongside(role *manifests.Object) []rbacv1.PolicyRule {
	rules := slices.Clone(a.rules[role])
	bindings := a.bindingsOf(role)
	for _, own := range bindings {
		for _, other := range a.bindings {
			if overlaps(own.namespace, other.namespace) && slices.ContainsFunc(own.accounts(), other.includes) {
				rules = append(rules, a.rules[other.role]...)
			}
		}
	}
	if len(bindings) > 0 {
		return rules
	}
	// The input does not say who holds this role, so any NiFi role nearby may be its patch.
	for other, otherRules := range a.rules {
		if overlaps(role.Namespace, other.Namespace) && namesNifi(otherRules) && !a.isNifiOperatorRole(other) {
			rules = append(rules, otherRules...)
		}
	}
	return rules
}

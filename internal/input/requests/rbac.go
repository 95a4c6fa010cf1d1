package requests

import (
	"cmp"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/validate/content"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/pkg/manifests"
)

const rbacManager = "rbacmanager.reactiveops.io"

// rbacBinding is read strictly: a misspelt selector field would bind a role in every namespace.
type rbacBinding struct {
	Name     string `json:"name"`
	Subjects []struct {
		rbacv1.Subject
		ImagePullSecrets []string `json:"imagePullSecrets"`
		Automount        *bool    `json:"automountServiceAccountToken"`
	} `json:"subjects"`
	ClusterRoleBindings []struct {
		ClusterRole string `json:"clusterRole"`
	} `json:"clusterRoleBindings"`
	RoleBindings []roleBinding `json:"roleBindings"`
}

type roleBinding struct {
	ClusterRole string               `json:"clusterRole"`
	Role        string               `json:"role"`
	Namespace   string               `json:"namespace"`
	Selector    metav1.LabelSelector `json:"namespaceSelector"`
}

// definition is an RBACDefinition that is being read, with what the earlier ones made.
type definition struct {
	*checker
	rules     *install.Rules
	bindings  map[string][]install.Binding
	automount map[manifests.Ref]*bool
}

func (s *Set) addDefinitions(in *index, wanted bool) {
	c := definition{rules: &s.Rules, bindings: map[string][]install.Binding{}, automount: map[manifests.Ref]*bool{}}
	for _, o := range in.all(rbacManager, "RBACDefinition") {
		if !wanted {
			s.skip(o, "its bindings are written only with --rbac")
			continue
		}
		if in.one(rbacManager, "RBACDefinition", o.Ref()) != o {
			continue
		}
		c.checker = s.checker(o)
		c.name("metadata.name", o.Name)
		bindings, _ := decodeStrict[[]rbacBinding](c.checker, "rbacBindings")
		if c.failed {
			continue
		}
		if len(bindings) == 0 {
			c.fail("rbacBindings", "is empty or missing", "it goes at the top level, not under spec")
		}
		for i, binding := range bindings {
			c.addBinding(fmt.Sprintf("rbacBindings[%d]", i), binding)
		}
	}
}

// addBinding gives the bindings the names that rbac-manager would.
func (c definition) addBinding(field string, binding rbacBinding) {
	c.text(field+".name", binding.Name)
	prefix := c.origin.Object.Name + "-" + binding.Name + "-"
	subjects := c.subjects(field, binding)
	for i, crb := range binding.ClusterRoleBindings {
		c.addRule(fmt.Sprintf("%s.clusterRoleBindings[%d]", field, i), install.Binding{
			Name: prefix + crb.ClusterRole, Role: roleRef("ClusterRole", crb.ClusterRole), Subjects: subjects,
		})
	}
	for i, rb := range binding.RoleBindings {
		at := fmt.Sprintf("%s.roleBindings[%d]", field, i)
		rule := install.Binding{Name: prefix + rb.ClusterRole, Role: roleRef("ClusterRole", rb.ClusterRole), Subjects: subjects}
		if rb.ClusterRole == "" {
			rule.Name, rule.Role = prefix+rb.Role+"-"+rb.Namespace, roleRef("Role", rb.Role)
		}
		switch selector, err := metav1.LabelSelectorAsSelector(&rb.Selector); {
		case err != nil:
			c.fail(at+".namespaceSelector", err.Error(), "use the operators In, NotIn, Exists and DoesNotExist, and valid labels")
		case rb.Selector.MatchLabels != nil || len(rb.Selector.MatchExpressions) > 0:
			rule.Selector = new(selector.String())
		case rb.Namespace == "":
			c.fail(at, "has neither a namespace nor a namespaceSelector", "add one; matchLabels: {} selects every namespace")
		default:
			c.namespace(at+".namespace", rb.Namespace)
			rule.Namespace = rb.Namespace
		}
		c.addRule(at, rule)
	}
}

func roleRef(kind, name string) rbacv1.RoleRef {
	return rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: kind, Name: name}
}

func (c definition) addRule(field string, rule install.Binding) {
	if rule.Role.Name == "" {
		c.fail(field, "names no role", "set clusterRole or role")
	}
	c.valid(field, rule.Name, "name for a binding", "leave '/' and '%' out of the binding's and the role's names", content.IsPathSegmentName)
	for _, other := range c.bindings[rule.Name] {
		if mayMeet(rule, other) && (other.Role != rule.Role || !slices.Equal(other.Subjects, rule.Subjects)) {
			c.fail(field, fmt.Sprintf("makes the binding %q, which another entry makes with other subjects or another role", rule.Name),
				"rename one of the two")
		}
	}
	c.bindings[rule.Name] = append(c.bindings[rule.Name], rule)
	c.rules.Bindings = append(c.rules.Bindings, rule)
}

// mayMeet reports whether two rules of one name can come to make the same object.
func mayMeet(a, b install.Binding) bool {
	namespaced := func(rule install.Binding) bool { return rule.Selector != nil || rule.Namespace != "" }
	return namespaced(a) == namespaced(b) && (a.Selector != nil || b.Selector != nil || a.Namespace == b.Namespace)
}

func (c definition) subjects(field string, binding rbacBinding) []rbacv1.Subject {
	if len(binding.Subjects) == 0 {
		c.fail(field+".subjects", "is empty or missing", "name a User, Group or ServiceAccount")
	}
	var subjects []rbacv1.Subject
	for i, given := range binding.Subjects {
		at, subject := fmt.Sprintf("%s.subjects[%d]", field, i), given.Subject
		oneOf(c.checker, at+".kind", cmp.Or(subject.Kind, "null"), rbacv1.UserKind, rbacv1.GroupKind, rbacv1.ServiceAccountKind)
		if subject.Kind != rbacv1.ServiceAccountKind {
			c.text(at+".name", subject.Name)
			oneOf(c.checker, at+".apiGroup", subject.APIGroup, rbacv1.GroupName)
			subjects = append(subjects, rbacv1.Subject{Kind: subject.Kind, APIGroup: rbacv1.GroupName, Name: subject.Name})
			continue
		}
		c.name(at+".name", subject.Name)
		c.namespace(at+".namespace", subject.Namespace)
		subjects = append(subjects, rbacv1.Subject{Kind: subject.Kind, Name: subject.Name, Namespace: subject.Namespace})
		account := corev1.ServiceAccount{
			ObjectMeta:                   metav1.ObjectMeta{Namespace: subject.Namespace, Name: subject.Name},
			AutomountServiceAccountToken: given.Automount,
		}
		for _, secret := range given.ImagePullSecrets {
			c.name(at+".imagePullSecrets", secret)
			account.ImagePullSecrets = append(account.ImagePullSecrets, corev1.LocalObjectReference{Name: secret})
		}
		ref := manifests.Ref{Namespace: subject.Namespace, Name: subject.Name}
		c.automount[ref] = cmp.Or(c.automount[ref], given.Automount)
		if given.Automount != nil && *given.Automount != *c.automount[ref] {
			c.fail(at+".automountServiceAccountToken", fmt.Sprintf("is %t, but another entry says the opposite of ServiceAccount %s",
				*given.Automount, ref), "keep one of the two")
		}
		c.rules.Accounts = append(c.rules.Accounts, account)
	}
	return subjects
}

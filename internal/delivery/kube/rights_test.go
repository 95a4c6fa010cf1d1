package kube

import (
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	rbacv1 "k8s.io/api/rbac/v1"
	"sigs.k8s.io/yaml"

	"github.com/credmint/credmint/pkg/manifests"
)

func TestLeastLeavesOutWhatAnotherRightIncludes(t *testing.T) {
	t.Parallel()
	get := func(namespace, name string) Right { return Right{namespace, "", "secrets", name, "get"} }
	patch := Right{"a", "", "secrets", "x", "patch"}
	for name, c := range map[string]struct{ given, want Rights }{
		"a repeat":             {Rights{get("a", "x"), get("a", "x")}, Rights{get("a", "x")}},
		"any name":             {Rights{get("a", "x"), get("a", ""), get("b", "x")}, Rights{get("a", ""), get("b", "x")}},
		"any namespace":        {Rights{get("a", "x"), get("", "x"), get("a", "y")}, Rights{get("", "x"), get("a", "y")}},
		"both":                 {Rights{get("a", "x"), get("", "")}, Rights{get("", "")}},
		"neither is the wider": {Rights{get("a", ""), get("", "x")}, Rights{get("", "x"), get("a", "")}},
		"another verb":         {Rights{patch, get("", "")}, Rights{get("", ""), patch}},
	} {
		if diff := cmp.Diff(c.want, c.given.Least()); diff != "" {
			t.Errorf("%s (-want +got):\n%s", name, diff)
		}
	}
}

func TestAManifestGrantsExactlyItsRightsAndKeepsNamesAsText(t *testing.T) {
	t.Parallel()
	rights := slices.Concat(RightsToWorkloads("no", "list"), Rights{
		RightToEvict("no"), {"no", "", "pods", "", "list"}, {"no", "", "configmaps", "", "get"}, {"no", "", "serviceaccounts", "null", "get"},
		{"no", "", "secrets", "1e3", "get"}, {"no", "", "secrets", "on", "get"}, {"no", "", "secrets", "012", "get"}, {"no", "", "secrets", "012", "patch"},
		{"", "", "namespaces", "2001-01-01", "get"},
	})
	text, err := rights.Manifest("credmint:a", manifests.Ref{Namespace: "true", Name: "0x1f"})
	if err != nil {
		t.Fatal(err)
	}
	var granted Rights
	for pair := range slices.Chunk(strings.Split(string(text), "---\n"), 2) {
		var role rbacv1.Role
		var binding rbacv1.RoleBinding
		if yaml.UnmarshalStrict([]byte(pair[0]), &role) != nil || yaml.UnmarshalStrict([]byte(pair[1]), &binding) != nil {
			t.Fatalf("not a role and a binding:\n%s", pair)
		}
		if subject := binding.Subjects[0]; subject.Namespace != "true" || subject.Name != "0x1f" || binding.RoleRef.Kind != role.Kind {
			t.Errorf("the binding is\n%s", pair[1])
		}
		for _, rule := range role.Rules {
			if rule.ResourceNames == nil {
				rule.ResourceNames = []string{""}
			}
			for _, resource := range rule.Resources {
				for _, name := range rule.ResourceNames {
					for _, verb := range rule.Verbs {
						granted = append(granted, Right{role.Namespace, rule.APIGroups[0], resource, name, verb})
					}
				}
			}
		}
	}
	if diff := cmp.Diff(rights.Least(), granted.Least()); diff != "" || len(granted) != len(rights) {
		t.Errorf("(-want +got):\n%s\n%s", diff, text)
	}
}

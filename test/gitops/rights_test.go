package gitops_test

import (
	"errors"
	"strings"
	"testing"

	authorizationv1 "k8s.io/api/authorization/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"sigs.k8s.io/yaml"

	"github.com/credmint/credmint/internal/assess"
	"github.com/credmint/credmint/internal/lists"
)

// mayReadAll is for the account reader, which stands for a person's read-only login.
const mayReadAll = `---
{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: shop-reader}, rules: [{apiGroups: ["*"], resources: ["*"], verbs: [get, list]}]}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, metadata: {name: shop-reader},
  roleRef: {kind: ClusterRole, name: shop-reader}, subjects: [{kind: ServiceAccount, name: reader, namespace: shop}]}
`

// useAccount makes the pipeline a new ServiceAccount with the rights in a manifest, which may only read.
func (s *shop) useAccount(name, rights string) {
	s.t.Helper()
	s.create("{apiVersion: v1, kind: ServiceAccount, metadata: {name: " + name + ", namespace: shop}}")
	s.create(rights)
	for document := range strings.SplitSeq(rights, "---\n") {
		var role rbacv1.Role
		s.Check(yaml.Unmarshal([]byte(document), &role))
		for _, rule := range role.Rules {
			if writes := lists.Without(rule.Verbs, []string{"get", "list", "watch"}); len(writes) > 0 {
				s.t.Errorf("the pipeline may %v %v", writes, rule.Resources)
			}
			s.awaitRight(name, role.Namespace, rule)
		}
	}
	s.cluster = "--kubeconfig=" + s.server.KubeconfigFor(s.t, s.ns, name)
}

// awaitRight waits for the API server's cache of roles to catch up.
func (s *shop) awaitRight(account, namespace string, rule rbacv1.PolicyRule) {
	s.t.Helper()
	request := &authorizationv1.ResourceAttributes{Namespace: namespace, Verb: rule.Verbs[0], Group: rule.APIGroups[0], Resource: rule.Resources[0]}
	if len(rule.ResourceNames) > 0 {
		request.Name = rule.ResourceNames[0]
	}
	s.await("a right", func() error {
		review := &authorizationv1.SubjectAccessReview{Spec: authorizationv1.SubjectAccessReviewSpec{
			User: "system:serviceaccount:" + s.ns + ":" + account, ResourceAttributes: request,
		}}
		if s.Check(s.admin.Create(s.t.Context(), review)); !review.Status.Allowed {
			return errors.New(request.String())
		}
		return nil
	})
}

// usePrintedRights leaves the pipeline exactly what rbac prints.
func (s *shop) usePrintedRights() {
	s.t.Helper()
	s.useAccount("pipeline", s.Must("rbac", "--service-account="+s.ns+"/pipeline").Stdout)
}

func TestANewSecretThatThePipelineMayNotReadNeedsAPerson(t *testing.T) {
	s := newShop(t, admission)
	s.install()
	s.usePrintedRights()
	s.requestAPIKey()
	s.sync("--json").Needs(assess.NotChecked)
	s.deploy("the new key")
	s.sync("--json").Needs(assess.NotChecked)

	s.useAccount("renewed", s.Must("rbac", "--service-account="+s.ns+"/renewed").Stdout)
	s.sync().Exits(0)
}

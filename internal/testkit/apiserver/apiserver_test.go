package apiserver_test

import (
	"strings"
	"testing"

	"github.com/credmint/credmint/internal/testkit/apiserver"
)

const ownedConfigMap = `
apiVersion: v1
kind: ConfigMap
metadata:
  name: owned
  ownerReferences:
  - {apiVersion: v1, kind: Secret, name: owner, uid: "1", blockOwnerDeletion: true}
`

func TestServiceAccountHasOnlyWhatItIsGranted(t *testing.T) {
	s := apiserver.Start(t)
	s.Kubectl(t, "", "create", "namespace", "shop")
	s.Kubectl(t, "", "-n", "shop", "create", "serviceaccount", "robot")
	s.Kubectl(t, "", "-n", "shop", "create", "role", "writer", "--verb=create", "--resource=configmaps")
	s.Kubectl(t, "", "-n", "shop", "create", "rolebinding", "writer", "--role=writer", "--serviceaccount=shop:robot")
	robot := "--kubeconfig=" + s.KubeconfigFor(t, "shop", "robot")

	if got := s.Kubectl(t, "", robot, "create", "configmap", "plain", "-o", "name"); got != "configmap/plain\n" {
		t.Errorf("creating a ConfigMap printed %q", got)
	}
	_, err := s.TryKubectl(t, "", robot, "get", "secrets")
	if err == nil || !strings.Contains(err.Error(), `"system:serviceaccount:shop:robot" cannot list`) {
		t.Errorf("listing Secrets: got %v, want a refusal", err)
	}
	_, err = s.TryKubectl(t, ownedConfigMap, robot, "create", "-f", "-")
	if err == nil || !strings.Contains(err.Error(), "cannot set blockOwnerDeletion") {
		t.Errorf("blocking an owner's deletion: got %v, want a refusal", err)
	}
}

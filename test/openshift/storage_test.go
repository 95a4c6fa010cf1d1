package openshift_test

import (
	"testing"
	"time"

	"github.com/credmint/credmint/internal/testkit/clitest"
)

func TestRetireNeedsToSeeTheStorageDriversCopyOfTheKey(t *testing.T) {
	s := newSite(t)
	const namespace = "openshift-cluster-csi-drivers"
	const secret = namespace + "/ibm-cloud-credentials"
	copyKey := func() {
		s.server.Kubectl(t, "---\n{apiVersion: v1, kind: Secret, metadata: {name: storage-secret-store, namespace: "+namespace+
			`}, stringData: {slclient.toml: 'g2_api_key = "`+s.APIKey(secret)+`"'}}`, "apply", "--server-side", "-f", "-")
	}
	allow := func(verb, resource, name string) {
		role := verb + "-" + resource + name
		s.kubectl("create", "role", role, "-n", namespace, "--verb", verb, "--resource", resource, "--resource-name="+name)
		s.kubectl("create", "rolebinding", role, "-n", namespace, "--role", role, "--serviceaccount", namespace+":job")
		// The API server's cache of roles takes a moment to catch up.
		for range 1000 {
			if _, err := s.server.TryKubectl(t, "", "auth", "can-i", verb, resource+"/"+name, "-n", namespace, "--as=system:serviceaccount:"+namespace+":job"); err == nil {
				return
			}
			time.Sleep(10 * time.Millisecond)
		}
		t.Fatalf("the role %s has no effect", role)
	}
	s.kubectl("create", "serviceaccount", "job", "-n", namespace)
	allow("get", "secrets", "ibm-cloud-credentials")
	allow("list", "pods", "")
	retire := []string{"retire", "--yes", "--kubeconfig=" + s.server.KubeconfigFor(t, namespace, "job")}

	s.mint(clitest.Request(secret, "is:Viewer"), "--name=demo", "--resource-group-name", clitest.Group, s.admin).Exits(0)
	copyKey()
	old := s.APIKey(secret)
	s.Must("rotate", "--all", s.admin)
	s.Run("retire", "--yes", s.admin).Exits(1)
	s.Run(retire...).Exits(1).Blames("get ", "storage-secret-store")
	allow("get", "secrets", "storage-secret-store")
	if s.Run(retire...).Exits(1); !s.Works(old) {
		t.Error("the key that the driver has is revoked")
	}

	copyKey()
	if s.Must(retire...); s.Works(old) {
		t.Error("the old key still works")
	}
}

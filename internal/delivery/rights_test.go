package delivery

import (
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"

	"github.com/credmint/credmint/internal/delivery/kube"
	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/internal/lists"
)

// describe writes each right as "VERB RESOURCE NAMESPACE/NAME", and passes over the lists, which every Secret needs.
func describe(rights kube.Rights) string {
	rights = lists.Filter(rights.Least(), func(r kube.Right) bool { return r.Verb != "list" })
	return strings.Join(lists.Map(rights, func(r kube.Right) string { return r.Verb + " " + r.Resource + " " + r.Namespace + "/" + r.Name }), ", ")
}

func TestRightsToARecord(t *testing.T) {
	t.Parallel()
	put := func(what string) string { return "create " + what + ", get " + what + ", patch " + what }
	const restarts = "patch daemonsets a/, patch deployments a/, patch statefulsets a/"
	const csi = "openshift-cluster-csi-drivers/"
	pull := func(r *install.Record) { r.Shape.Type = corev1.SecretTypeDockerConfigJson }
	for name, c := range map[string]struct {
		secret string
		edit   func(*install.Record)
		want   []string
	}{
		"a program's Secret": {"a/s", nil, []string{"create pods/eviction a/", put("secrets a/s"), restarts}},
		"a withheld key":     {"a/s", func(r *install.Record) { r.Placement.Withheld = true }, nil},
		"a pull secret":      {"a/s", pull, []string{put("secrets a/s")}},
		"one that is no longer requested": {"a/s", func(r *install.Record) { r.Orphaned, r.Copies[0].Orphaned, r.Placement.Selector = true, true, "team" },
			[]string{"create pods/eviction a/, get secrets a/s, patch secrets a/s", restarts}},
		"a selector": {"a/s", func(r *install.Record) { r.Placement.Selector = "team" }, []string{put("secrets /s"), "create pods/eviction a/", restarts}},
		"a selected pull secret": {"a/s", func(r *install.Record) {
			pull(r)
			r.Placement.Selector, r.Placement.ServiceAccounts = "team", []string{"default"}
		}, []string{put("secrets /s"), put("serviceaccounts /default")}},
		"machine-api": {"openshift-machine-api/s", nil, []string{put("secrets openshift-machine-api/s")}},
		"the storage driver": {csi + "ibm-cloud-credentials", nil,
			[]string{"create pods/eviction " + csi, put("secrets " + csi + "ibm-cloud-credentials"), "get secrets " + csi + "storage-secret-store"}},
		"the ingress operator": {"openshift-ingress-operator/cloud-credentials", nil,
			[]string{"get infrastructures /cluster", put("secrets openshift-ingress-operator/cloud-credentials")}},
	} {
		namespace, secret, _ := strings.Cut(c.secret, "/")
		record := &install.Record{ID: install.ID{Namespace: namespace, Name: secret}, Copies: []install.Copy{{Namespace: namespace}}}
		if c.edit != nil {
			c.edit(record)
		}
		if diff := cmp.Diff(strings.Join(c.want, ", "), describe(rightsToRecord(record))); diff != "" {
			t.Errorf("%s (-want +got):\n%s", name, diff)
		}
	}
}

func TestRightsToAnObject(t *testing.T) {
	t.Parallel()
	const rbac = "rbac.authorization.k8s.io/v1"
	for _, c := range []struct {
		object install.Object
		want   []string
	}{
		{install.Object{APIVersion: "v1", Kind: "Namespace", Name: "a"}, []string{"create namespaces /a", "get namespaces /a", "patch namespaces /a"}},
		{install.Object{APIVersion: "cert-manager.io/v1", Kind: "Issuer", Namespace: "a", Name: "i", Orphaned: true}, []string{"get issuers a/i"}},
		{install.Object{APIVersion: "apiregistration.k8s.io/v1", Kind: "APIService", Name: "x", Patch: true}, []string{"get apiservices /x", "patch apiservices /x"}},
		{install.Object{APIVersion: "config.openshift.io/v1", Kind: "APIServer", Name: "cluster", Patch: true}, nil},
		{install.Object{APIVersion: rbac, Kind: "RoleBinding", Namespace: "a", Name: "b", Body: []byte(`{"roleRef": {"kind": "Role", "name": "r"}}`)},
			[]string{"create rolebindings a/b", "get rolebindings a/b", "patch rolebindings a/b", "bind roles a/r"}},
	} {
		rights, err := rightsToObject(c.object)
		if got := describe(rights); err != nil || got != strings.Join(c.want, ", ") {
			t.Errorf("%s: got %s and %v, want %s", c.object.ID(), got, err, c.want)
		}
	}
}

func TestAnEmptyInstallNeedsOnlyTheClustersID(t *testing.T) {
	t.Parallel()
	rights, err := Rights(&install.New().Snapshot)
	if want := (kube.Rights{{Resource: "namespaces", Name: "kube-system", Verb: "get"}}); err != nil || !slices.Equal(rights, want) {
		t.Errorf("got %v and %v", rights, err)
	}
}

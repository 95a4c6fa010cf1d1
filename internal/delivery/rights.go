package delivery

import (
	"encoding/json"
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"

	"github.com/credmint/credmint/internal/delivery/kube"
	"github.com/credmint/credmint/internal/delivery/pods"
	"github.com/credmint/credmint/internal/delivery/serving"
	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/internal/known"
	"github.com/credmint/credmint/internal/lists"
	"github.com/credmint/credmint/internal/reconcile"
)

// Rights lists what a user needs to keep a cluster in step with an install, short of a prune. It needs none of the state's secrets.
// A new call to the cluster needs its right here.
func Rights(inv *install.Snapshot) (kube.Rights, error) {
	rights := kube.RightsTo(namespaceID("kube-system"), "get")
	if reconcile.HasSelectors(inv) {
		rights = append(rights, kube.RightsTo(namespaceID(""), "list")...)
	}
	for _, record := range inv.Records.Sorted() {
		rights = append(rights, rightsToRecord(record)...)
		if inv.Install.Sealing == install.SealedSecrets && record.ID.Kind() == install.SecretKind {
			rights = append(rights, rightsToUnseal(record)...)
		}
	}
	for _, object := range inv.Catalog.Objects {
		more, err := rightsToObject(object)
		if err != nil {
			return nil, err
		}
		rights = append(rights, more...)
	}
	for _, rule := range inv.Catalog.Rules.Bindings {
		if rule.Selector != nil {
			id := install.ObjectID{APIVersion: rbacv1.SchemeGroupVersion.String(), Kind: install.RoleBindingKind, Name: rule.Name}
			rights = append(rights, rightsToBinding(id, rule.Role)...)
		}
	}
	if inv.Install.Settings.GitOps {
		rights = rightsToWatch(inv, rights)
	}
	return rights.Least(), nil
}

// rightsToWatch returns the rights of a GitOps install, which only reads. It drops those that only a restart needs,
// and adds the right to list Certificates, by which it finds a cert-manager that writes the same Secrets.
func rightsToWatch(inv *install.Snapshot, all kube.Rights) kube.Rights {
	rights := lists.Filter(all, func(r kube.Right) bool { return (r.Verb == "get" || r.Verb == "list") && r.Group != appsv1.GroupName })
	for _, record := range inv.Records.Where(func(record *install.Record) bool { return mayHaveRival(inv, record) }) {
		rights = append(rights, kube.RightsTo(certificateID(record.ID.Namespace, ""), "list")...)
	}
	return rights
}

func rightsToUnseal(record *install.Record) (rights kube.Rights) {
	for _, secret := range record.Secrets() {
		rights = append(rights, kube.RightsTo(sealedSecretID(secret.ID()), "get")...)
	}
	if record.Placement.Selector != "" && !record.Orphaned {
		rights = append(rights, kube.RightsTo(sealedSecretID(record.ID.In("")), "get")...)
	}
	return rights
}

func namespaceID(name string) install.ObjectID {
	return install.ObjectID{APIVersion: "v1", Kind: install.NamespaceKind, Name: name}
}

func rightsToRecord(record *install.Record) (rights kube.Rights) {
	for _, secret := range record.Secrets() {
		rights = slices.Concat(rights, kube.RightsTo(secret.ID(), "get", "patch"), pods.RightsToFind(secret.Ref()))
		rights = append(rights, pods.RightsToFindResources(record, secret.Namespace)...)
		if !secret.Orphaned {
			rights = append(rights, kube.RightsToPut(secret.ID())...)
		}
		// kubelet reads a pull secret afresh for each image.
		if record.Shape.Type != corev1.SecretTypeDockerConfigJson {
			rights = append(rights, pods.RightsToRestart(secret.Ref())...)
		}
	}
	if record.Placement.Selector != "" && !record.Orphaned {
		// Any namespace may come to match. Its pods start with the current value, so the wide rights to restart them can wait.
		anywhere := record.ID.In("")
		rights = slices.Concat(rights, kube.RightsToPut(anywhere), pods.RightsToFind(anywhere.Ref()))
		rights = append(rights, pods.RightsToFindResources(record, "")...)
		for _, name := range record.Placement.ServiceAccounts {
			rights = append(rights, kube.RightsToPut(install.ObjectID{APIVersion: "v1", Kind: install.ServiceAccountKind, Name: name})...)
		}
	}
	if record.Placement.Serves != "" {
		rights = append(rights, serving.Rights(record)...)
	}
	if record.ID == known.IngressCredential && !record.Orphaned {
		rights = append(rights, kube.RightsTo(known.ClusterConfig("Infrastructure"), "get")...) // It names the DNS instance.
	}
	return rights
}

func rightsToObject(object install.Object) (kube.Rights, error) {
	id := object.ID()
	switch {
	case known.IsEndpoint(id.Kind):
		return nil, nil // Its certificate has them.
	case object.Patch:
		return kube.RightsTo(id, "get", "patch"), nil
	case object.Orphaned:
		return kube.RightsTo(id, "get"), nil
	case id.Kind == install.RoleBindingKind || id.Kind == install.ClusterRoleBindingKind:
		var binding rbacv1.RoleBinding
		if err := json.Unmarshal(object.Body, &binding); err != nil {
			return nil, fmt.Errorf("reading %s from the state: %w", id, err)
		}
		return rightsToBinding(id, binding.RoleRef), nil
	}
	return kube.RightsToPut(id), nil
}

// rightsToBinding includes bind, without which a user may hand out only the rights that they hold.
func rightsToBinding(id install.ObjectID, role rbacv1.RoleRef) kube.Rights {
	bound := install.ObjectID{APIVersion: id.APIVersion, Kind: role.Kind, Namespace: id.Namespace, Name: role.Name}
	return append(kube.RightsToPut(id), kube.RightsTo(bound, "bind")...)
}

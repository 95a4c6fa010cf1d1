package pods

import (
	"github.com/credmint/credmint/internal/delivery/kube"
	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/internal/known"
	"github.com/credmint/credmint/pkg/manifests"
)

// RightsToFind is what [Find] and [PlanRestarts] need for a Secret. With no namespace, the Secret may be in any.
func RightsToFind(secret manifests.Ref) kube.Rights {
	rights := kube.RightsTo(install.ObjectID{APIVersion: "v1", Kind: "Pod", Namespace: secret.Namespace}, "list")
	if name := copyOf(Secret{Ref: secret}).Copy; name != "" {
		rights = append(rights, kube.RightsTo(secretIn(secret.Namespace, name), "get")...)
	}
	return append(rights, kube.RightsToWorkloads(secret.Namespace, "list")...)
}

// RightsToFindResources is what [Find] needs besides for a record's Secret in a namespace, or with "" in any.
func RightsToFindResources(record *install.Record, namespace string) kube.Rights {
	// A certificate that waits for its signer has its labels only in its request.
	isAsked := record.TLS != nil && hasReloadLabel(record.TLS.Request.Shape.Labels)
	if record.ID.Kind() == install.ConfigMapKind || !isAsked && !hasReloadLabel(record.Shape.Labels) {
		return nil
	}
	return kube.RightsTo(cnpgClustersIn(namespace), "list")
}

// RightsToRestart is what a [Restarter] needs for a Secret. The state does not say which workloads read it, unless those are OpenShift's own.
func RightsToRestart(secret manifests.Ref) kube.Rights {
	switch {
	case len(known.ManualRestarts(secret)) > 0:
		return kube.Rights{kube.RightToEvict(secret.Namespace)}
	case known.IsComponentNamespace(secret.Namespace):
		return nil
	}
	return append(kube.RightsToWorkloads(secret.Namespace, "patch"), kube.RightToEvict(secret.Namespace))
}

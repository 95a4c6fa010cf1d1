package pods

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"sync/atomic"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/credmint/credmint/internal/delivery/kube"
	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/internal/known"
	"github.com/credmint/credmint/internal/lists"
	"github.com/credmint/credmint/internal/parallel"
)

// referrer is a kind of object that can name a Secret.
type referrer struct {
	apiVersion, kind string
	// secretsIn is the one namespace whose Secrets it names, if there is one.
	secretsIn string
	// namespace is where the objects are, if not beside the Secret. It is everywhere for a kind that has no namespace.
	namespace string
	find      finder
}

// finder lists the Secrets and ConfigMaps that an object names, given the namespace that is asked about.
type finder func(object *unstructured.Unstructured, namespace string) ([]install.ObjectID, error)

const (
	everywhere      = "*"
	openShiftConfig = "config.openshift.io/v1"
)

var referrers = []referrer{
	{"apps/v1", "Deployment", "", "", podsAt("spec", "template", "spec")},
	{"apps/v1", "StatefulSet", "", "", podsAt("spec", "template", "spec")},
	{"apps/v1", "DaemonSet", "", "", podsAt("spec", "template", "spec")},
	{"batch/v1", "CronJob", "", "", podsAt("spec", "jobTemplate", "spec", "template", "spec")},
	{"batch/v1", "Job", "", "", inJob},
	{"v1", "Pod", "", "", inPod},
	{"networking.k8s.io/v1", "Ingress", "", "", at("{.spec.tls[*].secretName}")},
	{"gateway.networking.k8s.io/v1", "Gateway", "", "", at("{.spec.listeners[*].tls.certificateRefs[*].name}")},
	{"route.openshift.io/v1", "Route", "", "", at("{.spec.tls.externalCertificate.name}")},
	{"operator.openshift.io/v1", "IngressController", "openshift-ingress", "openshift-ingress-operator", at("{.spec.defaultCertificate.name}")},
	{openShiftConfig, "APIServer", "openshift-config", everywhere, at("{.spec.servingCerts.namedCertificates[*].servingCertificate.name}")},
	{openShiftConfig, "Ingress", "openshift-config", everywhere, at("{.spec.componentRoutes[*].servingCertKeyPairSecret.name}")},
	{openShiftConfig, "OAuth", "openshift-config", everywhere, at("{.spec.identityProviders[*].*.tlsClientCert.name}")},
	// Most of OpenShift's components read their key through the API, so only their request shows that they use it.
	{"cloudcredential.openshift.io/v1", "CredentialsRequest", "", "openshift-cloud-credential-operator", inRequest},
}

func secretIn(namespace, name string) install.ObjectID { return install.ID{Name: name}.In(namespace) }

func at(path string) finder {
	return func(object *unstructured.Unstructured, namespace string) ([]install.ObjectID, error) {
		names, err := kube.Strings(object, path)
		return lists.Map(names, func(name string) install.ObjectID { return secretIn(namespace, name) }), err
	}
}

func podsAt(fields ...string) finder {
	return func(object *unstructured.Unstructured, namespace string) (found []install.ObjectID, _ error) {
		fields, _, _ := unstructured.NestedMap(object.Object, fields...) // A spec that is missing names nothing.
		spec, err := kube.As[corev1.PodSpec](&unstructured.Unstructured{Object: fields})
		if err != nil {
			return nil, err
		}
		for _, kind := range []string{install.SecretKind, install.ConfigMapKind} {
			for _, use := range known.UsesOf(kind, *spec) {
				found = append(found, install.ObjectID{APIVersion: "v1", Kind: kind, Namespace: namespace, Name: use.Name})
			}
		}
		return found, nil
	}
}

// inJob leaves out a Job that has ended.
func inJob(object *unstructured.Unstructured, namespace string) ([]install.ObjectID, error) {
	conditions, err := kube.Strings(object, `{.status.conditions[?(@.status=="True")].type}`)
	if err != nil || slices.Contains(conditions, "Complete") || slices.Contains(conditions, "Failed") {
		return nil, err
	}
	return podsAt("spec", "template", "spec")(object, namespace)
}

// inPod leaves out pull secrets: a pod gets those of its ServiceAccount, from which only the prune detaches them.
func inPod(object *unstructured.Unstructured, namespace string) ([]install.ObjectID, error) {
	phase, _, _ := unstructured.NestedString(object.Object, "status", "phase")
	if phase == string(corev1.PodSucceeded) || phase == string(corev1.PodFailed) || object.GetDeletionTimestamp() != nil {
		return nil, nil
	}
	unstructured.RemoveNestedField(object.Object, "spec", "imagePullSecrets")
	return podsAt("spec")(object, namespace)
}

// inRequest leaves out the requests for other clouds, which every cluster has, and which name the same Secrets.
func inRequest(object *unstructured.Unstructured, namespace string) ([]install.ObjectID, error) {
	provider, _, _ := unstructured.NestedString(object.Object, "spec", "providerSpec", "kind")
	secret, _, _ := unstructured.NestedStringMap(object.Object, "spec", "secretRef")
	if !strings.HasPrefix(provider, "IBMCloud") || secret["namespace"] != namespace {
		return nil, nil
	}
	return []install.ObjectID{secretIn(namespace, secret["name"])}, nil
}

// Usage is what names some Secrets in a cluster.
type Usage struct {
	// Users lists, for each Secret that has any, the objects that name it.
	Users map[install.ObjectID][]string
	// Hidden lists the kinds that the user may not list.
	Hidden []string
}

// mention is an object that names a Secret.
type mention struct {
	secret install.ObjectID
	user   string
}

// FindUsers looks through workloads, Ingresses and OpenShift's configuration.
func FindUsers(ctx context.Context, client *kube.Client, secrets []install.ObjectID) (Usage, error) {
	// standsFor maps each Secret, and any copy that an operator makes of it, to that Secret.
	standsFor := map[install.ObjectID]install.ObjectID{}
	for _, secret := range secrets {
		standsFor[secret] = secret
		if copied := copyOf(Secret{Ref: secret.Ref()}).Copy; copied != "" {
			standsFor[secretIn(secret.Namespace, copied)] = secret
		}
	}
	namespaces := lists.Distinct(lists.Map(secrets, func(secret install.ObjectID) string { return secret.Namespace }))
	usage := Usage{Users: map[install.ObjectID][]string{}}
	for _, r := range referrers {
		var hidden atomic.Bool
		mentions, err := parallel.Collect(ctx, namespaces, parallel.Workers(), func(namespace string) ([]mention, error) {
			found, err := r.mentions(ctx, client, namespace)
			if apierrors.IsForbidden(err) {
				hidden.Store(true)
				return nil, nil
			}
			return found, err
		})
		if err != nil {
			return usage, err
		}
		if hidden.Load() && !slices.Contains(usage.Hidden, r.kind) {
			usage.Hidden = append(usage.Hidden, r.kind)
		}
		for _, m := range mentions {
			if secret, wanted := standsFor[m.secret]; wanted && !slices.Contains(usage.Users[secret], m.user) {
				usage.Users[secret] = append(usage.Users[secret], m.user)
			}
		}
	}
	return usage, nil
}

func (r referrer) mentions(ctx context.Context, client *kube.Client, namespace string) (found []mention, _ error) {
	if r.secretsIn != "" && r.secretsIn != namespace {
		return nil, nil
	}
	where := strings.TrimPrefix(cmp.Or(r.namespace, namespace), everywhere)
	objects, err := client.List(ctx, install.ObjectID{APIVersion: r.apiVersion, Kind: r.kind, Namespace: where})
	for _, object := range objects {
		names, err := r.find(&object, namespace)
		if err != nil {
			return nil, err
		}
		for _, name := range names {
			user := install.ObjectID{Kind: r.kind, Namespace: object.GetNamespace(), Name: object.GetName()}
			found = append(found, mention{name, user.String()})
		}
	}
	return found, err
}

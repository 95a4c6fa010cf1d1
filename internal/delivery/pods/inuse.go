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
	"github.com/credmint/credmint/pkg/ibmcloud"
)

// referrer is a kind of object that can name a Secret or a ConfigMap.
type referrer struct {
	apiVersion, kind string
	// namesIn is the one namespace whose objects it names, if there is one.
	namesIn string
	// namespace is where the objects are, if not beside the Secret. It is everywhere for a kind that has none, or that reaches into others.
	namespace string
	find      finder
}

// finder lists the Secrets and ConfigMaps that an object names. namespace is where they are unless it says otherwise.
type finder func(object *unstructured.Unstructured, namespace string) ([]install.ObjectID, error)

const (
	everywhere       = "*"
	openShiftConfig  = "config.openshift.io/v1"
	gatewayAPI       = "gateway.networking.k8s.io/v1"
	configNamespace  = "openshift-config"
	ingressOperator  = "openshift-ingress-operator"
	requestNamespace = "openshift-cloud-credential-operator"
	requestVersion   = "cloudcredential.openshift.io/v1"
)

var referrers = []referrer{
	{"apps/v1", "Deployment", "", "", podsAt("spec", "template", "spec")},
	{"apps/v1", "StatefulSet", "", "", podsAt("spec", "template", "spec")},
	{"apps/v1", "DaemonSet", "", "", podsAt("spec", "template", "spec")},
	{"apps.openshift.io/v1", "DeploymentConfig", "", "", podsAt("spec", "template", "spec")},
	{"batch/v1", "CronJob", "", "", podsAt("spec", "jobTemplate", "spec", "template", "spec")},
	{"batch/v1", "Job", "", "", inJob},
	{"v1", "Pod", "", "", inPod},
	{"networking.k8s.io/v1", "Ingress", "", "", secretsAt("{.spec.tls[*].secretName}")},
	{gatewayAPI, "Gateway", "", everywhere, inListeners},
	{gatewayAPI, "ListenerSet", "", everywhere, inListeners},
	{"gateway.networking.x-k8s.io/v1alpha1", "XListenerSet", "", everywhere, inListeners},
	{gatewayAPI, "BackendTLSPolicy", "", "", configMapsAt("{.spec.validation.caCertificateRefs[*].name}")},
	{"route.openshift.io/v1", "Route", "", "", secretsAt("{.spec.tls.externalCertificate.name}")},
	{cnpgVersion, "Cluster", "", "", secretsIn(known.CNPGClusterSecrets)},
	{cnpgVersion, "Pooler", "", "", secretsIn(known.CNPGPoolerSecrets)},
	{"kafka.strimzi.io/v1", "Kafka", "", "", secretsAt("{.spec.kafka.listeners[*].configuration.brokerCertChainAndKey.secretName}")},
	{"operator.openshift.io/v1", "IngressController", "openshift-ingress", ingressOperator, secretsAt("{.spec.defaultCertificate.name}")},
	{"operator.openshift.io/v1", "IngressController", configNamespace, ingressOperator, configMapsAt("{.spec.clientTLS.clientCA.name}")},
	{openShiftConfig, "APIServer", configNamespace, everywhere, secretsAt("{.spec.servingCerts.namedCertificates[*].servingCertificate.name}")},
	{openShiftConfig, "APIServer", configNamespace, everywhere, configMapsAt("{.spec.clientCA.name}")},
	{openShiftConfig, "Ingress", configNamespace, everywhere, secretsAt("{.spec.componentRoutes[*].servingCertKeyPairSecret.name}")},
	{openShiftConfig, "OAuth", configNamespace, everywhere, secretsAt("{.spec.identityProviders[*].*.tlsClientCert.name}")},
	{openShiftConfig, "OAuth", configNamespace, everywhere, configMapsAt("{.spec.identityProviders[*].*.ca.name}")},
	{openShiftConfig, "Proxy", configNamespace, everywhere, configMapsAt("{.spec.trustedCA.name}")},
	{openShiftConfig, "Image", configNamespace, everywhere, configMapsAt("{.spec.additionalTrustedCA.name}")},
	// Most of OpenShift's components read their key through the API, so only their request shows that they use it.
	{requestVersion, "CredentialsRequest", "", requestNamespace, inRequest},
}

func secretIn(namespace, name string) install.ObjectID { return install.ID{Name: name}.In(namespace) }

func secretsAt(path string) finder    { return namesAt(install.SecretKind, path) }
func configMapsAt(path string) finder { return namesAt(install.ConfigMapKind, path) }

func secretsIn(fields []known.SecretField) finder {
	return secretsAt(strings.Join(lists.Map(fields, templateOf), ""))
}

func templateOf(field known.SecretField) string { return "{." + field.Path + "}" }

func namesAt(kind, path string) finder {
	return func(object *unstructured.Unstructured, namespace string) ([]install.ObjectID, error) {
		names, err := kube.Strings(object, path)
		return lists.Map(names, func(name string) install.ObjectID { return install.ID{Name: name, BundleTarget: kind}.In(namespace) }), err
	}
}

// inListeners finds the certificates of a Gateway or a ListenerSet, which may be in other namespaces.
func inListeners(object *unstructured.Unstructured, namespace string) (found []install.ObjectID, _ error) {
	gateway, err := kube.As[struct {
		Spec struct {
			Listeners []struct {
				TLS struct {
					Certificates []corev1.SecretReference `json:"certificateRefs"`
				} `json:"tls"`
			} `json:"listeners"`
		} `json:"spec"`
	}](object)
	if err != nil {
		return nil, err
	}
	for _, listener := range gateway.Spec.Listeners {
		for _, ref := range listener.TLS.Certificates {
			found = append(found, secretIn(cmp.Or(ref.Namespace, namespace), ref.Name))
		}
	}
	return found, nil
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

// credentialsRequest is as much of one as says what a component uses.
type credentialsRequest struct {
	Spec struct {
		Secret   corev1.SecretReference `json:"secretRef"`
		Provider struct {
			Policies []struct {
				Attributes ibmcloud.Target `json:"attributes"`
				Roles      []string        `json:"roles"`
			} `json:"policies"`
		} `json:"providerSpec"`
	} `json:"spec"`
}

// asRequest returns nil for another cloud's, which every cluster has, and which names the same Secrets.
func asRequest(object *unstructured.Unstructured) (*credentialsRequest, error) {
	if provider, _, _ := unstructured.NestedString(object.Object, "spec", "providerSpec", "kind"); !strings.HasPrefix(provider, "IBMCloud") {
		return nil, nil
	}
	return kube.As[credentialsRequest](object)
}

func inRequest(object *unstructured.Unstructured, _ string) ([]install.ObjectID, error) {
	request, err := asRequest(object)
	if request == nil {
		return nil, err
	}
	return []install.ObjectID{secretIn(request.Spec.Secret.Namespace, request.Spec.Secret.Name)}, nil
}

// RequestedGrants returns what the cluster's own CredentialsRequests list, for each Secret.
func RequestedGrants(ctx context.Context, client *kube.Client) (map[install.ID][]ibmcloud.Grant, error) {
	objects, err := client.List(ctx, install.ObjectID{APIVersion: requestVersion, Kind: "CredentialsRequest", Namespace: requestNamespace})
	grants := map[install.ID][]ibmcloud.Grant{}
	for _, object := range objects {
		request, err := asRequest(&object)
		if err != nil {
			return nil, err
		} else if request == nil {
			continue
		}
		id := install.ID{Namespace: request.Spec.Secret.Namespace, Name: request.Spec.Secret.Name}
		for _, policy := range request.Spec.Provider.Policies {
			grants[id] = append(grants[id], ibmcloud.Grant{Target: policy.Attributes, Roles: policy.Roles})
		}
	}
	return grants, err
}

// Usage is what names some Secrets in a cluster.
type Usage struct {
	// Users lists, for each Secret that has any, the objects that name it.
	Users map[install.ObjectID][]string
	// Hidden lists the kinds that the user may not list, each with one such namespace.
	Hidden []string
}

// mention is an object that names a Secret.
type mention struct {
	secret install.ObjectID
	user   string
}

// FindUsers looks through workloads, Ingresses, operators' resources and OpenShift's configuration.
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
	usage, seen := Usage{Users: map[install.ObjectID][]string{}}, map[mention]bool{}
	for _, r := range referrers {
		var hidden atomic.Pointer[string]
		mentions, err := parallel.Collect(ctx, r.toList(namespaces), parallel.Workers(), func(namespace string) ([]mention, error) {
			found, err := r.mentions(ctx, client, namespace, standsFor)
			if apierrors.IsForbidden(err) {
				hidden.Store(new(strings.TrimSuffix(r.kind+" in "+namespace, " in ")))
				return nil, nil
			}
			return found, err
		})
		if err != nil {
			return usage, err
		}
		if right := hidden.Load(); right != nil && !slices.Contains(usage.Hidden, *right) {
			usage.Hidden = append(usage.Hidden, *right)
		}
		for _, m := range mentions {
			if !seen[m] {
				seen[m] = true
				usage.Users[m.secret] = append(usage.Users[m.secret], m.user)
			}
		}
	}
	return usage, nil
}

// toList returns the namespaces that hold the objects which may name something in these. "" stands for all.
func (r referrer) toList(namespaces []string) []string {
	switch {
	case len(namespaces) == 0 || r.namesIn != "" && !slices.Contains(namespaces, r.namesIn):
		return nil
	case r.namespace != "":
		return []string{strings.TrimPrefix(r.namespace, everywhere)}
	}
	return namespaces
}

// mentions keeps those of the wanted Secrets.
func (r referrer) mentions(ctx context.Context, client *kube.Client, namespace string, wanted map[install.ObjectID]install.ObjectID) (found []mention, _ error) {
	err := client.Each(ctx, install.ObjectID{APIVersion: r.apiVersion, Kind: r.kind, Namespace: namespace}, func(object *unstructured.Unstructured) error {
		names, err := r.find(object, cmp.Or(r.namesIn, object.GetNamespace()))
		user := install.ObjectID{Kind: r.kind, Namespace: object.GetNamespace(), Name: object.GetName()}
		for _, name := range names {
			if secret, isWanted := wanted[name]; isWanted {
				found = append(found, mention{secret, user.String()})
			}
		}
		return err
	})
	return found, err
}

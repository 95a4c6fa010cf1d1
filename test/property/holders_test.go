package property_test

import (
	"context"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/yaml"

	"github.com/credmint/credmint/internal/testkit/apiserver"
)

// habit is how a workload's pods read their Secrets.
type habit string

const (
	// takesVariables keeps what the Secret held when the pod started.
	takesVariables habit = "takes variables"
	// mounts may have any content that the Secret has had since.
	mounts habit = "mounts"
	// reloads gives up a content once reloadDelay has passed since it was replaced.
	reloads habit = "reloads"
)

// reloadDelay is the time that kubelet may take to refresh a mount.
const reloadDelay = 2 * time.Minute

// program is a Deployment of one pod. It reads Secrets, or else a Bundle's ConfigMap.
type program struct {
	name    string
	habit   habit
	secrets []string
	bundle  string
}

// loaded is a content that a pod may have. replaced is zero while the object still has it.
type loaded struct {
	content
	replaced time.Time
}

type podSource struct {
	pod    types.UID
	object string
}

// tenancy is one sequence's share of a cluster.
type tenancy struct {
	*apiserver.Server
	t      *testing.T
	client kubernetes.Interface
	// name is for messages, and id is what credmint calls the cluster.
	name, id string
	// namespace holds the install. team exists in this cluster alone.
	namespace, team string
	// limited is the kubeconfig of a user who lacks a right.
	limited string

	// programs are those that this cluster runs while their requests are in the input.
	programs []program
	running  map[string]program
	loaded   map[podSource][]loaded
}

func newTenancy(t *testing.T, server *apiserver.Server, name string, e estate) *tenancy {
	c := &tenancy{
		Server: server, t: t, client: server.Kubelet.Client, name: name, namespace: e.namespace, team: e.namespace + "-" + name,
		running: map[string]program{}, loaded: map[podSource][]loaded{},
	}
	namespaces := c.client.CoreV1().Namespaces()
	system, err := namespaces.Get(t.Context(), "kube-system", metav1.GetOptions{})
	c.check(err)
	c.id = string(system.UID)
	for _, meta := range []metav1.ObjectMeta{{Name: c.namespace}, {Name: c.team, Labels: map[string]string{"team": c.namespace}}} {
		_, err := namespaces.Create(t.Context(), &corev1.Namespace{ObjectMeta: meta}, metav1.CreateOptions{})
		c.check(err)
	}
	webhook := &admissionv1.ValidatingWebhookConfiguration{}
	c.check(yaml.Unmarshal([]byte(e.webhook()), webhook))
	_, err = c.client.AdmissionregistrationV1().ValidatingWebhookConfigurations().Create(t.Context(), webhook, metav1.CreateOptions{})
	c.check(err)
	// A long search would otherwise slow down under the pods of the sequences that have ended.
	t.Cleanup(func() {
		_ = c.client.AppsV1().Deployments(c.namespace).DeleteCollection(context.Background(), metav1.DeleteOptions{}, metav1.ListOptions{})
	})
	return c
}

func (c *tenancy) check(err error) {
	if c.t.Helper(); err != nil {
		c.t.Fatal(err)
	}
}

// usedResources are those that a limited user may be denied.
var usedResources = []string{"pods", "deployments", "configmaps", "namespaces", "validatingwebhookconfigurations", "statefulsets"}

// addLimitedUser makes a user with every right that credmint uses, except on one resource.
func (c *tenancy) addLimitedUser(denied string) {
	resources := slices.Concat(usedResources, []string{"secrets", "pods/eviction", "replicasets", "daemonsets", "jobs", "cronjobs", "ingresses", "serviceaccounts"})
	meta, ctx := metav1.ObjectMeta{Name: c.namespace}, c.t.Context()
	_, err := c.client.RbacV1().ClusterRoles().Create(ctx, &rbacv1.ClusterRole{ObjectMeta: meta, Rules: []rbacv1.PolicyRule{
		{APIGroups: []string{"*"}, Verbs: []string{"*"}, Resources: toggled(resources, denied)},
	}}, metav1.CreateOptions{})
	c.check(err)
	_, err = c.client.RbacV1().ClusterRoleBindings().Create(ctx, &rbacv1.ClusterRoleBinding{
		ObjectMeta: meta, RoleRef: rbacv1.RoleRef{Kind: "ClusterRole", Name: meta.Name}, Subjects: []rbacv1.Subject{{Kind: "User", Name: meta.Name}},
	}, metav1.CreateOptions{})
	c.check(err)

	config, err := clientcmd.LoadFromFile(c.Kubeconfig)
	c.check(err)
	config.AuthInfos[config.Contexts[config.CurrentContext].AuthInfo].Impersonate = meta.Name
	c.limited = filepath.Join(c.t.TempDir(), "limited")
	c.check(clientcmd.WriteToFile(*config, c.limited))
}

func (p program) objects() []string {
	if p.bundle != "" {
		return []string{"configmap/" + p.bundle}
	}
	var objects []string
	for _, name := range p.secrets {
		objects = append(objects, "secret/"+name)
	}
	return objects
}

func (p program) deployment() *appsv1.Deployment {
	labels := map[string]string{"app": p.name}
	pod := corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: labels}}
	container := corev1.Container{Name: "main", Image: "none"}
	mount := func(name string, source corev1.VolumeSource) {
		pod.Spec.Volumes = append(pod.Spec.Volumes, corev1.Volume{Name: name, VolumeSource: source})
		container.VolumeMounts = append(container.VolumeMounts, corev1.VolumeMount{Name: name, MountPath: "/" + name})
	}
	for _, name := range p.secrets {
		if p.habit == takesVariables {
			source := &corev1.SecretEnvSource{LocalObjectReference: corev1.LocalObjectReference{Name: name}}
			container.EnvFrom = append(container.EnvFrom, corev1.EnvFromSource{SecretRef: source})
		} else {
			mount(name, corev1.VolumeSource{Secret: &corev1.SecretVolumeSource{SecretName: name}})
		}
	}
	if p.bundle != "" {
		mount("bundle", corev1.VolumeSource{ConfigMap: &corev1.ConfigMapVolumeSource{LocalObjectReference: corev1.LocalObjectReference{Name: p.bundle}}})
	}
	if p.habit == reloads {
		pod.Annotations = map[string]string{"credmint.io/reloads": "true"}
	}
	pod.Spec.Containers = []corev1.Container{container}
	return &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Name: p.name}, Spec: appsv1.DeploymentSpec{Selector: &metav1.LabelSelector{MatchLabels: labels}, Template: pod}}
}

// start does nothing while an object is missing, because a real kubelet would not start the pod.
func (c *tenancy) start(p program, present holdings) {
	isMissing := func(object string) bool { return present[holder{cluster: c.name, object: object}] == nil }
	if _, runs := c.running[p.name]; runs || slices.ContainsFunc(p.objects(), isMissing) {
		return
	}
	_, err := c.client.AppsV1().Deployments(c.namespace).Create(c.t.Context(), p.deployment(), metav1.CreateOptions{})
	c.check(err)
	c.running[p.name] = p
	c.t.Logf("%s starts %s, which %s", c.name, p.name, p.habit)
}

func (c *tenancy) stop(p program) {
	if err := c.client.AppsV1().Deployments(c.namespace).Delete(c.t.Context(), p.name, metav1.DeleteOptions{}); !apierrors.IsNotFound(err) {
		c.check(err)
	}
	delete(c.running, p.name)
}

func (c *tenancy) crash(p program) {
	c.check(c.client.CoreV1().Pods(c.namespace).DeleteCollection(c.t.Context(), metav1.DeleteOptions{}, metav1.ListOptions{LabelSelector: "app=" + p.name}))
}

// steadyPods waits until each program has one running pod, of its current template.
func (c *tenancy) steadyPods() []corev1.Pod {
	for deadline := time.Now().Add(3 * time.Minute); time.Now().Before(deadline); time.Sleep(100 * time.Millisecond) {
		deployments, err := c.client.AppsV1().Deployments(c.namespace).List(c.t.Context(), metav1.ListOptions{})
		c.check(err)
		pods, err := c.client.CoreV1().Pods(c.namespace).List(c.t.Context(), metav1.ListOptions{})
		c.check(err)
		isRolling := func(d appsv1.Deployment) bool {
			return d.Status.ObservedGeneration != d.Generation || d.Status.Replicas != 1 || d.Status.UpdatedReplicas != 1
		}
		isPassing := func(pod corev1.Pod) bool {
			_, isWanted := c.running[pod.Labels["app"]]
			return !isWanted || pod.Status.Phase != corev1.PodRunning
		}
		if len(pods.Items) == len(c.running) && !slices.ContainsFunc(deployments.Items, isRolling) && !slices.ContainsFunc(pods.Items, isPassing) {
			return pods.Items
		}
	}
	c.t.Fatalf("the pods in %s did not become steady", c.name)
	return nil
}

func contentOf(data map[string][]byte) content {
	return content{
		chain: string(data["tls.crt"]), roots: string(data["ca.crt"]), lists: string(data["ca.crl"]),
		apiKey: string(data["ibmcloud_api_key"]), password: string(data["password"]),
	}
}

func (c *tenancy) objects() map[string]content {
	objects := map[string]content{}
	secrets, err := c.client.CoreV1().Secrets(c.namespace).List(c.t.Context(), metav1.ListOptions{})
	c.check(err)
	for _, secret := range secrets.Items {
		objects["secret/"+secret.Name] = contentOf(secret.Data)
	}
	for _, namespace := range []string{c.namespace, c.team} {
		configMaps, err := c.client.CoreV1().ConfigMaps(namespace).List(c.t.Context(), metav1.ListOptions{})
		c.check(err)
		for _, configMap := range configMaps.Items {
			objects["configmap/"+configMap.Name] = content{roots: configMap.Data["ca.crt"]}
		}
	}
	return objects
}

// observe adds what the cluster holds. It must see every change, to know what a mounting pod may have.
func (c *tenancy) observe(into holdings, now time.Time) {
	pods, objects := c.steadyPods(), c.objects()
	for object, current := range objects {
		into.add(holder{cluster: c.name, object: object}, current)
	}
	webhook, err := c.client.AdmissionregistrationV1().ValidatingWebhookConfigurations().Get(c.t.Context(), c.namespace, metav1.GetOptions{})
	c.check(err)
	into.add(holder{cluster: c.name, object: "caBundle", calls: "secret/hook"}, content{roots: string(webhook.Webhooks[0].ClientConfig.CABundle)})

	for _, pod := range pods {
		p := c.running[pod.Labels["app"]]
		for _, object := range p.objects() {
			for _, had := range c.track(pod, p.habit, object, objects[object]) {
				// The clusters' clocks stand still when credmint's jumps, so after a jump a pod reloads at once.
				if hasReloaded := p.habit == reloads && !had.replaced.IsZero() && now.Sub(had.replaced) > reloadDelay; !hasReloaded {
					into.add(holder{cluster: c.name, workload: p.name, object: object}, had.content)
				}
			}
		}
	}
}

// track returns each content that has been in a pod's reach, oldest first.
func (c *tenancy) track(pod corev1.Pod, habit habit, object string, current content) []loaded {
	source := podSource{pod.UID, object}
	history := c.loaded[source]
	if history == nil {
		history = []loaded{{content: current}}
		if secret, isSecret := strings.CutPrefix(object, "secret/"); isSecret {
			history[0].content = contentOf(c.Kubelet.ReadBy(pod, secret))
		}
	}
	if last := &history[len(history)-1]; habit != takesVariables && last.content != current {
		last.replaced = time.Now()
		history = append(history, loaded{content: current})
	}
	c.loaded[source] = history
	return history
}

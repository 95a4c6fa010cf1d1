package apiserver

import (
	"context"
	"maps"
	"os/exec"
	"sync"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/envtest"

	"github.com/credmint/credmint/internal/testkit"
)

// nodes gives a DaemonSet three pods, if it tolerates every taint.
const nodes = `{apiVersion: v1, kind: List, items: [
  {apiVersion: v1, kind: Node, metadata: {name: one}},
  {apiVersion: v1, kind: Node, metadata: {name: two}},
  {apiVersion: v1, kind: Node, metadata: {name: three}}]}`

// startWithPods installs the CRDs first, as the garbage collector looks for new kinds only every 30 seconds.
func startWithPods(t testing.TB, crds ...string) *Server {
	t.Helper()
	program := testkit.Program(t, "kube-controller-manager")
	s := start(t)
	controllers := exec.Command(program, "--kubeconfig", s.Kubeconfig, "--secure-port=0", "--leader-elect=false",
		"--kube-api-qps=500", "--kube-api-burst=500", "--controllers=deployment,replicaset,daemonset,statefulset,disruption,garbagecollector")
	_, err := s.TryKubectl(t, "---\n"+nodes, "create", "-f", "-")
	if err == nil && len(crds) > 0 {
		_, err = envtest.InstallCRDs(s.Config, envtest.CRDInstallOptions{Paths: crds, ErrorIfPathMissing: true, MaxTime: patience})
	}
	if err == nil {
		err = controllers.Start()
	}
	if err != nil {
		s.stop(t)
		t.Fatalf("starting the controllers: %v", err)
	}
	s.controllers, s.Kubelet = controllers, startKubelet(s.Config)
	return s
}

func (s *Server) stopPods() {
	if s.controllers != nil {
		s.Kubelet.stop()
		_ = s.controllers.Process.Kill()
		_ = s.controllers.Wait()
	}
}

// NeverReady is an annotation that keeps a pod from becoming ready.
const NeverReady = "test/never-ready"

// Kubelet marks each new pod as running and ready, and notes what the Secrets and ConfigMaps of its namespace held at that moment.
type Kubelet struct {
	Client kubernetes.Interface
	stop   context.CancelFunc

	mu   sync.Mutex
	read map[types.UID]contents
	// held has a key for each namespace in which no pod may start, with the starts that wait.
	held map[string][]func()
}

// contents is the entries of a namespace's Secrets and ConfigMaps, by their names.
type contents struct {
	secrets    map[string]map[string][]byte
	configMaps map[string]map[string]string
}

func startKubelet(config *rest.Config) *Kubelet {
	ctx, stop := context.WithCancel(context.Background())
	k := &Kubelet{Client: kubernetes.NewForConfigOrDie(config), stop: stop, read: map[types.UID]contents{}, held: map[string][]func(){}}
	factory := informers.NewSharedInformerFactory(k.Client, 0)
	// Adding a handler fails only once the informer has stopped.
	_, _ = factory.Core().V1().Pods().Informer().AddEventHandler(cache.ResourceEventHandlerFuncs{AddFunc: func(object any) {
		pod := object.(*corev1.Pod)
		k.whenAllowed(pod.Namespace, func() {
			for ctx.Err() == nil && !k.start(ctx, pod.Namespace, pod.Name) {
			}
		})
	}})
	factory.Start(ctx.Done())
	return k
}

// Hold keeps a namespace's new pods pending, as a slow image pull would, until release is called.
func (k *Kubelet) Hold(namespace string) (release func()) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.held[namespace] = nil
	return func() {
		k.mu.Lock()
		starts := k.held[namespace]
		delete(k.held, namespace)
		k.mu.Unlock()
		for _, start := range starts {
			start()
		}
	}
}

func (k *Kubelet) whenAllowed(namespace string, start func()) {
	k.mu.Lock()
	waiting, isHeld := k.held[namespace]
	if isHeld {
		k.held[namespace] = append(waiting, start)
	}
	k.mu.Unlock()
	if !isHeld {
		start()
	}
}

// start reports whether the pod needs no second try.
func (k *Kubelet) start(ctx context.Context, namespace, name string) bool {
	pods := k.Client.CoreV1().Pods(namespace)
	pod, err := pods.Get(ctx, name, metav1.GetOptions{})
	if err != nil || pod.Status.Phase != corev1.PodPending {
		return err == nil || apierrors.IsNotFound(err)
	}
	now := metav1.Now()
	read, err := k.contentsOf(ctx, namespace)
	if err != nil {
		return false
	}
	k.mu.Lock()
	k.read[pod.UID] = read
	k.mu.Unlock()

	ready := corev1.ConditionTrue
	if pod.Annotations[NeverReady] != "" {
		ready = corev1.ConditionFalse
	}
	pod.Status.Phase, pod.Status.StartTime = corev1.PodRunning, &now
	pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: ready, LastTransitionTime: now}}
	for _, container := range pod.Spec.Containers {
		pod.Status.ContainerStatuses = append(pod.Status.ContainerStatuses, corev1.ContainerStatus{
			Name: container.Name, State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: now}},
		})
	}
	_, err = pods.UpdateStatus(ctx, pod, metav1.UpdateOptions{})
	return err == nil
}

func (k *Kubelet) contentsOf(ctx context.Context, namespace string) (contents, error) {
	read := contents{secrets: map[string]map[string][]byte{}, configMaps: map[string]map[string]string{}}
	secrets, err := k.Client.CoreV1().Secrets(namespace).List(ctx, metav1.ListOptions{})
	if err != nil {
		return read, err
	}
	for _, secret := range secrets.Items {
		read.secrets[secret.Name] = secret.Data
	}
	configMaps, err := k.Client.CoreV1().ConfigMaps(namespace).List(ctx, metav1.ListOptions{})
	if err != nil {
		return read, err
	}
	for _, configMap := range configMaps.Items {
		read.configMaps[configMap.Name] = configMap.Data
	}
	return read, nil
}

// ReadBy returns a Secret's entries as they were when the pod started.
func (k *Kubelet) ReadBy(pod corev1.Pod, secret string) map[string][]byte {
	k.mu.Lock()
	defer k.mu.Unlock()
	return maps.Clone(k.read[pod.UID].secrets[secret])
}

// ConfigMapReadBy is ReadBy for a ConfigMap.
func (k *Kubelet) ConfigMapReadBy(pod corev1.Pod, configMap string) map[string]string {
	k.mu.Lock()
	defer k.mu.Unlock()
	return maps.Clone(k.read[pod.UID].configMaps[configMap])
}

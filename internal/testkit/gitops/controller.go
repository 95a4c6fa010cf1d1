package gitops

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"reflect"
	"sync"
	"testing"
	"time"

	sealedclient "github.com/bitnami/sealed-secrets/pkg/client/clientset/versioned"
	sealedinformers "github.com/bitnami/sealed-secrets/pkg/client/informers/externalversions"
	"github.com/bitnami/sealed-secrets/pkg/controller"
	"github.com/bitnami/sealed-secrets/pkg/crypto"
	"github.com/spf13/pflag"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"

	"github.com/credmint/credmint/internal/testkit/apiserver"
)

const (
	// controllerName is the name by which the test binary knows that it is to be the controller.
	controllerName = "sealed-secrets-controller"
	keyNamespace   = "kube-system"
	// retries is the controller's default.
	retries = 5
)

// The controller's package adds global flags, which cobra would share between the runs of credmint in this process.
func init() { pflag.CommandLine = pflag.NewFlagSet(os.Args[0], pflag.ExitOnError) }

// Controller runs the sealed-secrets controller's own code for one namespace. That code changes global
// variables, so each has a process of its own: the test binary, whose TestMain must call [BecomeController].
type Controller struct {
	// Certificate is what `kubeseal --fetch-cert` would print.
	Certificate string

	t                     testing.TB
	kubeconfig, namespace string
	process               *exec.Cmd
}

// SealingKey is a controller's key and certificate, in PEM.
type SealingKey struct{ Key, Certificate []byte }

// NewSealingKey makes one as the controller does.
func NewSealingKey() (SealingKey, error) {
	key, certificate, err := crypto.GeneratePrivateKeyAndCert(2048, 10*365*24*time.Hour, "")
	if err != nil {
		return SealingKey{}, err
	}
	var pair SealingKey
	if pair.Key, err = keyutil.MarshalPrivateKeyToPEM(key); err != nil {
		return SealingKey{}, err
	}
	pair.Certificate, err = cert.EncodeCertificates(certificate)
	return pair, err
}

var sharedKey = sync.OnceValues(NewSealingKey)

// StartController starts one that stops when the test ends. The cluster must have the [CRDs].
func StartController(t testing.TB, server *apiserver.Server, namespace string) *Controller {
	t.Helper()
	key, err := sharedKey()
	if err != nil {
		t.Fatal(err)
	}
	secret := &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Name: "sealing-key-" + namespace, Labels: map[string]string{controller.SealedSecretsKeyLabel: namespace}},
		Data:       map[string][]byte{corev1.TLSPrivateKeyKey: key.Key, corev1.TLSCertKey: key.Certificate},
	}
	if _, err := kubernetes.NewForConfigOrDie(server.Config).CoreV1().Secrets(keyNamespace).Create(t.Context(), secret, metav1.CreateOptions{}); err != nil {
		t.Fatal(err)
	}
	c := &Controller{Certificate: string(key.Certificate), t: t, kubeconfig: server.Kubeconfig, namespace: namespace}
	t.Cleanup(c.Stop)
	c.Start()
	return c
}

// Start starts a controller that was stopped. It then unseals every SealedSecret again.
func (c *Controller) Start() {
	c.t.Helper()
	self, err := os.Executable()
	if err != nil {
		c.t.Fatal(err)
	}
	c.process = &exec.Cmd{Path: self, Args: []string{controllerName, c.kubeconfig, c.namespace}}
	// The pipe closes if the test dies, which ends the controller.
	if _, err = c.process.StdinPipe(); err == nil {
		err = c.process.Start()
	}
	if err != nil {
		c.process = nil
		c.t.Fatal(err)
	}
}

// Stop kills it.
func (c *Controller) Stop() {
	if c.process != nil {
		_ = c.process.Process.Kill()
		_ = c.process.Wait()
		c.process = nil
	}
}

// BecomeController never returns in a process that a [Controller] has started, and does nothing in any other.
func BecomeController() {
	if os.Args[0] != controllerName {
		return
	}
	ctx, stop := context.WithCancel(context.Background())
	go func() {
		_, _ = io.Copy(io.Discard, os.Stdin)
		stop()
	}()
	if err := runController(ctx, os.Args[1], os.Args[2]); err != nil {
		fmt.Fprintln(os.Stderr, err)
	}
	os.Exit(1)
}

// runController is the controller's Main without its HTTP servers and its renewal of keys.
func runController(ctx context.Context, kubeconfig, namespace string) error {
	config, err := clientcmd.BuildConfigFromFlags("", kubeconfig)
	if err != nil {
		return err
	}
	config.QPS = -1
	core, sealed := kubernetes.NewForConfigOrDie(config), sealedclient.NewForConfigOrDie(config)
	keys := informers.NewSharedInformerFactoryWithOptions(core, 0, informers.WithNamespace(keyNamespace),
		informers.WithTweakListOptions(func(o *metav1.ListOptions) { o.LabelSelector = controller.SealedSecretsKeyLabel + "=" + namespace }))
	registry := controller.NewKeyRegistry(core, keyNamespace, "", controller.SealedSecretsKeyLabel, 0)
	newController := func(secrets, keys informers.SharedInformerFactory) (*controller.Controller, error) {
		sealedSecrets := sealedinformers.NewSharedInformerFactoryWithOptions(sealed, 0, sealedinformers.WithNamespace(namespace))
		return controller.NewController(core, sealed, sealedSecrets, secrets, keys, registry, retries, "CertNotBefore")
	}

	// Only a controller's informer can fill the registry from outside its package. This one never runs, and only loads the key first.
	if _, err := newController(nil, keys); err != nil {
		return err
	}
	keys.Start(ctx.Done())
	keys.WaitForCacheSync(ctx.Done())

	c, err := newController(informers.NewSharedInformerFactoryWithOptions(core, 0, informers.WithNamespace(namespace)), nil)
	if err != nil {
		return err
	}
	// The real program's --update-status is on by default, and the package has no exported way to set it.
	*(*bool)(reflect.ValueOf(c).Elem().FieldByName("updateStatus").Addr().UnsafePointer()) = true
	c.Run(ctx.Done())
	return nil
}

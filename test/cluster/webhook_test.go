package cluster_test

import (
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"

	admissionv1 "k8s.io/api/admission/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/yaml"

	"github.com/credmint/credmint/internal/assess"
	"github.com/credmint/credmint/internal/known"
	"github.com/credmint/credmint/internal/testkit"
	"github.com/credmint/credmint/internal/testkit/apiserver"
	"github.com/credmint/credmint/internal/testkit/clitest"
)

// operator is examples/operator in a cluster of its own, with a real server in place of its pod.
type operator struct {
	*site
	// bundle is the example's files, with the port of that server.
	bundle string
	serves atomic.Pointer[tls.Certificate]
}

const metricsAPI = `---
apiVersion: apiregistration.k8s.io/v1
kind: APIService
metadata:
  name: v1.metrics.shop.example.com
  annotations: {cert-manager.io/inject-ca-from-secret: shop-system/webhook-server-cert}
spec:
  group: metrics.shop.example.com
  version: v1
  groupPriorityMinimum: 100
  versionPriority: 100
  service: {name: shop-webhook-service, namespace: shop-system, port: 443}
`

func newOperator(t *testing.T) *operator {
	t.Parallel()
	o := &operator{site: siteIn(t, clitest.New(t), apiserver.Start(t), "shop-system")}
	server := httptest.NewUnstartedServer(http.HandlerFunc(answerReview))
	server.TLS = &tls.Config{GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return o.serves.Load(), nil }}
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.Config.SetKeepAlivesEnabled(false) // Each call must check the certificate anew.
	server.StartTLS()
	t.Cleanup(server.Close)
	for _, file := range []string{"ca", "certmanager", "webhooks", "manager"} {
		text, err := os.ReadFile(filepath.Join(testkit.Root(t), "examples", "operator", file+".yaml"))
		o.Check(err)
		o.bundle += "---\n" + string(text)
	}
	o.bundle = strings.ReplaceAll(o.bundle+metricsAPI, "port: 443", fmt.Sprint("port: ", server.Listener.Addr().(*net.TCPAddr).Port))
	o.kubectl("", "create", "service", "externalname", "shop-webhook-service", "--external-name=localhost")
	return o
}

// answerReview allows every request, and converts an object by changing its version.
func answerReview(w http.ResponseWriter, r *http.Request) {
	var review struct {
		metav1.TypeMeta `json:",inline"`
		Request         struct {
			UID     types.UID                   `json:"uid"`
			Version string                      `json:"desiredAPIVersion"`
			Objects []unstructured.Unstructured `json:"objects"`
		} `json:"request,omitzero"`
		Response struct {
			admissionv1.AdmissionResponse `json:",inline"`
			Result                        metav1.Status               `json:"result"`
			Converted                     []unstructured.Unstructured `json:"convertedObjects"`
		} `json:"response"`
	}
	_ = json.NewDecoder(r.Body).Decode(&review)
	review.Response.UID, review.Response.Allowed, review.Response.Result.Status = review.Request.UID, true, metav1.StatusSuccess
	for _, object := range review.Request.Objects {
		object.SetAPIVersion(review.Request.Version)
		review.Response.Converted = append(review.Response.Converted, object)
	}
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(review)
}

func (o *operator) mint(flags ...string) clitest.Result {
	return o.tryMint(flags...).Exits(0)
}

func (o *operator) tryMint(flags ...string) clitest.Result {
	return o.AsPlanned(append([]string{"mint", "-f", o.Write("bundle.yaml", o.bundle)}, flags...)...)
}

// callers is the objects of the bundle through which the API server calls the operator.
func (o *operator) callers() (text string) {
	for document := range strings.SplitSeq(o.bundle, "---\n") {
		if strings.Contains(document, "inject-ca-from") {
			text += "---\n" + document
		}
	}
	return text
}

// reload has the server take the certificate that the cluster has now.
func (o *operator) reload() {
	data := o.live("webhook-server-cert").Data
	certificate, err := tls.X509KeyPair(data["tls.crt"], data["tls.key"])
	o.Check(err)
	o.serves.Store(&certificate)
}

// call goes through the conversion webhook, both admission webhooks and the APIService.
func (o *operator) call() error {
	basket := "{apiVersion: shop.example.com/v1beta1, kind: Basket, metadata: {generateName: b}}"
	_, created := o.client.Resource(schema.GroupVersionResource{Group: "shop.example.com", Version: "v1beta1", Resource: "baskets"}).
		Namespace(o.ns).Create(o.t.Context(), o.parse(basket), metav1.CreateOptions{})
	_, proxied := o.server.TryKubectl(o.t, "", "get", "--raw", "/apis/metrics.shop.example.com/v1")
	return errors.Join(created, proxied)
}

func (o *operator) parse(text string) *unstructured.Unstructured {
	object := &unstructured.Unstructured{}
	o.Check(yaml.Unmarshal([]byte(text), object))
	return object
}

// works waits only for the API server to read a change of its own objects.
func (o *operator) works(step string) {
	o.t.Helper()
	o.await("the API server to reach the operator "+step, func() bool { return o.call() == nil })
}

func TestAnOperatorWorksWithoutCertManager(t *testing.T) {
	o := newOperator(t)
	o.tryMint(o.admin).Needs(assess.Undelivered)
	o.reload()
	o.kubectl(o.callers(), "apply", "--server-side", "-f", "-")
	o.await("a refusal", func() bool { return strings.Contains(fmt.Sprint(o.call()), "unknown authority") })
	o.Run("verify", o.admin).Exits(3).Finds("CustomResourceDefinition baskets", "caBundle").Finds("APIService ", "caBundle")
	o.Run("status", o.admin).Exits(3)
	o.AsPlanned("apply", o.admin).Exits(0)
	o.works("after apply")
	o.Must("verify", "-f", o.Write("bundle.yaml", o.bundle), o.admin)
	o.Check(o.Certificates(o.live("shop-console-tls").Data["tls.crt"])[0].VerifyHostname("console.shop.example.com"))
	owned := o.kubectl("", "get", "mutatingwebhookconfiguration", "-o", `jsonpath={.items[0].metadata.managedFields[?(@.manager=="credmint")].fieldsV1}`)
	o.equal("credmint's fields", `{"f:metadata":{"f:annotations":{"f:credmint.io/generation":{},"f:credmint.io/install-id":{},"f:credmint.io/revision":{}}},`+
		`"f:webhooks":{"k:{\"name\":\"mbasket.shop.example.com\"}":{"f:clientConfig":{"f:caBundle":{}}}}}`, owned)

	first := o.serves.Load()
	o.Must("rotate", "--all")
	o.Run("retire", "--yes", o.admin).Exits(1).Blames("shop-system/webhook-server-cert", "credmint apply")
	o.Run("apply", o.behind(func(r *http.Request) bool { return !strings.Contains(r.URL.Path, "validatingwebhook") })).Exits(1)
	o.reload()
	o.equal("the certificate that serves while a caBundle lags", first.Certificate, o.serves.Load().Certificate)
	o.AsPlanned("rotate", "--all", o.admin).Exits(0)
	o.Check(o.call())
	o.reload()
	o.works("with the new certificate")

	o.AsPlanned("retire", "--yes", o.admin).Exits(0)
	o.Check(o.call())
	o.serves.Store(first)
	o.await("the old certificate to be refused", func() bool { return strings.Contains(fmt.Sprint(o.call()), "unknown authority") })
	o.reload()
	o.untouched(func() { o.mint(o.admin); o.Must("verify", o.admin) })

	// The owner can still take a webhook away.
	o.kubectl(regexp.MustCompile(`(?s)  - name: vbasket-delete.*?validate}\n`).ReplaceAllString(o.callers(), ""), "apply", "--server-side", "-f", "-")
	o.works("with one webhook less")
}

func TestAWebhookFollowsItsCertificateToACAAndThroughARollover(t *testing.T) {
	o := newOperator(t)
	o.kubectl(o.callers(), "create", "-f", "-")
	o.mint(o.admin)
	o.reload()
	o.works("at first")
	o.bundle = strings.Replace(o.bundle, "{kind: Issuer, name: shop-selfsigned-issuer}", "{kind: ClusterIssuer, name: shop-ca}", 1)
	o.mint(o.admin)
	roll := []string{"rotate", "--ca=cert-manager/shop-ca"}
	for _, step := range [][]string{{"retire", "--yes"}, roll, append(roll, "--switch"), {"retire", "--yes"}} {
		o.Check(o.call())
		o.reload()
		o.works("before " + step[0])
		o.AsPlanned(append(step, o.admin)...).Exits(0)
	}
	o.AsPlanned("revoke", "shop-system/webhook-server-cert", "--yes", o.admin).Needs(assess.LeakOpen)
	o.reload()
	o.Check(o.call())
}

func TestKustomizeBuildsThePatches(t *testing.T) {
	kustomize := testkit.Program(t, "kustomize")
	o := newOperator(t)
	o.mint().Names("caBundles", "patches/")
	build := func() string {
		kustomization := "resources: [callers.yaml]\npatches:\n"
		for path := range o.Files() {
			if strings.HasPrefix(path, "patches/") {
				kustomization += "- path: " + path + "\n"
			}
		}
		o.Write("out/callers.yaml", o.callers())
		o.Write("out/kustomization.yaml", kustomization)
		built, err := exec.Command(kustomize, "build", o.Out).CombinedOutput()
		if err != nil {
			t.Fatalf("%s", built)
		}
		return string(built)
	}
	built := build()
	o.kubectl(built, "apply", "--server-side", "-f", "-", "-f", filepath.Join(o.Out, "manifests"))
	o.reload()
	o.works("through kustomize")
	o.Must("rotate", "--all")
	o.Run("verify", "-f", o.Write("built.yaml", strings.Replace(o.bundle, "path: /mutate}\n", "path: /mutate}\n      "+regexp.MustCompile(`caBundle: \S+`).FindString(built)+"\n", 1))).
		Exits(3).Finds("webhooks[0].clientConfig.caBundle", "patches/")
	o.kubectl(build(), "apply", "--server-side", "-f", "-", "-f", filepath.Join(o.Out, "manifests"))
	o.Check(o.call())
	o.reload()
	o.works("after a renewal")
	o.Must("retire", "--yes", o.admin)
}

func TestARenamedSecretStaysTrustedUntilItIsPruned(t *testing.T) {
	o := newOperator(t)
	o.kubectl(o.callers(), "create", "-f", "-")
	o.mint(o.admin)
	o.reload()
	o.works("at first")
	o.bundle = strings.NewReplacer("webhook-server-cert", "renamed", "shop-serving-cert", "other").Replace(o.bundle)
	trusted := func() int {
		return len(known.ParseCABundle(o.kubectl("", "get", "mutatingwebhookconfiguration", "-o", "jsonpath={.items[0].webhooks[0].clientConfig.caBundle}")))
	}
	o.mint(o.admin)
	o.equal("certificates trusted after the rename", 2, trusted())
	o.Check(o.call())
	o.AsPlanned("retire", "--prune", "--yes", o.admin).Exits(0)
	o.equal("certificates trusted after the prune", 1, trusted())
	o.Must("verify", o.admin)
}

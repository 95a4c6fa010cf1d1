package gitops_test

import (
	"bytes"
	"path/filepath"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/credmint/credmint/internal/assess"
	"github.com/credmint/credmint/internal/testkit"
	"github.com/credmint/credmint/internal/testkit/apiserver"
	"github.com/credmint/credmint/internal/testkit/clitest"
)

// deployment is an app whose one container has these fields.
func deployment(name, container string) string {
	return strings.NewReplacer("NAME", name, "FIELDS", container).Replace(`---
apiVersion: apps/v1
kind: Deployment
metadata: {name: NAME, namespace: shop}
spec:
  selector: {matchLabels: {app: NAME}}
  template:
    metadata: {labels: {app: NAME}}
    spec: {containers: [{name: main, image: main, FIELDS}]}
`)
}

var uploader = deployment("uploader", "envFrom: [{secretRef: {name: uploader}}]")

func (s *shop) liveKey() string { return string(s.live("uploader").Data["ibmcloud_api_key"]) }

// uploads fails the test unless the key of the uploader's pod, if there is one among these, would get a token.
func (s *shop) uploads(step string, running pods) {
	s.t.Helper()
	if pod, runs := running["uploader"]; runs && !s.Works(string(s.server.Kubelet.ReadBy(pod, "uploader")["ibmcloud_api_key"])) {
		s.t.Fatalf("%s: the uploader's key does not work", step)
	}
}

// renewsWebhook takes the webhook to a new certificate.
func (s *shop) renewsWebhook() {
	s.t.Helper()
	first := s.loaded("webhook", "webhook-tls")["tls.crt"]
	s.run("rotate", "--only", "shop/webhook-tls").Exits(0)
	s.deploy("a renewal")
	s.equal("the webhook serves its earlier certificate", false, bytes.Equal(first, s.loaded("webhook", "webhook-tls")["tls.crt"]))
	s.settle("a renewal")
	s.isSettled()
}

func TestSyncEndsAKeysRotationOverCommits(t *testing.T) {
	s := newShop(t, admission)
	s.requestAPIKey()
	s.add("uploader.yaml", uploader)
	s.install()
	s.usePrintedRights()
	first, old := s.liveKey(), s.pods()

	s.run("rotate", "--only", "shop/uploader").Exits(0)
	s.commit()
	for range 2 {
		s.sync().Done()
		s.equal("the old key works while the commit is not synced", true, s.Works(first))
	}
	s.deploy("the new key")
	s.equal("restarted", []string{"uploader"}, s.restartedSince(old))
	s.settle("the rotation")
	s.equal("the old key works", false, s.Works(first))
	s.uploads("the rotation", s.pods())
	s.isSettled()
}

func TestARolloverByHandOnlyReadsTheCluster(t *testing.T) {
	s := newShop(t, admission)
	s.install()
	s.usePrintedRights()
	first := s.live("webhook-tls").Data
	for i, step := range [][]string{{"rotate", "--ca", "shop/root-ca"}, {"rotate", "--ca", "shop/root-ca", "--switch"}, {"retire", "--yes"}} {
		if i > 0 {
			s.run(step...).Exits(1) // The step before is not deployed.
			s.deploy("the step before " + strings.Join(step, " "))
		}
		next := s.run(step...).Exits(0).Report().Next
		s.equal("the next step is to commit", true, strings.Contains(strings.ToLower(strings.Join(next, "\n")), "commit"))
	}
	s.deploy("the end of the rollover")
	for _, caBundle := range s.caBundles() {
		s.equal("the old root is trusted", false, verify(first["tls.crt"], caBundle) == nil)
	}
	s.settle("the rollover")
	s.isSettled()
}

func TestNoCommandWritesToTheClusterEvenAsItsAdmin(t *testing.T) {
	s := newShop(t, admission)
	s.install()
	s.cluster = "--kubeconfig=" + s.server.Kubeconfig
	versions := func() []string {
		return []string{
			s.live("webhook-tls").ResourceVersion, s.get("apps/v1", "Deployment", "webhook").GetResourceVersion(), s.pods()["webhook"].ResourceVersion,
			s.get("admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration", s.local("shop-prices")).GetResourceVersion(),
		}
	}
	before := versions()
	s.add("more.yaml", clitest.Certificate("shop/more", "ca", "commonName: more"))
	s.mint().Exits(0)
	s.run("rotate", "--all").Exits(0)
	s.sync().Done()
	s.run("revoke", "shop/webhook-tls", "--yes").Done()
	s.isRefused(func() clitest.Result { return s.Run("apply", s.cluster) })
	s.equal("resourceVersions", before, versions())
	s.equal("the new Secret exists", false, s.exists("v1", "Secret", "more"))
}

func TestRotateAllPassesThePasswordBy(t *testing.T) {
	s := newShop(t, database)
	s.install()
	first := s.contents("db-login")
	s.run("rotate", "--all").Exits(0)
	s.deploy("the rotation")
	s.settle("the rotation")
	s.stillHas(first)
}

const bundle = `---
apiVersion: trust.cert-manager.io/v1alpha1
kind: Bundle
metadata: {name: roots}
spec:
  sources: [{secret: {name: root-ca, key: tls.crt}}]
  target:
    configMap: {key: ca.crt}
    namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: shop}}
`

// rootsVariable is a way for the app "caller" to have its roots in a variable.
type rootsVariable struct {
	input string
	roots func(*apiserver.Kubelet, corev1.Pod) []byte
}

var rootsVariables = map[string]rootsVariable{
	"a Secret": {
		deployment("caller", "env: [{name: ROOTS, valueFrom: {secretKeyRef: {name: webhook-tls, key: ca.crt}}}]"),
		func(k *apiserver.Kubelet, pod corev1.Pod) []byte { return k.ReadBy(pod, "webhook-tls")["ca.crt"] },
	},
	"a Bundle": {
		bundle + deployment("caller", "env: [{name: ROOTS, valueFrom: {configMapKeyRef: {name: roots, key: ca.crt}}}]"),
		func(k *apiserver.Kubelet, pod corev1.Pod) []byte {
			return []byte(k.ConfigMapReadBy(pod, "roots")["ca.crt"])
		},
	},
}

func TestAPodWithItsRootsInAVariableFollowsARollover(t *testing.T) {
	eachCase(t, rootsVariables, func(t *testing.T, c rootsVariable) {
		s := newShop(t, admission)
		s.add("caller.yaml", c.input)
		s.moreInput = []string{"--cluster-resource-namespace=" + s.ns}
		s.install()
		s.run("rotate", "--ca", "shop/root-ca").Exits(0)
		for range 3 {
			old := s.pods()["caller"]
			s.deploy("a step of the rollover")
			for _, pod := range []corev1.Pod{old, s.pods()["caller"]} {
				s.Check(verify(s.loaded("webhook", "webhook-tls")["tls.crt"], c.roots(s.server.Kubelet, pod)))
			}
			s.sync().Exits(0)
		}
		s.isSettled()
	})
}

// Nothing stamps a pod that is not in the input, and --assume-delivered does not wait for it.
func TestAPodThatHasOutlivedItsOnlyRootIsReported(t *testing.T) {
	eachCase(t, rootsVariables, func(t *testing.T, c rootsVariable) {
		s := newShop(t, admission)
		requests, caller, _ := strings.Cut(c.input, "---\napiVersion: apps/v1")
		s.add("requests.yaml", requests)
		s.moreInput = []string{"--cluster-resource-namespace=" + s.ns}
		s.install()
		awaitNextSecond()
		s.create("apiVersion: apps/v1" + caller)
		s.awaitRollouts()

		for _, step := range [][]string{{"rotate", "--ca", s.ns + "/root-ca"}, {"rotate", "--ca", s.ns + "/root-ca", "--switch", "--assume-delivered"}, {"retire", "--yes", "--assume-delivered"}} {
			s.Run(append(step, s.seal)...).Done()
			s.deploy(strings.Join(step, " "))
		}
		if verify(s.loaded("webhook", "webhook-tls")["tls.crt"], c.roots(s.server.Kubelet, s.pods()["caller"])) == nil {
			t.Fatal("the pod trusts the new root")
		}
		s.Run("verify", s.cluster, "--json").Needs(assess.PodsBehind)
		s.Run("status", s.cluster, "--json").Needs(assess.PodsBehind)
	})
}

// Such a cluster has the CRDs of neither cert-manager nor sealed-secrets.
func TestSOPSOutputWorksThroughARollover(t *testing.T) {
	t.Parallel()
	s := newRepository(t, admission, database)
	s.Env["PATH"] = filepath.Dir(testkit.Program(t, "sops"))
	s.connect(apiserver.StartWithPods(t))
	identity := s.newAgeIdentity()
	s.Write(".sops.yaml", "creation_rules: [{age: "+identity.Recipient().String()+"}]\n")
	s.seal, s.syncer.AgeKey = "--sops", identity.String()

	s.install()
	s.usePrintedRights()
	first := s.contents(exampleSecrets...)
	s.run("rotate", "--ca", "shop/root-ca").Exits(0)
	s.deploy("the start of the rollover")
	s.settle("the rollover")
	s.hasLeft(first)
	s.isSettled()
}

package cluster_test

import (
	"encoding/base64"
	"net/http"
	"slices"
	"sync"
	"testing"

	"github.com/credmint/credmint/internal/assess"
	"github.com/credmint/credmint/internal/testkit/clitest"
	"github.com/credmint/credmint/pkg/ibmcloud/sandbox"
)

// hook is a webhook configuration that trusts a Certificate's CA. It has no rules, so it stays out of other tests' way.
func hook(certificate string) string {
	return `---
{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration,
  metadata: {name: shop, annotations: {cert-manager.io/inject-ca-from: shop/` + certificate + `}},
  webhooks: [{name: check.example.com, admissionReviewVersions: [v1], sideEffects: None, clientConfig: {service: {namespace: shop, name: web}}}]}
`
}

func (s *site) createHook(certificate string) {
	s.kubectl(s.local(hook(certificate)), "create", "-f", "-")
}

// caBundle is what the API server trusts when it calls the hook.
func (s *site) caBundle() content {
	roots, err := base64.StdEncoding.DecodeString(s.kubectl("", "get", "validatingwebhookconfiguration", s.ns, "-o", "jsonpath={.webhooks[0].clientConfig.caBundle}"))
	s.Check(err)
	return content{"ca.crt": roots}
}

func (s *site) rootsInCABundle() int { return len(s.Certificates(s.caBundle()["ca.crt"])) }

func TestAnOlderStateDoesNotRollACABundleBack(t *testing.T) {
	s := newSite(t)
	s.createHook("root")
	// The root has no Secret in the cluster, so only the caBundle can show that the copy is stale.
	s.mint(root+hook("root"), s.admin)
	older := s.copyOfState()
	s.roll("root").Exits(0)
	both := s.caBundle()
	s.equal("roots", 2, s.rootsInCABundle())

	older.apply().Exits(2)
	older.Run("status", s.admin, "--json").Needs(assess.Stale)
	s.equal("the caBundle", both, s.caBundle())
	s.copyOfState().apply().Exits(0)
}

func TestASlowRetireDoesNotRollACABundleBack(t *testing.T) {
	s := newSite(t)
	s.createHook("root")
	s.mint(uploader+root+hook("root"), s.admin)
	s.roll("root").Exits(0)
	s.switchTo("root").Exits(0)
	s.Must("rotate", "--only", s.ns+"/uploader", s.admin)

	var codes []int
	overtake := sync.OnceFunc(func() { codes = []int{s.retire("--only", s.ns+"/root").Code, s.roll("root").Code} })
	s.IAM.Intercept(func(call sandbox.Call) (fault sandbox.Fault) {
		if call.Op == sandbox.OpDeleteKey {
			fault.Then = overtake
		}
		return fault
	})
	slow := s.copyOfState().retire()
	s.equal("the exit codes of the other checkout", []int{0, 0}, codes)
	s.equal("the slow retire claims success", false, slow.Code == 0)
	s.equal("roots", 2, s.rootsInCABundle())
	for _, certificate := range s.Certificates([]byte(s.Files()["ca/"+s.ns+"-root.crt"])) {
		s.equal("the caBundle has each root of the latest state", true, slices.ContainsFunc(s.Certificates(s.caBundle()["ca.crt"]), certificate.Equal))
	}
	s.switchTo("root").Exits(0)
}

func TestApplyDoesNotUndoARotateInItsOwnFolder(t *testing.T) {
	s := newSite(t)
	s.createHook("root")
	s.mint(root + hook("root"))
	var rotate clitest.Result
	overtake := sync.OnceFunc(func() { rotate = s.roll("root") })
	s.Run("apply", s.behind(func(r *http.Request) bool {
		if !r.URL.Query().Has("dryRun") {
			overtake()
		}
		return true
	}))
	// Either run may give way to the other.
	if rotate.Code != 0 {
		s.roll("root").Exits(0)
	}
	s.equal("roots", 2, s.rootsInCABundle())
}

func TestARenewalIsRefusedIfTheWebhookCannotBeRead(t *testing.T) {
	s := newSite(t)
	s.createHook("web")
	s.mint(clitest.Issuer("shop/self", "selfSigned: {}")+clitest.Certificate("shop/web", "self", "commonName: web", "dnsNames: [web.shop.svc]")+hook("web"), s.admin)
	first := s.live("web").Data
	renewer := s.userWho("renewer", `{apiGroups: [""], resources: [secrets], verbs: [get, patch]}`, mayListPods)

	refused := s.Run("rotate", "--all", renewer).Says("(?i)validatingwebhookconfiguration")
	s.equal("the renewal claims success", false, refused.Code == 0)
	s.accepts("after the refusal", s.caBundle(), s.live("web").Data)

	s.Must("rotate", "--all", s.admin)
	s.accepts("after the admin's renewal", s.caBundle(), s.live("web").Data)
	s.accepts("for a pod that has yet to reload", s.caBundle(), first)
	s.retire().Exits(0)
	s.isSettled()
}

func TestAWebhookThatIsAbsentAtApplyNeedsAPerson(t *testing.T) {
	s := newSite(t)
	s.mint(root + web + hook("web"))
	s.apply("--json").Needs(assess.Undelivered)
	s.delivered()
	s.alarms(assess.Undelivered)

	s.createHook("web")
	s.follow(s.Run("status", s.admin).Exits(3)).Exits(0)
	s.accepts("after apply", s.caBundle(), s.live("web").Data)
	s.isSettled()
}

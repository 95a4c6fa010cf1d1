package property_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"

	"github.com/credmint/credmint/internal/testkit/clitest"
)

// signer is an Issuer's name, or byCSR.
type signer string

const (
	byRootA signer = "root-a"
	byRootB signer = "root-b"
	// byMiddle is under root-a. byLate is under either root, and is requested only while a leaf names it.
	byMiddle signer = "middle"
	byLate   signer = "late"
	// byIssuing is an intermediate whose own certificate comes by CSR.
	byIssuing signer = "issuing"
	byCSR     signer = "csr"
	byVault   signer = "vault"
	byACME    signer = "acme"
	byItself  signer = "self"
)

var (
	leafNames = []string{"web", "db", "app", "hook"}
	keyNames  = []string{"key", "spare-key"}
	// trustSources are the Secrets whose ca.crt an extra-trust or a Bundle may name.
	trustSources = []string{"root-a", "root-b", "web", "db"}
	// bundleNames start the names of the Bundles. One goes to the install's namespace, and one to each cluster's team.
	bundleNames = []string{"home", "team"}
)

// estate is the input of mint.
type estate struct {
	// namespace is also part of each cluster-wide name, because the sequences share the clusters.
	namespace string
	// servers is the Issuers of Vault and of the ACME server.
	servers string
	// signers are those that an edit may choose.
	signers    []signer
	keepsLists bool
	lateUnder  signer

	signedBy map[string]signer
	// trusts has a leaf's extra-trust, and a Bundle's sources.
	trusts map[string][]string
	// renamed counts the edits to a CA's subject.
	renamed map[signer]int
	dropped map[string]bool
	// workloads is in the input of a GitOps install.
	workloads string
}

func oneOf[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }

func drawEstate(random *rand.Rand, namespace, servers string) estate {
	e := estate{
		namespace: namespace, servers: servers, keepsLists: random.IntN(2) == 0, lateUnder: oneOf(random, byRootA, byRootA, byRootB),
		signers:  []signer{byRootA, byRootB, byMiddle, byLate, byCSR, oneOf(random, byVault, byVault, byIssuing), byACME},
		signedBy: map[string]signer{"web": byRootA, "db": oneOf(random, byRootA, byMiddle)},
		trusts:   map[string][]string{"home": {"root-a"}, "team": {oneOf(random, "root-a", "root-b")}},
		renamed:  map[signer]int{}, dropped: map[string]bool{},
	}
	e.signedBy["app"] = oneOf(random, append(e.signers, byMiddle, byMiddle)...)
	e.signedBy["hook"] = oneOf(random, append(e.signers, byItself, byItself, byItself)...)
	return e
}

// edited returns a copy with one change, and says what that is.
func (e estate) edited(random *rand.Rand) (estate, string) {
	e.signedBy, e.trusts, e.renamed, e.dropped = maps.Clone(e.signedBy), maps.Clone(e.trusts), maps.Clone(e.renamed), maps.Clone(e.dropped)
	switch n := random.IntN(10); {
	case n < 4:
		leaf, choices := oneOf(random, leafNames...), slices.Clone(e.signers)
		if leaf == "hook" || leaf == "app" {
			choices = append(choices, byItself)
		}
		from := e.signedBy[leaf]
		to := oneOf(random, slices.DeleteFunc(choices, func(s signer) bool { return s == from })...)
		e.signedBy[leaf] = to
		return e, fmt.Sprintf("move %s from %s to %s", leaf, from, to)
	case n < 7:
		who := oneOf(random, "web", "db", "app", "home", "home", "team")
		e.trusts[who] = toggled(e.trusts[who], oneOf(random, slices.Concat(trustSources, e.trusts[who])...))
		return e, fmt.Sprintf("let %s trust %v", who, e.sourcesOf(who))
	case n < 8:
		ca := oneOf(random, byRootA, byRootB, byMiddle)
		e.renamed[ca]++
		return e, fmt.Sprintf("edit the subject of %s", ca)
	}
	name := oneOf(random, "app", "db", "spare-key", "team")
	e.dropped[name] = !e.dropped[name]
	return e, fmt.Sprintf("set dropped to %t for %s", e.dropped[name], name)
}

// trusting returns a copy in which a leaf or a Bundle has one more source.
func (e estate) trusting(who, source string) estate {
	if e.trusts = maps.Clone(e.trusts); !slices.Contains(e.trusts[who], source) {
		e.trusts[who] = toggled(e.trusts[who], source)
	}
	return e
}

func toggled(names []string, name string) []string {
	if i := slices.Index(names, name); i >= 0 {
		return slices.Delete(slices.Clone(names), i, i+1)
	}
	return slices.Concat(names, []string{name})
}

func (e estate) String() string {
	return fmt.Sprintf("signers %v, late under %s, trust %v, lists %t, subject edits %v, dropped %v", e.signedBy, e.lateUnder, e.trusts, e.keepsLists, e.renamed, e.dropped)
}

func (e estate) ref(name string) string { return e.namespace + "/" + name }

func (e estate) nameOf(ref string) string { return strings.TrimPrefix(ref, e.namespace+"/") }

func (e estate) requested(names []string) []string {
	return slices.DeleteFunc(slices.Clone(names), func(name string) bool { return e.dropped[name] })
}

func (e estate) uses(s signer) bool {
	return slices.ContainsFunc(e.requested(leafNames), func(leaf string) bool { return e.signedBy[leaf] == s })
}

// authorities lists the CAs in the input, and twice those that most leaves start under.
func (e estate) authorities() []signer {
	optional := slices.DeleteFunc([]signer{byLate, byIssuing}, func(s signer) bool { return !e.uses(s) })
	return append(optional, byRootA, byRootA, byMiddle, byMiddle, byRootB)
}

func (e estate) sourcesOf(who string) []string {
	return slices.DeleteFunc(e.requested(e.trusts[who]), func(source string) bool { return source == who })
}

func (e estate) yaml() string {
	text := e.ca(byRootA, "") + e.ca(byRootB, "") + e.ca(byMiddle, byRootA, "duration: 4800h") +
		clitest.Issuer(e.ref(string(byItself)), "selfSigned: {}") + e.servers +
		clitest.Certificate(e.ref("public"), string(byACME), "dnsNames: [public.example.com]") + "---\n" + e.webhook()
	if e.uses(byLate) {
		text += e.ca(byLate, e.lateUnder, "duration: 43800h")
	}
	if e.uses(byIssuing) {
		text += clitest.Annotated(e.ca(byIssuing, byCSR, "duration: 17520h"), "credmint.io/signed-by: csr")
	}
	for _, name := range e.requested(leafNames) {
		text += e.leaf(name)
	}
	for _, name := range e.requested(keyNames) {
		text += clitest.Request(e.ref(name), "is:Viewer")
	}
	for _, name := range e.requested(bundleNames) {
		text += e.bundle(name)
	}
	return text + e.login() + e.workloads
}

// login is a generated Secret. Its size follows the edits to a subject, which must not replace it.
func (e estate) login() string {
	return fmt.Sprintf(`---
{apiVersion: v1, kind: Secret, metadata: {name: login, namespace: %s, annotations: {credmint.io/generate: "password: password:%d"}}}
`, e.namespace, 16+e.renamed[byRootA])
}

func (e estate) ca(name, under signer, lines ...string) string {
	text := clitest.CA(e.ref(string(name)), string(under), append(lines, fmt.Sprintf("commonName: %s-%d", name, e.renamed[name]))...)
	if e.keepsLists && under == "" {
		return clitest.Annotated(text, `credmint.io/crl: "true"`)
	}
	return text
}

func (e estate) leaf(name string) string {
	lines := []string{"commonName: " + name, fmt.Sprintf("dnsNames: [%s, %[1]s.%s.svc]", name, e.namespace)}
	if name != "hook" {
		lines = append(lines, "usages: [digital signature, server auth, client auth]")
	}
	var annotations, sources []string
	switch e.signedBy[name] {
	case byCSR:
		annotations = append(annotations, "credmint.io/signed-by: csr")
	case byACME:
		lines = []string{"dnsNames: [" + name + ".example.com]"}
		annotations = append(annotations, `credmint.io/ca-crt: "true"`)
	case byVault:
		// Vault's clock does not move, so its certificates must outlast every wait of a sequence.
		lines = append(lines, "duration: 70000h")
	}
	for _, source := range e.sourcesOf(name) {
		sources = append(sources, "secret/"+source+"/ca.crt")
	}
	if len(sources) > 0 {
		annotations = append(annotations, "credmint.io/extra-trust: "+strings.Join(sources, ","))
	}
	return clitest.Annotated(clitest.Certificate(e.ref(name), string(e.signedBy[name]), lines...), append(annotations, "test/leaf: "+name)...)
}

func (e estate) bundleName(name string) string { return name + "-" + e.namespace }

// bundle is empty if the Bundle has no source left, which drops the request.
func (e estate) bundle(name string) string {
	var sources []string
	for _, source := range e.sourcesOf(name) {
		sources = append(sources, fmt.Sprintf("{secret: {name: %s, key: ca.crt}}", source))
	}
	if len(sources) == 0 {
		return ""
	}
	label := map[string]string{"home": "kubernetes.io/metadata.name", "team": "team"}[name]
	return fmt.Sprintf(`---
{apiVersion: trust.cert-manager.io/v1alpha1, kind: Bundle, metadata: {name: %s},
  spec: {sources: [%s], target: {configMap: {key: ca.crt}, namespaceSelector: {matchLabels: {%s: %s}}}}}
`, e.bundleName(name), strings.Join(sources, ", "), label, e.namespace)
}

// webhook has no rules, so the API server never calls it.
func (e estate) webhook() string {
	return fmt.Sprintf(`{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration,
  metadata: {name: %[1]s, annotations: {cert-manager.io/inject-ca-from: %[1]s/hook}},
  webhooks: [{name: hook.example.com, admissionReviewVersions: [v1], sideEffects: None, clientConfig: {service: {namespace: %[1]s, name: hook}}}]}
`, e.namespace)
}

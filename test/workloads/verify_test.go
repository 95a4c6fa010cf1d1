package workloads_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/credmint/credmint/internal/assess"
	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/internal/install/store"
	"github.com/credmint/credmint/internal/testkit/clitest"
	"github.com/credmint/credmint/pkg/ibmcloud/sandbox"
)

// shop asks for an API key, a CA, and a certificate with stores.
func shop(namespace string) string {
	return clitest.Request(namespace+"/key", "is:Viewer,Editor") + clitest.CA(namespace+"/root", "") +
		clitest.Certificate(namespace+"/web", "root", "dnsNames: [web]", "keystores: {jks: {create: true, passwordSecretRef: {name: web, key: password}}}")
}

func mintShop(w *clitest.World, namespace string, flags ...string) {
	w.T.Helper()
	mint(w, shop(namespace), append(flags, "--name", "demo", "--resource-group-name", clitest.Group)...).Exits(0)
}

func TestVerifyFindsChangesInIAM(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		edit    func(*sandbox.Account)
		finding string
		// mended is set where the fix is to mint again.
		mended bool
	}{
		"deleted key":  {func(a *sandbox.Account) { a.Keys = nil }, "shop/key: its API key gets no token", true},
		"disabled key": {func(a *sandbox.Account) { a.Keys[0].Disabled = true }, "shop/key: its API key gets no token", true},
		"extra key": {func(a *sandbox.Account) {
			a.Keys = append(a.Keys, sandbox.Key{IAMID: a.Keys[0].IAMID, Name: "laptop", Hash: sandbox.HashKey("other")})
		}, `extra API key: .*\(laptop\).*service-api-key-delete`, false},
		"missing policy": {func(a *sandbox.Account) { a.Policies = nil }, "lacks .*Editor, Viewer", true},
		"missing role":   {func(a *sandbox.Account) { a.Policies[0].Roles = []string{clitest.Role("Viewer")} }, "lacks .*Editor", true},
		"extra role": {func(a *sandbox.Account) {
			a.Policies[0].Roles = append(a.Policies[0].Roles, clitest.Role("Administrator"))
		}, "extra grant.*Administrator", false},
		"extra policy": {func(a *sandbox.Account) {
			a.Policies = append(a.Policies, sandbox.Policy{IAMID: a.Keys[0].IAMID, Roles: []string{clitest.Role("Manager")}, Attributes: []sandbox.Attribute{{Name: "serviceName", Value: "kms"}}})
		}, "extra grant.*kms", false},
		"extra v2 policy": {func(a *sandbox.Account) {
			a.Policies = append(a.Policies, sandbox.Policy{IAMID: a.Keys[0].IAMID, Roles: []string{clitest.Role("Manager")}, V2: true})
		}, "extra policy.*service-policy-delete", false},
		"deleted service ID": {func(a *sandbox.Account) { a.ServiceIDs = nil }, "service ID demo-shop-key is gone", true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := clitest.New(t)
			mintShop(w, "shop")
			w.IAM.Edit(test.edit)
			finds(w, nil, test.finding)
			if test.mended {
				mintShop(w, "shop")
				finds(w, nil)
			}
		})
	}
}

func TestVerifyFindsAGrantThatIsNoLongerRequested(t *testing.T) {
	t.Parallel()
	w := clitest.New(t)
	mintShop(w, "shop")
	mint(w, strings.Replace(shop("shop"), "          - "+clitest.Role("Editor")+"\n", "", 1)).Exits(0)
	finds(w, nil, "still has .*Editor.* => credmint retire --prune")
	w.Must("retire", "--prune", "--yes", "--assume-delivered")
	finds(w, nil)
}

func TestVerifyPassesOverAPrunedServiceIDThatOthersUse(t *testing.T) {
	t.Parallel()
	w := clitest.New(t)
	mintShop(w, "shop")
	w.IAM.Edit(func(a *sandbox.Account) {
		a.Keys = append(a.Keys, sandbox.Key{IAMID: a.Keys[0].IAMID, Name: "laptop", Hash: sandbox.HashKey("other")})
	})
	mint(w, clitest.CA("shop/root", "")).Exits(0)
	w.Must("retire", "--prune", "--yes", "--assume-delivered")
	finds(w, nil)
}

func TestVerifySaysWhatItCouldNotCheck(t *testing.T) {
	t.Parallel()
	w := clitest.New(t)
	w.Run("verify").Exits(2).Blames(w.StateDir(), "--state-dir")
	w.Run("verify", "-f", w.Write("input.yaml", shop("shop"))).Exits(2).Blames(w.StateDir(), "--state-dir")
	mintShop(w, "shop")
	w.IAM.Edit(func(a *sandbox.Account) { a.Keys = nil })
	delete(w.Env, "IC_API_KEY")
	w.Check(os.RemoveAll(filepath.Join(w.Out, "manifests")))
	w.Run("verify", "--json").Needs(assess.NotChecked)
	w.Must("verify", "--no-cloud")
}

func TestVerifyInTheSandbox(t *testing.T) {
	t.Parallel()
	w := clitest.New(t)
	delete(w.Env, "IC_API_KEY")
	mintShop(w, "shop", "--sandbox")
	w.Unchanged(func() { w.Must("verify").Omits("not checked") })
}

func TestVerifyFindsChangedFiles(t *testing.T) {
	t.Parallel()
	w := clitest.New(t)
	mintShop(w, "shop")
	w.Write("out/manifests/shop-web-secret.yaml", w.Files()["manifests/shop-web-secret.yaml"]+"immutable: true\n")
	w.Write("out/manifests/not-ours.yaml", "kind: ConfigMap\n")
	w.Check(os.Remove(filepath.Join(w.Out, "manifests", "shop-key-credentials.yaml")))
	w.Write("out/ca/shop-root.crt", "edited")
	finds(w, nil, "shop-web-secret.yaml: differs from the state", "shop-key-credentials.yaml: is missing", "shop-root.crt: differs")
	w.Run("verify").Exits(3).Says(`\A(finding: .*\n){3}fix: credmint rotate --output-dir \S+$`, "3 findings")
	w.Must("rotate")
	finds(w, nil)
}

func TestVerifyFindsExpiry(t *testing.T) {
	t.Parallel()
	w := clitest.New(t)
	mint(w, clitest.CA("shop/root", "", "duration: 4800h")+clitest.Certificate("shop/web", "root", "dnsNames: [web]")).Exits(0)
	w.Ahead = 50 * 24 * time.Hour
	finds(w, nil)
	w.Ahead = 80 * 24 * time.Hour
	finds(w, nil, "shop/web: it is due => credmint rotate")
	w.Ahead = 91 * 24 * time.Hour
	finds(w, nil, `shop/web: expired on \d{4}-\d\d-\d\d => credmint rotate --only shop/web`)
	w.Ahead = 201 * 24 * time.Hour
	finds(w, nil, "shop/web: expired on", "shop/root: expired on")
	w.Must("rotate")
	finds(w, nil)
}

func TestVerifyFindsDamagedMaterial(t *testing.T) {
	t.Parallel()
	stranger, key := outsideCA(t, "root")
	for name, test := range map[string]struct {
		record string
		damage func(*install.Private)
	}{
		"key":      {"web", func(p *install.Private) { p.Data["tls.key"] = []byte(key) }},
		"chain":    {"web", func(p *install.Private) { p.Data["tls.crt"], p.Data["tls.key"] = []byte(stranger), []byte(key) }},
		"store":    {"web", func(p *install.Private) { p.Data["keystore.jks"] = []byte("x") }},
		"CA's key": {"root", func(p *install.Private) { p.Key = key }},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := clitest.New(t)
			mintShop(w, "shop")
			opened, saved, err := store.Open(t.Context(), w.StateDir(), store.Options{Lock: true})
			w.Check(err)
			record := saved.Records.Sorted()[slices.IndexFunc(saved.Records.Sorted(), func(r *install.Record) bool { return r.ID.Name == test.record })]
			test.damage(&record.Private)
			w.Check(opened.Begin())
			w.Check(opened.Save(record))
			opened.Close()
			w.Check(os.RemoveAll(filepath.Join(w.Out, "manifests")))
			if test.record == "root" {
				finds(w, nil, "shop/root: .*do not match => restore")
				return
			}
			finds(w, nil, "shop/web: .* => credmint rotate --only shop/web")
			w.Must("rotate", "--only", "shop/web")
			finds(w, nil)
		})
	}
}

func pod(namespace, spec string) string {
	return fmt.Sprintf("---\napiVersion: v1\nkind: Pod\nmetadata: {name: app, namespace: %s}\nspec: {%s}\n", namespace, spec)
}

func mounting(namespace, volume, rest string) string {
	return pod(namespace, "volumes: [{name: v, secret: {"+volume+"}}], containers: [{name: app, volumeMounts: [{name: v, mountPath: /tls}], "+rest+"}]")
}

func TestVerifyConsumersBeforeAndAfterMint(t *testing.T) {
	t.Parallel()
	const ranges = "---\napiVersion: v1\nkind: Namespace\nmetadata: {name: shop, annotations: {openshift.io/sa.scc.uid-range: 1000/10}}\n"
	requests := shop("shop") + namespace("dev", "team: a") + pullSecret("shop/login", selects("team")+", credmint.io/service-accounts: puller")
	private := "containers: [{name: app, image: one.example.com/app}]"
	asRoot := ranges + pod("shop", "securityContext: {runAsUser: 0}, containers: [{name: a}]")
	anyUID := func(namespace string) string {
		return strings.Replace(definition("scc", "default, namespace: shop", `{clusterRole: "system:openshift:scc:anyuid", namespace: `+namespace+"}"), "User", "ServiceAccount", 1)
	}
	before, after := clitest.New(t), clitest.New(t)
	mint(after, requests, "--name", "demo", "--resource-group-name", clitest.Group, registryAuth(after)).Exits(0)
	for input, findings := range map[string][]string{
		mounting("shop", "secretName: web, items: [{key: keystore.jks, path: k}, {key: password, path: p}]", ""): nil,
		mounting("shop", "secretName: key, items: [{key: ibmcloud_api_key, path: k}]", ""):                       nil,
		mounting("shop", "secretName: absent, optional: true", ""):                                               nil,
		pod("dev", "serviceAccountName: puller, "+private):                                                       nil,

		asRoot + anyUID("shop"): nil,
		asRoot + anyUID("dev"):  {"users 1000 to 1009"},

		mounting("shop", "secretName: wbe", ""):                                        {`nothing provides Secret shop/wbe`},
		mounting("dev", "secretName: web", ""):                                         {`nothing provides Secret dev/web => namespace shop has one`},
		mounting("shop", "secretName: root", ""):                                       {`nothing provides Secret shop/root.* => .*--include-ca-keys`},
		mounting("shop", "secretName: web, items: [{key: keystore.p12, path: k}]", ""): {`no entry "keystore.p12"`},
		mounting("shop", "secretName: web", "image: postgres:17"):                      {`Postgres refuses the key /tls/tls.key`},
		pod("dev", private): {`dev/default, have no pull secret.* => .*service-accounts`},
		ranges + pod("shop", "securityContext: {runAsUser: 5, fsGroup: 1001}, containers: [{name: a}]"): {"users 1000 to 1009", "only fsGroup 1000"},
		strings.Replace(postgresql("", "caFile: root.crt"), "db-tls", "web", 1):                         {`caFile: Secret shop/web has no entry "root.crt"`},
	} {
		for _, w := range []*clitest.World{before, after} {
			finds(w, []string{"-f", w.Write("input.yaml", requests+input), registryAuth(w)}, findings...)
		}
	}
	finds(after, []string{"-f", after.Write("input.yaml", requests+clitest.Certificate("shop/new", "root", "dnsNames: [new]")+mounting("shop", "secretName: new", ""))},
		"Certificate shop/new: .*not minted yet => credmint mint")
	after.Run("verify", "-f", after.Write("input.yaml", "a: [")).Exits(2).Names("input.yaml")
}

func TestVerifyFindsAnUnreadableKeyOutsideOpenShift(t *testing.T) {
	t.Parallel()
	w := clitest.New(t)
	input := clitest.CA("shop/root", "") + clitest.Certificate("shop/web", "root", "dnsNames: [web]") +
		mounting("shop", "secretName: web, defaultMode: 0400", "securityContext: {runAsUser: 1000}")
	mint(w, input).Exits(0)
	finds(w, []string{"-f", w.Write("input.yaml", input)}, "cannot read Secret shop/web at mode 0400 => .*fsGroup")
	finds(w, []string{"-f", w.Write("input.yaml", input+"---\n{apiVersion: route.openshift.io/v1, kind: Route, metadata: {name: web}}\n")})
}

func TestExamplesAreCleanBeforeMint(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"nifi", "postgres", "cassandra", "teams", "release"} {
		finds(clitest.New(t), []string{"-f", example(t, name), "--rbac", "--registry-auth", example(t, "cassandra", "registry-auth.example")})
	}
}

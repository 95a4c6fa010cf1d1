package workloads_test

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"

	"github.com/credmint/credmint/internal/testkit"
	"github.com/credmint/credmint/internal/testkit/clitest"
)

func selects(selector string) string {
	return fmt.Sprintf("credmint.io/namespace-selector: %q", selector)
}

func copied(ref, selector string) string {
	return secret(ref, selects(selector), "stringData: {token: a-shared-token}")
}

// definition binds a user, in a binding named b.
func definition(name, user, roleBindings string) string {
	return fmt.Sprintf(`---
apiVersion: rbacmanager.reactiveops.io/v1beta1
kind: RBACDefinition
metadata: {name: %s}
rbacBindings:
  - name: b
    subjects: [{kind: User, name: %s}]
    roleBindings: [%s]
`, name, user, roleBindings)
}

func roleWhere(role, labels string) string {
	return fmt.Sprintf("{clusterRole: %s, namespaceSelector: {matchLabels: {%s}}}", role, labels)
}

// The server runs no controller to fill the aggregated roles, such as edit, so these stand in.
const (
	editor = "system:aggregate-to-edit"
	viewer = "system:aggregate-to-view"
)

func bindings(w *clitest.World) map[string]*rbacv1.RoleBinding {
	return objects[rbacv1.RoleBinding](w, "manifests", "RoleBinding")
}

// allows waits for the authoriser, which hears of a change a moment after it is made.
func (c cluster) allows(user, verb, namespace string, want bool) {
	c.t.Helper()
	eventually(c.t, fmt.Sprintf("%s may %s pods in %s is %t", user, verb, namespace, want), func() bool {
		answer, _ := c.server.TryKubectl(c.t, "", "auth", "can-i", verb, "pods", "--as", user, "-n", namespace)
		return strings.TrimSpace(answer) == map[bool]string{true: "yes", false: "no"}[want]
	})
}

func TestEveryKindOfRequestIsCopied(t *testing.T) {
	t.Parallel()
	w, selector := clitest.New(t), selects("team=a,stage notin (prod)")
	key := strings.Replace(clitest.Request("shop/key", "is:Viewer"), "metadata: {", "metadata: {annotations: {"+selector+"}, ", 1)
	input := namespace("shop", "team: a") + namespace("dev", "team: a") + namespace("prod", "team: a, stage: prod") + namespace("other", "team: b") +
		key + clitest.Annotated(clitest.CA("shop/root", ""), selector) + clitest.Annotated(clitest.Certificate("shop/web", "root", "dnsNames: [web]"), selector) +
		postgresql(selector, "caFile: ca.crt, caSecretName: db-root") + pullSecret("shop/login", selector+", credmint.io/service-accounts: default") +
		secret("shop/given", selector+", note: kept", "type: kubernetes.io/basic-auth\nstringData: {password: given-password}")
	mint(w, input, "--name", "demo", "--resource-group-name", clitest.Group, registryAuth(w)).Exits(0).Warns("shop/root", "credmint.io/namespace-selector")
	w.Must("rotate", "--all")
	secrets := w.Secrets()
	hasKeys(t, secrets, "shop/key dev/key shop/web dev/web shop/db-tls dev/db-tls shop/db-root dev/db-root shop/login dev/login dev/given")
	for _, name := range []string{"key", "web", "db-tls", "db-root", "login"} {
		same(t, name, w.Secret("dev/"+name), w.Secret("shop/"+name))
	}
	given := secrets["dev/given"]
	same(t, "copy", []string{string(given.Type), string(given.Data["password"]), given.Annotations["note"], given.Annotations["credmint.io/namespace-selector"]},
		[]string{"kubernetes.io/basic-auth", "given-password", "kept", ""})
	hasKeys(t, objects[corev1.ServiceAccount](w, "manifests", "ServiceAccount"), "shop/default dev/default")
	same(t, "service IDs", len(w.IAM.Account().ServiceIDs), 1)

	// Pruning a copy must leave the credential itself at work.
	mint(w, strings.Replace(input, namespace("dev", "team: a"), "", 1)).Exits(0)
	w.Must("retire", "--prune", "--yes", "--assume-delivered")
	hasKeys(t, w.Secrets(), "shop/key shop/web shop/db-tls shop/db-root shop/login")
	w.KeysWork()
	finds(w, nil)
}

func TestACopyNeverTakesAnothersPlace(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct{ other, message string }{
		"another copy":       {copied("b/token", "team"), "would come from both"},
		"a request":          {clitest.CA("dev/root", "") + clitest.Certificate("dev/token", "root", "dnsNames: [a]"), "dev/token would come from both"},
		"a withheld CA":      {clitest.CA("dev/token", ""), "dev/token would come from both"},
		"another original":   {copied("dev/token", "other"), "dev/token would come from both"},
		"the input's Secret": {secret("dev/token", "", "stringData: {token: theirs}"), `in the place of Secret dev/token(?s:.*)metadata.name!=dev`},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := clitest.New(t)
			w.Unchanged(func() {
				mint(w, namespace("dev", "team: a")+copied("a/token", "team")+test.other).Exits(2).Says(test.message)
			})
		})
	}
}

func TestClashingFileNamesStayApart(t *testing.T) {
	t.Parallel()
	w := clitest.New(t)
	input := namespace("a", "team: x") + copied("src/b-c", "team=x") + definition("b-c", "u", roleWhere("view", "team: x"))
	mint(w, input, "--rbac").Exits(0)
	before := w.Files()
	mint(w, input+namespace("a-b", "team: z")+copied("src/c", "team=z")+definition("c", "u", roleWhere("view", "team: z"))).Exits(0)
	hasKeys(t, w.Secrets(), "a/b-c a-b/c")
	hasKeys(t, bindings(w), "a/b-c-b-view a-b/c-b-view")
	for _, path := range []string{"manifests/a-b-c-secret.yaml", "manifests/a-b-c-b-view-rolebinding.yaml"} {
		contains(t, w.Files()[path], before[path], "namespace: a\n")
	}
}

func TestRBACCorpus(t *testing.T) {
	t.Parallel()
	w, folder := clitest.New(t), testkit.Shared(t, "corpus", "tls", "rbac-everything")
	w.Run("mint", "-f", folder).Exits(2).Says("nothing to mint", "--rbac")
	finds(w, []string{"-f", folder})
	mint(w, namespace("dev", "team: dev")+namespace("web", "app: web")+namespace("db", "app: db"), "-f", folder, "--rbac").Exits(0)
	named := strings.NewReplacer("*", "rbac-manager-everything-example-").Replace
	hasKeys(t, bindings(w), named("default/*admins-admin dev/*example-users-admin web/*example-service-account-admin"))
	hasKeys(t, objects[rbacv1.ClusterRoleBinding](w, "manifests", "ClusterRoleBinding"), named("/*admins-edit /*example-users-edit /*example-service-account-view"))
	made := objects[corev1.ServiceAccount](w, "manifests", "ServiceAccount")["default/example"]
	same(t, "account", fmt.Sprint(made.ImagePullSecrets, *made.AutomountServiceAccountToken), "[{robot-secret}] false")
}

func TestBindingsGoWhereRBACManagerPutsThem(t *testing.T) {
	t.Parallel()
	w := clitest.New(t)
	clusterWide := strings.Replace(definition("d", "v", "{clusterRole: b-all}"), "roleBindings", "clusterRoleBindings", 1)
	mint(w, namespace("a", "team: x")+namespace("b", "")+clusterWide+definition("d-b", "u", strings.Join([]string{
		roleWhere("all", ""),
		roleWhere("twice", "team: x"), "{clusterRole: twice, namespace: a}",
		"{role: local, namespace: b}",
		"{clusterRole: others, namespaceSelector: {matchExpressions: [{key: team, operator: NotIn, values: [x]}]}}",
		roleWhere("named", "kubernetes.io/metadata.name: b"),
	}, ", ")), "--rbac").Exits(0)
	hasKeys(t, bindings(w), "a/d-b-b-all b/d-b-b-all a/d-b-b-twice b/d-b-b-local-b b/d-b-b-others b/d-b-b-named")
	// It has a RoleBinding's name and other subjects, which is no clash.
	hasKeys(t, objects[rbacv1.ClusterRoleBinding](w, "manifests", "ClusterRoleBinding"), "/d-b-b-all")
}

func TestBadDefinitionsAreLoud(t *testing.T) {
	t.Parallel()
	w, good := clitest.New(t), namespace("a", "team: x")+definition("good", "u", roleWhere("view", "team: x"))
	robot := func(name, automount string) string {
		return strings.Replace(definition(name, "robot, namespace: a, automountServiceAccountToken: "+automount, roleWhere("view", "")), "User", "ServiceAccount", 1)
	}
	w.Unchanged(func() {
		mint(w, good+definition("nowhere", "u", "{clusterRole: view, namespaceSelector: {}}")+
			definition("typo", "u", "{clusterRole: view, namespaceSelector: {matchLabel: {team: x}}}")+
			definition("operator", "u", "{clusterRole: view, namespaceSelector: {matchExpressions: [{key: team, operator: Is}]}}")+
			definition("x", "u", roleWhere("b-view", ""))+definition("x-b", "v", roleWhere("view", ""))+
			robot("mounts", "true")+robot("does-not", "false")+copied("a/token", "team in x"), "--rbac").Exits(2).Says(
			`input.yaml:\d+: RBACDefinition nowhere: rbacBindings\[0\].roleBindings\[0\]: has neither`, "RBACDefinition typo: .*matchLabel", "RBACDefinition operator: .*Is",
			"RBACDefinition x-b: .*other subjects", "RBACDefinition does-not: .*opposite", "Secret a/token: .*not a label selector").Omits("RBACDefinition good")
	})
	mint(w, good+definition("idle", "u", roleWhere("view", "team: none")), "--rbac").Exits(0).Warns("idle-b-view", `"team=none"`)
	hasKeys(t, bindings(w), "a/good-b-view")
}

func TestThousandsOfNamespacesArePlanned(t *testing.T) {
	t.Parallel()
	const teams = 2000
	var input strings.Builder
	for i := range teams {
		team := fmt.Sprintf("team: t%d", i)
		input.WriteString(namespace(fmt.Sprint("n", i), team) + definition(fmt.Sprint("d", i), "u", roleWhere("view", team)))
	}
	w := clitest.New(t)
	counts := map[string]int{}
	for _, step := range mint(w, input.String()+copied("src/token", "team"), "--rbac", "--dry-run", "--json").Exits(0).Report().Objects {
		counts[step.Kind]++
	}
	same(t, "objects", counts, map[string]int{"Secret": teams, "RoleBinding": teams})
}

func TestTeamsExample(t *testing.T) {
	t.Parallel()
	w, folder := clitest.New(t), example(t, "teams")
	line := []string{"mint", "-f", folder, "--rbac", "--create-namespaces", "--registry-auth", filepath.Join(folder, "registry-auth.example")}
	w.Must(line...).NoWarning()
	hasKeys(t, w.Secrets(), "platform/registry-login payments-dev/registry-login payments-prod/registry-login search-dev/registry-login payments-dev/test-mail search-dev/test-mail")
	hasKeys(t, bindings(w), "payments-dev/teams-payments-edit payments-dev/teams-payments-view payments-prod/teams-payments-view search-dev/teams-search-edit "+
		"payments-dev/teams-deployer-edit payments-prod/teams-deployer-edit search-dev/teams-deployer-edit")
	w.Unchanged(func() { w.Must(line...) })
	finds(w, []string{"-f", folder})
}

func selectorsFollowLabels(t *testing.T, c cluster) {
	w, input := clitest.New(t), copied("src/token", "story=on")+definition("story", "ann", roleWhere(editor, `story: "on"`))
	served := func(namespace string, want bool) {
		t.Helper()
		same(t, namespace+" has the Secret", c.has(namespace, "secret/token"), want)
		c.allows("ann", "create", namespace, want)
	}
	c.apply(namespace("story-a", `story: "on"`) + namespace("story-b", ""))
	mint(w, input, "--rbac", c.flag).Exits(0)
	served("story-a", true)
	served("story-b", false)
	finds(w, []string{c.flag})

	c.kubectl("label namespace story-b story=on")
	finds(w, []string{c.flag}, "Secret story-b/token: .*now matches", "RoleBinding story-b/.*now matches")
	mint(w, input, c.flag).Exits(0)
	served("story-b", true)

	c.apply(namespace("story-c", `story: "on"`))
	c.kubectl("label namespace story-a story-")
	w.Must("rotate", c.flag)
	served("story-c", true)
	w.Must("retire", "--yes", c.flag)
	served("story-a", true)
	finds(w, []string{c.flag}, "Secret story-a/token: .*no longer.*--prune", "RoleBinding story-a/.*no longer.*--prune")

	w.Must("retire", "--prune", "--yes", c.flag)
	served("story-a", false)
	served("story-b", true)
	hasKeys(t, w.Secrets(), "story-b/token story-c/token")
	finds(w, []string{c.flag})
	w.Unchanged(func() { w.Must("rotate", c.flag) })
}

func aNamespaceComesBack(t *testing.T, c cluster) {
	w, input := clitest.New(t), pullSecret("back/login", selects("back")+", credmint.io/service-accounts: default")+definition("back", "bob", roleWhere(viewer, "back: x"))
	c.apply(namespace("back", "") + namespace("back-a", "back: x"))
	mint(w, input, "--rbac", registryAuth(w), c.flag).Exits(0)
	c.kubectl("label namespace back-a back-")
	w.Must("rotate", c.flag)
	c.kubectl("label namespace back-a back=x")
	w.Unchanged(func() {
		w.Run("retire", "--prune", "--yes", c.flag).Exits(1).Blames("Secret back-a/login", "credmint rotate --kubeconfig")
	})

	w.Must("rotate", c.flag).Omits("Nothing to do")
	w.Unchanged(func() { w.Must("retire", "--prune", "--yes", c.flag) })
	same(t, "has the Secret", c.has("back-a", "secret/login"), true)
	same(t, "attached", c.kubectl("get -n back-a sa/default -o jsonpath={.imagePullSecrets[*].name}"), "login")
	c.allows("bob", "get", "back-a", true)
	finds(w, []string{c.flag})
}

func aNewCopySparesAUsersFile(t *testing.T, c cluster) {
	w := clitest.New(t)
	mint(w, copied("src/token", "spared")).Exits(0)
	w.Write("out/manifests/spared-a-token-secret.yaml", "# someone else's\n")
	c.apply(namespace("spared-a", "spared: x"))
	w.Unchanged(func() { w.Run("rotate", c.flag).Exits(2).Says("did not make the one that is there") })
}

func aSecretChangesHands(t *testing.T, c cluster) {
	w := clitest.New(t)
	c.apply(namespace("hands", "") + namespace("hands-a", "hands: x"))
	shared := strings.Replace(clitest.Request("hands/key", "is:Viewer"), "metadata: {", "metadata: {annotations: {"+selects("hands")+"}, ", 1)
	mint(w, shared, "--name", "demo", "--resource-group-name", clitest.Group, c.flag).Exits(0)
	mint(w, clitest.Request("hands-a/key", "is:Viewer")).Exits(0)
	w.Unchanged(func() { w.Run("retire", "--prune", "--yes", c.flag).Exits(1).Blames("hands-a/key") })

	w.Must("apply", c.flag)
	w.Must("retire", "--prune", "--yes", c.flag)
	same(t, "service IDs", len(w.IAM.Account().ServiceIDs), 1)

	// An older credential takes the Secret back from a younger one.
	elder := clitest.Request("hands/key", "is:Viewer")
	mint(w, elder+clitest.Request("hands-a/key", "is:Viewer"), c.flag).Exits(0)
	w.Must("rotate", "--only", "hands-a/key", c.flag)
	mint(w, shared, c.flag).Exits(0)
	same(t, "the copy", w.APIKey("hands-a/key"), w.APIKey("hands/key"))
	w.Unchanged(func() { mint(w, shared, c.flag).Exits(0) })

	// With no selector left to show it, the cluster's copy still holds the key that was superseded.
	w.Must("retire", "--prune", "--yes", c.flag)
	mint(w, elder+clitest.Request("hands-a/key", "is:Viewer")).Exits(0)
	w.Must("rotate", "--only", "hands/key")
	c.kubectl("apply --server-side --force-conflicts -f " + filepath.Join(w.Out, "manifests", "hands-key-credentials.yaml"))
	w.Unchanged(func() { w.Run("retire", "--yes", c.flag).Exits(1).Blames("hands-a/key") })
}

func namespacesYetToBeCreated(t *testing.T, c cluster) {
	w := clitest.New(t)
	mint(w, namespace("later-a", "later: x")+copied("src/token", "later"), "--create-namespaces").Exits(0)
	w.Must("rotate", c.flag)
	same(t, "has the Secret", c.has("later-a", "secret/token"), true)
	finds(w, []string{c.flag})
}

func aRemovedLabelStaysRemoved(t *testing.T, c cluster) {
	w := clitest.New(t)
	mint(w, namespace("ended-a", "ended: x")+copied("src/token", "ended"), "--create-namespaces", c.flag).Exits(0)
	c.kubectl("label namespace ended-a ended-")
	w.Must("rotate", c.flag)
	w.Must("retire", "--prune", "--yes", c.flag)
	same(t, "has the Secret", c.has("ended-a", "secret/token"), false)

	w.Must("apply", c.flag).Warns("ended-a", "ended=x")
	same(t, "the label", c.kubectl("get namespace ended-a -o jsonpath={.metadata.labels.ended}"), "")
	finds(w, []string{c.flag})
}

func anEditedDefinition(t *testing.T, c cluster) {
	w := clitest.New(t)
	c.apply(namespace("edit-a", "edit: x"))
	mint(w, definition("edit", "cy", roleWhere(editor, "edit: x")), "--rbac", c.flag).Exits(0)
	c.allows("cy", "create", "edit-a", true)

	c.kubectl(`patch -n edit-a rolebinding/edit-b-` + editor + ` --type=json -p [{"op":"add","path":"/subjects/-","value":{"kind":"User","name":"eve"}}]`)
	finds(w, []string{c.flag}, "RoleBinding edit-a/.*stale: subjects")
	mint(w, definition("edit", "di", roleWhere(editor, "edit: x")), c.flag).Exits(0)
	c.allows("di", "create", "edit-a", true)
	c.allows("cy", "create", "edit-a", false)
	c.allows("eve", "create", "edit-a", false)

	// Another role is another binding, and the first stays until it is pruned.
	mint(w, definition("edit", "di", roleWhere(viewer, "edit: x")), c.flag).Exits(0).Names("retire --prune")
	c.allows("di", "create", "edit-a", true)
	w.Must("retire", "--prune", "--yes", c.flag)
	c.allows("di", "create", "edit-a", false)
	c.allows("di", "get", "edit-a", true)

	c.kubectl("delete -n edit-a rolebinding/edit-b-" + viewer)
	finds(w, []string{c.flag}, "RoleBinding edit-a/.*is missing from the cluster => credmint apply")
}

func aDefinitionsAccounts(t *testing.T, c cluster) {
	w, staying := clitest.New(t), definition("stays", "fay", "{clusterRole: view, namespace: robots}")
	c.apply(namespace("robots", "") + account("robots/old", "imagePullSecrets: [{name: theirs}]"))
	mint(w, staying+`---
apiVersion: rbacmanager.reactiveops.io/v1beta1
kind: RBACDefinition
metadata: {name: robots}
rbacBindings:
  - name: b
    subjects:
      - {kind: ServiceAccount, name: new, namespace: robots, automountServiceAccountToken: false}
      - {kind: ServiceAccount, name: old, namespace: robots, imagePullSecrets: [ours]}
    clusterRoleBindings: [{clusterRole: "`+viewer+`"}]
`, "--rbac", c.flag).Exits(0)
	const pullSecrets = "get -n robots sa/old -o jsonpath={.imagePullSecrets[*].name}"
	c.allows("system:serviceaccount:robots:new", "get", "default", true)
	same(t, "new account", c.kubectl("get -n robots sa/new -o jsonpath={.automountServiceAccountToken}"), "false")
	same(t, "old account", c.kubectl(pullSecrets), "theirs ours")
	finds(w, []string{c.flag})

	mint(w, staying, c.flag).Exits(0)
	finds(w, []string{c.flag}, "ClusterRoleBinding robots-b-.*no longer")
	w.Must("retire", "--prune", "--yes", c.flag)
	c.allows("system:serviceaccount:robots:old", "get", "default", false)
	same(t, "the account that credmint made is there", c.has("robots", "sa/new"), false)
	same(t, "old account", c.kubectl(pullSecrets), "theirs")
}

func TestCreateServiceIDKeepsASelectorsCopies(t *testing.T) {
	t.Parallel()
	w := clitest.New(t)
	request := strings.Replace(clitest.Request("shop/key", "is:Viewer"), "metadata: {", "metadata: {annotations: {credmint.io/namespace-selector: team}, ", 1)
	input := w.Write("in/input.yaml", request+"---\napiVersion: v1\nkind: Namespace\nmetadata: {name: web, labels: {team: web}}\n")
	w.Must("mint", "-f", input, "--name", "demo", "--resource-group-name", clitest.Group)
	w.Secret("web/key")
	w.Unchanged(func() { w.Must("ibmcloud", "create-service-id", "--name", "demo", "--credentials-requests-dir", input) })
}

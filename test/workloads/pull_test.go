package workloads_test

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/credmint/credmint/internal/testkit"
	"github.com/credmint/credmint/internal/testkit/clitest"
)

func auth(login string) string {
	return fmt.Sprintf(`{"auth": %q}`, base64.StdEncoding.EncodeToString([]byte(login)))
}

// registryAuth is the flag for a file with logins for two registries.
func registryAuth(w *clitest.World) string {
	w.KeepSecret("password-one", "password-two")
	return "--registry-auth=" + w.Write("auth.json", `{"auths": {"one.example.com": `+auth("a:password-one")+`, "two.example.com": `+auth("b:password-two")+`}}`)
}

func pullSecret(ref, annotations string) string {
	return secret(ref, "credmint.io/registries: one.example.com, "+annotations, "type: kubernetes.io/dockerconfigjson")
}

func account(ref, rest string) string {
	namespace, name, _ := strings.Cut(ref, "/")
	return fmt.Sprintf("---\napiVersion: v1\nkind: ServiceAccount\nmetadata: {name: %s, namespace: %s, labels: {owner: user}}\n%s\n", name, namespace, rest)
}

// logins is a pull secret's USER:PASSWORD for each registry.
func logins(w *clitest.World, name string) map[string]string {
	w.T.Helper()
	var config struct {
		Auths map[string]struct{ Auth []byte }
	}
	w.Check(json.Unmarshal(w.Secret(name)[corev1.DockerConfigJsonKey], &config))
	found := map[string]string{}
	for registry, login := range config.Auths {
		found[registry] = string(login.Auth)
	}
	return found
}

func TestPullSecretHoldsOnlyItsRegistries(t *testing.T) {
	t.Parallel()
	wanted, other := auth("a:pass:word"), auth("b:other-password")
	for name, file := range map[string]string{
		"Docker":            `{"auths": {"https://one.example.com/v2/": ` + wanted + `, "one.example.com.au": ` + other + `}, "credHelpers": {"gcr.io": "gcloud"}, "currentContext": "x"}`,
		"Podman":            `{"auths": {"one.example.com": ` + wanted + `, "quay.io/team": ` + other + `}}`,
		"OpenShift":         `{"auths":{"cloud.openshift.com":` + other + `,"one.example.com":` + strings.Replace(wanted, "}", `,"email":"a@example.com"}`, 1) + `}}`,
		"name and password": `{"auths": {"one.example.com": {"username": "a", "password": "pass:word"}, "one.example.com:5000": ` + other + `}}`,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w, input := clitest.New(t), pullSecret("app/login", "")
			mint(w, input, "--registry-auth", w.Write("auth.json", file)).Exits(0)
			same(t, "logins", logins(w, "app/login"), map[string]string{"one.example.com": "a:pass:word"})
			same(t, "type", w.Secrets()["app/login"].Type, corev1.SecretTypeDockerConfigJson)
			w.Unchanged(func() { mint(w, input).Exits(0) })
		})
	}
}

func TestPullSecretFollowsItsRequest(t *testing.T) {
	t.Parallel()
	w := clitest.New(t)
	request := func(registries string) string {
		return secret("app/login", `credmint.io/registries: "`+registries+`"`, "")
	}
	mint(w, request("one.example.com, two.example.com"), registryAuth(w)).Exits(0)
	hasKeys(t, logins(w, "app/login"), "one.example.com two.example.com")
	mint(w, request("two.example.com")).Exits(0)
	same(t, "logins", logins(w, "app/login"), map[string]string{"two.example.com": "b:password-two"})
	w.Unchanged(func() {
		mint(w, request("one.example.com")).Exits(2).Blames(`"one.example.com"`, "--registry-auth")
	})
	mint(w, request("two.example.com"), "--registry-auth", w.Write("new.json", `{"auths": {"two.example.com": `+auth("b:changed")+`}}`)).Exits(0)
	same(t, "logins", logins(w, "app/login"), map[string]string{"two.example.com": "b:changed"})
}

func TestBadPullSecretsAreAllReported(t *testing.T) {
	t.Parallel()
	w := clitest.New(t)
	input := secret("app/unknown", "credmint.io/registries: three.example.com", "") +
		secret("app/full", "credmint.io/registries: one.example.com", "stringData: {key: value}") +
		secret("app/plain", "credmint.io/service-accounts: default", "stringData: {key: value}") +
		pullSecret("app/name", "credmint.io/service-accounts: Not_A_Name")
	w.Unchanged(func() {
		mint(w, input, registryAuth(w)).Exits(2).Blames("app/unknown", `"three.example.com"`).Blames("app/full", "credmint.io/registries").Blames("app/plain").Blames("app/name", "Not_A_Name")
		mint(w, pullSecret("app/login", "")).Exits(2).Blames("--registry-auth")
	})
}

func TestAttachingKeepsTheInputsServiceAccount(t *testing.T) {
	t.Parallel()
	w := clitest.New(t)
	mint(w, pullSecret("app/login", `credmint.io/service-accounts: "web,new"`)+account("elsewhere/web", "")+
		account("app/web", "imagePullSecrets: [{name: theirs}]\nsecrets: [{name: token}]\nautomountServiceAccountToken: false"), registryAuth(w)).Exits(0)
	accounts := objects[corev1.ServiceAccount](w, "manifests", "ServiceAccount")
	hasKeys(t, accounts, "app/web app/new")
	web := accounts["app/web"]
	same(t, "pull secrets", web.ImagePullSecrets, []corev1.LocalObjectReference{{Name: "theirs"}, {Name: "login"}})
	same(t, "the rest", fmt.Sprint(web.Labels, web.Secrets[0].Name, *web.AutomountServiceAccountToken), "map[owner:user]tokenfalse")
}

func TestAPullSecretWithDataIsOnlyAttached(t *testing.T) {
	t.Parallel()
	w := clitest.New(t)
	mint(w, secret("app/given", "credmint.io/service-accounts: web", "type: kubernetes.io/dockerconfigjson\nstringData: {.dockerconfigjson: '{}'}")).Exits(0)
	hasKeys(t, w.Secrets(), "")
	same(t, "pull secrets", objects[corev1.ServiceAccount](w, "manifests", "ServiceAccount")["app/web"].ImagePullSecrets, []corev1.LocalObjectReference{{Name: "given"}})
}

func pullSecretsJoinAnAccounts(t *testing.T, c cluster) {
	w := clitest.New(t)
	listed := func(name string) string {
		return c.kubectl("get -n pull sa/" + name + " -o jsonpath={.imagePullSecrets[*].name}/{.metadata.labels.owner}/{.automountServiceAccountToken}")
	}
	c.apply(namespace("pull", "") + account("pull/web", "imagePullSecrets: [{name: theirs}]\nautomountServiceAccountToken: false") +
		account("pull/claimed", "") + account("pull/dumped", ""))
	mint(w, pullSecret("pull/login", `credmint.io/service-accounts: "web,claimed,dumped,new"`), registryAuth(w), c.flag).Exits(0)
	same(t, "web", listed("web"), "theirs login/user/false")
	same(t, "new", listed("new"), "login//")
	finds(w, []string{c.flag})

	// The input's own accounts come to list it, so it stays with them, annotation or not.
	const own = "imagePullSecrets: [{name: login}]"
	mint(w, pullSecret("pull/login", "credmint.io/service-accounts: dumped")+account("pull/claimed", own)+account("pull/dumped", own), c.flag).Exits(0)
	same(t, "web before the prune", listed("web"), "theirs login/user/false")
	w.Must("retire", "--prune", "--yes", c.flag)
	same(t, "after the prune", []string{listed("web"), listed("new"), listed("claimed"), listed("dumped")}, []string{"theirs/user/false", "//", "login/user/", "login/user/"})

	c.kubectl(`patch -n pull sa/dumped -p {"imagePullSecrets":null}`)
	finds(w, []string{c.flag}, "ServiceAccount pull/dumped: .*adds login")
}

func TestCassandraExample(t *testing.T) {
	t.Parallel()
	w, folder := clitest.New(t), example(t, "cassandra")
	w.Must("mint", "-f", folder, "--registry-auth", filepath.Join(folder, "registry-auth.example"))
	hasKeys(t, w.Secrets(), "cassandra/registry-login cassandra-operator/registry-login cassandra/ledger-stores")
	hasKeys(t, logins(w, "cassandra/registry-login"), "registry.example.com")
	hasKeys(t, objects[corev1.ServiceAccount](w, "manifests", "ServiceAccount"), "cassandra/events-member cassandra-operator/rook-operator")
	finds(w, []string{"-f", folder})
	stores := unpack(w, "cassandra/ledger-stores")
	contains(t, keytool(t, stores, "keystore", "keystore-password"), "Keystore type: JKS", "PrivateKeyEntry", "Owner: CN=ledger\n")
	contains(t, keytool(t, stores, "truststore", "keystore-password"), "trustedCertEntry", "Owner: CN=Ledger CA")
}

func TestRookCorpusNeedsNoState(t *testing.T) {
	t.Parallel()
	w, folder := clitest.New(t), testkit.Shared(t, "corpus", "tls", "rook-cassandra")
	w.Unchanged(func() { w.Run("mint", "-f", folder).Exits(2).Says("nothing to mint") })
	finds(w, []string{"-f", folder})

	// Only the operator has the login, though each member pulls the operator's image as well as its own.
	login := w.Write("login.yaml", secret("rook-cassandra-system/hub", "credmint.io/registries: docker.io, credmint.io/service-accounts: rook-cassandra-operator", ""))
	hub := w.Write("hub.json", `{"auths": {"https://index.docker.io/v1/": `+auth("a:b")+`}}`)
	finds(w, []string{"-f", folder, "-f", login, "--registry-auth", hub}, "rook-cassandra-member.* image cassandra:", "rook-cassandra-member.* image rook/")
}

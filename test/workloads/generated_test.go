package workloads_test

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"
	"time"

	"golang.org/x/crypto/bcrypt"
	corev1 "k8s.io/api/core/v1"

	"github.com/credmint/credmint/internal/assess"
	"github.com/credmint/credmint/internal/testkit"
	"github.com/credmint/credmint/internal/testkit/clitest"
)

const login = `---
apiVersion: v1
kind: Secret
metadata:
  name: login
  namespace: shop
  labels: {team: orders}
  annotations:
    credmint.io/generate: |
      password: password
      pin: password:12
      cookie: hex:16
      session: base64:32
      token: base64url:48
      auth: htpasswd
      ssh-privatekey: ssh
type: kubernetes.io/basic-auth
stringData:
  username: app
  url: postgres://$(username):$(password)@127.0.0.1/postgres
  script: echo $(date) $$(password)
`

func TestGeneratedValuesHaveTheirForms(t *testing.T) {
	t.Parallel()
	w := clitest.New(t)
	mint(w, login).Exits(0)
	secret := w.Secrets()["shop/login"]
	for entry, form := range map[string]string{
		"password": `[A-Za-z0-9]{32}`, "pin": `[A-Za-z0-9]{12}`, "cookie": `[0-9a-f]{32}`, "session": `[A-Za-z0-9+/]{43}=`, "token": `[\w-]{64}`,
		"username": "app", "url": "postgres://app:" + string(secret.Data["password"]) + "@127.0.0.1/postgres", "script": `echo \$\(date\) \$\(password\)`,
	} {
		if !regexp.MustCompile("^" + form + "$").Match(secret.Data[entry]) {
			t.Errorf("%s does not have its form", entry)
		}
	}
	same(t, "type", secret.Type, corev1.SecretTypeBasicAuth)
	same(t, "label", secret.Labels["team"], "orders")

	private := w.Write("id", string(secret.Data["ssh-privatekey"]))
	w.Check(os.Chmod(private, 0o600))
	public := run(t, exec.Command(testkit.Program(t, "ssh-keygen"), "-y", "-f", private))
	same(t, "the public key", strings.Fields(string(secret.Data["ssh-publickey"])), strings.Fields(public))
	contains(t, public, "ssh-ed25519 ")
}

func TestPostgresTakesTheGeneratedPasswordUntilItIsNamed(t *testing.T) {
	t.Parallel()
	w := clitest.New(t)
	input := []string{"mint", "-f", example(t, "postgres"), "-f", w.Write("login.yaml", login)}
	w.Must(input...)
	db := startPostgres(t, w)
	entry := func(name string) string { return string(w.Secret("shop/login")[name]) }
	run(t, db.query("orders-db", "create extension pgcrypto; create role app login password '"+entry("password")+"'"))
	db.Allow("hostssl all checkout 127.0.0.1/32 cert", "host all app 127.0.0.1/32 scram-sha-256")
	db.Reload()
	logsIn := func() bool {
		psql := exec.Command(testkit.Program(t, "psql"), "--no-psqlrc", "--no-password", "-c", "select 1", entry("url"))
		psql.Env = []string{"PGPORT=" + db.Port}
		return psql.Run() == nil
	}
	// pgcrypto's bcrypt is Openwall's, as Apache's is.
	lineFits := func() bool {
		user, hash, _ := strings.Cut(entry("auth"), ":")
		return user == entry("username") && run(t, db.query("orders-db", fmt.Sprintf("select crypt('%s', '%s')", entry("password"), hash))) == hash
	}
	eventually(t, "the URL logs in", logsIn)
	same(t, "the htpasswd line fits", lineFits(), true)

	w.Unchanged(func() { w.Must(input...) })
	w.Must("rotate", "--all")
	w.Ahead = 3000 * 24 * time.Hour
	same(t, "its due date", w.Run("status", "--json").Report().Step("shop/login").Due.IsZero(), true)
	w.Ahead = 0
	w.Write("login.yaml", strings.NewReplacer("password: password\n", "password: hex:20\n", "username: app", "username: app\n  more: entries").Replace(login))
	w.Must(input...)
	same(t, "logs in after rotate --all and an edit", logsIn(), true)

	w.AsPlanned("rotate", "--only", "shop/login").Exits(0)
	same(t, "logs in once it was named", logsIn(), false)
	same(t, "the new htpasswd line fits", lineFits(), true)
	same(t, "the new password's length", len(entry("password")), 40)
}

func TestAnHtpasswdLineFollowsItsUser(t *testing.T) {
	t.Parallel()
	w := clitest.New(t)
	mint(w, login).Exits(0)
	password := w.Secret("shop/login")["password"]
	mint(w, strings.Replace(login, "username: app", "username: admin", 1)).Exits(0)
	hash, isAdmins := bytes.CutPrefix(w.Secret("shop/login")["auth"], []byte("admin:"))
	same(t, "the line is the new user's", isAdmins, true)
	w.Check(bcrypt.CompareHashAndPassword(hash, password))
}

func TestAGeneratedValueOutlastsItsRequest(t *testing.T) {
	t.Parallel()
	w := clitest.New(t)
	mint(w, login).Exits(0)
	first := w.Secret("shop/login")
	mint(w, strings.Replace(login, "      pin: password:12\n", "", 1)).Exits(0)
	same(t, "the entry that is not requested", w.Secret("shop/login")["pin"], nil)
	mint(w, clitest.CA("shop/root", "")).Exits(0)
	w.Unchanged(func() {
		mint(w, clitest.CA("shop/root", "")+clitest.Certificate("shop/login", "root", "commonName: a")).Exits(2)
	})
	mint(w, login).Exits(0)
	same(t, "the entries", w.Secret("shop/login"), first)
}

func TestAGeneratedSecretIsCopiedAndItsLeakStaysOpen(t *testing.T) {
	t.Parallel()
	w := clitest.New(t)
	mint(w, strings.Replace(login, "annotations:\n", "annotations:\n    credmint.io/namespace-selector: team=a\n", 1)+namespace("front", "team: a")).Exits(0)
	first := w.Secret("shop/login")
	same(t, "the copy", w.Secret("front/login"), first)
	w.Run("revoke", "shop/login", "--yes", "--json").Needs(assess.LeakOpen)
	same(t, "the copy after revoke", w.Secret("front/login"), w.Secret("shop/login"))
	for _, entry := range []string{"password", "cookie", "auth", "ssh-publickey", "url"} {
		same(t, entry+" is the leaked one", bytes.Equal(first[entry], w.Secret("shop/login")[entry]), false)
	}
}

func TestAFlawedRequestForValuesChangesNothing(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ from, to, field string }{
		"an unknown kind":        {"pin: password:12", "pin: pasword", "credmint.io/generate"},
		"a short password":       {"password:12", "password:4", "credmint.io/generate"},
		"a size for a key":       {"ssh-privatekey: ssh", "ssh-privatekey: ssh:4096", "credmint.io/generate"},
		"an entry twice":         {"pin: password:12", "password: password:12", "credmint.io/generate"},
		"no map":                 {"      password: password\n", "      - password\n", "credmint.io/generate"},
		"an entry with a value":  {"username: app", "username: app\n  pin: changeme", "stringData[pin]"},
		"a mistyped reference":   {":$(password)@", ":$(pasword)@", "stringData[url]"},
		"a reference to one":     {"$(date)", "$(url)", "stringData[script]"},
		"no user for the line":   {"  username: app\n  url: postgres://$(username):", "  url: postgres://", "credmint.io/generate"},
		"a colon in the user":    {"username: app", "username: a:b", "stringData[username]"},
		"too long for bcrypt":    {"password: password\n", "password: password:80\n", "credmint.io/generate"},
		"a type that wants more": {"kubernetes.io/basic-auth", "kubernetes.io/tls", "type"},
		"a mistyped annotation":  {"credmint.io/generate", "credmint.io/generat", "credmint.io/generat"},
		"a keystore's password":  {"---\n", clitest.CA("shop/root", "") + clitest.Certificate("shop/web", "root", "commonName: a", "keystores: {jks: {create: true, passwordSecretRef: {name: login, key: password}}}") + "---\n", "passwordSecretRef"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := clitest.New(t)
			w.Unchanged(func() {
				errs := mint(w, strings.Replace(login, c.from, c.to, 1), "--json").Exits(2).Report().Errors
				contains(t, errs[0].Field, c.field)
			})
		})
	}
}

func TestALostStateDoesNotReplaceAPasswordInItsFiles(t *testing.T) {
	t.Parallel()
	w := clitest.New(t)
	mint(w, login).Exits(0)
	w.Check(os.RemoveAll(w.StateDir()))
	w.Unchanged(func() { mint(w, login, "--adopt").Exits(1) })
}

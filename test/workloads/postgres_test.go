package workloads_test

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/credmint/credmint/internal/testkit"
	"github.com/credmint/credmint/internal/testkit/clitest"
	"github.com/credmint/credmint/internal/testkit/postgres"
)

func postgresql(annotations, tls string) string {
	return fmt.Sprintf(`---
apiVersion: acid.zalan.do/v1
kind: postgresql
metadata: {name: db, namespace: shop, annotations: {%s}}
spec:
  tls: {secretName: db-tls, %s}
`, annotations, tls)
}

func TestZalandoCorpus(t *testing.T) {
	t.Parallel()
	input, w := testkit.Shared(t, "corpus", "tls", "zalando-gke-tls"), clitest.New(t)
	w.Must("mint", "-f", input)
	hasKeys(t, w.Secrets(), "default/postgres-certificate")
	hasKeys(t, w.Secret("default/postgres-certificate"), threeEntries)
	finds(w, []string{"-f", input})

	input, w = testkit.Shared(t, "corpus", "tls", "zalando-complete"), clitest.New(t)
	w.Unchanged(func() { w.Run("mint", "-f", input).Exits(2).Says("nothing to mint", "secretName is empty") })
	finds(w, []string{"-f", input})
}

func TestPostgresEntries(t *testing.T) {
	t.Parallel()
	for tls, want := range map[string]struct {
		entries, caEntries string
		kind               corev1.SecretType
	}{
		"":                                 {"tls.crt tls.key", "", corev1.SecretTypeTLS},
		"caFile: ca.crt":                   {threeEntries, "", corev1.SecretTypeTLS},
		"caFile: root, caSecretName: root": {"tls.crt tls.key", "root", corev1.SecretTypeTLS},
		"certificateFile: a.crt, privateKeyFile: /tls/a.key, caFile: root.crt": {"a.crt a.key root.crt", "", corev1.SecretTypeOpaque},
	} {
		t.Run(tls, func(t *testing.T) {
			t.Parallel()
			w := clitest.New(t)
			input := []string{"-f", w.Write("input.yaml", postgresql("", tls))}
			finds(w, input)
			w.Must("mint", input[0], input[1])
			w.Must("rotate", "--all")
			hasKeys(t, w.Secret("shop/db-tls"), want.entries)
			same(t, "type", w.Secrets()["shop/db-tls"].Type, want.kind)
			if want.caEntries == "" {
				hasKeys(t, w.Secrets(), "shop/db-tls")
			} else {
				hasKeys(t, w.Secret("shop/root"), want.caEntries)
			}
			finds(w, input)
		})
	}
}

func TestPostgresCASecretFollowsARollover(t *testing.T) {
	t.Parallel()
	w := clitest.New(t)
	mint(w, postgresql("", "caFile: root.crt, caSecretName: db-root")).Exits(0)
	first := w.Secret("shop/db-root")["root.crt"]
	for _, step := range []struct {
		line  string
		roots int
	}{{"rotate --ca shop/db-ca", 2}, {"rotate --ca shop/db-ca --switch --assume-delivered", 2}, {"retire --assume-delivered --yes", 1}} {
		trustedBefore := w.Certificates(w.Secret("shop/db-root")["root.crt"])
		w.Must(strings.Fields(step.line)...)
		trusted, leaf := w.Certificates(w.Secret("shop/db-root")["root.crt"]), w.Certificates(w.Secret("shop/db-tls")["tls.crt"])
		same(t, step.line, len(trusted), step.roots)
		w.Check(leaf.Verify(trusted, w.Now()))
		w.Check(leaf.Verify(trustedBefore, w.Now()))
		hasKeys(t, w.Secret("shop/db-tls"), "tls.crt tls.key")
		finds(w, []string{"-f", filepath.Join(w.Dir, "input.yaml")})
	}
	if strings.Contains(string(w.Secret("shop/db-root")["root.crt"]), string(first)) {
		t.Error("the first root is still trusted")
	}
}

func TestRealPostgres(t *testing.T) {
	t.Parallel()
	w := clitest.New(t)
	w.Must("mint", "-f", example(t, "postgres"))
	finds(w, []string{"-f", example(t, "postgres")})
	db := startPostgres(t, w)
	serial := func() string {
		return w.Certificates(w.Secret("shop/orders-db-tls")["tls.crt"])[0].SerialNumber.Text(16)
	}

	for _, host := range []string{"orders-db", "orders-db-repl.shop.svc", "orders-db-pooler.shop.svc.cluster.local"} {
		same(t, host, run(t, db.query(host, "select client_dn from pg_stat_ssl where pid = pg_backend_pid()")), "/CN=checkout")
	}
	output, _ := db.query("other.shop.svc", "select 1").CombinedOutput()
	contains(t, string(output), "does not match host name")
	same(t, "served certificate", db.servedSerial(), serial())

	before := serial()
	w.Must("rotate", "--all")
	db.mount()
	db.Reload()
	eventually(t, "the new certificate is served", func() bool { return db.servedSerial() != before })
	same(t, "served certificate", db.servedSerial(), serial())
	same(t, "new client certificate", run(t, db.query("orders-db", "select current_user")), "checkout")
}

// ordersDB is a server that lets in only checkout, by certificate.
type ordersDB struct {
	*postgres.Server
	t *testing.T
	w *clitest.World
}

const clientCAs = "ssl_ca_file = 'ca.crt'"

func startPostgres(t *testing.T, w *clitest.World, settings ...string) ordersDB {
	t.Helper()
	db := ordersDB{postgres.New(t, "checkout", ""), t, w}
	db.mount()
	db.Allow("hostssl all checkout 127.0.0.1/32 cert")
	db.Start(append(settings, clientCAs)...)
	return db
}

func (db ordersDB) mount() { db.Mount(db.w.Secret("shop/orders-db-tls")) }

func (db ordersDB) query(host, sql string) *exec.Cmd {
	return db.queryAs(unpack(db.w, "shop/checkout-db-tls"), host, sql)
}

// queryAs logs in with the files of a client's folder.
func (db ordersDB) queryAs(client, host, sql string) *exec.Cmd {
	cmd := exec.Command(testkit.Program(db.t, "psql"), "--no-psqlrc", "--no-password", "-At", "-c", sql,
		fmt.Sprintf("hostaddr=127.0.0.1 port=%s host=%s user=checkout dbname=postgres sslmode=verify-full sslrootcert=ca.crt sslcert=tls.crt sslkey=tls.key", db.Port, host))
	cmd.Dir, cmd.Env = client, []string{"LC_ALL=C"}
	return cmd
}

func (db ordersDB) servedSerial() string {
	cmd := exec.Command(testkit.Program(db.t, "openssl"), "s_client", "-starttls", "postgres", "-connect", "127.0.0.1:"+db.Port)
	_, rest, _ := strings.Cut(run(db.t, cmd), "Server certificate\n")
	pem, _, _ := strings.Cut(rest, "subject=")
	return db.w.Certificates([]byte(pem))[0].SerialNumber.Text(16)
}

// eventually waits for what a server does in its own time.
func eventually(t *testing.T, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(2 * time.Minute); !done(); time.Sleep(50 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

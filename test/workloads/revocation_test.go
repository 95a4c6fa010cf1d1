package workloads_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/credmint/credmint/internal/testkit"
	"github.com/credmint/credmint/internal/testkit/clitest"
)

func withCRL(ca string) string { return clitest.Annotated(ca, `credmint.io/crl: "true"`) }

func checkout(secret, issuer string, lines ...string) string {
	return clitest.Certificate("shop/"+secret, issuer, append(lines, "commonName: checkout", "usages: [digital signature, client auth]")...)
}

// reload gives the server its Secret again, and waits until it has read that.
func (db ordersDB) reload() {
	log := func() int { return strings.Count(db.Log(), "received SIGHUP") }
	before := log()
	db.mount()
	db.Reload()
	eventually(db.t, "the server has reloaded", func() bool { return log() > before })
}

func TestPostgresRefusesALeakedClientThroughARollover(t *testing.T) {
	t.Parallel()
	w := clitest.New(t)
	// The server and its clients are under two intermediates, and only the server's is annotated.
	servers := clitest.CA("shop/servers", "root")
	rest := clitest.CA("shop/root", "") + clitest.CA("shop/clients", "root") + checkout("checkout-db-tls", "clients") + checkout("good", "clients") +
		clitest.Certificate("shop/orders-db-tls", "servers", "dnsNames: [orders-db]")
	mint(w, servers+rest).Exits(0)
	first := unpack(w, "shop/checkout-db-tls")
	mint(w, withCRL(servers)+rest).Exits(0)
	// A thief may present the leaked certificate with the CA's newest one.
	leaf := w.Certificates([]byte(read(w, first, "tls.crt")))[:1]
	w.Check(os.WriteFile(filepath.Join(first, "tls.crt"), append(leaf, w.Certificates(w.Secret("shop/good")["tls.crt"])[1:]...).PEM(), 0o600))
	w.Must("rotate", "--only", "shop/checkout-db-tls")
	leaked := []string{first, unpack(w, "shop/checkout-db-tls")}
	db := startPostgres(t, w, "ssl_crl_file = 'ca.crl'")
	logsIn := func(step, client string) {
		t.Helper()
		same(t, "after "+step, run(t, db.queryAs(client, "orders-db", "select current_user")), "checkout")
	}
	for _, client := range leaked {
		logsIn("the leak", client)
	}

	for _, step := range []string{
		"revoke shop/checkout-db-tls --yes",
		"rotate --only shop/root,shop/clients",
		"rotate --ca shop/root", "rotate --ca shop/clients",
		"rotate --ca shop/root --switch --assume-delivered", "rotate --ca shop/clients --switch --assume-delivered",
		"retire --assume-delivered --yes",
	} {
		undelivered := unpack(w, "shop/good")
		w.AsPlanned(strings.Fields(step)...).Exits(0)
		logsIn(step+", with the server a step behind", unpack(w, "shop/good"))
		db.reload()
		for _, client := range []string{undelivered, unpack(w, "shop/good"), unpack(w, "shop/checkout-db-tls")} {
			logsIn(step, client)
		}
		for _, client := range leaked {
			w.Check(os.WriteFile(filepath.Join(client, "ca.crt"), w.Secret("shop/good")["ca.crt"], 0o600))
			output, _ := db.queryAs(client, "orders-db", "select 1").CombinedOutput()
			contains(t, string(output), map[bool]string{false: "certificate revoked", true: "unknown ca"}[strings.HasPrefix(step, "retire")])
		}
	}
}

func TestOnlyNiFisSecretsGoWithoutTheList(t *testing.T) {
	testkit.Slow(t)
	t.Parallel()
	w := clitest.New(t)
	nifi := strings.Replace(read(w, example(t, "nifi", "cluster.yaml")), "kind: NifiCluster\nmetadata:\n", "kind: NifiCluster\nmetadata:\n  annotations: {credmint.io/issuer: ClusterIssuer/root}\n", 1)
	root := strings.Replace(withCRL(clitest.CA("cert-manager/root", "")), "kind: Issuer", "kind: ClusterIssuer", 1)
	mint(w, root+"---\n"+nifi+postgresql("credmint.io/issuer: ClusterIssuer/root", "caFile: ca.crt")).Exits(0)
	if len(w.Secrets()) < 3 {
		t.Fatal("NiFi has no Secrets")
	}
	for name, secret := range w.Secrets() {
		same(t, name+" has ca.crl", secret.Data["ca.crl"] != nil, name == "shop/db-tls")
	}
}

func TestTheJDBCDriverFindsTheKeyUnderItsAlias(t *testing.T) {
	t.Parallel()
	const driver = "/usr/share/java/postgresql.jar"
	java := testkit.Program(t, "java")
	if _, err := os.Stat(driver); err != nil {
		testkit.Program(t, "libpostgresql-jdbc-java") // No program has that name, so this skips, or fails in CI.
	}
	w, store := clitest.New(t), "keystores: {pkcs12: {create: true, password: open-sesame}}"
	mint(w, clitest.CA("shop/root", "")+clitest.Certificate("shop/orders-db-tls", "root", "dnsNames: [orders-db]")+
		checkout("plain", "root", store)+clitest.Annotated(checkout("named", "root", store), "credmint.io/pkcs12-alias: user")).Exits(0)
	db := startPostgres(t, w)
	for secret, want := range map[string]string{"named": "/CN=checkout", "plain": "requires a valid client certificate"} {
		dir := unpack(w, "shop/"+secret)
		output, _ := exec.Command(java, "-cp", driver, filepath.Join("testdata", "JDBCLogin.java"), fmt.Sprintf(
			"jdbc:postgresql://127.0.0.1:%s/postgres?user=checkout&sslmode=verify-ca&sslrootcert=%s/ca.crt&sslkey=%[2]s/keystore.p12&sslpassword=open-sesame", db.Port, dir)).CombinedOutput()
		contains(t, string(output), want)
	}
}

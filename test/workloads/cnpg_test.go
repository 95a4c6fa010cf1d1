package workloads_test

import (
	"crypto/x509"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/credmint/credmint/internal/testkit"
	"github.com/credmint/credmint/internal/testkit/clitest"
	"github.com/credmint/credmint/pkg/tls"
)

const (
	fourSecrets = "certificates: {serverTLSSecret: server, serverCASecret: server-ca, replicationTLSSecret: replica, clientCASecret: client-ca}"
	reloadLabel = "secretTemplate: {labels: {cnpg.io/reload: ''}}"
)

func cnpg(kind, annotations, spec string) string {
	return fmt.Sprintf("---\n{apiVersion: postgresql.cnpg.io/v1, kind: %s, metadata: {name: %s, namespace: shop, annotations: {%s}}, spec: {%s}}\n",
		kind, map[string]string{"Cluster": "db", "Pooler": "bouncer"}[kind], annotations, spec)
}

func TestCNPGSecretsAreWatchedAndHoldNoCAKey(t *testing.T) {
	t.Parallel()
	w := clitest.New(t)
	input := cnpg("Cluster", "credmint.io/namespace-selector: team", fourSecrets) + namespace("web", "team: a")
	mint(w, input).Exits(0)
	hasKeys(t, w.Secrets(), "shop/server shop/server-ca shop/replica shop/client-ca web/server web/server-ca")
	for name, secret := range w.Secrets() {
		if _, has := secret.Labels["cnpg.io/reload"]; !has {
			t.Errorf("the operator would not notice a change to %s", name)
		}
	}
	hasKeys(t, w.Secret("shop/server-ca"), "ca.crt")
	hasKeys(t, w.Secret("shop/client-ca"), "ca.crt")
	w.Unchanged(func() { mint(w, input).Exits(0) })
}

func TestCNPGKeepsItsReplicationCertificateBesideAServerCertificateOfItsOwnIssuer(t *testing.T) {
	t.Parallel()
	w := clitest.New(t)
	cluster := cnpg("Cluster", "", "certificates: {serverTLSSecret: server, serverCASecret: ca, replicationTLSSecret: replica, clientCASecret: ca}")
	mint(w, cluster).Exits(0)
	input := cluster + clitest.Certificate("shop/server", "db-issuer", reloadLabel, "dnsNames: [db-rw, db.example.com]")
	fresh := clitest.New(t)
	for _, w := range []*clitest.World{w, fresh} {
		mint(w, input).Exits(0).NamesNone("--prune")
		hasKeys(t, w.Secrets(), "shop/server shop/replica shop/ca")
		trusted := x509.NewCertPool()
		trusted.AppendCertsFromPEM(w.Secret("shop/ca")["ca.crt"])
		for _, name := range []string{"shop/server", "shop/replica"} {
			chain, err := tls.ParseCertificates(w.Secret(name)["tls.crt"])
			w.Check(err)
			_, err = chain[0].Verify(x509.VerifyOptions{Roots: trusted, CurrentTime: chain[0].NotAfter, KeyUsages: chain[0].ExtKeyUsage})
			w.Check(err)
		}
	}
}

// verifiesAlike wants the same findings before the first mint and after it.
func verifiesAlike(t *testing.T, input string, findings ...string) {
	t.Helper()
	w := clitest.New(t)
	flags := []string{"-f", w.Write("input.yaml", clitest.CA("shop/root", "")+input)}
	finds(w, flags, findings...)
	w.Must(append([]string{"mint"}, flags...)...)
	finds(w, flags, findings...)
}

func TestVerifyCNPG(t *testing.T) {
	t.Parallel()
	const own = "certificates: {serverTLSSecret: own, serverCASecret: own}"
	derived := cnpg("Cluster", "", fourSecrets)
	certificate := func(lines ...string) string {
		return clitest.Certificate("shop/own", "root", append(lines, "dnsNames: [db-rw]")...)
	}
	reader := func(name string) string {
		return "---\n{apiVersion: v1, kind: Pod, metadata: {name: app, namespace: shop}, spec: {containers: [{name: a, image: a, envFrom: [{secretRef: {name: " + name + "}}]}]}}\n"
	}
	for name, c := range map[string]struct {
		input    string
		findings []string
	}{
		"derived":                      {derived, nil},
		"by the input's issuer":        {cnpg("Cluster", "credmint.io/issuer: Issuer/root", fourSecrets), nil},
		"a Certificate":                {cnpg("Cluster", "", own) + certificate(reloadLabel), nil},
		"one with its CAs apart":       {cnpg("Cluster", "", "certificates: {serverTLSSecret: own, serverCASecret: ca}") + certificate(reloadLabel), nil},
		"one without the label":        {cnpg("Cluster", "", own) + certificate(), []string{"shop/own lacks the label cnpg.io/reload.*secretTemplate"}},
		"no CA":                        {cnpg("Cluster", "", "certificates: {serverTLSSecret: server}"), []string{"needs spec.certificates.serverCASecret"}},
		"a CA that must sign":          {cnpg("Cluster", "", "certificates: {clientCASecret: own}") + certificate(reloadLabel), []string{"no ca.key.*replicationTLSSecret"}},
		"the Secret of a signing CA":   {cnpg("Cluster", "credmint.io/issuer: Issuer/root", "certificates: {serverTLSSecret: s, serverCASecret: root}"), []string{"keeps its key outside"}},
		"a password that is missing":   {cnpg("Cluster", "", "managed: {roles: [{passwordSecret: {name: gone}}]}"), []string{"nothing provides Secret shop/gone"}},
		"a password of the user's":     {cnpg("Cluster", "", "bootstrap: {initdb: {secret: {name: app}}}") + secret("shop/app", "", "stringData: {password: example}"), nil},
		"a superuser that is off":      {cnpg("Cluster", "", "superuserSecret: {name: gone}"), nil},
		"the operator's own Secret":    {derived + reader("db-app"), nil},
		"one that it no longer makes":  {derived + reader("db-ca"), []string{"nothing provides Secret shop/db-ca"}},
		"a Pooler":                     {derived + cnpg("Pooler", "", "cluster: {name: db}, pgbouncer: {}"), []string{"Pooler.*no ca.key"}},
		"one with its own login":       {derived + cnpg("Pooler", "", "cluster: {name: db}, pgbouncer: {authQuery: q, authQuerySecret: {name: own}}") + certificate(), nil},
		"one under the operator's CA":  {cnpg("Cluster", "", own) + certificate(reloadLabel) + cnpg("Pooler", "", "cluster: {name: db}"), nil},
		"another tool's generated one": {reader("made") + "---\n{apiVersion: secretgen.k14s.io/v1alpha1, kind: Password, metadata: {name: made, namespace: shop}}\n", nil},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			verifiesAlike(t, c.input, c.findings...)
		})
	}
}

func TestVerifyFindsACertificateThatCNPGWouldRefuse(t *testing.T) {
	t.Parallel()
	for name, input := range map[string]string{
		"another CA's": clitest.CA("shop/other", "") + clitest.Certificate("shop/own", "other", "commonName: streaming_replica", reloadLabel),
		"a server's":   clitest.Certificate("shop/own", "root", "commonName: streaming_replica", "usages: [server auth]", reloadLabel),
	} {
		t.Run(name, func(t *testing.T) {
			w := clitest.New(t)
			mint(w, clitest.CA("shop/root", "")+input+cnpg("Cluster", "credmint.io/issuer: Issuer/root",
				"certificates: {serverTLSSecret: server, serverCASecret: server, replicationTLSSecret: own, clientCASecret: server}")).Exits(0)
			finds(w, []string{"-f", filepath.Join(w.Dir, "input.yaml")}, "will refuse the certificate in Secret shop/own")
		})
	}
}

// Each step of a rollover reaches the server and its replica one after the other, in either order.
func TestAReplicaLogsInToRealPostgresThroughARollover(t *testing.T) {
	t.Parallel()
	w := clitest.New(t)
	admin := clitest.Certificate("shop/checkout-db-tls", "orders-db-issuer", "commonName: checkout")
	input := []string{"-f", example(t, "cloudnativepg"), "-f", w.Write("admin.yaml", admin)}
	w.Must(append([]string{"mint"}, input...)...)
	finds(w, input)
	trust := func() string { return string(w.Secret("shop/orders-db-trust")["ca.crt"]) }
	filesOf := func(secret string) string {
		folder := unpack(w, secret)
		w.Check(os.WriteFile(filepath.Join(folder, "ca.crt"), []byte(trust()), 0o600))
		return folder
	}
	db := startPostgres(t, w)
	run(t, db.queryAs(unpack(w, "shop/checkout-db-tls"), "orders-db-rw", "create role streaming_replica login replication"))
	// This is the rule that CloudNativePG writes.
	db.Allow("hostssl replication streaming_replica 127.0.0.1/32 cert")
	restart := func() {
		db.mount()
		db.Write("ca.crt", []byte(trust()))
		db.Start(clientCAs)
	}
	restart()
	logIn := func(client, host string) *exec.Cmd {
		cmd := exec.Command(testkit.Program(t, "psql"), "--no-psqlrc", "--no-password", "-At", "-c", "IDENTIFY_SYSTEM", fmt.Sprintf(
			"hostaddr=127.0.0.1 port=%s host=%s user=streaming_replica replication=true sslmode=verify-full sslrootcert=ca.crt sslcert=tls.crt sslkey=tls.key", db.Port, host))
		cmd.Dir, cmd.Env = client, []string{"LC_ALL=C"}
		return cmd
	}
	replica := filesOf("shop/orders-db-replica-tls")
	for _, host := range []string{"orders-db-rw", "orders-db-ro.shop.svc", "orders-db-r.shop.svc.cluster.local"} {
		run(t, logIn(replica, host))
	}
	if logIn(filesOf("shop/orders-db-tls"), "orders-db-rw").Run() == nil {
		t.Error("the server's certificate logs in as a replica")
	}

	first := replica
	for _, line := range []string{"rotate --ca shop/orders-db-signing-ca", "rotate --ca shop/orders-db-signing-ca --switch --assume-delivered", "retire --assume-delivered --yes"} {
		w.Must(strings.Fields(line)...)
		next := filesOf("shop/orders-db-replica-tls")
		run(t, logIn(next, "orders-db-rw"))
		restart()
		run(t, logIn(replica, "orders-db-rw"))
		run(t, logIn(next, "orders-db-rw"))
		finds(w, input)
		replica = next
	}
	w.Check(os.WriteFile(filepath.Join(first, "ca.crt"), []byte(trust()), 0o600))
	if logIn(first, "orders-db-rw").Run() == nil {
		t.Error("a certificate of the retired CA still logs in")
	}
}

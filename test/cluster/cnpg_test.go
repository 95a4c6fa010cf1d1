package cluster_test

import (
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/credmint/credmint/internal/testkit/apiserver"
	"github.com/credmint/credmint/internal/testkit/clitest"
)

const (
	cnpgCA      = "shop/db-signing-ca"
	cnpgCluster = `---
{apiVersion: postgresql.cnpg.io/v1, kind: Cluster, metadata: {name: db, namespace: shop},
  spec: {certificates: {serverTLSSecret: server, serverCASecret: trust, replicationTLSSecret: replica, clientCASecret: trust}}}
`
)

// TestOperatorsResources has a cluster of its own, since these kinds change what a prune must be allowed to list.
func TestOperatorsResources(t *testing.T) {
	t.Parallel()
	server := apiserver.StartWithPods(t)
	for _, kind := range [][3]string{{"Cluster", "postgresql.cnpg.io", "v1"}, {"Pooler", "postgresql.cnpg.io", "v1"}, {"Kafka", "kafka.strimzi.io", "v1beta2"}} {
		server.Kubectl(t, fmt.Sprintf(`---
{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: %s.%s}, spec: {group: %[2]s, scope: Namespaced, names: {kind: %s, plural: %[1]s},
  versions: [{name: %[4]s, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]}}`,
			strings.ToLower(kind[0])+"s", kind[1], kind[0], kind[2]), "create", "-f", "-")
	}
	server.Kubectl(t, "", "wait", "--for=condition=Established", "crd", "--all")
	for name, story := range map[string]func(*site){
		"rollover": aRolloverWaitsForTheClustersStatus,
		"rights":   aUserWhoMayNotListClustersProvesNothing,
		"cost":     otherInstallsNeverAskForClusters,
		"eviction": anInstanceIsNeverEvicted,
		"prune":    aPruneSparesWhatAnOperatorsResourceNames,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			story(siteIn(t, clitest.New(t), server, name))
		})
	}
}

// startDatabase delivers a Cluster's Secrets, and creates it.
func (s *site) startDatabase() {
	s.mint(cnpgCluster, s.admin)
	s.kubectl(s.local(cnpgCluster), "create", "-f", "-")
	s.reportSecrets()
}

// reportSecrets does what the operator does when a Secret with its label changes.
func (s *site) reportSecrets() {
	version := func(name string) string { return s.live(name).ResourceVersion }
	s.kubectl("", "patch", "clusters.postgresql.cnpg.io", "db", "--type=merge", "-p", fmt.Sprintf(
		`{"status": {"secretsResourceVersion": {"serverSecretVersion": %q, "replicationSecretVersion": %q, "serverCaSecretVersion": %[3]q, "clientCaSecretVersion": %[3]q}}}`,
		version("server"), version("replica"), version("trust")))
}

func aRolloverWaitsForTheClustersStatus(s *site) {
	s.startDatabase()
	ca := "--ca=" + s.local(cnpgCA)
	s.Must("rotate", ca, s.admin)
	for _, step := range [][]string{{"rotate", ca, "--switch", s.admin}, {"retire", "--yes", s.admin}} {
		s.Ahead = time.Hour
		s.onlyNoted(func() { s.Run(step...).Exits(1).Blames("Cluster rollover/db") })
		s.reportSecrets()
		s.Ahead = -time.Hour // The instances have had no time to follow.
		s.onlyNoted(func() { s.Run(step...).Exits(1).Blames("Cluster rollover/db") })
		s.Ahead = time.Hour
		s.Must(step...)
	}
	s.equal("roots", 1, len(s.Certificates(s.live("trust").Data["ca.crt"])))
	s.Ahead = 2 * day
	s.apply().Exits(3).Names("Cluster rollover/db")
	s.reportSecrets()
	s.apply().Exits(0)
}

func aUserWhoMayNotListClustersProvesNothing(s *site) {
	s.startDatabase()
	ca := "--ca=" + s.local(cnpgCA)
	s.Must("rotate", ca, s.admin)
	s.reportSecrets()
	s.Ahead = time.Hour
	s.create("{apiVersion: v1, kind: ServiceAccount, metadata: {name: job}}")
	roles := s.Must("rbac", "--service-account", s.ns+"/job").Stdout
	grant := func(roles, answer string) {
		s.server.Kubectl(s.t, roles, "apply", "-f", "-")
		s.await("the roles", func() bool {
			can := func(args ...string) string {
				out, _ := s.server.TryKubectl(s.t, "", append([]string{"auth", "can-i", "-n", s.ns, "--as=system:serviceaccount:" + s.ns + ":job"}, args...)...)
				return strings.TrimSpace(out)
			}
			return can("list", "pods") == "yes" && can("list", "clusters.postgresql.cnpg.io") == answer
		})
	}
	step := []string{"rotate", ca, "--switch", "--kubeconfig=" + s.server.KubeconfigFor(s.t, s.ns, "job")}
	grant(strings.ReplaceAll(roles, "postgresql.cnpg.io", "example.com"), "no")
	s.onlyNoted(func() { s.Run(step...).Exits(1).Blames("list clusters") })
	grant(roles, "yes")
	s.Must(step...)
}

func otherInstallsNeverAskForClusters(s *site) {
	var asked atomic.Bool
	watched := s.behindAll(func(r *http.Request) bool {
		if strings.Contains(r.URL.Path, "cnpg") {
			asked.Store(true)
		}
		return true
	})
	s.mint(root+web, watched)
	s.Must("rotate", "--ca="+s.ns+"/root", watched)
	s.Must("rotate", "--ca="+s.ns+"/root", "--switch", watched)
	s.equal("asked for Clusters", false, asked.Load())
	s.Must("rbac", "--service-account", s.ns+"/job").NamesNone("cnpg")
}

func anInstanceIsNeverEvicted(s *site) {
	s.startDatabase()
	uid := s.kubectl("", "get", "clusters.postgresql.cnpg.io", "db", "-o", "jsonpath={.metadata.uid}")
	// A Cluster's projectedVolumeTemplate or env makes its pods name a Secret.
	s.create(`{apiVersion: v1, kind: Pod, metadata: {name: db-1, labels: {app: db, cnpg.io/podRole: instance},
  ownerReferences: [{apiVersion: postgresql.cnpg.io/v1, kind: Cluster, name: db, controller: true, uid: ` + uid + `}]},
  spec: {containers: [{name: postgres, image: a, envFrom: [{secretRef: {name: trust}}]}]}}`)
	before := s.awaitPods("db", 1, nil)
	s.Run("rotate", "--ca="+s.local(cnpgCA), "--restart", "--restart-timeout=1s", s.admin).Exits(3).Names("kubectl cnpg restart -n eviction db")
	s.equal("instances", uids(before), uids(s.pods("db")))
}

func aPruneSparesWhatAnOperatorsResourceNames(s *site) {
	input := root + web
	for _, name := range []string{"server", "role", "superuser", "owner", "login", "listener"} {
		input += clitest.Certificate("shop/"+name, "root", "commonName: a")
	}
	s.mint(input, s.admin)
	s.kubectl(`---
{apiVersion: postgresql.cnpg.io/v1, kind: Cluster, metadata: {name: db}, spec: {certificates: {serverTLSSecret: server},
  managed: {roles: [{name: a}, {passwordSecret: {name: role}}]}, superuserSecret: {name: superuser}, bootstrap: {initdb: {secret: {name: owner}}}}}
---
{apiVersion: postgresql.cnpg.io/v1, kind: Pooler, metadata: {name: bouncer}, spec: {pgbouncer: {authQuerySecret: {name: login}}}}
---
{apiVersion: kafka.strimzi.io/v1beta2, kind: Kafka, metadata: {name: bus},
  spec: {kafka: {listeners: [{name: plain}, {configuration: {brokerCertChainAndKey: {secretName: listener}}}]}}}`, "create", "-f", "-")
	s.mint(root + web)
	s.untouched(func() {
		s.Run("retire", "--prune", "--yes", s.admin).Exits(1).
			Blames("/server ", "Cluster").Blames("/role ", "Cluster").Blames("/superuser ", "Cluster").Blames("/owner ", "Cluster").
			Blames("/login ", "Pooler").Blames("/listener ", "Kafka")
	})
	s.kubectl("", "delete", "clusters.postgresql.cnpg.io,poolers,kafkas", "--all")
	s.Must("retire", "--prune", "--yes", s.admin)
	s.equal("Secrets", []string{"Secret/web"}, names(s.list("Secret")))
}

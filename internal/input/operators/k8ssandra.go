package operators

import (
	"cmp"
	"fmt"

	"github.com/credmint/credmint/pkg/manifests"
)

type k8ssandraSpec struct {
	Config      k8ssandraConfig  `json:"config"`
	Server      *k8ssandraStores `json:"serverEncryptionStores"`
	Client      *k8ssandraStores `json:"clientEncryptionStores"`
	Datacenters []struct {
		Metadata struct {
			Namespace string `json:"namespace"`
		} `json:"metadata"`
		Config k8ssandraConfig `json:"config"`
	} `json:"datacenters"`
}

type k8ssandraConfig struct {
	Cassandra struct {
		Server struct {
			Internode string `json:"internode_encryption"`
		} `json:"server_encryption_options"`
		Client struct {
			Enabled *bool `json:"enabled"`
		} `json:"client_encryption_options"`
	} `json:"cassandraYaml"`
}

type k8ssandraStores struct {
	Keystore           *k8ssandraRef `json:"keystoreSecretRef"`
	KeystorePassword   *k8ssandraRef `json:"keystorePasswordSecretRef"`
	Truststore         *k8ssandraRef `json:"truststoreSecretRef"`
	TruststorePassword *k8ssandraRef `json:"truststorePasswordSecretRef"`
}

type k8ssandraRef struct {
	Name string `json:"name"`
	Key  string `json:"key"`
}

func checkK8ssandra(base *checker, o *manifests.Object) {
	c := cassandraChecker{base}
	spec, ok := decode[k8ssandraSpec](o, "spec.cassandra", &c.findings)
	if !ok || o.Text("spec.secretsProvider") == "external" {
		return
	}
	for _, datacenter := range spec.Datacenters {
		own, shared := datacenter.Config.Cassandra, spec.Config.Cassandra
		namespace := cmp.Or(datacenter.Metadata.Namespace, o.Namespace)
		// Leaving the server's stores out is how users take charge of them; the client's must be there.
		if spec.Server != nil && cmp.Or(own.Server.Internode, shared.Server.Internode, "none") != "none" {
			c.checkK8ssandraStores(Origin{o, "spec.cassandra.serverEncryptionStores"}, namespace, *spec.Server)
		}
		if isTrue(cmp.Or(own.Client.Enabled, shared.Client.Enabled)) {
			c.checkK8ssandraStores(Origin{o, "spec.cassandra.clientEncryptionStores"}, namespace, *cmp.Or(spec.Client, &k8ssandraStores{}))
		}
	}
}

func (c cassandraChecker) checkK8ssandraStores(at Origin, namespace string, stores k8ssandraStores) {
	c.checkK8ssandraStore(at, namespace, "keystore", stores.Keystore, stores.KeystorePassword)
	c.checkK8ssandraStore(at, namespace, "truststore", stores.Truststore, stores.TruststorePassword)
}

// checkK8ssandraStore follows the operator, which mounts a store in the
// datacenter's namespace but reads its password in the cluster's.
func (c cassandraChecker) checkK8ssandraStore(stores Origin, namespace, kind string, store, password *k8ssandraRef) {
	o, storeField, passwordField := stores.Object, kind+"SecretRef", kind+"PasswordSecretRef"
	at := Origin{o, stores.Field + "." + storeField}
	if store == nil || store.Name == "" {
		c.findings.Add(at.problem("is not set, though encryption is on", fmt.Sprintf("name the Secret that holds the %s", kind)))
		return
	}
	c.needEntry(at, manifests.Ref{Namespace: namespace, Name: store.Name}, cmp.Or(store.Key, kind))
	switch {
	case password != nil:
		c.needEntry(Origin{o, stores.Field + "." + passwordField}, beside(o, password.Name), cmp.Or(password.Key, kind+"-password"))
	case store.Key != "":
		c.findings.Add(o.Problem(at.Field+".key",
			fmt.Sprintf("without %s, the operator reads the %s itself as its password", passwordField, kind),
			fmt.Sprintf("add %s, with the name and key of the password", passwordField)))
	default:
		c.needEntry(at, beside(o, store.Name), kind+"-password")
	}
}

// k8ssandraSecrets are the logins that the operator makes, and copies to each datacenter's namespace.
func k8ssandraSecrets(_ input, o *manifests.Object) []manifests.Ref {
	cluster := cassandraName(cmp.Or(o.Text("spec.cassandra.clusterName"), o.Name))
	refs := []manifests.Ref{{Namespace: "*", Name: cmp.Or(o.Text("spec.cassandra.superuserSecretRef.name"), cluster+"-superuser")}}
	for _, user := range []string{"reaper", "reaper-ui", "medusa"} {
		refs = append(refs, manifests.Ref{Namespace: "*", Name: cluster + "-" + user})
	}
	return refs
}

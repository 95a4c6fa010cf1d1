package lint

import (
	"cmp"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"slices"
	"strings"

	cmmeta "github.com/cert-manager/cert-manager/pkg/apis/meta/v1"
	"github.com/cert-manager/cert-manager/pkg/util/pki"
	corev1 "k8s.io/api/core/v1"

	"github.com/credmint/credmint/internal/input/operators"
	"github.com/credmint/credmint/internal/known"
	"github.com/credmint/credmint/pkg/manifests"
)

const managementAuthField = "spec.managementApiAuth.manual"

type managementAuth struct {
	Client         string `json:"clientSecretName"`
	Server         string `json:"serverSecretName"`
	SkipValidation bool   `json:"skipSecretValidation"`
}

// managementSide is cass-operator's or Cassandra's end of the management API.
type managementSide struct {
	at     operators.Origin
	ref    manifests.Ref
	secret Secret
}

func checkDatacenter(c *checker, o *manifests.Object) {
	auth, ok := operators.Decode[*managementAuth](o, managementAuthField, &c.findings)
	if !ok || auth == nil {
		return
	}
	client := c.managementSide(operators.At(o, managementAuthField+".clientSecretName"), auth.Client)
	server := c.managementSide(operators.At(o, managementAuthField+".serverSecretName"), auth.Server)
	c.checkManagementTrust(client, server)
	c.checkManagementTrust(server, client)
	if !auth.SkipValidation {
		c.checkManagementFormat(client)
		c.checkManagementFormat(server)
	}
}

func (c *checker) managementSide(at operators.Origin, name string) managementSide {
	ref := operators.Beside(at.Object, name)
	if name == "" {
		c.findings.Add(at.Problem("is not set", "name a Certificate's Secret: cass-operator needs one for each side"))
	}
	for _, entry := range []string{cmmeta.TLSCAKey, corev1.TLSCertKey, corev1.TLSPrivateKeyKey} {
		c.needEntry(at, ref, entry)
	}
	secret, _ := c.contents(ref)
	return managementSide{at, ref, secret}
}

func (c *checker) checkManagementFormat(side managementSide) {
	if len(side.secret.Entries) > 0 && side.secret.Type != string(corev1.SecretTypeTLS) {
		c.report(side.at, fmt.Sprintf("cass-operator refuses Secret %s, because its type is not %s", side.ref, corev1.SecretTypeTLS),
			fmt.Sprintf("give it type: %s", corev1.SecretTypeTLS))
	}
	if key, _ := pem.Decode(side.secret.Entries[corev1.TLSPrivateKeyKey]); key != nil && key.Type != "PRIVATE KEY" {
		c.report(side.at, fmt.Sprintf("cass-operator refuses the key in Secret %s, because it is not plain PKCS#8", side.ref),
			"set spec.privateKey.encoding: PKCS8 on its Certificate, or convert it with openssl pkcs8 -topk8 -nocrypt")
	}
}

func (c *checker) checkManagementTrust(side, peer managementSide) {
	chain, chainErr := pki.DecodeX509CertificateSetBytes(side.secret.Entries[corev1.TLSCertKey])
	roots, rootsErr := pki.DecodeX509CertificateSetBytes(peer.secret.Entries[cmmeta.TLSCAKey])
	if chainErr == nil && rootsErr == nil && hasUnknownIssuer(chain, roots) {
		c.report(side.at, fmt.Sprintf("the certificate in Secret %s does not chain to the ca.crt in Secret %s", side.ref, peer.ref),
			"sign both with the same issuer, or add each one's CA to the other with "+operators.ExtraTrustAnnotation)
	}
}

// hasUnknownIssuer asks who signed a chain, not whether it is current, so it needs no clock.
func hasUnknownIssuer(chain, roots []*x509.Certificate) bool {
	newest := slices.MaxFunc(slices.Concat(chain, roots), func(a, b *x509.Certificate) int { return a.NotBefore.Compare(b.NotBefore) })
	_, err := chain[0].Verify(x509.VerifyOptions{
		Roots:         poolOf(roots),
		Intermediates: poolOf(chain[1:]),
		CurrentTime:   newest.NotBefore,
		KeyUsages:     []x509.ExtKeyUsage{x509.ExtKeyUsageAny},
	})
	return errors.As(err, &x509.UnknownAuthorityError{})
}

func datacenterSecrets(_ operators.Input, o *manifests.Object) []manifests.Ref {
	return []manifests.Ref{
		operators.Beside(o, cassandraName(o.Text("spec.clusterName"))+"-superuser"),
		operators.Beside(o, o.Name+"-keystore"),
		operators.Beside(o, o.Name+"-ca-keystore"),
	}
}

// cassandraName is a Cassandra cluster's name as the operators put it in objects' names.
func cassandraName(cluster string) string {
	return strings.NewReplacer("_", "-", " ", "").Replace(strings.ToLower(cluster))
}

func poolOf(certificates []*x509.Certificate) *x509.CertPool {
	pool := x509.NewCertPool()
	for _, certificate := range certificates {
		pool.AddCert(certificate)
	}
	return pool
}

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

func checkK8ssandra(c *checker, o *manifests.Object) {
	spec, ok := operators.Decode[k8ssandraSpec](o, "spec.cassandra", &c.findings)
	if !ok || o.Text("spec.secretsProvider") == "external" {
		return
	}
	for _, datacenter := range spec.Datacenters {
		own, shared := datacenter.Config.Cassandra, spec.Config.Cassandra
		namespace := cmp.Or(datacenter.Metadata.Namespace, o.Namespace)
		// Leaving the server's stores out is how users take charge of them; the client's must be there.
		if spec.Server != nil && cmp.Or(own.Server.Internode, shared.Server.Internode, "none") != "none" {
			c.checkK8ssandraStores(operators.At(o, "spec.cassandra.serverEncryptionStores"), namespace, *spec.Server)
		}
		if isTrue(cmp.Or(own.Client.Enabled, shared.Client.Enabled)) {
			c.checkK8ssandraStores(operators.At(o, "spec.cassandra.clientEncryptionStores"), namespace, *cmp.Or(spec.Client, &k8ssandraStores{}))
		}
	}
}

func (c *checker) checkK8ssandraStores(at operators.Origin, namespace string, stores k8ssandraStores) {
	c.checkK8ssandraStore(at, namespace, "keystore", stores.Keystore, stores.KeystorePassword)
	c.checkK8ssandraStore(at, namespace, "truststore", stores.Truststore, stores.TruststorePassword)
}

// checkK8ssandraStore follows the operator, which mounts a store in the
// datacenter's namespace but reads its password in the cluster's.
func (c *checker) checkK8ssandraStore(stores operators.Origin, namespace, kind string, store, password *k8ssandraRef) {
	o, storeField, passwordField := stores.Object, kind+"SecretRef", kind+"PasswordSecretRef"
	at := operators.At(o, stores.Field+"."+storeField)
	if store == nil || store.Name == "" {
		c.findings.Add(at.Problem("is not set, though encryption is on", fmt.Sprintf("name the Secret that holds the %s", kind)))
		return
	}
	c.needEntry(at, manifests.Ref{Namespace: namespace, Name: store.Name}, cmp.Or(store.Key, kind))
	switch {
	case password != nil:
		c.needEntry(operators.At(o, stores.Field+"."+passwordField), operators.Beside(o, password.Name), cmp.Or(password.Key, kind+"-password"))
	case store.Key != "":
		c.findings.Add(o.Problem(at.Field+".key",
			fmt.Sprintf("without %s, the operator reads the %s itself as its password", passwordField, kind),
			fmt.Sprintf("add %s, with the name and key of the password", passwordField)))
	default:
		c.needEntry(at, operators.Beside(o, store.Name), kind+"-password")
	}
}

// k8ssandraSecrets are the logins that the operator makes, and copies to each datacenter's namespace.
func k8ssandraSecrets(_ operators.Input, o *manifests.Object) []manifests.Ref {
	cluster := cassandraName(cmp.Or(o.Text("spec.cassandra.clusterName"), o.Name))
	refs := []manifests.Ref{{Namespace: "*", Name: cmp.Or(o.Text("spec.cassandra.superuserSecretRef.name"), cluster+"-superuser")}}
	for _, user := range []string{"reaper", "reaper-ui", "medusa"} {
		refs = append(refs, manifests.Ref{Namespace: "*", Name: cluster + "-" + user})
	}
	return refs
}

// checkRook has only images to check: a Rook Cluster can name no Secret at all,
// so its pods get a pull secret from their ServiceAccount or not at all.
func checkRook(c *checker, o *manifests.Object) {
	repository := "cassandra"
	if o.Text("spec.mode") == "scylla" {
		repository = "scylladb/scylla"
	}
	image := cmp.Or(o.Text("spec.repository"), repository) + ":" + cmp.Or(o.Text("spec.version"), "latest")
	c.checkImages(pod{
		object:         o,
		serviceAccount: o.Name + "-member",
		// An init container copies Rook's sidecar out of the operator's own image.
		images: []located[string]{{image, "spec.repository"}, {rookOperatorImage(c.Objects), ""}},
	})
}

// rookOperatorImage is empty when the operator is not in the input.
func rookOperatorImage(objects []*manifests.Object) string {
	for _, o := range objects {
		containers, _ := manifests.Decode[[]corev1.Container](o, known.TemplateSpec+".containers")
		for _, container := range containers {
			words := strings.Fields(strings.ReplaceAll(strings.Join(slices.Concat(container.Command, container.Args), " "), "=", " "))
			if wordAfter(words, "cassandra") == "operator" {
				return cmp.Or(wordAfter(words, "--operator-image"), envValue(container.Env, "ROOK_OPERATOR_IMAGE"), container.Image)
			}
		}
	}
	return ""
}

func wordAfter(words []string, word string) string {
	if i := slices.Index(words, word); i >= 0 && i+1 < len(words) {
		return words[i+1]
	}
	return ""
}

func envValue(env []corev1.EnvVar, name string) string {
	if i := slices.IndexFunc(env, func(variable corev1.EnvVar) bool { return variable.Name == name }); i >= 0 {
		return env[i].Value
	}
	return ""
}

package lint

import (
	"crypto/x509"
	"fmt"
	"slices"
	"strings"

	cmapi "github.com/cert-manager/cert-manager/pkg/apis/certmanager/v1"

	"github.com/credmint/credmint/internal/input/operators"
	"github.com/credmint/credmint/internal/known"
	"github.com/credmint/credmint/internal/lists"
	"github.com/credmint/credmint/pkg/manifests"
	"github.com/credmint/credmint/pkg/tls"
)

// cnpgCAKey is the entry with which CloudNativePG signs.
const cnpgCAKey = "ca.key"

func checkCNPGCluster(c *checker, o *manifests.Object) {
	server, replication := operators.CNPGPairs(o)
	c.checkCNPGPair(server)
	c.checkCNPGPair(replication)
	if server.Leaf.Text() != "" && len(operators.Items(o, operators.CNPGAltNamesField)) > 0 {
		c.findings.Add(operators.CNPGAltNamesProblem(o))
	}
	for _, field := range known.CNPGClusterSecrets {
		if field.OnlyIf != "" && o.Text(field.OnlyIf) != "true" {
			continue
		}
		for _, at := range operators.Places(o, field.Path) {
			c.needSecret(at, secretAt(at))
			if field.Reported != "" {
				c.needReloadLabel(at)
			}
		}
	}
}

// secretAt is the Secret that a field names.
func secretAt(at operators.Origin) manifests.Ref { return operators.Beside(at.Object, at.Text()) }

func (c *checker) checkCNPGPair(pair operators.CNPGPair) {
	switch leaf, ca := secretAt(pair.Leaf), secretAt(pair.CA); {
	case leaf.Name == "" && ca.Name == "":
	case ca.Name == "":
		c.report(pair.Leaf, "needs "+pair.CA.Field+", so CloudNativePG refuses the Cluster", "set that too; it may name the same Secret")
	case leaf.Name == "":
		if c.lacksCAKey(ca) {
			c.report(pair.CA, fmt.Sprintf("Secret %s has no %s, and without %s the operator must sign with it", ca, cnpgCAKey, pair.Leaf.Field),
				"name a Secret in "+pair.Leaf.Field+", for credmint to fill")
		}
	default:
		chain, _ := c.needEntry(pair.Leaf, leaf, tls.CertificateEntry)
		c.needEntry(pair.Leaf, leaf, tls.KeyEntry)
		roots, _ := c.needEntry(pair.CA, ca, tls.CAEntry)
		if err := verifyLeaf(chain, roots, pair.Usage); err != nil {
			c.report(pair.Leaf, fmt.Sprintf("the operator will refuse the certificate in Secret %s, by the CAs in %s: %v", leaf, ca, err),
				fmt.Sprintf("give it the usage %s, and name a Secret that has its CA in %s", pair.Usage, pair.CA.Field))
		}
	}
}

func (c *checker) lacksCAKey(ca manifests.Ref) bool {
	secret, isKnown := c.contents(ca)
	_, hasKey := secret.Entries[cnpgCAKey]
	return isKnown && !hasKey
}

// verifyLeaf passes what is not minted yet. It leaves expiry to other checks.
func verifyLeaf(chainPEM, rootsPEM []byte, usage cmapi.KeyUsage) error {
	chain, _ := tls.ParseCertificates(chainPEM)
	options := x509.VerifyOptions{Roots: x509.NewCertPool(), Intermediates: x509.NewCertPool(), KeyUsages: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth}}
	if len(chain) == 0 || !options.Roots.AppendCertsFromPEM(rootsPEM) {
		return nil
	}
	if usage == cmapi.UsageClientAuth {
		options.KeyUsages = []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth}
	}
	options.Intermediates.AppendCertsFromPEM(chainPEM)
	// A CA may have been renewed since it signed.
	roots, _ := tls.ParseCertificates(rootsPEM)
	var first error
	for _, c := range slices.Concat(chain, roots) {
		options.CurrentTime = c.NotBefore
		_, err := chain[0].Verify(options)
		if err == nil {
			return nil
		} else if first == nil {
			first = err
		}
	}
	return first
}

// needReloadLabel passes a password that the user brings, which may never change.
func (c *checker) needReloadLabel(at operators.Origin) {
	secret, isKnown := c.contents(secretAt(at))
	_, hasLabel := secret.Labels[known.CNPGReloadLabel]
	changes := secret.Minted || strings.HasPrefix(at.Field, "spec.certificates.")
	if !isKnown || hasLabel || !changes {
		return
	}
	place := "its metadata.labels"
	if secret.Certificate != nil {
		place = "its Certificate's secretTemplate.labels"
	}
	c.report(at, fmt.Sprintf("Secret %s lacks the label %s, so the instances keep its old content when it changes", secretAt(at), known.CNPGReloadLabel),
		fmt.Sprintf(`add %s: "true" to %s`, known.CNPGReloadLabel, place))
}

func checkCNPGPooler(c *checker, o *manifests.Object) {
	for _, field := range known.CNPGPoolerSecrets {
		for _, at := range operators.Places(o, field.Path) {
			c.needSecret(at, secretAt(at))
		}
	}
	at := operators.At(o, "spec.cluster.name")
	ownLogin := operators.FirstText(o, []string{"spec.pgbouncer.authQuerySecret.name", "spec.pgbouncer.authQuery", "spec.pgbouncer.serverTLSSecret.name"})
	for _, cluster := range c.Definitions(operators.CNPGClusterKind, operators.Beside(o, at.Text())) {
		_, replication := operators.CNPGPairs(cluster)
		if ca := secretAt(replication.CA); ownLogin == "" && c.lacksCAKey(ca) {
			c.report(at, fmt.Sprintf("the operator must sign this Pooler's login, and the Cluster's client CA, Secret %s, has no %s", ca, cnpgCAKey),
				"set spec.pgbouncer.authQuery, and name a Certificate's Secret in spec.pgbouncer.authQuerySecret; you must then create its role and function")
		}
	}
}

// cnpgSecrets are those that the operator makes for what a Cluster leaves unnamed.
func cnpgSecrets(_ operators.Input, o *manifests.Object) (made []manifests.Ref) {
	server, replication := operators.CNPGPairs(o)
	application := lists.Map([]string{"initdb", "recovery", "pg_basebackup"}, func(way string) string { return "spec.bootstrap." + way + ".secret.name" })
	for suffix, isMade := range map[string]bool{
		"-ca":          server.CA.Text() == "" || replication.CA.Text() == "",
		"-server":      server.Leaf.Text() == "",
		"-replication": replication.Leaf.Text() == "",
		"-superuser":   o.Text("spec.enableSuperuserAccess") == "true" && o.Text("spec.superuserSecret.name") == "",
		"-app":         operators.FirstText(o, application) == "",
	} {
		if isMade {
			made = append(made, operators.Beside(o, o.Name+suffix))
		}
	}
	return made
}

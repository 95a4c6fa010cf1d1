package serving

import (
	"bytes"
	"context"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/credmint/credmint/internal/advice"
	"github.com/credmint/credmint/internal/inventory"
	"github.com/credmint/credmint/internal/openshift"
	"github.com/credmint/credmint/internal/problem"
	"github.com/credmint/credmint/pkg/cluster"
	"github.com/credmint/credmint/pkg/manifests"
	"github.com/credmint/credmint/pkg/tls"
)

const bundleEntry = "ca-bundle.crt"

// bundle is the CAs that the cluster's components trust. The console and the OAuth server reach each other through the ingress, and stop if it has another.
type bundle struct {
	// name is that of the admin's ConfigMap in openshift-config, or "" if the Proxy names none.
	name string
	// exists is false if that ConfigMap is missing or empty.
	exists       bool
	certificates tls.Certificates
}

func readBundle(ctx context.Context, client *cluster.Client) (b bundle, err error) {
	if b.name, err = readField(ctx, client, openshift.ClusterConfig("Proxy"), "spec", "trustedCA", "name"); err != nil {
		return b, err
	}
	var own string
	if b.name != "" {
		if own, err = readField(ctx, client, configMap("openshift-config", b.name), "data", bundleEntry); err != nil {
			return b, err
		}
	}
	b.exists = own != ""
	// OpenShift merges the admin's with the public CAs here.
	merged, err := readField(ctx, client, configMap("openshift-config-managed", "trusted-ca-bundle"), "data", bundleEntry)
	if err != nil && !apierrors.IsForbidden(err) {
		return b, err
	}
	for block, rest := pem.Decode([]byte(own + "\n" + merged)); block != nil; block, rest = pem.Decode(rest) {
		if certificate, err := x509.ParseCertificate(block.Bytes); err == nil { // Its readers pass over the others too.
			b.certificates = append(b.certificates, certificate)
		}
	}
	return b, nil
}

func configMap(namespace, name string) inventory.ID {
	return inventory.ID{APIVersion: "v1", Kind: "ConfigMap", Namespace: namespace, Name: name}
}

// trustsUntil is zero if the bundle lacks the root. It may have an earlier certificate for the root's key, or the root's own issuer.
func (b bundle) trustsUntil(root *x509.Certificate) (until time.Time) {
	for _, c := range b.certificates {
		signed := bytes.Equal(c.RawSubject, root.RawIssuer) && root.CheckSignatureFrom(c) == nil
		if (signed || tls.Identity(c) == tls.Identity(root)) && c.NotAfter.After(until) {
			until = c.NotAfter
		}
	}
	return until
}

// lacks returns a problem unless the bundle trusts a certificate's root now.
func (b bundle) lacks(c Certificate) manifests.Problems {
	const consequence = ", so the cluster's own components would refuse "
	switch {
	case c.Root == nil:
		return manifests.Problems{problem.In(c.Record, "its root is new, so the cluster's trusted CA bundle cannot hold it yet",
			"run this without --kubeconfig, add the root to that bundle, and then run", advice.Apply())}
	case !b.trustsUntil(c.Root).After(time.Now()):
		root := fmt.Sprintf("%q", c.Root.Subject)
		if slices.ContainsFunc(b.certificates, func(held *x509.Certificate) bool { return bytes.Equal(held.RawSubject, c.Root.RawSubject) }) {
			root += " (it has an earlier one of that name)"
		}
		return manifests.Problems{b.problem(c, "the cluster's trusted CA bundle lacks the root "+root+consequence+c.endpoint().Certificate)}
	}
	return nil
}

// lags returns a problem if the root was renewed, and the bundle has only its earlier certificate.
func (b bundle) lags(c Certificate) manifests.Problems {
	if c.Root == nil {
		return nil
	}
	if until := b.trustsUntil(c.Root); until.After(time.Now()) && until.Before(c.Root.NotAfter) {
		return manifests.Problems{b.problem(c,
			fmt.Sprintf("the cluster's trusted CA bundle trusts the root %q only until %s", c.Root.Subject, until.Format(time.DateOnly)))}
	}
	return nil
}

func (b bundle) problem(c Certificate, message string) manifests.Problem {
	if b.exists {
		return problem.In(c.Record, message, "add "+c.RootFile+" to "+bundleEntry+", and keep what is there:",
			advice.Kubectl("-n", "openshift-config", "edit", "configmap", b.name))
	}
	return problem.In(c.Record, message, "the cluster has no bundle of its own, so make one:",
		advice.Kubectl("-n", "openshift-config", "create", "configmap", "custom-ca", "--from-file="+bundleEntry+"="+c.RootFile),
		advice.Kubectl("patch", "proxy.config.openshift.io", "cluster", "--type=merge", "-p", `{"spec":{"trustedCA":{"name":"custom-ca"}}}`))
}

// CheckTrust refuses unless the cluster trusts the root of each certificate.
func CheckTrust(ctx context.Context, client *cluster.Client, certificates []Certificate) error {
	if len(certificates) == 0 {
		return nil
	}
	b, err := readBundle(ctx, client)
	if err != nil {
		return err
	}
	for _, c := range certificates {
		live, err := readConfig(ctx, client, c.endpoint().Object)
		if err != nil {
			return err
		}
		if lacking := b.lacks(c); len(lacking) > 0 && !c.isOutOfService(live) {
			return problem.Refuse(lacking[0].String(), lacking[0].Advice.Text, lacking[0].Advice.Commands...)
		}
	}
	return nil
}

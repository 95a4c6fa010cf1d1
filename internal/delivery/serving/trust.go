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

	"github.com/credmint/credmint/internal/delivery/kube"
	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/internal/known"
	"github.com/credmint/credmint/internal/problem"
	"github.com/credmint/credmint/internal/problem/advice"
	"github.com/credmint/credmint/pkg/manifests"
	"github.com/credmint/credmint/pkg/tls"
)

const bundleEntry = "ca-bundle.crt"

// bundle is the CAs that the cluster's components trust. The console and the OAuth server reach each other through the ingress, and stop if it has another.
type bundle struct {
	// name is that of the admin's ConfigMap in openshift-config, or "" if the Proxy names none.
	name string
	// own is that ConfigMap's CAs, and exists is false if it is missing or empty.
	own    tls.Certificates
	exists bool
	// rejected is why OpenShift takes none of them, or nil.
	rejected error
	// certificates is what the cluster trusts.
	certificates tls.Certificates
	// lacksPublic means that the public CAs are not among those, as only the admin's own could be read.
	lacksPublic bool
}

func readBundle(ctx context.Context, client *kube.Client) (bundle, error) {
	name, err := readField(ctx, client, known.ClusterConfig("Proxy"), "spec", "trustedCA", "name")
	if err != nil {
		return bundle{}, err
	}
	var own string
	if name != "" {
		if own, err = readField(ctx, client, configMap("openshift-config", name), "data", bundleEntry); err != nil {
			return bundle{}, err
		}
	}
	merged, err := readField(ctx, client, configMap("openshift-config-managed", "trusted-ca-bundle"), "data", bundleEntry)
	if err != nil && !apierrors.IsForbidden(err) {
		return bundle{}, err
	}
	return newBundle(name, own, merged), nil
}

// newBundle goes by merged, in which OpenShift joins the admin's CAs with the public ones, since that is what the components read.
// Without it, the admin's ConfigMap counts if OpenShift would take it: one block that is no certificate makes it reject them all.
func newBundle(name, own, merged string) bundle {
	b := bundle{name: name, exists: own != "", lacksPublic: merged == ""}
	b.own, b.rejected = readBlocks(own)
	if merged != "" {
		b.certificates, _ = readBlocks(merged) // Its readers pass over a block that they cannot parse.
	} else if b.rejected == nil {
		b.certificates = b.own
	}
	return b
}

// readBlocks returns the certificates in PEM text, and an error for the first block that is none.
func readBlocks(text string) (certificates tls.Certificates, first error) {
	block, rest := pem.Decode([]byte(text))
	for n := 1; block != nil; n++ {
		certificate, err := x509.ParseCertificate(block.Bytes)
		switch {
		case err == nil && block.Type == "CERTIFICATE":
			certificates = append(certificates, certificate)
		case first == nil:
			first = fmt.Errorf("PEM block %d is not a certificate that Go can read", n)
		}
		block, rest = pem.Decode(rest)
	}
	return certificates, first
}

func configMap(namespace, name string) install.ObjectID {
	return install.ObjectID{APIVersion: "v1", Kind: "ConfigMap", Namespace: namespace, Name: name}
}

// trustsUntil is zero if the CAs lack the root. They may have an earlier certificate for the root's key, or the root's own issuer.
func trustsUntil(cas tls.Certificates, root *x509.Certificate) (until time.Time) {
	for _, c := range cas {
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
	case c.IsPublic && (c.Root == nil || b.trustsChain(c.Record.TLS.Current.Certificates)):
	case c.IsPublic:
		return manifests.Problems{b.problem(c, fmt.Sprintf("the cluster's trusted CA bundle lacks the root %q", c.Root.Issuer)+consequence+c.endpoint().Certificate)}
	case c.Root == nil:
		return manifests.Problems{c.Record.Problem("its root is new, so the cluster's trusted CA bundle cannot hold it yet",
			"run this without --kubeconfig, add the root to that bundle, and then run", advice.Apply())}
	case !trustsUntil(b.certificates, c.Root).After(time.Now()):
		root := fmt.Sprintf("%q", c.Root.Subject)
		if slices.ContainsFunc(b.certificates, func(held *x509.Certificate) bool { return bytes.Equal(held.RawSubject, c.Root.RawSubject) }) {
			root += " (it has an earlier one of that name)"
		}
		return manifests.Problems{b.problem(c, "the cluster's trusted CA bundle lacks the root "+root+consequence+c.endpoint().Certificate)}
	}
	return nil
}

// trustsChain takes a root for any CA in a chain, whose top may be cross-signed. This machine's public CAs stand in for those that it cannot see.
func (b bundle) trustsChain(chain tls.Certificates) bool {
	return b.lacksPublic && chain.IsPubliclyTrusted(chain[0].NotBefore) ||
		slices.ContainsFunc(chain, func(c *x509.Certificate) bool { return trustsUntil(b.certificates, c).After(time.Now()) })
}

// lags returns a problem if the root was renewed, and the bundle has only its earlier certificate.
func (b bundle) lags(c Certificate) manifests.Problems {
	if c.Root == nil || c.IsPublic {
		return nil
	}
	if until := trustsUntil(b.certificates, c.Root); until.After(time.Now()) && until.Before(c.Root.NotAfter) {
		return manifests.Problems{b.problem(c,
			fmt.Sprintf("the cluster's trusted CA bundle trusts the root %q only until %s", c.Root.Subject, until.Format(time.DateOnly)))}
	}
	return nil
}

// checkAccepted returns a problem if OpenShift has stopped following the admin's ConfigMap.
func (b bundle) checkAccepted() manifests.Problems {
	if b.rejected == nil {
		return nil
	}
	return manifests.Problems{problem.WithAdvice(manifests.Problem{
		Object: configMap("openshift-config", b.name).String(), Field: bundleEntry, Message: b.rejected.Error() + ", so OpenShift rejects the whole bundle",
	}, "remove that block:", b.edit())}
}

func (b bundle) edit() advice.Command {
	return advice.Kubectl("-n", "openshift-config", "edit", "configmap", b.name)
}

func (b bundle) problem(c Certificate, message string) manifests.Problem {
	if b.rejected == nil && !trustsUntil(b.own, c.Root).Before(c.Root.NotAfter) {
		return c.Record.Problem(message, "ConfigMap "+b.name+" has the root, and OpenShift has yet to merge it; try again in a minute, and then see",
			advice.Kubectl("get", "clusteroperator", "network"))
	}
	if b.rejected != nil {
		return c.Record.Problem(message, "OpenShift rejects the whole of "+b.name+", as "+b.rejected.Error()+"; remove that block, and add "+c.RootFile+" if it is not there:",
			b.edit())
	}
	if b.exists {
		return c.Record.Problem(message, "add "+c.RootFile+" to "+bundleEntry+", and keep what is there:", b.edit())
	}
	return c.Record.Problem(message, "the cluster has no bundle of its own, so make one:",
		advice.Kubectl("-n", "openshift-config", "create", "configmap", "custom-ca", "--from-file="+bundleEntry+"="+c.RootFile),
		advice.Kubectl("patch", "proxy.config.openshift.io", "cluster", "--type=merge", "-p", `{"spec":{"trustedCA":{"name":"custom-ca"}}}`))
}

// checkOwnAccess refuses a certificate for the API that the run's own kubeconfig would not accept.
func checkOwnAccess(client *kube.Client, c Certificate) error {
	if c.Record.Placement.Serves != install.APIEndpoint || c.Root == nil || kube.WouldTrust(client, c.Root) {
		return nil
	}
	return problem.Refuse(
		fmt.Sprintf("%s: this kubeconfig does not trust the root %q, so it could no longer reach the API", c.Record.ID, c.Root.Subject),
		"append "+c.RootFile+" to the CAs in its certificate-authority-data, and in that of every other kubeconfig")
}

// CheckTrust refuses unless the cluster and the run's kubeconfig trust the root of each certificate.
func CheckTrust(ctx context.Context, client *kube.Client, certificates []Certificate) error {
	if len(certificates) == 0 {
		return nil
	}
	b, err := readBundle(ctx, client)
	if err != nil {
		return err
	}
	for _, c := range certificates {
		live, err := read[liveConfig](ctx, client, c.endpoint().Object)
		if err != nil {
			return err
		}
		if c.isOutOfService(live) {
			continue
		}
		if lacking := b.lacks(c); len(lacking) > 0 {
			return problem.Refuse(lacking[0].String(), lacking[0].Advice.Text, lacking[0].Advice.Commands...)
		}
		if err := checkOwnAccess(client, c); err != nil {
			return err
		}
	}
	return nil
}

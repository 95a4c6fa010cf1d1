package mint

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	cmapi "github.com/cert-manager/cert-manager/pkg/apis/certmanager/v1"

	"github.com/credmint/credmint/pkg/manifests"
	"github.com/credmint/credmint/pkg/state"
	"github.com/credmint/credmint/pkg/tls"
)

const followFix = "credmint rotate --kubeconfig FILE"

// expectation is what verify compares the cluster with, besides the objects themselves.
type expectation struct {
	// authorities holds the identity of every CA that the state has or trusts.
	authorities map[string]bool
	// counted holds the Secrets whose entries NiFiKop counts.
	counted map[manifests.Ref]bool
}

func (r *run) verifyCluster(ctx context.Context) error {
	// In memory only: a namespace that has come to match then shows as lacking its objects.
	problems, err := r.followSelectors(ctx, &plan{})
	r.report.Objects = []*Step{}
	r.find(problems...)
	if err != nil {
		return err
	}
	deliveries := slices.DeleteFunc(r.deliveries(), func(d *delivery) bool {
		return d.orphaned && !givesAccess(d) || d.secret != nil && !d.secret.ready()
	})
	for _, record := range r.store.Sorted() {
		if record.Placement.Withheld {
			deliveries = append(deliveries, secretDeliveries([]secretCopy{{record, state.Copy{Namespace: record.Secret.Namespace}}})...)
		}
	}
	if err := r.fetch(ctx, deliveries); err != nil {
		return err
	}
	expected := r.expectation()
	for _, d := range deliveries {
		if message, fix := r.verifyLive(d, expected); message != "" {
			r.find(manifests.Problem{Object: d.id.String(), Message: message, Hint: fix})
		}
	}
	return nil
}

// givesAccess is true of a binding, and of a Secret's copy in another namespace.
// Other leftovers are a normal part of an upgrade.
func givesAccess(d *delivery) bool {
	if d.secret != nil {
		return d.ref() != d.secret.record.Secret
	}
	return strings.HasSuffix(d.id.Kind, roleBindingKind)
}

func (r *run) expectation() expectation {
	e := expectation{authorities: map[string]bool{}, counted: map[manifests.Ref]bool{}}
	for _, record := range r.records {
		if record.TLS == nil {
			continue
		}
		known := slices.Clone(record.TLS.Request.ExtraTrust.Certificates)
		for _, v := range versions(record.TLS) {
			known = append(known, v.Certificates...)
		}
		for _, certificate := range known {
			if certificate.IsCA {
				e.authorities[tls.Identity(certificate)] = true
			}
		}
	}
	for _, body := range r.store.Catalog.Rules.AfterInstall {
		if certificate := (cmapi.Certificate{}); json.Unmarshal(body, &certificate) == nil {
			e.counted[manifests.Ref{Namespace: certificate.Namespace, Name: certificate.Spec.SecretName}] = true
		}
	}
	return e
}

func (r *run) verifyLive(d *delivery, expected expectation) (message, fix string) {
	if d.orphaned {
		if !r.marks(d) {
			return "", ""
		}
		return "is still in the cluster, though it is no longer requested or selected", followFix + ", then credmint retire --prune --kubeconfig FILE"
	}
	if stranger := expected.foreignCA(d); stranger != "" {
		return "in the cluster holds a CA that is not ours: " + stranger,
			"a cert-manager has probably made a second CA; stop it, or hand ours over with credmint mint --include-ca-keys, then credmint apply --force"
	}
	if d.secret != nil && d.secret.record.Placement.Withheld {
		return "", ""
	}
	switch action, detail := r.difference(d); {
	case d.noCRD:
		return "cannot be in the cluster, which lacks its CRD", "install cert-manager's CRDs, then credmint apply"
	case action == Create && !r.owned[deliveryPath(d)]:
		return "is missing from a namespace that now matches its selector", followFix
	case action == Create:
		return "is missing from the cluster", "credmint apply"
	case d.secret != nil && action == Update && isStub(d):
		return `in the cluster is a stub with only a password, which makes NiFiKop say "failed to decode x509 certificate from PEM"`, "credmint apply"
	case action == Update && len(r.obstacles(d)) > 0:
		return r.obstacles(d)[0].Message, r.obstacles(d)[0].Hint
	case action == Update:
		return "in the cluster is stale: " + detail, "credmint apply"
	}
	if extra := expected.extraEntries(d); len(extra) > 0 {
		return fmt.Sprintf("in the cluster also has %s, and NiFiKop waits for ever on a Secret with an extra entry", listOf(extra)),
			fmt.Sprintf("remove what is extra: kubectl -n %s edit secret %s", d.id.Namespace, d.id.Name)
	}
	return "", ""
}

func deliveryPath(d *delivery) string {
	if d.secret != nil {
		return copyPath(d.secret.Copy)
	}
	return objectPath(*d.object)
}

// foreignCA names a CA in a live Secret that the state knows nothing of.
func (e expectation) foreignCA(d *delivery) string {
	if d.liveSecret == nil || d.secret.record.TLS == nil {
		return ""
	}
	t, entry := d.secret.record.TLS, tls.CAEntry
	if d.secret.record.Kind == state.KindCA && (t.Request.Signs || t.Current.Issuer == nil) {
		entry = tls.CertificateEntry
	} else if t.Current.Issuer == nil {
		return ""
	}
	live, err := tls.ParseCertificates(d.liveSecret.Data[t.Request.Packaging.Name(entry)])
	if err != nil || !live[0].IsCA || e.authorities[tls.Identity(live[0])] {
		return ""
	}
	return fmt.Sprintf("%q, serial %x", live[0].Subject, live[0].SerialNumber)
}

func (e expectation) extraEntries(d *delivery) []string {
	if d.liveSecret == nil || !e.counted[d.ref()] {
		return nil
	}
	return slices.DeleteFunc(slices.Sorted(maps.Keys(d.liveSecret.Data)), func(entry string) bool {
		return d.secret.record.Private.Data[entry] != nil
	})
}

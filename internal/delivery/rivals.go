package delivery

import (
	"context"
	"maps"
	"slices"

	cmapi "github.com/cert-manager/cert-manager/pkg/apis/certmanager/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/credmint/credmint/internal/assess"
	"github.com/credmint/credmint/internal/delivery/kube"
	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/internal/lists"
	"github.com/credmint/credmint/internal/pki"
	"github.com/credmint/credmint/internal/problem"
	"github.com/credmint/credmint/internal/problem/advice"
	"github.com/credmint/credmint/pkg/manifests"
)

func certificateID(namespace, name string) install.ObjectID {
	return install.ObjectID{APIVersion: cmapi.SchemeGroupVersion.String(), Kind: cmapi.CertificateKind, Namespace: namespace, Name: name}
}

// rival is a Certificate for which a cert-manager would write one of credmint's Secrets again.
type rival struct {
	*cmapi.Certificate
	secret *item
	// goesWithCommit means that the Component takes it out, or the annotation that has made it.
	goesWithCommit bool
}

func (r rival) problem() manifests.Problem {
	hint := "take it out of what you apply, and delete it without its Secret:"
	if owner := metav1.GetControllerOf(r); owner != nil {
		hint = "take cert-manager's annotation off " + owner.Kind + " " + owner.Name + " in the cluster, but not in the input, and delete it without its Secret:"
	}
	return r.secret.problem("is cert-manager's too, which would replace it for Certificate "+r.Name, hint,
		advice.Kubectl("delete", "certificate.cert-manager.io", r.Name, "-n", r.Namespace, "--cascade=orphan"))
}

// findRivals lists the rivals in the cluster. It passes over a Certificate with no status, since no cert-manager has acted on that.
func (p *Plan) findRivals(ctx context.Context, inv *install.Snapshot, items []*item) (rivals []rival, _ error) {
	contested := map[manifests.Ref]*item{}
	for _, it := range items {
		if it.record != nil && mayHaveRival(inv, it.record) && it.isOriginal() && !it.leftAlone() {
			contested[it.id.Ref()] = it
		}
	}
	replaced := lists.Set(lists.Map(inv.Replaced(), func(r install.Replaced) string { return r.ID().String() }))
	for _, namespace := range lists.Distinct(lists.Map(slices.Collect(maps.Keys(contested)), func(ref manifests.Ref) string { return ref.Namespace })) {
		objects, err := p.target.Client.List(ctx, certificateID(namespace, ""))
		if apierrors.IsForbidden(err) {
			p.undone.Add(problem.New("this user may not list Certificates in "+namespace+", so nothing shows that no cert-manager writes its Secrets too", assess.RightsHint))
		} else if err != nil {
			return nil, explain(p.target.Client, err)
		}
		for _, object := range objects {
			certificate, err := kube.As[cmapi.Certificate](&object)
			if err != nil {
				return nil, err
			}
			cause := certificateID(namespace, certificate.Name)
			if owner := metav1.GetControllerOf(certificate); owner != nil {
				cause.Kind, cause.Name = owner.Kind, owner.Name
			}
			if it := contested[manifests.Ref{Namespace: namespace, Name: certificate.Spec.SecretName}]; it != nil && len(certificate.Status.Conditions) > 0 {
				rivals = append(rivals, rival{certificate, it, replaced[cause.String()]})
			}
		}
	}
	return rivals, nil
}

// mayHaveRival is false of a certificate that is meant to be cert-manager's.
func mayHaveRival(inv *install.Snapshot, record *install.Record) bool {
	if record.TLS == nil || record.Orphaned || record.Placement.Withheld {
		return false
	}
	isOwnRoot := record.TLS.Requested().IsSelfSigned() && inv.Install.Settings.IncludeCAKeys
	return !isOwnRoot && !pki.IsHandedOver(inv.Records, record)
}

package operators

import (
	"cmp"
	"strings"

	cmapi "github.com/cert-manager/cert-manager/pkg/apis/certmanager/v1"
	cmmeta "github.com/cert-manager/cert-manager/pkg/apis/meta/v1"

	"github.com/credmint/credmint/internal/known"
	"github.com/credmint/credmint/pkg/manifests"
)

// These ask cert-manager and its companions for what is no Secret, so credmint only names them.

func skipRoute(d *deriver, o *manifests.Object) {
	if name := cmp.Or(o.Annotations[cmapi.IssuerNameAnnotationKey], o.Annotations[cmapi.IngressIssuerNameAnnotationKey]); name != "" {
		d.Skipped = append(d.Skipped, Skip{
			o, "its key would go in the Route itself; write a Certificate, and name its Secret in spec.tls.externalCertificate",
			cmmeta.IssuerReference{Name: name, Kind: o.Annotations[cmapi.IssuerKindAnnotationKey]},
		})
	}
}

func skipCertificateRequest(d *deriver, o *manifests.Object) {
	if !o.Has("status") { // One with a status is from a dump of a cluster.
		issuer, _ := manifests.Decode[cmmeta.IssuerReference](o, "spec.issuerRef")
		d.Skipped = append(d.Skipped, Skip{o, "only a running cert-manager answers it; write a Certificate in its place", issuer})
	}
}

func skipClusterBundle(d *deriver, o *manifests.Object) {
	d.skip(o, "credmint serves only trust-manager's kind Bundle")
}

func skipCSIVolumes(d *deriver, o *manifests.Object) {
	for _, volume := range Items(o, known.PodSpecFields[KindOf(o)]+".volumes") {
		if driver := volume.In("csi.driver").Text(); strings.HasSuffix(driver, "csi."+certManagerGroup) {
			attribute := func(name string) string {
				return volume.In("csi.volumeAttributes[csi." + certManagerGroup + "/" + name + "]").Text()
			}
			d.Skipped = append(d.Skipped, Skip{
				o, "its volume from " + driver + " takes a running cert-manager; mount a Certificate's Secret in its place",
				cmmeta.IssuerReference{Name: attribute("issuer-name"), Kind: attribute("issuer-kind")},
			})
		}
	}
}

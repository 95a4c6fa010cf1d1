package operators

import (
	"cmp"
	"encoding/json"
	"fmt"
	"strings"
	"time"

	cmapi "github.com/cert-manager/cert-manager/pkg/apis/certmanager/v1"
	cmmeta "github.com/cert-manager/cert-manager/pkg/apis/meta/v1"
	cmutil "github.com/cert-manager/cert-manager/pkg/util"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/credmint/credmint/internal/known"
	"github.com/credmint/credmint/pkg/manifests"
)

// annotatedCertificate has all that an object's annotations say of its certificates. cert-manager does not export its own reading of them.
// namer is the object that names the issuer.
func annotatedCertificate(at Origin, namer *manifests.Object, ref manifests.Ref) Certificate {
	o := at.Object
	issuer, annotation := issuerOfIngress(namer)
	c := Certificate{Origin: at, Ref: ref, ByAnnotation: true, Fields: signerFields(Origin{namer, known.AnnotationField(annotation)}), Spec: cmapi.CertificateSpec{
		SecretName: ref.Name, IssuerRef: issuer, Subject: &cmapi.X509Subject{}, PrivateKey: &cmapi.CertificatePrivateKey{},
	}}
	for _, s := range settingsOf(&c.Spec) {
		value, present := o.Annotations[s.annotation]
		if !present {
			continue
		}
		from := Origin{o, known.AnnotationField(s.annotation)}
		c.Fields[s.field] = from
		if err := s.set(value); err != nil {
			c.Flaws.Add(from.Problem(fmt.Sprintf("%.260q is not a value that cert-manager takes", value), "write it as for a Certificate's "+s.field))
		}
	}
	for _, annotation := range []string{cmapi.AltNamesAnnotationKey, cmapi.IPSANAnnotationKey} {
		for host := range strings.FieldsSeq(strings.ReplaceAll(o.Annotations[annotation], ",", " ")) {
			c.addHost(Origin{o, known.AnnotationField(annotation)}, host)
		}
	}
	return c
}

// setting is an annotation, and the field of a Certificate that it sets.
type setting struct {
	annotation, field string
	set               func(value string) error
}

func settingsOf(spec *cmapi.CertificateSpec) []setting {
	subject, key := spec.Subject, spec.PrivateKey
	return []setting{
		{cmapi.CommonNameAnnotationKey, "spec.commonName", setText(&spec.CommonName)},
		{cmapi.EmailsAnnotationKey, "spec.emailAddresses", setList(&spec.EmailAddresses)},
		{cmapi.SubjectOrganizationsAnnotationKey, "spec.subject.organizations", setCSV(&subject.Organizations)},
		{cmapi.SubjectOrganizationalUnitsAnnotationKey, "spec.subject.organizationalUnits", setCSV(&subject.OrganizationalUnits)},
		{cmapi.SubjectCountriesAnnotationKey, "spec.subject.countries", setCSV(&subject.Countries)},
		{cmapi.SubjectProvincesAnnotationKey, "spec.subject.provinces", setCSV(&subject.Provinces)},
		{cmapi.SubjectLocalitiesAnnotationKey, "spec.subject.localities", setCSV(&subject.Localities)},
		{cmapi.SubjectPostalCodesAnnotationKey, "spec.subject.postalCodes", setCSV(&subject.PostalCodes)},
		{cmapi.SubjectStreetAddressesAnnotationKey, "spec.subject.streetAddresses", setCSV(&subject.StreetAddresses)},
		{cmapi.SubjectSerialNumberAnnotationKey, "spec.subject.serialNumber", setText(&subject.SerialNumber)},
		{cmapi.DurationAnnotationKey, "spec.duration", setDuration(&spec.Duration)},
		{cmapi.RenewBeforeAnnotationKey, "spec.renewBefore", setDuration(&spec.RenewBefore)},
		{cmapi.RenewBeforePercentageAnnotationKey, "spec.renewBeforePercentage", setJSON(&spec.RenewBeforePercentage)},
		{cmapi.UsagesAnnotationKey, "spec.usages", setList(&spec.Usages)},
		{cmapi.PrivateKeyAlgorithmAnnotationKey, "spec.privateKey.algorithm", setText(&key.Algorithm)},
		{cmapi.PrivateKeyEncodingAnnotationKey, "spec.privateKey.encoding", setText(&key.Encoding)},
		{cmapi.PrivateKeySizeAnnotationKey, "spec.privateKey.size", setJSON(&key.Size)},
		{cmapi.PrivateKeyRotationPolicyAnnotationKey, "spec.privateKey.rotationPolicy", setText(&key.RotationPolicy)},
		{cmapi.IngressSecretTemplate, "spec.secretTemplate", setJSON(&spec.SecretTemplate)},
	}
}

func setText[T ~string](field *T) func(string) error {
	return func(value string) error {
		*field = T(value)
		return nil
	}
}

func setList[T ~string](field *[]T) func(string) error {
	return func(value string) error {
		*field = nil
		for item := range strings.SplitSeq(value, ",") {
			*field = append(*field, T(strings.TrimSpace(item)))
		}
		return nil
	}
}

func setCSV(field *[]string) func(string) error {
	return func(value string) (err error) {
		*field, err = cmutil.SplitWithEscapeCSV(value)
		return err
	}
}

func setDuration(field **metav1.Duration) func(string) error {
	return func(value string) error {
		d, err := time.ParseDuration(value)
		if err == nil {
			*field = &metav1.Duration{Duration: d}
		}
		return err
	}
}

func setJSON[T any](field *T) func(string) error {
	return func(value string) error {
		decoder := json.NewDecoder(strings.NewReader(value))
		decoder.DisallowUnknownFields()
		return decoder.Decode(field)
	}
}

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

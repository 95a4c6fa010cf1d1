package operators

import (
	"cmp"
	"fmt"
	"path"
	"strings"

	cmapi "github.com/cert-manager/cert-manager/pkg/apis/certmanager/v1"
	cmmeta "github.com/cert-manager/cert-manager/pkg/apis/meta/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/credmint/credmint/internal/known"
	"github.com/credmint/credmint/pkg/manifests"
)

const (
	ZalandoGroup = "acid.zalan.do"

	PostgresSecretField   = "spec.tls.secretName"
	PostgresCASecretField = "spec.tls.caSecretName"

	// Where the operator mounts the two Secrets.
	postgresTLSMount = "/tls"
	PostgresCAMount  = "/tlsca"
)

var (
	PostgresKind         = schema.GroupKind{Group: ZalandoGroup, Kind: "postgresql"}
	postgresSettingsKind = schema.GroupKind{Group: ZalandoGroup, Kind: "OperatorConfiguration"}
)

// postgresSpec is the part of a Zalando postgresql's spec that decides its certificate.
type postgresSpec struct {
	TLS                 PostgresTLS `json:"tls"`
	Pooler              *struct{}   `json:"connectionPooler"`
	EnablePooler        *bool       `json:"enableConnectionPooler"`
	EnableReplicaPooler bool        `json:"enableReplicaConnectionPooler"`
}

// PostgresTLS is a postgresql's spec.tls.
type PostgresTLS struct {
	SecretName      string `json:"secretName"`
	CertificateFile string `json:"certificateFile"`
	PrivateKeyFile  string `json:"privateKeyFile"`
	CAFile          string `json:"caFile"`
	CASecretName    string `json:"caSecretName"`
}

// PostgresFile is a file that Postgres is told to read.
type PostgresFile struct {
	Field string
	// Standard is the entry of a TLS Secret that it stands for.
	Standard string
	Path     string
}

// Files lists the certificate, the key and, if it is asked for, the CA.
func (t PostgresTLS) Files() []PostgresFile {
	files := []PostgresFile{
		newPostgresFile("certificateFile", corev1.TLSCertKey, postgresTLSMount, t.CertificateFile),
		newPostgresFile("privateKeyFile", corev1.TLSPrivateKeyKey, postgresTLSMount, t.PrivateKeyFile),
	}
	switch {
	case t.mountsCASecret():
		files = append(files, newPostgresFile("caFile", cmmeta.TLSCAKey, PostgresCAMount, t.CAFile))
	case t.CAFile != "":
		files = append(files, newPostgresFile("caFile", cmmeta.TLSCAKey, postgresTLSMount, t.CAFile))
	}
	return files
}

func newPostgresFile(field, standard, mount, file string) PostgresFile {
	if !path.IsAbs(file) {
		file = path.Join(mount, cmp.Or(file, standard))
	}
	return PostgresFile{Field: "spec.tls." + field, Standard: standard, Path: path.Clean(file)}
}

func (t PostgresTLS) mountsCASecret() bool { return t.CAFile != "" && t.CASecretName != "" }

// Source is the Secret and entry behind a file. Both are empty for a file on another volume.
func (t PostgresTLS) Source(file PostgresFile) (secret, entry string) {
	if entry, ok := strings.CutPrefix(file.Path, postgresTLSMount+"/"); ok {
		return t.SecretName, entry
	}
	if entry, ok := strings.CutPrefix(file.Path, PostgresCAMount+"/"); ok && t.mountsCASecret() {
		return t.CASecretName, entry
	}
	return "", ""
}

func derivePostgres(d *deriver, o *manifests.Object) {
	spec, readable := Decode[postgresSpec](o, "spec", &d.Problems)
	signer, wellFormed := d.annotatedIssuer(o)
	if !readable || !wellFormed {
		return
	}
	if spec.TLS.SecretName == "" {
		d.skip(o, PostgresSecretField+" is empty, so Spilo signs a certificate of its own")
		return
	}
	domainAt := d.PostgresSetting("cluster_domain")
	domain := domainAt.Text()
	if problems := checkHostPart(domainAt, domain); problems != nil {
		d.Problems.Add(problems...)
		return
	}
	at := Origin{o, PostgresSecretField}
	fields := signerFields(Origin{o, known.AnnotationField(IssuerAnnotation)})
	if signer == nil {
		issuer := ownIssuer(at, cmapi.IssuerKind, o.Name+"-ca")
		ca := d.selfSignedCA(issuer, issuer.CA.Name+"."+o.Namespace)
		ca.NoObject = true
		d.addCertificate(ca)
		d.addIssuer(issuer)
		signer, fields = new(issuer.reference()), nil
	}
	server := Certificate{Origin: at, Ref: Beside(o, spec.TLS.SecretName), Annotated: o, Fields: fields, NoObject: true, Spec: cmapi.CertificateSpec{
		SecretName: spec.TLS.SecretName,
		CommonName: fitCommonName(o.Name),
		DNSNames:   spec.dnsNames(o, cmp.Or(domain, defaultClusterDomain)),
		Usages:     []cmapi.KeyUsage{cmapi.UsageDigitalSignature, cmapi.UsageKeyEncipherment, cmapi.UsageServerAuth, cmapi.UsageClientAuth},
		IssuerRef:  *signer,
	}}
	problems, warnings := spec.TLS.layOut(&server)
	if d.supplied[Beside(o, server.CASecret)] {
		server.CASecret, server.CAEntry = "", ""
	}
	// A layout that credmint cannot write is no fault in a Secret that the user brings.
	if !d.supplied[server.Ref] {
		d.Problems.Add(problems...)
		d.Warnings.Add(warnings...)
	}
	if len(problems) == 0 {
		d.addCertificate(server)
	}
}

func (s postgresSpec) dnsNames(o *manifests.Object, domain string) []string {
	services := []string{o.Name, o.Name + "-repl"}
	if *cmp.Or(s.EnablePooler, new(s.Pooler != nil)) {
		services = append(services, o.Name+"-pooler")
	}
	if s.EnableReplicaPooler {
		services = append(services, o.Name+"-pooler-repl")
	}
	return serviceNames(services, o.Namespace, domain)
}

// serviceNames lists the four names by which each Service is reached.
func serviceNames(services []string, namespace, domain string) (names []string) {
	for _, service := range services {
		qualified := service + "." + namespace
		names = append(names, service, qualified, qualified+".svc", qualified+".svc."+domain)
	}
	return names
}

// layOut puts the certificate, key and CA under the names that Postgres will look for.
func (t PostgresTLS) layOut(server *Certificate) (problems, warnings manifests.Problems) {
	server.OmitCA = true
	if t.mountsCASecret() && t.CASecretName != t.SecretName {
		// The pod needs it even if caFile points elsewhere.
		server.CASecret, server.CAEntry = t.CASecretName, cmmeta.TLSCAKey
	}
	fields := map[string]string{}
	for _, file := range t.Files() {
		at := Origin{server.Origin.Object, file.Field}
		secret, entry := t.Source(file)
		isCA := file.Standard == cmmeta.TLSCAKey
		if secret == "" && isCA {
			continue // Another volume brings it.
		}
		switch {
		case secret != t.SecretName && !isCA:
			warnings.Add(at.Problem(fmt.Sprintf("%s is outside %s, so Postgres will not read credmint's %s there", file.Path,
				postgresTLSMount, file.Standard),
				"remove the field, unless another volume brings that file"))
		case len(validation.IsConfigMapKey(entry)) > 0:
			problems.Add(at.Problem(fmt.Sprintf("%q cannot be the name of a Secret's entry", entry),
				"use a plain file name, such as "+file.Standard))
		case secret != t.SecretName:
			server.CAEntry = entry
		case fields[entry] != "":
			problems.Add(at.Problem("names the same file as "+fields[entry], "give it a file of its own, such as "+file.Standard))
		default:
			fields[entry] = file.Field
			server.OmitCA = server.OmitCA && !isCA
			server.rename(file.Standard, entry)
		}
	}
	return problems, warnings
}

func (c *Certificate) rename(standard, entry string) {
	if entry == standard {
		return
	}
	if c.Rename == nil {
		c.Rename = map[string]string{}
	}
	// The API server holds a kubernetes.io/tls Secret to the standard names.
	c.Opaque = true
	c.Rename[standard] = entry
}

// PostgresSetting finds one of the operator's Kubernetes settings. It is the zero Origin if the input does not give it.
func (in Input) PostgresSetting(name string) Origin {
	for _, o := range in.ByKind[postgresSettingsKind] {
		if field := "configuration.kubernetes." + name; o.Text(field) != "" {
			return Origin{o, field}
		}
	}
	for _, o := range in.ByKind[ConfigMapKind] {
		if field := "data." + name; o.Name == "postgres-operator" && o.Has(field) {
			return Origin{o, field}
		}
	}
	return Origin{}
}

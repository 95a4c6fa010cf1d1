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

	"github.com/credmint/credmint/pkg/manifests"
)

const (
	zalandoGroup = "acid.zalan.do"

	postgresSecretField   = "spec.tls.secretName"
	postgresCASecretField = "spec.tls.caSecretName"

	// Where the operator mounts the two Secrets.
	postgresTLSMount = "/tls"
	postgresCAMount  = "/tlsca"
)

var (
	postgresKind         = schema.GroupKind{Group: zalandoGroup, Kind: "postgresql"}
	postgresSettingsKind = schema.GroupKind{Group: zalandoGroup, Kind: "OperatorConfiguration"}
)

// postgresSpec is the part of a Zalando postgresql's spec that decides its certificate.
type postgresSpec struct {
	TLS                 postgresTLS `json:"tls"`
	Pooler              *struct{}   `json:"connectionPooler"`
	EnablePooler        *bool       `json:"enableConnectionPooler"`
	EnableReplicaPooler bool        `json:"enableReplicaConnectionPooler"`
}

type postgresTLS struct {
	SecretName      string `json:"secretName"`
	CertificateFile string `json:"certificateFile"`
	PrivateKeyFile  string `json:"privateKeyFile"`
	CAFile          string `json:"caFile"`
	CASecretName    string `json:"caSecretName"`
}

// postgresFile is a file that Postgres is told to read.
type postgresFile struct {
	field string
	// standard is the entry of a TLS Secret that it stands for.
	standard string
	path     string
}

// files lists the certificate, the key and, if it is asked for, the CA.
func (t postgresTLS) files() []postgresFile {
	files := []postgresFile{
		newPostgresFile("certificateFile", corev1.TLSCertKey, postgresTLSMount, t.CertificateFile),
		newPostgresFile("privateKeyFile", corev1.TLSPrivateKeyKey, postgresTLSMount, t.PrivateKeyFile),
	}
	switch {
	case t.mountsCASecret():
		files = append(files, newPostgresFile("caFile", cmmeta.TLSCAKey, postgresCAMount, t.CAFile))
	case t.CAFile != "":
		files = append(files, newPostgresFile("caFile", cmmeta.TLSCAKey, postgresTLSMount, t.CAFile))
	}
	return files
}

func newPostgresFile(field, standard, mount, file string) postgresFile {
	if !path.IsAbs(file) {
		file = path.Join(mount, cmp.Or(file, standard))
	}
	return postgresFile{field: "spec.tls." + field, standard: standard, path: path.Clean(file)}
}

func (t postgresTLS) mountsCASecret() bool { return t.CAFile != "" && t.CASecretName != "" }

// source is the Secret and entry behind a file. Both are empty for a file on another volume.
func (t postgresTLS) source(file postgresFile) (secret, entry string) {
	if entry, ok := strings.CutPrefix(file.path, postgresTLSMount+"/"); ok {
		return t.SecretName, entry
	}
	if entry, ok := strings.CutPrefix(file.path, postgresCAMount+"/"); ok && t.mountsCASecret() {
		return t.CASecretName, entry
	}
	return "", ""
}

func derivePostgres(d *deriver, o *manifests.Object) {
	spec, readable := decode[postgresSpec](o, "spec", &d.Problems)
	signer, wellFormed := d.annotatedIssuer(o)
	if !readable || !wellFormed {
		return
	}
	if spec.TLS.SecretName == "" {
		d.skip(o, postgresSecretField+" is empty, so Spilo signs a certificate of its own")
		return
	}
	domain, domainAt := d.postgresSettingAt("cluster_domain")
	if problems := checkHostPart(domainAt, domain); problems != nil {
		d.Problems.Add(problems...)
		return
	}
	at, fields := Origin{o, postgresSecretField}, signerFields(Origin{o, annotationField(issuerAnnotation)})
	if signer == nil {
		issuer := ownIssuer(at, cmapi.IssuerKind, o.Name+"-ca")
		ca := d.selfSignedCA(issuer, issuer.CA.Name+"."+o.Namespace)
		ca.NoObject = true
		d.addCertificate(ca)
		d.addIssuer(issuer)
		signer, fields = new(issuer.reference()), nil
	}
	server := Certificate{Origin: at, Ref: beside(o, spec.TLS.SecretName), Annotated: o, Fields: fields, NoObject: true, Spec: cmapi.CertificateSpec{
		SecretName: spec.TLS.SecretName,
		CommonName: fitCommonName(o.Name),
		DNSNames:   spec.dnsNames(o, cmp.Or(domain, defaultClusterDomain)),
		Usages:     []cmapi.KeyUsage{cmapi.UsageDigitalSignature, cmapi.UsageKeyEncipherment, cmapi.UsageServerAuth, cmapi.UsageClientAuth},
		IssuerRef:  *signer,
	}}
	problems, warnings := spec.TLS.layOut(&server)
	if d.supplied[beside(o, server.CASecret)] {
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
	var names []string
	for _, service := range services {
		qualified := service + "." + o.Namespace
		names = append(names, service, qualified, qualified+".svc", qualified+".svc."+domain)
	}
	return names
}

// layOut puts the certificate, key and CA under the names that Postgres will look for.
func (t postgresTLS) layOut(server *Certificate) (problems, warnings manifests.Problems) {
	server.OmitCA = true
	if t.mountsCASecret() && t.CASecretName != t.SecretName {
		// The pod needs it even if caFile points elsewhere.
		server.CASecret, server.CAEntry = t.CASecretName, cmmeta.TLSCAKey
	}
	fields := map[string]string{}
	for _, file := range t.files() {
		at := Origin{server.Origin.Object, file.field}
		secret, entry := t.source(file)
		isCA := file.standard == cmmeta.TLSCAKey
		switch {
		case secret == "" && isCA:
		case secret != t.SecretName && !isCA:
			warnings.Add(at.problem(fmt.Sprintf("%s is outside %s, so Postgres will not read credmint's %s there", file.path,
				postgresTLSMount, file.standard),
				"remove the field, unless another volume brings that file"))
		case len(validation.IsConfigMapKey(entry)) > 0:
			problems.Add(at.problem(fmt.Sprintf("%q cannot be the name of a Secret's entry", entry),
				"use a plain file name, such as "+file.standard))
		case secret != t.SecretName:
			server.CAEntry = entry
		case fields[entry] != "":
			problems.Add(at.problem("names the same file as "+fields[entry], "give it a file of its own, such as "+file.standard))
		default:
			fields[entry] = file.field
			server.OmitCA = server.OmitCA && !isCA
			server.rename(file.standard, entry)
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
	c.Rename[standard], c.Opaque = entry, true
}

// postgresSetting is one of the operator's Kubernetes settings, or "" if the input does not give it.
func (in input) postgresSetting(name string) string {
	value, _ := in.postgresSettingAt(name)
	return value
}

func (in input) postgresSettingAt(name string) (string, Origin) {
	for _, o := range in.byKind[postgresSettingsKind] {
		if field := "configuration.kubernetes." + name; o.Text(field) != "" {
			return o.Text(field), Origin{o, field}
		}
	}
	for _, o := range in.byKind[configMapKind] {
		if field := "data." + name; o.Name == "postgres-operator" && o.Has(field) {
			return o.Text(field), Origin{o, field}
		}
	}
	return "", Origin{}
}

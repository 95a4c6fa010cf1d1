package operators

import (
	"cmp"
	"slices"

	cmapi "github.com/cert-manager/cert-manager/pkg/apis/certmanager/v1"
	cmmeta "github.com/cert-manager/cert-manager/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/credmint/credmint/internal/known"
	"github.com/credmint/credmint/internal/lists"
	"github.com/credmint/credmint/pkg/manifests"
)

const (
	CNPGAltNamesField = "spec.certificates.serverAltDNSNames"

	cnpgReplicationUser = "streaming_replica"
	// The operator's own CA is NAME-ca, and a user may well give that name to serverCASecret.
	cnpgCASuffix = "-signing-ca"
)

var (
	CNPGClusterKind = schema.GroupKind{Group: known.CNPGGroup, Kind: "Cluster"}
	CNPGPoolerKind  = schema.GroupKind{Group: known.CNPGGroup, Kind: "Pooler"}

	bundleKind = schema.GroupKind{Group: "trust.cert-manager.io", Kind: "Bundle"}
)

// CNPGPair is the fields of a Cluster that name one certificate's Secret, and the Secret of the CAs that the operator checks it with.
type CNPGPair struct {
	Leaf, CA Origin
	Usage    cmapi.KeyUsage
}

// CNPGPairs returns those of the server's certificate, and of the one with which its replicas log in.
func CNPGPairs(cluster *manifests.Object) (server, replication CNPGPair) {
	at := At(cluster, "spec.certificates")
	return CNPGPair{at.In("serverTLSSecret"), at.In("serverCASecret"), cmapi.UsageServerAuth},
		CNPGPair{at.In("replicationTLSSecret"), at.In("clientCASecret"), cmapi.UsageClientAuth}
}

// cnpgPoolers groups the input's Poolers by their Cluster.
func (in Input) cnpgPoolers() map[manifests.Ref][]*manifests.Object {
	return lists.Group(in.ByKind[CNPGPoolerKind], func(pooler *manifests.Object) manifests.Ref {
		return Beside(pooler, pooler.Text("spec.cluster.name"))
	})
}

// cnpgSpec is the part of a Cluster's spec that decides its certificates. Those fields that are read by their place are here to have their types checked.
type cnpgSpec struct {
	Certificates struct {
		ServerTLS   string   `json:"serverTLSSecret"`
		ServerCA    string   `json:"serverCASecret"`
		Replication string   `json:"replicationTLSSecret"`
		ClientCA    string   `json:"clientCASecret"`
		AltNames    []string `json:"serverAltDNSNames"`
	} `json:"certificates"`
	Managed struct {
		Services struct {
			Disabled []string `json:"disabledDefaultServices"`
		} `json:"services"`
	} `json:"managed"`
}

// cnpgCluster is a Cluster with the signer of its certificates.
type cnpgCluster struct {
	*manifests.Object
	spec   cnpgSpec
	signer cmmeta.IssuerReference
	// hasOwnCA means that no annotation names the signer.
	hasOwnCA bool
}

func deriveCNPGCluster(d *deriver, o *manifests.Object) {
	spec, readable := Decode[cnpgSpec](o, "spec", &d.Problems)
	signer, wellFormed := d.annotatedIssuer(o)
	if !readable || !wellFormed {
		return
	}
	if !o.Has("spec.certificates") {
		if d.isFirstWithoutCertificates(o) {
			d.skip(o, "it has no spec.certificates, so CloudNativePG signs with a CA of its own")
		}
		return
	}
	issuer := ownIssuer(At(o, "spec.certificates"), cmapi.IssuerKind, o.Name+cnpgCASuffix)
	cluster := cnpgCluster{Object: o, spec: spec, signer: *cmp.Or(signer, new(issuer.reference())), hasOwnCA: signer == nil}
	leaves := d.cnpgLeaves(cluster)
	if cluster.hasOwnCA && len(leaves) > 0 {
		ca := d.selfSignedCA(issuer, issuer.CA.Name+"."+o.Namespace)
		ca.NoObject = true
		d.addCertificate(ca)
		d.addIssuer(issuer)
	}
	for _, leaf := range leaves {
		d.addCertificate(leaf)
	}
}

// isFirstWithoutCertificates is false of an overlay's patch, which has the name of a Cluster that is spoken for.
func (d *deriver) isFirstWithoutCertificates(o *manifests.Object) bool {
	all := d.Definitions(CNPGClusterKind, o.Ref())
	return all[0] == o && !slices.ContainsFunc(all, func(other *manifests.Object) bool { return other.Has("spec.certificates") })
}

// cnpgLeaves returns the certificates that a Cluster asks for, and names the others as skipped.
func (d *deriver) cnpgLeaves(cluster cnpgCluster) (leaves []Certificate) {
	server, replication := CNPGPairs(cluster.Object)
	if reason := d.whyNotDerived(cluster, server, replication); reason != "" {
		d.skip(cluster.Object, reason)
	} else {
		leaves = append(leaves, d.cnpgServer(cluster, server, replication))
	}
	if reason := d.whyNotDerived(cluster, replication, server); reason != "" {
		d.skip(cluster.Object, reason)
		return leaves
	}
	replica := d.cnpgLeaf(cluster, replication, server)
	replica.Spec.CommonName = cnpgReplicationUser
	// Whoever has its key can read the whole database.
	replica.NoCopies = true
	switch {
	case len(leaves) == 0:
	case leaves[0].Ref == replica.Ref:
		return []Certificate{d.asBoth(leaves[0], replica)}
	case leaves[0].CASecret == replica.CASecret && !d.supplied[leaves[0].Ref] && !d.supplied[replica.Ref]:
		replica.CASecret, replica.CAEntry = "", "" // They have one signer, so the server's CAs are the right ones.
	}
	return append(leaves, replica)
}

// whyNotDerived returns "" for a pair whose certificate is credmint's to make, unless the input asks for it explicitly.
func (d *deriver) whyNotDerived(cluster cnpgCluster, pair, other CNPGPair) string {
	leaf, ca := Beside(cluster.Object, pair.Leaf.Text()), Beside(cluster.Object, pair.CA.Text())
	isSharedCA := ca.Name != "" && (ca.Name == other.Leaf.Text() || ca.Name == other.CA.Text())
	otherLeaf := Beside(cluster.Object, other.Leaf.Text())
	hasOtherCAs := ca != leaf && (d.hasOtherSigner(cluster, ca) || isSharedCA && d.hasOtherSigner(cluster, otherLeaf))
	switch maker := d.Makers[leaf]; {
	case leaf.Name == "" && ca.Name == "":
		return pair.Leaf.Field + " is empty, so CloudNativePG signs that certificate with a CA of its own"
	case leaf.Name == "":
		return pair.Leaf.Field + " is empty, so CloudNativePG signs that certificate, and needs a CA's key in Secret " + ca.String()
	case d.supplied[leaf]:
		return ""
	case maker != nil:
		return "its Secret " + leaf.String() + " comes from " + maker.String() + " (" + maker.Position() + ")"
	case hasOtherCAs && cluster.hasOwnCA:
		return "the input decides which CAs are in Secret " + ca.String() + ", and the operator would refuse a new one's certificate; " +
			"to have credmint make " + leaf.String() + ", name its signer with the annotation " + IssuerAnnotation
	}
	return ""
}

// hasOtherSigner is isGiven, but false of a Certificate that names the cluster's own signer.
func (d *deriver) hasOtherSigner(cluster cnpgCluster, secret manifests.Ref) bool {
	c := d.requested[secret]
	isAlike := c != nil && c.Text("spec.issuerRef.name") == cluster.signer.Name &&
		cmp.Or(c.Text("spec.issuerRef.kind"), cmapi.IssuerKind) == cluster.signer.Kind && cmp.Or(c.Text("spec.issuerRef.group"), certManagerGroup) == certManagerGroup
	return d.isGiven(secret) && !isAlike
}

// isGiven reports whether something else in the input fills a Secret.
func (d *deriver) isGiven(secret manifests.Ref) bool {
	isTarget := func(bundle *manifests.Object) bool {
		return bundle.Name == secret.Name && bundle.Has("spec.target.secret")
	}
	return secret.Name != "" && (d.supplied[secret] || d.Makers[secret] != nil || slices.ContainsFunc(d.ByKind[bundleKind], isTarget))
}

func (d *deriver) cnpgLeaf(cluster cnpgCluster, pair, other CNPGPair) Certificate {
	name, labels := pair.Leaf.Text(), map[string]string{known.CNPGReloadLabel: "true"}
	leaf := Certificate{Origin: pair.Leaf, Ref: Beside(cluster.Object, name), Annotated: cluster.Object, NoObject: true, Spec: cmapi.CertificateSpec{
		SecretName:     name,
		SecretTemplate: &cmapi.CertificateSecretTemplate{Labels: labels},
		Usages:         []cmapi.KeyUsage{cmapi.UsageDigitalSignature, cmapi.UsageKeyEncipherment, pair.Usage},
		IssuerRef:      cluster.signer,
	}}
	if !cluster.hasOwnCA {
		leaf.Fields = signerFields(At(cluster.Object, known.AnnotationField(IssuerAnnotation)))
	}
	// A certificate's own Secret has ca.crt already.
	if ca := pair.CA.Text(); ca != "" && ca != name && ca != other.Leaf.Text() && !d.isGiven(Beside(cluster.Object, ca)) {
		leaf.CASecret, leaf.CAEntry, leaf.CALabels = ca, cmmeta.TLSCAKey, labels
	}
	return leaf
}

func (d *deriver) cnpgServer(cluster cnpgCluster, pair, other CNPGPair) Certificate {
	server := d.cnpgLeaf(cluster, pair, other)
	if d.supplied[server.Ref] {
		return server
	}
	if len(cluster.spec.Certificates.AltNames) > 0 {
		d.Problems.Add(CNPGAltNamesProblem(cluster.Object))
	}
	domainAt := d.cnpgDomain()
	problems := checkHostPart(domainAt, domainAt.Text())
	d.Problems.Add(problems...)
	domain := defaultClusterDomain
	if problems == nil {
		domain = cmp.Or(domainAt.Text(), domain)
	}
	server.Spec.CommonName = fitCommonName(cluster.Name + "-rw")
	server.Spec.DNSNames = serviceNames(d.cnpgServices(cluster), cluster.Namespace, domain)
	return server
}

// CNPGAltNamesProblem is that of a Cluster which has both serverAltDNSNames and serverTLSSecret.
func CNPGAltNamesProblem(cluster *manifests.Object) manifests.Problem {
	return cluster.Problem(CNPGAltNamesField, "cannot be used with serverTLSSecret, so CloudNativePG refuses the Cluster",
		"remove it, and put the names in a Certificate for that Secret")
}

// asBoth is the certificate of a Secret that a Cluster names for the server and for replication.
func (d *deriver) asBoth(server, replica Certificate) Certificate {
	both := server
	both.Spec.CommonName, both.NoCopies = replica.Spec.CommonName, true
	both.Spec.Usages = append(both.Spec.Usages, cmapi.UsageClientAuth)
	if selector := known.AnnotationField(manifests.AnnotationPrefix + "namespace-selector"); server.Annotated.Has(selector) {
		d.Problems.Add(server.Annotated.Problem(selector, "would copy the key with which replicas log in, as the server has the same Secret",
			"give serverTLSSecret and replicationTLSSecret different names"))
	}
	if server.CASecret == "" {
		both.CASecret, both.CAEntry, both.CALabels = replica.CASecret, replica.CAEntry, replica.CALabels
	} else if replica.CASecret != "" && replica.CASecret != server.CASecret {
		d.Problems.Add(replica.Origin.Problem("is also serverTLSSecret, and credmint keeps a certificate's CAs in only one other Secret",
			"give serverCASecret and clientCASecret the same name, or the two certificates a Secret each"))
	}
	return both
}

// cnpgServices includes the Poolers', which serve the Cluster's certificate unless they have their own.
func (d *deriver) cnpgServices(cluster cnpgCluster) (services []string) {
	for _, kind := range lists.Without([]string{"rw", "r", "ro"}, cluster.spec.Managed.Services.Disabled) {
		services = append(services, cluster.Name+"-"+kind)
	}
	others := lists.Map(Places(cluster.Object, "spec.managed.services.additional[*].serviceTemplate.metadata.name"), Origin.Text)
	for _, pooler := range d.poolers[cluster.Ref()] {
		if pooler.Text("spec.pgbouncer.clientTLSSecret.name") == "" {
			others = append(others, pooler.Name)
		}
	}
	// They are sorted so that the order of the files reissues nothing.
	return append(services, lists.Without(lists.Distinct(others), services)...)
}

// cnpgDomain finds the cluster's DNS domain in the operator's settings. It is the zero Origin if the input does not give it.
func (in Input) cnpgDomain() Origin {
	for _, o := range in.ByKind[ConfigMapKind] {
		if at := At(o, "data.KUBERNETES_CLUSTER_DOMAIN"); o.Name == "cnpg-controller-manager-config" && at.Text() != "" {
			return at
		}
	}
	return Origin{}
}

package operators

import (
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/credmint/credmint/pkg/manifests"
)

// handler is what credmint knows about one kind of resource. Any part may be nil.
type handler struct {
	// derive adds the requests that the resource implies.
	derive func(*deriver, *manifests.Object)
	// check adds what would keep the resource from starting.
	check func(*checker, *manifests.Object)
	// makes lists the Secrets that its operator writes unaided, as patterns for path.Match.
	makes func(input, *manifests.Object) []manifests.Ref
	// byCertManager means that cert-manager or trust-manager would write those, and neither need be running.
	byCertManager bool
}

// handlers is where a further operator goes: a row here, and a file of its own.
var handlers = map[schema.GroupKind]handler{
	nifiClusterKind: {derive: deriveNifiCluster, check: checkNifiCluster, makes: nifiClusterSecrets},
	nifiUserKind:    {derive: deriveNifiUser, check: checkNifiUser, makes: secretNamedBy("spec.secretName")},
	roleKind:        {check: checkNifiRole},
	clusterRoleKind: {check: checkNifiRole},
	postgresKind:    {derive: derivePostgres, check: checkPostgres, makes: postgresCredentials},

	{Group: "cassandra.rook.io", Kind: "Cluster"}:                  {check: checkRook},
	{Group: "k8ssandra.io", Kind: "K8ssandraCluster"}:              {check: checkK8ssandra, makes: k8ssandraSecrets},
	{Group: "cassandra.datastax.com", Kind: "CassandraDatacenter"}: {check: checkDatacenter, makes: datacenterSecrets},

	{Kind: "Pod"}:                        runningPodsAt("spec"),
	{Group: "apps", Kind: "Deployment"}:  runningPodsAt(templateSpec),
	{Group: "apps", Kind: "StatefulSet"}: runningPodsAt(templateSpec),
	{Group: "apps", Kind: "DaemonSet"}:   runningPodsAt(templateSpec),
	{Group: "apps", Kind: "ReplicaSet"}:  runningPodsAt(templateSpec),
	{Group: "batch", Kind: "Job"}:        runningPodsAt(templateSpec),
	{Group: "batch", Kind: "CronJob"}:    runningPodsAt("spec.jobTemplate." + templateSpec),

	{Group: "apps.openshift.io", Kind: "DeploymentConfig"}: runningPodsAt(templateSpec),
	// OpenShift 3 had it in the core group, and oc still accepts that.
	{Kind: "DeploymentConfig"}: runningPodsAt(templateSpec),

	{Group: "operator.openshift.io", Kind: "IngressController"}: {check: checkIngressController},
	{Group: "config.openshift.io", Kind: "APIServer"}:           {check: checkAPIServer},

	serviceAccountKind: {makes: openShiftAccountSecrets},
	{Kind: "Service"}:  {makes: servingCertificate},

	certificateKind: {makes: secretNamedBy("spec.secretName"), byCertManager: true},
	{Group: certManagerGroup, Kind: "CertificateRequest"}: {derive: skipCertificateRequest},
	ingressKind:     askingByAnnotation(ingressBlocks),
	gatewayKind:     askingByAnnotation(listenerBlocks),
	listenerSetKind: askingByAnnotation(listenerBlocks),
	{Group: "route.openshift.io", Kind: "Route"}:       {derive: skipRoute},
	{Group: "trust.cert-manager.io", Kind: "Bundle"}:   {makes: bundleTarget, byCertManager: true},
	{Group: "trust-manager.io", Kind: "ClusterBundle"}: {derive: skipClusterBundle},

	{Group: "external-secrets.io", Kind: "ExternalSecret"}:              standingForSecret("spec.target.name", "metadata.name"),
	{Group: "bitnami.com", Kind: "SealedSecret"}:                        standingForSecret("metadata.name"),
	{Group: "secrets.hashicorp.com", Kind: "VaultStaticSecret"}:         standingForSecret("spec.destination.name"),
	{Group: "cloudcredential.openshift.io", Kind: "CredentialsRequest"}: {makes: cloudCredentials},
}

// Reads reports whether Derive or Check looks at more of an object than its name.
func Reads(o *manifests.Object) bool {
	_, handled := handlers[kindOf(o)]
	return handled || slices.Contains([]string{"", certManagerGroup, zalandoGroup, openShiftSecurity, roleKind.Group, definitionKind.Group}, o.Group())
}

// Derive turns the operators' resources into the requests that they imply.
func Derive(objects []*manifests.Object) Derived {
	d := newDeriver(newInput(objects))
	for _, o := range d.objects {
		if derive := handlers[kindOf(o)].derive; derive != nil {
			derive(d, o)
		}
	}
	d.Warnings, d.Problems = d.Warnings.Sorted(), d.Problems.Sorted()
	return d.Derived
}

// Check finds what would keep the workloads among objects from using their
// Secrets. What the input does not settle is not a finding.
func Check(objects []*manifests.Object, provided Provided) manifests.Problems {
	c := newChecker(newInput(objects), provided)
	for _, o := range c.objects {
		switch h := handlers[kindOf(o)]; {
		case h.makes == nil || provided.NotServed[o]:
		case h.byCertManager && provided.InCluster != nil:
			c.promised.add(h.makes(c.input, o))
		default:
			c.made.add(h.makes(c.input, o))
		}
	}
	for _, o := range c.objects {
		if check := handlers[kindOf(o)].check; check != nil {
			check(c, o)
		}
	}
	return c.findings.Sorted()
}

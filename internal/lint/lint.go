// Package lint holds the checks of verify -f. They find what would keep the input's workloads from using their Secrets.
package lint

import (
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/credmint/credmint/internal/input/operators"
	"github.com/credmint/credmint/internal/input/requests"
	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/internal/known"
	"github.com/credmint/credmint/pkg/manifests"
)

// Input is what the checks look at.
type Input struct {
	Objects []*manifests.Object
	Set     *requests.Set
	// Saved is empty unless HasState is set.
	Saved    *install.Inventory
	HasState bool
	// InCluster is nil when there is no cluster to ask.
	InCluster func(manifests.Ref) bool
}

// Consumers checks the objects that use a Secret, or wait for one.
func Consumers(in Input) manifests.Problems {
	provided, problems := providedBy(in)
	return slices.Concat(problems, unservable(in.Set), staleCABundles(in), checkObjects(in.Objects, provided))
}

// handler is what the linter knows about one kind of resource. Any part may be nil.
type handler struct {
	// check adds what would keep the resource from starting.
	check func(*checker, *manifests.Object)
	// makes lists the Secrets that its operator writes unaided, as patterns for path.Match.
	makes func(operators.Input, *manifests.Object) []manifests.Ref
	// byCertManager means that cert-manager or trust-manager would write those, and neither need be running.
	byCertManager bool
}

// handlers is where a further check goes: a function, and a row here.
var handlers = map[schema.GroupKind]handler{
	operators.NifiClusterKind: {check: checkNifiCluster, makes: nifiClusterSecrets},
	operators.NifiUserKind:    {check: checkNifiUser, makes: secretNamedBy("spec.secretName")},
	roleKind:                  {check: checkNifiRole},
	clusterRoleKind:           {check: checkNifiRole},
	operators.PostgresKind:    {check: checkPostgres, makes: postgresCredentials},
	operators.CNPGClusterKind: {check: checkCNPGCluster, makes: cnpgSecrets},
	operators.CNPGPoolerKind:  {check: checkCNPGPooler},

	{Group: "kafka.strimzi.io", Kind: "Kafka"}: {check: checkKafka},

	{Group: "cassandra.rook.io", Kind: "Cluster"}:                  {check: checkRook},
	{Group: "k8ssandra.io", Kind: "K8ssandraCluster"}:              {check: checkK8ssandra, makes: k8ssandraSecrets},
	{Group: "cassandra.datastax.com", Kind: "CassandraDatacenter"}: {check: checkDatacenter, makes: datacenterSecrets},

	{Group: "operator.openshift.io", Kind: "IngressController"}:         {check: checkIngressController},
	{Group: "config.openshift.io", Kind: "APIServer"}:                   {check: checkAPIServer},
	{Group: "cloudcredential.openshift.io", Kind: "CredentialsRequest"}: {makes: cloudCredentials},

	serviceAccountKind: {makes: openShiftAccountSecrets},
	{Kind: "Service"}:  {makes: servingCertificate},

	operators.CertificateKind: {makes: secretNamedBy("spec.secretName"), byCertManager: true},
	operators.IngressKind:     {check: checkAnnotated, makes: annotatedSecrets, byCertManager: true},
	operators.GatewayKind:     {check: checkAnnotated, makes: annotatedSecrets, byCertManager: true},
	operators.ListenerSetKind: {check: checkAnnotated, makes: annotatedSecrets, byCertManager: true},

	{Group: "trust.cert-manager.io", Kind: "Bundle"}: {makes: bundleTarget, byCertManager: true},
}

func handlerOf(o *manifests.Object) handler {
	kind := operators.KindOf(o)
	if known.PodSpecFields[kind] != "" {
		return handler{check: checkWorkload}
	}
	if fields := operators.SecretMakers[kind]; fields != nil {
		return handler{makes: secretNamedBy(fields...)}
	}
	if operators.GeneratesSecret(kind) {
		return handler{makes: secretNamedBy("metadata.name")}
	}
	return handlers[kind]
}

// Reads reports whether a check looks at more of an object than [operators.Reads] asks for.
func Reads(o *manifests.Object) bool {
	_, checked := handlers[operators.KindOf(o)]
	return checked || slices.Contains([]string{openShiftSecurity, roleKind.Group, definitionKind.Group}, o.Group())
}

// checkObjects finds what would keep the workloads among objects from using their
// Secrets. What the input does not settle is not a finding.
func checkObjects(objects []*manifests.Object, provided provision) manifests.Problems {
	c := newChecker(operators.NewInput(objects), provided)
	for _, o := range c.Objects {
		h := handlerOf(o)
		if h.makes == nil || provided.NotServed[o] {
			continue
		}
		if h.byCertManager && provided.InCluster != nil {
			c.promised.add(h.makes(c.Input, o))
		} else {
			c.made.add(h.makes(c.Input, o))
		}
	}
	for _, o := range c.Objects {
		if check := handlerOf(o).check; check != nil {
			check(c, o)
		}
	}
	return c.findings.Sorted()
}

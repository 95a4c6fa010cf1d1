package known

import (
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/credmint/credmint/internal/lists"
	"github.com/credmint/credmint/pkg/manifests"
)

// Delivered is what tells whose a Secret in the cluster is.
type Delivered struct {
	Ref manifests.Ref
	// IsCertificate means that it holds one. HasCertificateObject means that credmint also writes a Certificate for it.
	IsCertificate, HasCertificateObject bool
}

// Reader is what delivery must know about a program that reads one of credmint's Secrets.
type Reader struct {
	reads func(Delivered) bool

	// ReadsOnce lists, as kubectl names them, its workloads in the Secret's namespace that read it only when they start.
	// They need not name the Secret, and their operator owns their templates.
	ReadsOnce []string
	// Copy is a Secret into which its operator copies the key, and CopyField is the name that the key has there.
	Copy, CopyField string
	// StubEntry is the only entry of a placeholder that it creates while it waits for the Secret, and StubSymptom what it then does.
	StubEntry, StubSymptom string
	// ExtraEntrySymptom is what it does if the Secret has an entry that credmint did not write.
	ExtraEntrySymptom string
}

// readers and programs are where a further habit of an operator or an OpenShift component goes.
// OpenShift's other components notice a new key by themselves.
var readers = []Reader{
	{
		reads:     named("openshift-cluster-csi-drivers", "ibm-cloud-credentials"),
		ReadsOnce: []string{"deployment/ibm-vpc-block-csi-controller", "daemonset/ibm-vpc-block-csi-node"},
		Copy:      "storage-secret-store", CopyField: "g2_api_key",
	},
	{
		reads:     named("openshift-cluster-csi-drivers", "ibm-powervs-cloud-credentials"),
		ReadsOnce: []string{"deployment/ibm-powervs-block-csi-driver-controller", "daemonset/ibm-powervs-block-csi-driver-node"},
	},
	{
		// NiFiKop makes a stub for any NifiUser, whoever requests its certificate.
		reads:     func(s Delivered) bool { return s.IsCertificate },
		StubEntry: "password", StubSymptom: `makes NiFiKop say "failed to decode x509 certificate from PEM"`,
	},
	{
		// Only NiFi's Secrets come with a Certificate object.
		reads:             func(s Delivered) bool { return s.HasCertificateObject },
		ExtraEntrySymptom: "NiFiKop waits for ever on a Secret with an extra entry",
	},
}

func named(namespace, name string) func(Delivered) bool {
	return func(s Delivered) bool { return s.Ref == manifests.Ref{Namespace: namespace, Name: name} }
}

// ReadersOf lists the known programs that may read a Secret.
func ReadersOf(secret Delivered) []Reader {
	return lists.Filter(readers, func(reader Reader) bool { return reader.reads(secret) })
}

// ReadsOnce reports whether a workload is among the known ones that read a Secret only when they start.
func ReadsOnce(secret manifests.Ref, kind, name string) bool {
	return slices.ContainsFunc(ReadersOf(Delivered{Ref: secret}), func(r Reader) bool {
		return slices.Contains(r.ReadsOnce, strings.ToLower(kind)+"/"+name)
	})
}

// ManualRestarts names, as kubectl's arguments, the known workloads that keep a Secret's old content until they are restarted.
func ManualRestarts(secret manifests.Ref) (arguments []string) {
	for _, reader := range ReadersOf(Delivered{Ref: secret}) {
		for _, workload := range reader.ReadsOnce {
			arguments = append(arguments, "-n "+secret.Namespace+" "+workload)
		}
	}
	return arguments
}

// Habit is what a program does when a Secret that it has mounted changes.
type Habit int

// The habits.
const (
	UnknownHabit Habit = iota
	KeepsOldFiles
	ReloadsFiles
)

// Program is a known one that runs in pods.
type Program struct {
	Name   string
	runsIn func(namespace string, labels map[string]string) bool
	Habit  Habit
	// Delay is how long one that reloads may take to notice a new file.
	Delay time.Duration
	// HasOperator means that an operator makes its pods again, and owns their template if they have one.
	HasOperator bool
	// RestartPlugin, when set, is the kubectl plugin that restarts its pods in a safe order. credmint never evicts them.
	RestartPlugin string
}

var programs = []Program{
	{Name: "spilo", runsIn: labelled("application", "spilo"), Habit: ReloadsFiles, Delay: 5 * time.Minute, HasOperator: true},
	{Name: "pooler", runsIn: labelled("application", "db-connection-pooler"), Habit: KeepsOldFiles, HasOperator: true},
	{Name: "nifi", runsIn: func(_ string, labels map[string]string) bool { return labels["nifi_cr"] != "" }, Habit: KeepsOldFiles, HasOperator: true},
	// Evicting the primary would fail the database over.
	{Name: "cloudnative-pg", runsIn: labelled("cnpg.io/podRole", "instance"), HasOperator: true, RestartPlugin: "cnpg"},
	{Name: "router", runsIn: inNamespace("openshift-ingress"), Habit: ReloadsFiles, Delay: time.Minute, HasOperator: true},
	// The cloud controller's operator rolls it whenever the Secret changes.
	{Name: "cloud-controller", runsIn: inNamespace("openshift-cloud-controller-manager"), Habit: ReloadsFiles, Delay: time.Minute, HasOperator: true},
}

// KubeletDelay is how long kubelet may take to refresh a mounted Secret: its sync period with jitter, and its cache.
const KubeletDelay = 2 * time.Minute

func inNamespace(name string) func(string, map[string]string) bool {
	return func(namespace string, _ map[string]string) bool { return namespace == name }
}

func labelled(key, value string) func(string, map[string]string) bool {
	return func(_ string, labels map[string]string) bool { return labels[key] == value }
}

// ProgramIn recognises a pod, or a template for pods. Of one that is not known, it says only what its annotation does.
func ProgramIn(namespace string, pod metav1.ObjectMeta) (found Program) {
	if i := slices.IndexFunc(programs, func(program Program) bool { return program.runsIn(namespace, pod.Labels) }); i >= 0 {
		found = programs[i]
	}
	if pod.Annotations[manifests.ReloadsAnnotation] == "true" {
		found.Habit, found.Delay = ReloadsFiles, max(found.Delay, time.Minute)
	}
	return found
}

// CloudNativePG's pods read their Secrets through the API, so only their Cluster shows which those are.
const (
	CNPGGroup = "postgresql.cnpg.io"
	// CNPGReloadLabel, with any value, makes the operator notice that a Secret has changed.
	CNPGReloadLabel = "cnpg.io/reload"
	// CNPGDelay is how long the instances may take to follow their operator, whose status is all that can be seen.
	CNPGDelay = 2 * time.Minute
)

// SecretField is a field of a resource that names a Secret.
type SecretField struct {
	// Path has [*] for each item of a list.
	Path string
	// OnlyIf, when set, is a field that must be true for the operator to read the Secret.
	OnlyIf string
	// Reported, when set, is the field of the operator's status that has the Secret's resourceVersion, or a map of them by name.
	Reported string
}

// CNPGClusterSecrets lists the fields of a Cluster. Those that are reported are under status.secretsResourceVersion.
var CNPGClusterSecrets = []SecretField{
	{Path: "spec.certificates.serverTLSSecret", Reported: "serverSecretVersion"},
	{Path: "spec.certificates.serverCASecret", Reported: "serverCaSecretVersion"},
	{Path: "spec.certificates.replicationTLSSecret", Reported: "replicationSecretVersion"},
	{Path: "spec.certificates.clientCASecret", Reported: "clientCaSecretVersion"},
	{Path: "spec.superuserSecret.name", OnlyIf: "spec.enableSuperuserAccess", Reported: "superuserSecretVersion"},
	{Path: "spec.bootstrap.initdb.secret.name", Reported: "applicationSecretVersion"},
	{Path: "spec.bootstrap.recovery.secret.name", Reported: "applicationSecretVersion"},
	{Path: "spec.bootstrap.pg_basebackup.secret.name", Reported: "applicationSecretVersion"},
	{Path: "spec.managed.roles[*].passwordSecret.name", Reported: "managedRoleSecretVersion"},
	{Path: "spec.externalClusters[*].password.name", Reported: "externalClusterSecretVersion"},
	{Path: "spec.externalClusters[*].sslCert.name", Reported: "externalClusterSecretVersion"},
	{Path: "spec.externalClusters[*].sslKey.name", Reported: "externalClusterSecretVersion"},
	{Path: "spec.externalClusters[*].sslRootCert.name", Reported: "externalClusterSecretVersion"},
	{Path: "spec.backup.barmanObjectStore.endpointCA.name", Reported: "barmanEndpointCA"},
	{Path: "spec.imagePullSecrets[*].name"},
}

// CNPGPoolerSecrets lists the fields of a Pooler.
var CNPGPoolerSecrets = []SecretField{
	{Path: "spec.pgbouncer.authQuerySecret.name"},
	{Path: "spec.pgbouncer.serverTLSSecret.name"},
	{Path: "spec.pgbouncer.serverCASecret.name"},
	{Path: "spec.pgbouncer.clientTLSSecret.name"},
	{Path: "spec.pgbouncer.clientCASecret.name"},
}

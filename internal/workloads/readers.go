package workloads

import "github.com/credmint/credmint/pkg/manifests"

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
	ReadsOnce []string
	// StubEntry is the only entry of a placeholder that it creates while it waits for the Secret, and StubSymptom what it then does.
	StubEntry, StubSymptom string
	// ExtraEntrySymptom is what it does if the Secret has an entry that credmint did not write.
	ExtraEntrySymptom string
}

// readers is where a further habit of an operator or an OpenShift component goes.
// OpenShift's other components notice a new key by themselves.
var readers = []Reader{
	{
		reads:     named("openshift-cluster-csi-drivers", "ibm-cloud-credentials"),
		ReadsOnce: []string{"deployment/ibm-vpc-block-csi-controller", "daemonset/ibm-vpc-block-csi-node"},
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
func ReadersOf(secret Delivered) (found []Reader) {
	for _, reader := range readers {
		if reader.reads(secret) {
			found = append(found, reader)
		}
	}
	return found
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

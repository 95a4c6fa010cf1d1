package mint

import (
	"cmp"
	"io"
	"path/filepath"
	"time"

	"github.com/credmint/credmint/internal/delivery"
	"github.com/credmint/credmint/internal/disk"
	"github.com/credmint/credmint/internal/pki/acme"
	"github.com/credmint/credmint/internal/pki/vault"
	"github.com/credmint/credmint/internal/problem/words"
	"github.com/credmint/credmint/pkg/cluster"
	"github.com/credmint/credmint/pkg/ibmcloud"
	"github.com/credmint/credmint/pkg/manifests"
	"github.com/credmint/credmint/pkg/state"
)

// Options are what the commands share. Each is optional.
type Options struct {
	// OutputDir defaults to ".", unless the install has another. StateDir defaults to credmint-state in it.
	// StateDir may be s3://BUCKET/NAME instead, on the server that S3 names.
	OutputDir, StateDir string
	Name                string
	Sandbox             bool
	// KeepSandboxKeysOut withholds the other meaning of Sandbox, which is consent to put the simulator's keys in a cluster.
	KeepSandboxKeysOut bool
	// DryRun returns the plan as a report, and changes nothing.
	DryRun bool
	Keys   state.Keys
	// IAM is used only when there is cloud work. Its login may be empty until then.
	IAM ibmcloud.Config
	// InstallConfig is for the commands that take no Input. It is read for the endpoints that IAM.Endpoints leaves empty.
	InstallConfig string
	// PublicEndpoints lets a run that names no endpoint use IBM Cloud's public ones.
	PublicEndpoints bool
	// KeyMaxAge is when an API key is due. It is remembered, and 90 days at first.
	KeyMaxAge time.Duration
	// S3 is used only for a state in a bucket. LockTimeout is how long a run waits for another's lease there, by default two minutes.
	S3          S3
	LockTimeout time.Duration
	// Passphrases are tried on an encrypted CA key.
	Passphrases []string
	// Vault is used only when a certificate of a vault Issuer is to be signed.
	Vault Vault
	// ACME is used only for the certificates of acme Issuers.
	ACME ACME

	// Cluster comes from cluster.Connect or cluster.ForConfig.
	Cluster *cluster.Client
	// Force overwrites others' objects in the cluster. Restart restarts the pods that have a Secret's earlier entries.
	Force, Restart bool
	// KeepPods restarts none. Without it, RevokeCredentials and RefreshKeys do, and any delivery finishes the restarts of an earlier one.
	KeepPods bool
	// AddCluster delivers to a cluster that holds nothing of the install, although the install is, or may be, in another.
	AddCluster bool
	// NoCloud has Verify check all but IAM.
	NoCloud bool
	// RestartTimeout is how long Restart waits for each pod. The default is five minutes.
	RestartTimeout time.Duration
	// Only limits Apply and Retire to these credentials.
	Only []manifests.Ref

	// AssumeDelivered takes the user's word that every cluster has the last step's Secrets.
	AssumeDelivered bool
	// IgnoreConsumers lets Retire and a switch go on although a pod has an old value, or something uses what is pruned.
	IgnoreConsumers bool
	// Inherited has Retire also revoke the keys of ccoctl's that adopted service IDs came with.
	Inherited bool
	// ForgetClusters holds the IDs of clusters that are gone, from which Retire and a switch need no proof. Destroy needs them all.
	ForgetClusters []string

	// Stream, when set, gets the manifests in place of the manifests folder.
	Stream io.Writer
	// SealCert, the file of a sealed-secrets controller's certificate, or SOPS has the Secrets encrypted, and written to sealed/.
	// From then on a run that changes a Secret needs one of the two. A false SOPS goes back to clear files.
	SealCert string
	SOPS     *bool
	// Confirm is shown the plan of Retire, RevokeCredentials or Destroy, as a dry run would report it. An error stops the command.
	Confirm func(*Report) error
	// Progress may be called from several goroutines.
	Progress func(what string, done, total int64)
	// Log is told which cluster the run has reached, before it changes anything, of each pod that it evicts, and of each pod or DNS record that it waits for.
	Log func(line string)
	// Warn is told of a warning that should be seen before the run changes anything. The report has it too.
	Warn func(manifests.Problem)
	Now  func() time.Time
	// BeforeDiskStep is called ahead of each "write", "rename" and "remove" of a file, from several goroutines.
	// An error fails that step, so a test can stop a run at any point.
	BeforeDiskStep func(step, path string) error
}

// Vault says how to reach HashiCorp Vault: its Address, Token, CACert and Namespace. None of it is stored.
type Vault = vault.Config

// ACME names the Server whose acme Issuers are served, and may name a DNSCommand and a DNSResolver. Naming a server agrees to its terms.
type ACME = acme.Config

// withFolders fills in the default folders.
func (o Options) withFolders() Options {
	o.OutputDir = cmp.Or(o.OutputDir, ".")
	o.StateDir = cmp.Or(o.StateDir, filepath.Join(o.OutputDir, defaultStateFolder))
	return o
}

func (o Options) now() time.Time {
	now := time.Now
	if o.Now != nil {
		now = o.Now
	}
	return now().UTC().Truncate(time.Second)
}

func (o Options) disk() disk.Disk { return disk.Disk{Before: o.BeforeDiskStep} }

// restart takes what the command does unless it is told otherwise.
func (o Options) restart(byDefault delivery.Restart) delivery.Restart {
	switch {
	case o.Restart:
		return delivery.RestartAll
	case o.KeepPods:
		return delivery.RestartNone
	}
	return byDefault
}

func (o Options) deliveryOptions() delivery.Options {
	return delivery.Options{
		Force: o.Force, AddCluster: o.AddCluster, Restart: o.restart(delivery.RestartPending), RestartTimeout: o.RestartTimeout, Log: o.log, OutputDir: o.OutputDir,
		AllowSandboxKeys: o.Sandbox && !o.KeepSandboxKeysOut,
	}
}

func (o Options) log(line string) {
	if o.Log != nil {
		o.Log(line)
	}
}

// Input says where the requests are, and which are wanted. What shapes the
// output is remembered, so a nil or empty field means "as last time".
type Input struct {
	// Paths are files and folders; "-" is Stdin.
	Paths   []string
	Stdin   io.Reader
	Release string

	InstallConfig string
	RegistryAuth  string

	Platform, FeatureSet, ResourceGroup   string
	NetworkResourceGroup                  string
	Namespace, ClusterResourceNamespace   string
	IncludeCAKeys, CreateNamespaces, RBAC *bool

	// GitOps makes the output folder a kustomize Component, and that the only way to a cluster. It needs sealing.
	GitOps *bool
	// AccountWide grants on the whole account. A new install needs it, or a resource group.
	AccountWide bool

	// Adopt takes over service IDs that this state does not know and, with a cluster, the keys, certificates and generated values there.
	Adopt bool
	// PassthroughKey, when set, goes in every IBM Secret, and IAM is not called.
	PassthroughKey string
	// CloudOnly reads nothing but CredentialsRequests, and leaves all else as it is.
	CloudOnly bool
}

func (in Input) isGiven() bool { return len(in.Paths) > 0 || in.Release != "" }

// Rotation says what to renew. The zero value is what is due. Within and All
// may be combined with each other, but not with Only or CA.
type Rotation struct {
	Within time.Duration
	All    bool
	Only   []manifests.Ref
	// CA is rolled to a new key: trusted first, and signing after Switch.
	CA     *manifests.Ref
	Switch bool
	// Withdraw, with All or Only, renews nothing: it drops those certificates' CSRs, unless they are needed.
	Withdraw bool
}

func (r Rotation) line() commandLine {
	line := commandLine{"rotate"}.with("--all", r.All).with("--within "+words.Flag(r.Within), r.Within > 0).withEach("--only", r.Only)
	if r.CA != nil {
		line = line.with("--ca "+r.CA.String(), true)
	}
	return line.with("--switch", r.Switch).with("--withdraw", r.Withdraw)
}

// withEndpointsOf is for the commands whose input is optional. Without any, nothing else reads its install-config.
func (o Options) withEndpointsOf(in Input) Options {
	if !in.isGiven() {
		o.InstallConfig = cmp.Or(in.InstallConfig, o.InstallConfig)
	}
	return o
}

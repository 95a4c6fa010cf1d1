package mint

import (
	"io"
	"time"

	"github.com/credmint/credmint/internal/delivery"
	"github.com/credmint/credmint/pkg/cluster"
	"github.com/credmint/credmint/pkg/ibmcloud"
	"github.com/credmint/credmint/pkg/manifests"
	"github.com/credmint/credmint/pkg/state"
)

// Options are what the commands share. Each is optional.
type Options struct {
	// OutputDir defaults to ".", and StateDir to credmint-state in it.
	OutputDir, StateDir string
	Name                string
	Sandbox             bool
	// DryRun returns the plan as a report, and changes nothing.
	DryRun bool
	Keys   state.Keys
	// IAM is used only when there is cloud work. Its APIKey may be empty until then.
	IAM ibmcloud.Config
	// KeyMaxAge is when an API key is due. It is remembered, and 90 days at first.
	KeyMaxAge time.Duration
	// Passphrases are tried on an encrypted CA key.
	Passphrases []string

	// Cluster comes from cluster.Connect or cluster.ForConfig.
	Cluster *cluster.Client
	// Force overwrites others' objects in the cluster; Restart rolls the workloads that use a changed Secret.
	Force, Restart bool
	// AssumeDelivered takes the user's word that the cluster has the last step's Secrets.
	AssumeDelivered bool

	// Stream, when set, gets the manifests in place of the manifests folder.
	Stream io.Writer
	// Confirm is shown the plan of Retire or Destroy, as a dry run would report it. An error stops the command.
	Confirm func(*Report) error
	// Progress may be called from several goroutines.
	Progress func(what string, done, total int64)
	Now      func() time.Time
	// BeforeDiskStep is called ahead of each "write", "rename" and "remove" of a file, from several goroutines.
	// An error fails that step, so a test can stop a run at any point.
	BeforeDiskStep func(step, path string) error
}

func (o Options) deliveryOptions() delivery.Options {
	return delivery.Options{Force: o.Force, Restart: o.Restart, AllowSandboxKeys: o.Sandbox}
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
	Namespace, ClusterResourceNamespace   string
	IncludeCAKeys, CreateNamespaces, RBAC *bool

	// Adopt takes over service IDs that this state does not know.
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
}

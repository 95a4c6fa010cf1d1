package mint

import (
	"time"

	"github.com/credmint/credmint/internal/assess"
	"github.com/credmint/credmint/internal/install/change"
	"github.com/credmint/credmint/internal/problem"
	"github.com/credmint/credmint/internal/problem/advice"
	"github.com/credmint/credmint/pkg/manifests"
)

// Report is what a command did or would do. It holds no secret, and is what
// --json prints; docs/reference/json.md describes it.
type Report struct {
	Version int       `json:"version"`
	Time    time.Time `json:"time,omitzero"`
	DryRun  bool      `json:"dryRun"`
	Install Summary   `json:"install"`
	// Target is the cluster that the run reached. KnownClusters lists those that the state remembered before the run.
	Target        *Cluster  `json:"target,omitempty"`
	KnownClusters []Cluster `json:"knownClusters"`
	// Changes means that something changed, or would. Attention is exit code 3.
	Changes   bool `json:"changes"`
	Attention bool `json:"attention"`
	// Conditions is all that keeps the install from being settled. Attention and Next follow from it.
	Conditions []Condition `json:"conditions"`

	Credentials []*Step `json:"credentials"`
	Objects     []*Step `json:"objects"`
	Cluster     []*Step `json:"cluster"`
	// PendingPrune is set by Status, and lists what is no longer requested.
	PendingPrune []*Step `json:"pendingPrune"`
	// Files lists those that were written or removed, or would be, within the output folder.
	Files       []string            `json:"files"`
	Restarts    []string            `json:"restarts"`
	AdminAccess []Permission        `json:"adminAccess"`
	Skipped     []Skipped           `json:"skipped"`
	Warnings    []manifests.Problem `json:"warnings"`
	Findings    []manifests.Problem `json:"findings"`
	// Notes is always empty.
	Notes []string `json:"notes"`
	// MissingSources lists the sources of earlier mints that this one was not given.
	MissingSources []string `json:"missingSources"`
	// History is the runs that History lists. For any other command it ends with the run's own entry, if that changed something.
	History []HistoryEntry `json:"history"`
	Next    []string       `json:"next"`
	// Installs is set by FleetStatus.
	Installs []InstallStatus `json:"installs,omitempty"`
	// RBAC is set by RBAC: roles and bindings, as a YAML stream.
	RBAC string `json:"rbac,omitempty"`
	// Advice is Next as data.
	Advice []Advice `json:"-"`
	// PartialInput means that the run's input lacks something that the install requests. A mint that advice
	// suggests must not be given that input, or it would take the rest for no longer requested.
	PartialInput bool `json:"-"`
	// ConfiguredEndpoints means that the run's install-config names IBM Cloud's endpoints, so a command that advice suggests needs it too.
	ConfiguredEndpoints bool `json:"-"`
	// SealingFlag is the flag, with any placeholder, that a suggested command needs to write a sealed install's Secrets.
	SealingFlag string `json:"-"`
}

// Condition is one thing that keeps an install from being settled. Its hint is the next step.
type Condition struct {
	// Subject is a credential's name, and Cluster a cluster's ID. Either may be empty.
	Subject string `json:"subject,omitempty"`
	Cluster string `json:"cluster,omitempty"`
	Reason  Reason `json:"reason"`
	Needs   Actor  `json:"needs"`
	manifests.Problem
}

// Reason is why an install is not settled, and Actor who can end that. docs/reference/json.md lists their values.
type (
	Reason = assess.Reason
	Actor  = assess.Actor
)

// Refusal is a failure whose Hint says what to do.
type Refusal = problem.Refusal

// Advice is a next step or a fix: a sentence that may end in commands.
type Advice = advice.Advice

// Command is a command line within advice, without the flags that say where the install, its input and its cluster are.
type Command = advice.Command

// NewReport returns an empty report whose lists print as [] in JSON.
func NewReport() *Report {
	return &Report{
		Version: 1, Credentials: []*Step{}, Objects: []*Step{}, Cluster: []*Step{}, Files: []string{}, Restarts: []string{},
		AdminAccess: []Permission{}, Skipped: []Skipped{}, Warnings: []manifests.Problem{}, Findings: []manifests.Problem{}, Next: []string{},
		KnownClusters: []Cluster{}, MissingSources: []string{}, History: []HistoryEntry{}, Notes: []string{}, Conditions: []Condition{},
		PendingPrune: []*Step{},
	}
}

// Summary says which install a report is about.
type Summary struct {
	Name           string `json:"name,omitempty"`
	ID             string `json:"id,omitempty"`
	Sandbox        bool   `json:"sandbox"`
	Account        string `json:"account,omitempty"`
	ResourceGroup  string `json:"resourceGroup,omitempty"`
	ReleaseDigest  string `json:"releaseDigest,omitempty"`
	ReleaseVersion string `json:"releaseVersion,omitempty"`
	// Unfinished means that the last run was cut short, or is still going.
	Unfinished bool `json:"unfinished,omitempty"`
}

// Cluster is one that the install is delivered to.
type Cluster struct {
	// ID is the UID of its namespace kube-system, unless no user was allowed to read that.
	ID     string `json:"id"`
	Server string `json:"server"`
}

// Action is what happens to one credential or object.
type Action = change.Action

// The actions.
const (
	Keep      = change.Keep
	Create    = change.Create
	Adopt     = change.Adopt
	Update    = change.Update
	Reissue   = change.Reissue
	Renew     = change.Renew
	Repackage = change.Repackage
	Roll      = change.Roll
	Switch    = change.Switch
	Orphan    = change.Orphan
	Revoke    = change.Revoke
	Delete    = change.Delete
	Restart   = change.Restart
	Request   = change.Request
	Wait      = change.Wait
	Accept    = change.Accept
	Skip      = change.Skip
	Failed    = change.Failed
)

// Step is one credential or object, and what it needs.
type Step struct {
	// Name is NAMESPACE/NAME, or a name alone for what has no namespace.
	Name        string       `json:"name"`
	Kind        string       `json:"kind"`
	Action      Action       `json:"action"`
	Detail      string       `json:"detail,omitempty"`
	Permissions []Permission `json:"permissions,omitempty"`
	// KeyID and Serial are those of the current API key or certificate. Revokes lists the API keys that the step deletes.
	KeyID   string `json:"keyID,omitempty"`
	Serial  string `json:"serial,omitempty"`
	Revokes []Key  `json:"revokes,omitempty"`
	// SecretChanged means that this run gave the Secret new content.
	SecretChanged bool      `json:"secretChanged,omitempty"`
	Issued        time.Time `json:"issued,omitzero"`
	// Expires is the earliest expiry in a certificate's chain.
	Expires time.Time `json:"expires,omitzero"`
	Due     time.Time `json:"due,omitzero"`
	// WaitingSince is when the CSR that waits for its reply was written.
	WaitingSince time.Time `json:"waitingSince,omitzero"`
	// RotatingSince is when the rotation that is not yet retired began.
	RotatingSince time.Time `json:"rotatingSince,omitzero"`
	// OldestKey is when the oldest live API key that credmint made was created. It may be a superseded one.
	OldestKey time.Time `json:"oldestKey,omitzero"`
	// Certificate is set by Status, for a certificate or a CA.
	Certificate *Certificate `json:"certificate,omitempty"`
	// Next is the command that continues an unfinished rotation, or renews what is due.
	Next string `json:"next,omitempty"`
	// Advice is Next as data.
	Advice *Advice `json:"-"`
}

// Certificate is a certificate as cert-manager would describe it. Its dates are zero until it is issued.
type Certificate struct {
	Name        string    `json:"name"`
	IssuerName  string    `json:"issuerName,omitempty"`
	IssuerKind  string    `json:"issuerKind,omitempty"`
	IssuerGroup string    `json:"issuerGroup,omitempty"`
	NotBefore   time.Time `json:"notBefore,omitzero"`
	NotAfter    time.Time `json:"notAfter,omitzero"`
}

// Key is an API key that is revoked.
type Key = change.Key

// Change is how a permission compares with the account.
type Change = change.Standing

// The changes.
const (
	Added       = change.Added
	Kept        = change.Kept
	Unrequested = change.Unrequested
	Removed     = change.Removed
	Foreign     = change.Foreign
	Needed      = change.Needed
)

// Permission is some roles on one target. Its String is as a person reads it.
type Permission = change.Permission

// Skipped is a request that credmint does not serve.
type Skipped struct {
	Object string `json:"object"`
	Source string `json:"source"`
	Reason string `json:"reason"`
	// OtherCloud means that it is for another cloud or platform, as most of a release's requests are.
	OtherCloud bool `json:"otherCloud,omitempty"`
}

package install

import "time"

// Run is one entry of the history. It holds nothing secret. Each has a file of its own, so
// git merges any two histories. For that reason it also holds what every checkout learns
// for itself: what was seen in a cluster, and where the requests came from.
type Run struct {
	// ID is random. It is the revision of each Secret that the run changed.
	ID   string    `json:"id"`
	Time time.Time `json:"time"`
	// Generation is zero for a run that changed no record.
	Generation int    `json:"generation,omitempty"`
	Command    string `json:"command"`
	User       string `json:"user,omitempty"`
	Identity   string `json:"identity,omitempty"`
	// Unfinished means that the run is going on, or was killed. Its events then list the keys that it set out to revoke.
	Unfinished bool `json:"unfinished,omitempty"`
	// OnlyLooked means that the run changed nothing, and has only something to say of a cluster.
	OnlyLooked bool `json:"onlyLooked,omitempty"`
	// AnswersLeak means that nothing may go on using what the run replaced.
	AnswersLeak bool `json:"answersLeak,omitempty"`

	Events  []Event       `json:"events,omitempty"`
	Cluster *ClusterState `json:"visit,omitempty"`
	// Forgot lists the IDs of the clusters that the user declared gone.
	Forgot []string `json:"forgot,omitempty"`
	// Origins holds those that are new, by the name of what was requested.
	Origins map[string]Source `json:"origins,omitempty"`
	// MissingSources is set by a mint, and lists the sources of earlier ones that it was not given.
	MissingSources *[]string `json:"missingSources,omitempty"`
	// Output is the folder that the run wrote Secrets to, relative to the state folder, or absolute for a bucket. It is only ever compared.
	Output string `json:"output,omitempty"`
	// Written lists a digest of each certificate's Secret file that the run wrote, which spares later runs rendering it to compare.
	Written []string `json:"written,omitempty"`
}

// Event is what one run did to one credential.
type Event struct {
	Credential ID `json:"secret"`
	// Replaced is the revision that the run replaced or deleted. It is empty for content from format 1, and nil if there was none.
	Replaced  *string `json:"replaced,omitempty"`
	ServiceID string  `json:"serviceID,omitempty"`
	Effects
}

// Effects is the part of an event that reports show. Serial numbers are hexadecimal.
type Effects struct {
	Actions     []string `json:"actions,omitempty"`
	KeysMade    []string `json:"keysMade,omitempty"`
	KeysRevoked []string `json:"keysRevoked,omitempty"`
	SerialsMade []string `json:"serialsMade,omitempty"`
	// SerialsReplaced stay valid until they expire. SerialsRevoked are CAs that no Secret trusts any more.
	SerialsReplaced []string `json:"serialsReplaced,omitempty"`
	SerialsRevoked  []string `json:"serialsRevoked,omitempty"`
}

// Source is where a request came from.
type Source struct {
	// Path is a path as it was given, or names a release image or a stream. It is only ever compared and shown, and never read.
	Path string `json:"source"`
	// Object is the kind and name of the object that made the request.
	Object string `json:"object,omitempty"`
}

// ClusterState is what a run saw in a cluster.
type ClusterState struct {
	ID string `json:"id"`
	// Formerly is the ID under which an earlier run, which could not read the real one, recorded this cluster.
	Formerly string `json:"formerly,omitempty"`
	// Server is only compared and shown. It never says where a secret is sent.
	Server string `json:"server"`
	// NeverHadOld lists the credentials that had a value to retire or prune when the run found the install's first cluster empty.
	NeverHadOld []ID `json:"neverHeld,omitempty"`
	// Seen holds the observations that differ from the last ones, by the object's kind and name.
	Seen map[string]Observation `json:"seen,omitempty"`
}

// Observation is how one object stood in a cluster. The zero value means that the cluster had none of this install's.
type Observation struct {
	UID string `json:"uid,omitempty"`
	// Holds is the generation and revision of the record whose entries the Secret had. It is empty if the state never had those.
	Holds string `json:"holds,omitempty"`
	// Since is when those entries arrived, by the cluster's clock.
	Since time.Time `json:"since,omitzero"`
	Pods  PodCheck  `json:"pods,omitempty"`
	// Oldest is the earliest version that a pod may still have had. It is empty if that is unknown, or if no pod was behind.
	Oldest string `json:"oldest,omitempty"`
	// Settled is when the last pod got those entries, or will have reloaded them.
	Settled time.Time `json:"settled,omitzero"`
	// Unselected means that its namespace no longer matched its selector.
	Unselected bool `json:"unselected,omitempty"`
}

// Unused is the observation of a Secret that a cluster is not meant to have, and that none of its pods reads.
var Unused = Observation{Pods: PodsCurrent}

// Floor is the earliest version that the Secret or a pod may have had, or "" if that is unknown.
func (o Observation) Floor() string {
	if o.Pods == PodsCurrent {
		return o.Holds
	}
	return o.Oldest
}

// PodCheck says whether any pod still had a Secret's earlier entries. It is empty if nobody looked.
type PodCheck string

// The results of a look at the pods.
const (
	PodsCurrent   PodCheck = "current"
	PodsReloading PodCheck = "reloading"
	PodsOld       PodCheck = "old"
	PodsHidden    PodCheck = "hidden"
)

// IsMint reports whether the run is a mint, the one command that sees every request. A mint that changed nothing is not saved as one.
func (r *Run) IsMint() bool { return r.MissingSources != nil }

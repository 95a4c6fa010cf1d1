package state

import (
	"cmp"
	"errors"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/credmint/credmint/internal/disk"
	"github.com/credmint/credmint/pkg/manifests"
)

// Run is one entry of the history. It holds nothing secret. Each has a file of its own, so
// git merges any two histories. For that reason it also holds what every checkout learns
// for itself: what was seen in a cluster, and where the requests came from.
//
// Deprecated: It is for credmint's own use. Use mint.History.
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

	Events []Event `json:"events,omitempty"`
	Visit  *Visit  `json:"visit,omitempty"`
	// Forgot lists the IDs of the clusters that the user declared gone.
	Forgot []string `json:"forgot,omitempty"`
	// Origins holds those that are new, by the name of what was requested.
	Origins map[string]Origin `json:"origins,omitempty"`
	// MissingSources is set by a mint, and lists the sources of earlier ones that it was not given.
	MissingSources *[]string `json:"missingSources,omitempty"`
	// Output is the folder that the run wrote Secrets to, relative to the state folder. It is only ever compared.
	Output string `json:"output,omitempty"`
	// Written lists a digest of each certificate's Secret file that the run wrote, which spares later runs rendering it to compare.
	Written []string `json:"written,omitempty"`
	// Warned lists a digest of each warning that the run gave.
	Warned []string `json:"warned,omitempty"`

	file string
}

// Event is what one run did to one credential.
//
// Deprecated: It is for credmint's own use. Use mint.History.
type Event struct {
	Secret  manifests.Ref `json:"secret"`
	Actions []string      `json:"actions,omitempty"`
	// Replaced is the revision that the run replaced or deleted. It is empty for content from format 1, and nil if there was none.
	Replaced    *string  `json:"replaced,omitempty"`
	ServiceID   string   `json:"serviceID,omitempty"`
	KeysMade    []string `json:"keysMade,omitempty"`
	KeysRevoked []string `json:"keysRevoked,omitempty"`
	SerialsMade []string `json:"serialsMade,omitempty"`
	// SerialsReplaced stay valid until they expire. SerialsRevoked are CAs that no Secret trusts any more.
	SerialsReplaced []string `json:"serialsReplaced,omitempty"`
	SerialsRevoked  []string `json:"serialsRevoked,omitempty"`
}

// Origin is where a request came from.
//
// Deprecated: It is for credmint's own use. Use mint.History.
type Origin struct {
	// Source is a path as it was given, or names a release image or a stream. It is only ever compared and shown, and never read.
	Source string `json:"source"`
	// Object is the kind and name of the object that made the request.
	Object string `json:"object,omitempty"`
}

// Visit is what a run saw in a cluster.
//
// Deprecated: It is for credmint's own use. Use mint.History.
type Visit struct {
	ID string `json:"id"`
	// Formerly is the ID under which an earlier run, which could not read the real one, recorded this cluster.
	Formerly string `json:"formerly,omitempty"`
	// Server is only compared and shown. It never says where a secret is sent.
	Server string `json:"server"`
	// NeverHeld lists the credentials that had a value to retire or prune when the run found the install's first cluster empty.
	NeverHeld []manifests.Ref `json:"neverHeld,omitempty"`
	// Unproven means that this very run replaced or dropped one of them, so it expected to find that there.
	Unproven bool `json:"unproven,omitempty"`
	// Seen holds the sightings that differ from the last ones, by the object's kind and name.
	Seen map[string]Sighting `json:"seen,omitempty"`
}

// Sighting is how one object stood in a cluster. The zero value means that the cluster had none of this install's.
//
// Deprecated: It is for credmint's own use. Use mint.History.
type Sighting struct {
	UID string `json:"uid,omitempty"`
	// Holds is the generation and revision of the record whose entries the Secret had. It is empty if it had others.
	Holds string `json:"holds,omitempty"`
	// Since is when those entries arrived, by the cluster's clock.
	Since time.Time `json:"since,omitzero"`
	Pods  PodCheck  `json:"pods,omitempty"`
}

// PodCheck says whether any pod still had a Secret's earlier entries. It is empty if nobody looked.
//
// Deprecated: It is for credmint's own use. Use mint.History.
type PodCheck string

// The results of a look at the pods.
const (
	PodsCurrent PodCheck = "current"
	PodsOld     PodCheck = "old"
	PodsHidden  PodCheck = "hidden"
)

const runTimeLayout = "20060102T150405Z"

func (l *loader) loadHistory() error {
	names, err := l.fileNames(historyFolder)
	for _, name := range names {
		f, sum, readErr := readFile(l.path(name))
		if readErr == nil && (f.Run == nil || f.Run.ID == "") {
			readErr = errors.New(l.path(name) + " is no entry of the history; move it out of the state folder")
		}
		if err = errors.Join(err, readErr); readErr == nil {
			f.Run.file, l.stored[name] = name, stored{sum: sum}
			l.History = append(l.History, f.Run)
		}
	}
	return err
}

// recoverGeneration finds the install's generation, which install.json need not have.
func (l *loader) recoverGeneration() {
	l.savedGeneration = l.Install.Generation
	l.Install.Generation = max(l.Install.Generation, runs(l.History).lastGeneration())
	for _, record := range l.Records {
		if record.Revision != "" { // Someone may have deleted its run's entry.
			l.Install.Generation = max(l.Install.Generation, record.Generation)
		}
	}
}

// runs is a history, oldest first.
type runs []*Run

// lastGeneration is the highest among them.
func (h runs) lastGeneration() (last int) {
	for _, run := range h {
		last = max(last, run.Generation)
	}
	return last
}

// SaveRun adds an entry to the history, or saves it again, durably. It needs no lock, unless it has to raise the format.
func (s *Store) SaveRun(run *Run) error {
	if s.dir == "" {
		return nil
	}
	if err := s.lockToRaiseFormat(); err != nil {
		return err
	}
	if err := errors.Join(s.makeFolder(historyFolder), s.makeFolder(scratchFolder)); err != nil {
		return err
	}
	run.file = cmp.Or(run.file, runs(s.History).nextFile(run))
	wrote, err := s.save(run.file, file{Run: run}, stored{})
	if !wrote {
		return err
	}
	if !slices.Contains(s.History, run) {
		s.History = append(slices.Clip(s.History), run)
	}
	return errors.Join(disk.Sync(s.path(historyFolder)), s.syncFolder())
}

// nextFile sorts after every other entry's, even if the clock has gone back.
func (h runs) nextFile(run *Run) string {
	at := run.Time.UTC()
	if len(h) > 0 {
		stamp, _, _ := strings.Cut(filepath.Base(h[len(h)-1].file), "-")
		if last, err := time.Parse(runTimeLayout, stamp); err == nil && !at.After(last) {
			at = last.Add(time.Second)
		}
	}
	return filepath.Join(historyFolder, at.Format(runTimeLayout)+"-"+run.ID+jsonExtension)
}

package store

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"slices"

	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/internal/install/store/s3"
	"github.com/credmint/credmint/internal/lists"
	"github.com/credmint/credmint/internal/parallel"
	"github.com/credmint/credmint/internal/problem"
	"github.com/credmint/credmint/pkg/manifests"
)

// moveMark, in install.json, makes a place refuse every run. The places that it names are only ever shown and compared.
type moveMark struct {
	// To is set in the old place, for good. From is set in the new one, until the old one is marked.
	To   string `json:"to,omitempty"`
	From string `json:"from,omitempty"`
	// Digest stands for the files that were copied.
	Digest string `json:"digest"`
}

func (m *moveMark) refusal() error {
	if m.To != "" {
		return problem.Usage("this state has moved to "+m.To, "if you trust that place, name it with --state-dir, or with state-dir in the config file")
	}
	return problem.Usage("the move of this state from "+m.From+" was cut short", "run the same move-state command again")
}

// Move takes a state to another place. At no point can runs use both places, and it is safe to kill and to repeat.
type Move struct {
	// Install is the one that moves.
	Install install.Install

	from, to end
	// mark is the one that the old place has, or is to get.
	mark moveMark
}

// end is one of the two places of a move.
type end struct {
	*Store
	name string
	// head is its install.json. It is zero if there is none.
	head file
}

func openEnd(ctx context.Context, where string, options Options) (e end, err error) {
	at, err := openPlace(ctx, where, options)
	if err != nil {
		return e, err
	}
	e = end{Store: newStore(at, Keys{}), name: where}
	if local, isFolder := at.(*folder); isFolder {
		e.name = manifests.RealPath(where)
		local.encrypts = true
		local.shareWithGroup()
	}
	// As in load, a newer release's state is not even locked.
	if e.head, _, err = e.readInstall(); err == nil && options.Lock {
		if err = e.lock(); err == nil {
			e.head, _, err = e.readInstall()
		}
	}
	if errors.Is(err, fs.ErrNotExist) {
		err = e.checkHasNoRecords()
	}
	return e, err
}

// PlanMove opens both places, and changes neither. It needs no age key, since the files are copied as they are.
func PlanMove(ctx context.Context, from, to string, options Options) (_ *Move, err error) {
	if from == to || !s3.IsURL(from) && !s3.IsURL(to) {
		return nil, problem.Usage("move-state needs two places, of which one at least is a bucket", "name it as s3://BUCKET/NAME; mv moves a folder")
	}
	m := &Move{}
	if m.from, err = openEnd(ctx, from, options); err == nil && m.from.head.Install == nil {
		err = problem.Usage("there is no state in "+from, "give the install's --output-dir or --state-dir")
	}
	if err == nil {
		m.to, err = openEnd(ctx, to, options)
	}
	if err == nil {
		err = m.plan()
	}
	if err != nil {
		m.Close()
		return nil, err
	}
	m.Install = *m.from.head.Install
	return m, nil
}

func (m *Move) plan() error {
	switch mark := m.from.head.Move; {
	case mark == nil:
		return cmp.Or(m.checkSource(), m.checkDestination())
	case mark.To == "":
		return mark.refusal()
	default:
		m.mark = *mark
	}
	if m.isCopied() || m.mark.To == m.to.name && m.to.holds(m.from.head.Install.ID) && m.to.head.Move == nil {
		return nil
	}
	return problem.Usage(fmt.Sprintf("this state has moved to %s already, and %s does not hold it", m.mark.To, m.to.name),
		"check the destination and --s3-endpoint; to move it on, give the place where it is now as --state-dir")
}

func (e end) holds(installID string) bool {
	return e.head.Install != nil && e.head.Install.ID == installID
}

// isCopied reports whether the new place has the files that the old one's mark stands for, and is not open yet.
func (m *Move) isCopied() bool {
	arrived := m.to.head.Move
	return arrived != nil && arrived.From != "" && arrived.Digest == m.mark.Digest
}

// checkSource reads the whole state, so that no damage and no clear key is moved.
func (m *Move) checkSource() (err error) {
	if _, err := m.from.load(Options{Access: Peek}); err != nil {
		return err
	}
	if !m.from.isAllEncrypted() {
		return errUnencrypted
	}
	if m.from.migrated != nil {
		m.from.head, _, err = decodeFile(m.from.migrated)
	}
	return err
}

var errUnencrypted = problem.Usage("the state in a bucket must be encrypted, and this one holds keys in clear",
	"first encrypt it with rekey, giving --age-recipient for everyone who must open it")

// checkDestination admits a place with no state, or with what an earlier move of this install has left.
func (m *Move) checkDestination() error {
	if m.to.head.Install == nil {
		if name := m.to.place.foreignEntry(); name != "" {
			return problem.Usage(fmt.Sprintf("the folder %s holds %s, and the state needs a folder of its own", m.to.name, name), "name a new or empty folder")
		}
		return nil
	}
	mark := m.to.head.Move
	isLeftOver := mark != nil && (mark.To != "" || mark.From == m.from.name)
	if !isLeftOver || !m.to.holds(m.from.head.Install.ID) {
		return problem.Usage(m.to.name+" holds a state already, which move-state never overwrites", "name a place that is not in use")
	}
	return nil
}

// IsDone reports whether an earlier run has left nothing to do.
func (m *Move) IsDone() bool {
	left, err := m.from.contents()
	return m.from.head.Move != nil && m.to.head.Move == nil && err == nil && len(left) == 0
}

// Apply copies the files, closes the old place, opens the new one, and then empties the old one.
func (m *Move) Apply(ctx context.Context) error {
	if m.from.head.Move == nil {
		if err := m.copy(ctx); err != nil {
			return err
		}
		if err := cmp.Or(m.from.place.prepare(), m.to.Confirm()); err != nil {
			return err
		}
		if err := m.from.setHead(m.from.head.Install, &m.mark); err != nil {
			return err
		}
	}
	if m.to.head.Move != nil {
		if err := m.to.setHead(m.to.head.Install, nil); err != nil {
			return err
		}
	}
	return m.from.empty()
}

func (m *Move) copy(ctx context.Context) error {
	names, err := m.from.contents()
	if err = cmp.Or(err, m.from.Confirm()); err != nil {
		return err
	}
	files, digest := map[string][]byte{}, sha256.New()
	for _, name := range append(names, installFile) {
		if files[name], err = m.from.place.read(name); err != nil {
			return err
		}
		fmt.Fprintf(digest, "%s %x\n", name, sha256.Sum256(files[name]))
	}
	m.mark = moveMark{To: m.to.name, Digest: fmt.Sprintf("%x", digest.Sum(nil))}

	if err := m.to.place.prepare(); err != nil {
		return err
	}
	// The mark goes first, so that no run takes half a copy for a state.
	if err := m.to.setHead(m.from.head.Install, &moveMark{From: m.from.name, Digest: m.mark.Digest}); err != nil {
		return err
	}
	if err := m.to.empty(); err != nil {
		return err
	}
	if err := parallel.UntilError(ctx, names, func(name string) error { return m.to.place.write(name, files[name]) }); err != nil {
		return err
	}
	return cmp.Or(m.to.place.noteEncrypted(), m.to.syncAll())
}

// contents names the state's files, but for install.json.
func (e end) contents() ([]string, error) {
	names, err := e.fileNames(recordsFolder, archiveFolder, historyFolder)
	top, listErr := e.place.list(".")
	return append(names, lists.Filter(top, func(name string) bool { return slices.Contains([]string{catalogFile, sandboxFile}, name) })...), cmp.Or(err, listErr)
}

func (e *end) setHead(info *install.Install, mark *moveMark) error {
	e.head = file{Install: info, Move: mark}
	data, _, err := e.head.encode()
	if err == nil {
		err = e.place.write(installFile, data)
	}
	if err != nil {
		return err
	}
	return e.place.sync(".")
}

// empty leaves only install.json, and what is not credmint's.
func (e end) empty() error {
	names, err := e.contents()
	for _, name := range names {
		if err == nil {
			err = e.place.remove(name)
		}
	}
	return cmp.Or(err, e.syncAll())
}

func (e end) syncAll() error { return e.place.sync(recordsFolder, archiveFolder, historyFolder, ".") }

// Close releases both places.
func (m *Move) Close() {
	for _, e := range []end{m.to, m.from} {
		if e.Store != nil {
			e.Close()
		}
	}
}

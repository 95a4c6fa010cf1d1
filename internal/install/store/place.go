package store

import (
	"errors"
	"io/fs"
)

// place is where a state's files are kept. Names are relative to it.
type place interface {
	// path names a file in a message.
	path(name string) string
	read(name string) ([]byte, error)
	// list returns the names in a folder, sorted. A missing folder has none.
	list(folder string) ([]string, error)
	// write replaces a file whole. After sync, that survives a power cut. In a folder it survives a kill at once.
	write(name string, data []byte) error
	rename(from, to string) error
	remove(name string) error
	sync(folders ...string) error
	// lock returns errLocked if another run holds the state.
	lock() error
	unlock()
	// confirm makes sure that the run still holds the state, before it changes anything elsewhere.
	confirm() error
	// prepare takes the lock, makes the place ready for writing, and clears what a killed run left.
	prepare() error
	// foreignEntry names something that credmint did not put there, or returns "".
	foreignEntry() string
	// noteEncrypted is called once no key is left in clear.
	noteEncrypted() error
	// destroy removes these files and then the place itself, unless others keep files there.
	destroy(names []string) error
}

// errLocked means that another run holds the state.
var errLocked = errors.New("another credmint is running on this state; wait for it to end and run again")

// nowhere is the place of a run that keeps no state.
type nowhere struct{}

func (nowhere) path(name string) string       { return name }
func (nowhere) read(string) ([]byte, error)   { return nil, fs.ErrNotExist }
func (nowhere) list(string) ([]string, error) { return nil, nil }
func (nowhere) write(string, []byte) error    { return nil }
func (nowhere) rename(string, string) error   { return nil }
func (nowhere) remove(string) error           { return nil }
func (nowhere) sync(...string) error          { return nil }
func (nowhere) lock() error                   { return nil }
func (nowhere) unlock()                       {}
func (nowhere) confirm() error                { return nil }
func (nowhere) prepare() error                { return nil }
func (nowhere) foreignEntry() string          { return "" }
func (nowhere) noteEncrypted() error          { return nil }
func (nowhere) destroy([]string) error        { return nil }

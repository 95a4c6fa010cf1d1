package state

import (
	"io/fs"
	"os"
	"syscall"

	"github.com/credmint/credmint/internal/disk"
)

// sharing is what the state folder's group may do. The zero value keeps the state to its owner.
type sharing struct {
	permissions fs.FileMode
	group       int
}

// sharingOf follows the folder's own group permissions. Clear state is never shared.
func sharingOf(dir string, encrypted bool) sharing {
	info, err := os.Stat(dir)
	if err != nil || !encrypted {
		return sharing{}
	}
	return sharing{info.Mode() & (0o070 | fs.ModeSetgid), int(info.Sys().(*syscall.Stat_t).Gid)}
}

func (h sharing) fileMode() fs.FileMode { return 0o600 | h.permissions&0o060 }

// grant gives a file or folder the group and its permissions, whatever the umask. It fails for another admin's, which has them already.
func (h sharing) grant(path string, mode fs.FileMode) {
	if h.permissions != 0 && !disk.IsLink(path) {
		_ = os.Chown(path, -1, h.group)
		_ = os.Chmod(path, mode)
	}
}

// makeFolder sets the setgid bit of a shared folder, so that the files made in it get its group.
func (s *Store) makeFolder(name string) error {
	err := os.MkdirAll(s.path(name), 0o700)
	s.shared.grant(s.path(name), 0o700|s.shared.permissions|fs.ModeSetgid)
	return err
}

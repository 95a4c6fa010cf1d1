package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"slices"
	"sync"
	"time"

	"github.com/credmint/credmint/internal/install/store/s3"
	"github.com/credmint/credmint/internal/problem"
)

// bucket is a state in one object. Its files are in memory, and sync stores them all at once.
// So for a bucket, a kill is what a power cut is for a folder.
type bucket struct {
	url     string
	options Options
	// ctx outlasts the run's, so that an interrupted run still saves, and gives up its lease.
	ctx context.Context

	// mu guards the two fields below it.
	mu    sync.Mutex
	files map[string][]byte
	dirty bool

	// sending guards the rest. Callers that wait for it share the next request.
	sending sync.Mutex
	lease   *lease
	// archive is the files as they were last read or packed.
	archive []byte
	// failed is set for good once a request has failed, as memory may then be ahead of the object.
	failed  error
	renewal *time.Timer
	closed  bool
}

// openBucket reads the object, and writes nothing. With options.Lock, it first waits until no other run holds it.
func openBucket(ctx context.Context, url string, options Options) (*bucket, error) {
	object, err := s3.Open(url, options.S3, options.IAMTokens)
	if err != nil {
		return nil, err
	}
	b := &bucket{url: url, options: options, ctx: context.WithoutCancel(ctx), lease: newLease(object, options), files: map[string][]byte{}}
	if b.archive, err = b.lease.read(ctx, options); err == nil && b.lease.etag != "" {
		if b.files, err = unpack(b.archive); err != nil {
			err = problem.Refuse(fmt.Sprintf("%s is damaged: %v", url, err), "restore an earlier version of the object")
		}
	}
	if err != nil {
		object.Close()
		return nil, err
	}
	return b, nil
}

func (b *bucket) path(name string) string { return b.url + "/" + name }

func (b *bucket) read(name string) ([]byte, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	data, exists := b.files[name]
	if !exists {
		return nil, fmt.Errorf("%s: %w", b.path(name), fs.ErrNotExist)
	}
	return data, nil
}

func (b *bucket) list(folder string) (names []string, _ error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for name := range b.files {
		if path.Dir(name) == folder {
			names = append(names, path.Base(name))
		}
	}
	slices.Sort(names)
	return names, nil
}

func (b *bucket) edit(change func()) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	change()
	b.dirty = true
	return nil
}

func (b *bucket) write(name string, data []byte) error {
	return b.edit(func() { b.files[name] = data })
}

func (b *bucket) remove(name string) error { return b.edit(func() { delete(b.files, name) }) }

func (b *bucket) rename(from, to string) error {
	return b.edit(func() {
		b.files[to] = b.files[from]
		delete(b.files, from)
	})
}

// repack brings the archive up to date, and reports whether that has changed it.
func (b *bucket) repack() (changed bool, _ error) {
	b.mu.Lock()
	if !b.dirty {
		b.mu.Unlock()
		return false, nil
	}
	files := maps.Clone(b.files)
	b.dirty = false
	b.mu.Unlock()

	archive, err := pack(files)
	if errors.Is(err, errTooLarge) {
		return false, problem.Refuse(fmt.Sprintf("writing %s: %v", b.url, err), "keep this state in a folder; move-state takes it there")
	} else if err == nil {
		b.archive = archive
	}
	return true, err
}

// send makes a request that needs the lease, unless an earlier one has failed.
func (b *bucket) send(request func() error) error {
	b.sending.Lock()
	defer b.sending.Unlock()
	if b.failed = cmp.Or(b.failed, b.lease.lost); b.failed == nil {
		b.failed = request()
	}
	if b.renewal == nil && b.lease.isTaken() {
		b.renewal = time.AfterFunc(b.lease.term/12, b.renew)
	}
	return b.failed
}

// renew keeps the lease while the run waits for something else. If it fails, the next request finds out whether that matters.
func (b *bucket) renew() {
	b.sending.Lock()
	defer b.sending.Unlock()
	if b.closed || b.failed != nil || b.lease.lost != nil {
		return
	}
	if b.lease.isOlderThan(b.lease.term / 3) {
		_ = b.lease.write(b.ctx, b.archive)
	}
	b.renewal.Reset(b.lease.term / 12)
}

func (b *bucket) sync(...string) error {
	return b.send(func() error {
		if changed, err := b.repack(); err != nil || !changed {
			return err
		}
		if before := b.options.Disk.Before; before != nil {
			if err := before("write", b.url); err != nil {
				return fmt.Errorf("writing %s: %w", b.url, err)
			}
		}
		return b.lease.write(b.ctx, b.archive)
	})
}

func (b *bucket) confirm() error {
	if names, _ := b.list("."); len(names) == 0 {
		return nil // destroy can run without a state, and then has none to hold.
	}
	asked := time.Now()
	return b.send(func() error { return b.lease.confirm(b.ctx, b.archive, asked) })
}

// lock has nothing to do: openBucket has waited for other runs, and the first write takes the lease.
func (b *bucket) lock() error { return nil }

func (b *bucket) unlock() {
	b.sending.Lock()
	defer b.sending.Unlock()
	if b.closed {
		return
	}
	b.closed = true
	defer b.lease.object.Close()
	if b.renewal == nil {
		return
	}
	b.renewal.Stop()
	if b.failed == nil {
		_, _ = b.repack() // What no step has synced may be lost.
	}
	if err := b.lease.release(b.ctx, b.archive); err != nil && b.failed == nil && b.lease.lost == nil {
		b.options.log(fmt.Sprintf("the lease could not be given up, and ends by itself after %s: %v", b.lease.term, err))
	}
}

func (b *bucket) prepare() error       { return nil }
func (b *bucket) foreignEntry() string { return "" }
func (b *bucket) noteEncrypted() error { return nil }

// destroy leaves an object with no files. Some servers accept any condition for an object that is gone,
// so deleting it would let a run that has lost its lease bring the state back.
func (b *bucket) destroy([]string) error {
	return cmp.Or(b.edit(func() { clear(b.files) }), b.sync())
}

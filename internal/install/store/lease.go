package store

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/internal/install/store/s3"
	"github.com/credmint/credmint/internal/problem"
)

// The defaults of a lease. A run waits for longer than a dead run's lease lasts.
const (
	leaseTerm          = time.Minute
	DefaultLockTimeout = 2 * leaseTerm
)

// The failures of a run that another has overtaken: before its first write, and after it.
var (
	errOvertaken = &problem.Refusal{
		Message: "another credmint has written to this state since this run read it, so this run changed nothing",
		Hint:    "run the same command again",
	}
	errLeaseLost = &problem.Refusal{
		Message: "this run has lost its lease on the state, and has stopped",
		Hint:    "nothing is lost; another run took over, or the object was replaced, so run the same command again",
	}
)

// lease is a run's hold on a bucket's object. The first write takes it, and each one renews it. Every write is on
// condition that the object is as this run last saw it, so a run that has been taken over can write nothing.
// It is not safe for concurrent use.
type lease struct {
	object *s3.Object
	// id is this run's, and holder says who that is.
	id, holder string
	term       time.Duration

	etag   string
	serial int
	// renewed is when the last stored write was sent. It is zero until there is one.
	renewed time.Time
	// confirmed is when the last read that proved the hold was sent.
	confirmed time.Time
	// lost is set for good once another run has written.
	lost error
}

func newLease(object *s3.Object, options Options) *lease {
	return &lease{object: object, id: install.RandomID(16), holder: fmt.Sprintf("%.200s", options.Holder), term: cmp.Or(options.term, leaseTerm)}
}

func (l *lease) isTaken() bool { return !l.renewed.IsZero() }

// isFree takes how long the version has certainly stood. No two machines' clocks are ever compared.
func (h header) isFree(age time.Duration) bool {
	return h.Lease == nil || age >= time.Duration(h.Lease.Seconds)*time.Second
}

// get returns the zero header where there is no object.
func (l *lease) get(ctx context.Context, limit int64) (found s3.Version, h header, err error) {
	if found, err = l.object.Get(ctx, limit); err != nil || found.ETag == "" {
		return found, h, err
	}
	if h, found.Data, err = decodeHeader(found.Data); err != nil {
		err = problem.Refuse(fmt.Sprintf("%s %v", l.object, err), "credmint leaves that object alone; check --state-dir")
	}
	return found, h, err
}

// read returns the object's archive, or nil if there is no object. With options.Lock, it first waits until no other run holds it.
func (l *lease) read(ctx context.Context, options Options) ([]byte, error) {
	const whole = 2 * largestState
	deadline := time.Now().Add(cmp.Or(options.LockTimeout, DefaultLockTimeout))
	var firstSeen time.Time
	for limit, said := int64(whole), false; ; {
		found, h, err := l.get(ctx, limit)
		if err != nil {
			return nil, err
		}
		if found.ETag != l.etag {
			l.etag, firstSeen = found.ETag, time.Now()
		}
		if !options.Lock || h.isFree(max(found.Age, time.Since(firstSeen))) {
			if limit == whole {
				return found.Data, nil
			}
			limit = whole
			continue
		}
		held := fmt.Sprintf("%s is held by another credmint, run by %s", l.object, h.Lease.Holder)
		if time.Now().After(deadline) {
			return nil, problem.Refuse(held, fmt.Sprintf("wait for it to end, or raise --lock-timeout; a dead run's lease ends by itself after %d seconds", h.Lease.Seconds))
		}
		if !said {
			options.log(held + "; waiting")
		}
		limit, said = longestHeader, true
		select {
		case <-time.After(min(4*l.object.Backoff(), time.Until(deadline))):
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
	}
}

// write stores an archive, and takes or renews the lease.
func (l *lease) write(ctx context.Context, archive []byte) error {
	if !l.isTaken() {
		if err := l.object.CheckConditions(ctx); err != nil {
			return err
		}
	}
	return l.put(ctx, archive, &claim{Holder: l.holder, Seconds: int(l.term / time.Second)})
}

// release stores an archive, and lets the next run in.
func (l *lease) release(ctx context.Context, archive []byte) error { return l.put(ctx, archive, nil) }

func (l *lease) put(ctx context.Context, archive []byte, claim *claim) error {
	l.serial++
	data, err := header{Writer: l.id, Serial: l.serial, Lease: claim}.encode(archive)
	if err = cmp.Or(l.lost, err); err != nil {
		return err
	}
	for {
		sent, before := time.Now(), l.etag
		etag, err := l.object.Put(ctx, data, before)
		if err != nil {
			// A write whose reply is lost fails its own condition when it is sent again. Only the object can tell.
			serial, lookErr := l.look(ctx)
			switch {
			case lookErr != nil || l.etag == before:
				return cmp.Or(l.lost, err)
			case serial != l.serial:
				continue // An earlier write of this run was stored after all.
			}
			etag = l.etag
		}
		l.etag, l.renewed = etag, sent
		return nil
	}
}

// look makes sure that no other run has written. It returns the serial of the object's last write.
func (l *lease) look(ctx context.Context) (serial int, _ error) {
	sent := time.Now()
	found, err := l.object.Get(ctx, longestHeader)
	if err != nil {
		return 0, err
	}
	h, _, _ := decodeHeader(found.Data) // What does not decode is not this run's.
	switch {
	case found.ETag == l.etag || h.Writer == l.id:
		l.etag, l.confirmed = found.ETag, sent
	case l.isTaken():
		l.lost = errLeaseLost
	default:
		l.lost = errOvertaken
	}
	return h.Serial, l.lost
}

// isOlderThan goes by both clocks, since the monotonic one stands still while a machine sleeps.
func (l *lease) isOlderThan(age time.Duration) bool {
	return !l.isTaken() || max(time.Since(l.renewed), time.Since(l.renewed.Round(0))) > age
}

// confirm proves that the lease was this run's after the given time, and has half of its term to go.
// It judges by the clock after each reply, since the run may have slept while that was on its way.
func (l *lease) confirm(ctx context.Context, archive []byte, since time.Time) error {
	const mostRenewals = 2
	for renewals := 0; ; {
		var err error
		switch isOld := l.isOlderThan(l.term / 2); {
		case !isOld && !l.confirmed.Before(since):
			return nil
		case !isOld:
			_, err = l.look(ctx)
		case renewals < mostRenewals:
			renewals++
			err = l.write(ctx, archive)
		default:
			err = problem.Refuse(fmt.Sprintf("writing %s takes over %s, which is too slow to keep a lease", l.object, l.term/2),
				"run nearer to the bucket, or keep the state in a folder")
		}
		if err != nil {
			return err
		}
	}
}

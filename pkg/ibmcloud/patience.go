package ibmcloud

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"strconv"
	"sync"
	"time"
)

// IAM shows a fresh object late, by no stated bound. These are numbers of waits.
const (
	// glance, about 4 s, is for something that is probably not there.
	glance = 4
	// await, about 40 s, is for something that IAM has said is there.
	await = 9
)

// Settling is how long a fresh object may stay hidden. It is what Terraform waits for a policy.
const Settling = 5 * time.Minute

// ErrUnresolved ends an error whose cause may be only that IAM is slow to show a fresh object.
var ErrUnresolved = errors.New("IAM can take minutes to show what is new, so this is unresolved")

const (
	longestWait       = 32 // times Config.Backoff
	longestRetryAfter = time.Minute
)

// patience decides how long calls wait, and how often they ask again.
type patience struct {
	backoff time.Duration

	mu          sync.Mutex
	pausedUntil time.Time
}

func (p *patience) delay(n int) time.Duration {
	base := p.backoff * time.Duration(min(1<<n, longestWait))
	return base + rand.N(base/4+1)
}

// poll asks until the answer is yes, an error comes, or the waits are used up.
func (p *patience) poll(ctx context.Context, waits int, ask func() (bool, error)) (bool, error) {
	for n := 0; ; n++ {
		if yes, err := ask(); yes || err != nil || n == waits {
			return yes, err
		}
		if err := sleep(ctx, p.delay(n)); err != nil {
			return false, err
		}
	}
}

// whileMissing repeats a call while it answers 404, and reports whether the object was found.
func (p *patience) whileMissing(ctx context.Context, waits int, send func() error) (bool, error) {
	return p.poll(ctx, waits, func() (bool, error) {
		if err := send(); !hasStatus(err, http.StatusNotFound) {
			return err == nil, err
		}
		return false, nil
	})
}

// createOnce makes one object although IAM has no idempotency token: whenever
// an earlier attempt may have worked, it looks before it sends another.
func (p *patience) createOnce(ctx context.Context, attempted bool, find func() (bool, error), create func() error) error {
	for tries := 1; ; tries++ {
		if attempted {
			if found, err := p.poll(ctx, glance, find); found || err != nil {
				return err
			}
		}
		err := create()
		if hasStatus(err, http.StatusConflict) || attempted && hasStatus(err, http.StatusBadRequest) {
			// The key's value or the policy's target is taken: an earlier attempt, or a proxy's replay, is slow to show.
			if found, findErr := p.poll(ctx, await, find); found || findErr != nil {
				return findErr
			}
			if hasStatus(err, http.StatusConflict) {
				return fmt.Errorf("%w; an earlier attempt seems to have worked: %w", err, ErrUnresolved)
			}
		}
		if !inDoubt(err) || tries == mostCreates {
			return err
		}
		attempted = true
	}
}

// pause holds back every call, since IAM's rate limit is the user's and not one call's.
func (p *patience) pause(d time.Duration) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if until := time.Now().Add(d); until.After(p.pausedUntil) {
		p.pausedUntil = until
	}
}

func (p *patience) waitOutPause(ctx context.Context) error {
	for {
		p.mu.Lock()
		remaining := time.Until(p.pausedUntil)
		p.mu.Unlock()
		if remaining <= 0 {
			return ctx.Err()
		}
		if err := sleep(ctx, remaining); err != nil {
			return err
		}
	}
}

// retryAfter is the wait that a refusal asks for, in seconds or as a date.
func retryAfter(response *http.Response) time.Duration {
	if response == nil || response.StatusCode < http.StatusBadRequest {
		return 0
	}
	header := response.Header.Get("Retry-After")
	seconds, _ := strconv.ParseInt(header, 10, 32)
	wait := time.Duration(seconds) * time.Second
	if date, err := http.ParseTime(header); err == nil {
		wait = time.Until(date)
	}
	return max(0, min(wait, longestRetryAfter))
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

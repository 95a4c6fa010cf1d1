package release

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"time"
)

// guardedTransport adds two rules to the registry library, which would fall
// back to plain HTTP on any private network and wait for an answer for ever.
type guardedTransport struct {
	next http.RoundTripper
	// stall limits silence rather than total time, so a slow line still finishes.
	stall time.Duration
}

func (t guardedTransport) RoundTrip(req *http.Request) (*http.Response, error) {
	if req.URL.Scheme != "https" && !isLoopback(req.URL.Host) {
		return nil, fmt.Errorf("refusing plain HTTP to %s, which is not this machine", req.URL.Host)
	}
	ctx, cancel := context.WithCancelCause(req.Context())
	timer := time.AfterFunc(t.stall, func() {
		cancel(fmt.Errorf("%s sent nothing for %s", req.URL.Host, t.stall))
	})
	defer timer.Stop()

	resp, err := t.next.RoundTrip(req.WithContext(ctx))
	if err != nil {
		defer cancel(nil)
		return nil, causeOr(ctx, err)
	}
	resp.Body = &watchedBody{body: resp.Body, ctx: ctx, cancel: cancel, timer: timer, stall: t.stall}
	return resp, nil
}

// watchedBody gives up on a read that stalls.
type watchedBody struct {
	body   io.ReadCloser
	ctx    context.Context
	cancel context.CancelCauseFunc
	timer  *time.Timer
	stall  time.Duration
}

func (b *watchedBody) Read(p []byte) (int, error) {
	b.timer.Reset(b.stall)
	defer b.timer.Stop()
	n, err := b.body.Read(p)
	if err != nil && !errors.Is(err, io.EOF) {
		err = causeOr(b.ctx, err)
	}
	return n, err
}

func (b *watchedBody) Close() error {
	defer b.cancel(nil)
	return b.body.Close()
}

// causeOr recovers the reason for a cancellation, which HTTP/2 drops.
func causeOr(ctx context.Context, err error) error {
	if cause := context.Cause(ctx); cause != nil {
		return cause
	}
	return err
}

func isLoopback(hostPort string) bool {
	host := (&url.URL{Host: hostPort}).Hostname()
	return host == "localhost" || net.ParseIP(host).IsLoopback()
}

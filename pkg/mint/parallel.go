package mint

import (
	"cmp"
	"context"
	"errors"
	"runtime"

	"golang.org/x/sync/errgroup"
)

// workers is more than there are cores, so that keys are made while others wait for the disk.
func workers() int { return 4 * runtime.GOMAXPROCS(0) }

// inParallel stops at the first error.
func inParallel[T any](ctx context.Context, items []T, work func(T) error) error {
	group, stop := errgroup.WithContext(ctx)
	group.SetLimit(workers())
	for _, item := range items {
		if stop.Err() != nil {
			break
		}
		group.Go(func() error { return work(item) })
	}
	return cmp.Or(group.Wait(), context.Cause(ctx))
}

// everyOne lets no item's failure starve the others, and returns all their errors.
func everyOne[T any](ctx context.Context, items []T, limit int, work func(T) error) error {
	errs := make([]error, len(items))
	var group errgroup.Group
	group.SetLimit(limit)
	for i, item := range items {
		if ctx.Err() != nil {
			break
		}
		group.Go(func() error {
			errs[i] = work(item)
			return nil
		})
	}
	_ = group.Wait()
	return cmp.Or(context.Cause(ctx), errors.Join(errs...))
}

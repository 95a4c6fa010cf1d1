// Package parallel runs one function over many items at once.
package parallel

import (
	"cmp"
	"context"
	"errors"
	"runtime"
	"slices"

	"golang.org/x/sync/errgroup"
)

// Workers is more than the number of cores, so that some items use the CPU while others wait for the disk.
func Workers() int { return 4 * runtime.GOMAXPROCS(0) }

// UntilError starts no more items once one has failed, and returns the first error.
func UntilError[T any](ctx context.Context, items []T, work func(T) error) error {
	_, err := Gather(ctx, items, func(item T) ([]struct{}, error) { return nil, work(item) })
	return err
}

// Gather is UntilError for work that has results. It returns them in the order of the items.
func Gather[T, R any](ctx context.Context, items []T, work func(T) ([]R, error)) ([]R, error) {
	results := make([][]R, len(items))
	group, stop := errgroup.WithContext(ctx)
	group.SetLimit(Workers())
	for i, item := range items {
		if stop.Err() != nil {
			break
		}
		group.Go(func() (err error) {
			results[i], err = work(item)
			return err
		})
	}
	err := group.Wait()
	return slices.Concat(results...), cmp.Or(err, context.Cause(ctx))
}

// All tries every item, at most limit at a time, and joins their errors.
func All[T any](ctx context.Context, items []T, limit int, work func(T) error) error {
	_, err := Collect(ctx, items, limit, func(item T) ([]struct{}, error) { return nil, work(item) })
	return err
}

// Collect is All for work that has results. It returns them in the order of the items.
func Collect[T, R any](ctx context.Context, items []T, limit int, work func(T) ([]R, error)) ([]R, error) {
	results, errs := make([][]R, len(items)), make([]error, len(items))
	var group errgroup.Group
	group.SetLimit(limit)
	for i, item := range items {
		if ctx.Err() != nil {
			break
		}
		group.Go(func() error {
			results[i], errs[i] = work(item)
			return nil
		})
	}
	_ = group.Wait()
	return slices.Concat(results...), cmp.Or(context.Cause(ctx), errors.Join(errs...))
}

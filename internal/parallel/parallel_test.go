package parallel

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"testing"
)

var errOdd = errors.New("odd")

func TestCollectTriesEveryItemAndKeepsTheOrder(t *testing.T) {
	t.Parallel()
	results, err := Collect(t.Context(), []int{1, 2, 3, 4}, 2, func(n int) ([]int, error) {
		if n%2 == 1 {
			return nil, errOdd
		}
		return []int{n, n}, nil
	})
	if !slices.Equal(results, []int{2, 2, 4, 4}) || err.Error() != "odd\nodd" {
		t.Errorf("got %v and %q", results, err)
	}
}

func TestAnErrorOrAnInterruptionStopsNewWork(t *testing.T) {
	t.Parallel()
	items := make([]int, 1000*Workers())
	var started atomic.Int64
	if err := UntilError(t.Context(), items, func(int) error { started.Add(1); return errOdd }); !errors.Is(err, errOdd) || int(started.Load()) == len(items) {
		t.Errorf("%d items were started: %v", started.Load(), err)
	}
	ctx, interrupt := context.WithCancel(t.Context())
	interrupt()
	if err := All(ctx, items, 1, func(int) error { return errOdd }); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}

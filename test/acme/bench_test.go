package acme_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/credmint/credmint/internal/testkit/signers"
)

// BenchmarkTwentyOrders compares a first mint of twenty wildcards with that of one, at 100 ms a request.
func BenchmarkTwentyOrders(b *testing.B) {
	const target = 3
	pebble := signers.StartPebble(b)
	pebble.Intercept(func(_ *http.Request, carryOut func() *httptest.ResponseRecorder) *httptest.ResponseRecorder {
		time.Sleep(100 * time.Millisecond)
		return carryOut()
	})
	mint := func(count int) time.Duration {
		u, input := newUser(b, pebble.ACME), ""
		u.Backoff = 0 // credmint's own pace.
		for i := range count {
			input += site(fmt.Sprint("site-", i))
		}
		began := time.Now()
		u.mint(input).Exits(0)
		return time.Since(began)
	}
	var one, twenty time.Duration
	for b.Loop() {
		one, twenty = one+mint(1), twenty+mint(20)
	}
	ratio := twenty.Seconds() / one.Seconds()
	b.ReportMetric(one.Seconds()/float64(b.N), "s/one")
	b.ReportMetric(ratio, "times")
	if ratio >= target {
		b.Errorf("twenty take %.1f times as long as one, and the target is under %d", ratio, target)
	}
}

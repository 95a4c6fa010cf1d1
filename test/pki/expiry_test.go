package pki_test

import (
	"testing"
	"time"

	"github.com/credmint/credmint/internal/assess"
)

func TestACorporateCANearItsEndNeedsAPerson(t *testing.T) {
	t.Parallel()
	each(t, map[string]time.Duration{"before it expires": 355 * day, "after it has expired": 370 * day}, func(w world, age time.Duration) {
		corp := newCorporation(w.t)
		w.mint(corp.issuing("") + corpLeaf + root + leaf("db", "root"))
		w.Ahead = age
		for _, command := range []string{"rotate", "rotate", "status"} {
			w.Run(command, "--json").Needs(assess.Due)
		}
		w.waits("verify")
		// The safe work is done all the same.
		w.Check(verify(w.chain("db"), w.roots("db"), w.Now()))

		w.mint(corp.issuing(" -days 1000") + corpLeaf + root + leaf("db", "root"))
		w.Ahead += 8 * day // A certificate that ends with the old CA is due by then.
		w.Must("rotate")
		w.Check(verify(w.chain("web"), w.roots("web"), w.Now().Add(20*day)))
		w.isSettled()
	})
}

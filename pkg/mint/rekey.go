package mint

import (
	"context"

	"github.com/credmint/credmint/internal/install/change"
	"github.com/credmint/credmint/internal/problem/words"
)

// Rekey encrypts the state for exactly the recipients in o.Keys. No credential changes.
func Rekey(o Options) (*Report, error) {
	return rekeyCommand(o).run(context.Background(), o, func(s *session, r *result) error {
		p := plan{inventory: s.saved, encrypts: len(s.store.ToEncrypt()), steps: []change.Step{begin("")}}
		if err := r.carryOut(context.Background(), s, p, nil); err != nil || s.DryRun {
			return err
		}
		encrypted := "The state is encrypted for " + words.List(s.Keys.Recipients())
		if !s.inBucket() {
			encrypted += ", and may be committed"
		}
		r.advise(encrypted + ". Give every later run the same recipients.")
		if s.Keys.Mismatched() {
			r.advise("This run's identity no longer opens the state. Run verify with a new recipient's identity before you discard an earlier copy.")
		}
		return nil
	})
}

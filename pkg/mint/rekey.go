package mint

import (
	"context"

	"github.com/credmint/credmint/internal/change"
	"github.com/credmint/credmint/internal/problem"
	"github.com/credmint/credmint/internal/words"
	"github.com/credmint/credmint/pkg/state"
)

// Rekey encrypts the state for exactly the recipients in o.Keys. No credential changes.
func Rekey(o Options) (*Report, error) {
	c, recipients := command{line: commandLine{"rekey"}, access: state.Write, guards: []guard{opensWhatItEncrypts}}, o.Keys.Recipients()
	if len(recipients) == 0 {
		c.problems = problem.Usage("rekey needs the new recipients", "pass --age-recipient once for each, or set CREDMINT_AGE_RECIPIENTS")
	}
	return c.run(o, func(r *run) error {
		err := r.carryOut(context.Background(), plan{
			inventory: r.saved, unsealed: len(r.store.Unsealed()),
			apply: func(_ context.Context, journal *change.Journal) error { return journal.Begin("") },
		})
		if err == nil && !r.DryRun {
			r.advise("The state is encrypted for " + words.List(recipients) + ", and may be committed. Give every later run the same recipients.")
			if r.Keys.Mismatched() {
				r.advise("This run's identity no longer opens the state. Run verify with a new recipient's identity before you discard an earlier copy.")
			}
		}
		return err
	})
}

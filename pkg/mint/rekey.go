package mint

import "github.com/credmint/credmint/pkg/state"

// Rekey encrypts the state for exactly the recipients in o.Keys. No credential changes.
func Rekey(o Options) (*Report, error) {
	if len(o.Keys.Recipients()) == 0 {
		return NewReport(), usage("rekey needs the new recipients", "pass --age-recipient once for each, or set CREDMINT_AGE_RECIPIENTS")
	}
	return command(o, state.Write, func(r *run) error {
		if err := r.needsState(); err != nil {
			return err
		}
		r.next("The state is encrypted for " + listOf(o.Keys.Recipients()) + ", and may be committed. Give every later run the same recipients.")
		return r.begin(r.install.Unfinished)
	})
}

package mint

import (
	"fmt"
	"slices"
	"strings"

	"github.com/credmint/credmint/pkg/state"
)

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

// checkRecipients refuses a change that was not announced by rekey. The run's
// own recipients are the only ones ever encrypted to.
func (r *run) checkRecipients() error {
	given, recorded := r.Keys.Recipients(), r.install.Recipients
	switch {
	case !r.store.Existed() && r.Keys.Mismatched():
		r.warn("the age identity belongs to none of the recipients, so it will not open this state",
			"make sure that someone holds a recipient's identity before you rely on these keys")
	case r.DryRun:
	case len(given) == 0 && r.store.Sealed():
		return usage("the state is encrypted, and this run names no recipient",
			"pass --age-recipient or set CREDMINT_AGE_RECIPIENTS, from your own records: credmint never takes recipients from the state")
	case len(recorded) > 0 && !slices.Equal(given, recorded):
		return usage(fmt.Sprintf("the state is recorded as encrypted for %s, and this run names %s", strings.Join(recorded, ", "),
			strings.Join(given, ", ")),
			"if you mean to change the recipients, run credmint rekey with the new ones; if nobody did, find out who edited the state")
	}
	return nil
}

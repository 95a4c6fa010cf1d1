package mint

import (
	"maps"
	"strconv"
	"time"

	"github.com/credmint/credmint/internal/advice"
	"github.com/credmint/credmint/internal/change"
	"github.com/credmint/credmint/internal/iam"
	"github.com/credmint/credmint/internal/pki"
	"github.com/credmint/credmint/pkg/state"
)

// Status lists each credential with its dates and next step. It needs neither network nor identity.
func Status(o Options, within time.Duration) (*Report, error) {
	return command{access: state.Peek, problems: Rotation{Within: within}.check()}.run(o, func(r *run) error {
		selection, rotate := change.Selection{DueBy: r.now.Add(within)}, advice.Rotate()
		if within > 0 {
			rotate = rotate.With("--within", flagDuration(within))
		}
		r.reminders = pki.Reminders(r.saved.Records, selection, r.now, rotate)
		maps.Copy(r.reminders, iam.Reminders(r.saved, selection, r.now, rotate))

		// The changes are those that rotate would make.
		for _, record := range r.saved.Records.Sorted() {
			reminder, isDue := r.reminders[record.Secret]
			if isDue {
				r.changes = append(r.changes, change.To(record, reminder.Action, reminder.Reason))
			}
			if fix := reminder.Fix; fix != nil {
				r.attention = true
				r.advise(fix.Text, fix.Commands...)
			}
			if next := nextStep(record); next != nil {
				r.advise("", *next)
			}
		}
		r.describeAll(r.saved)

		if r.saved.Install.Minting {
			r.attention = true
			r.warnings.Add(mintCutShort)
		} else if r.saved.Install.Unfinished != "" {
			r.attention = true
			r.warn("the last run was cut short, or is still going", "run it again")
		}
		return nil
	})
}

func flagDuration(d time.Duration) string {
	if day := 24 * time.Hour; d%day == 0 {
		return strconv.Itoa(int(d/day)) + "d"
	}
	return d.String()
}

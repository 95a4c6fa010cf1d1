package mint

import (
	"strconv"
	"time"

	"github.com/credmint/credmint/pkg/state"
)

// Status lists each credential with its dates and next step. It needs neither network nor identity.
func Status(o Options, within time.Duration) (*Report, error) {
	return command(o, state.Peek, func(r *run) error {
		if err := r.needsState(); err != nil {
			return err
		}
		i, rotate := intent{dueBy: r.now.Add(within)}, "credmint rotate"
		if within > 0 {
			rotate += " --within " + flagDuration(within)
		}
		needs := map[*state.Record]need{}
		for _, task := range r.certificateTasks(i) {
			needs[task.record] = task.headline()
		}
		r.describe()
		for _, record := range r.store.Sorted() {
			if record.IBM != nil {
				needs[record] = keyNeed(record, r.keyMaxAge(), i, r.now)
			}
			r.judge(record, needs[record], i, rotate)
		}
		if r.install.Unfinished != "" {
			r.report.Attention = true
			r.warn("the last run was cut short, or is still going", "run it again")
		}
		// Status changes nothing, though its steps say what rotate would do.
		r.readOnly = true
		return nil
	})
}

func flagDuration(d time.Duration) string {
	if day := 24 * time.Hour; d%day == 0 {
		return strconv.Itoa(int(d/day)) + "d"
	}
	return d.String()
}

// judge says whether a credential needs attention, and which command gives it.
func (r *run) judge(record *state.Record, n need, i intent, rotate string) {
	step, next := r.step(record), ""
	switch {
	case n.action != "" && n.action != Keep:
		step.Action, step.Detail, next = n.action, n.reason, rotate
	case record.IBM != nil && record.IBM.Key == nil && !record.IBM.Passthrough && !record.Orphaned:
		step.Action, step.Detail, next = Create, "its mint did not finish", "credmint mint"
	case record.TLS == nil || !i.covers(step.Due):
	case record.TLS.Request.Renewal.Disabled:
		step.Detail, next = "its renewal is disabled", "credmint rotate --only "+record.Secret.String()
	case record.TLS.Current.Profile == nil:
		step.Detail, next = "only its owner can renew it", suppliedNext(record)
	default:
		step.Detail = "it cannot outlive its CA, which must be renewed first"
	}
	unfinished := step.Next
	if next != "" {
		r.report.Attention, step.Next = true, next
		r.next(next)
	}
	if unfinished != "" {
		r.next(unfinished)
	}
}

// continuation is the command that takes an unfinished rotation one step further.
func continuation(record *state.Record) string {
	const proof = " --kubeconfig FILE"
	switch t, ibm := record.TLS, record.IBM; {
	case t != nil && t.Next != nil && !nextIsOutdated(t):
		return "credmint rotate --ca " + record.Secret.String() + " --switch" + proof
	case t != nil && t.Previous != nil, ibm != nil && len(ibm.Superseded) > 0:
		return "credmint retire" + proof
	case t != nil && (awaitsRollover(t) || nextIsOutdated(t)):
		return "credmint rotate --ca " + record.Secret.String()
	}
	return ""
}

// describe fills in every credential's dates, and what there is to say of one that is kept.
func (r *run) describe() {
	for _, record := range r.records {
		step := r.step(record)
		step.Issued, step.Next = record.Changed, continuation(record)
		if t := record.TLS; t != nil && t.Current != nil {
			step.Issued, step.Expires, step.Due = t.Current.Certificates[0].NotBefore, r.records.chain(t.Current).Expiry(), r.records.due(record)
		} else if record.IBM != nil && record.IBM.Key != nil {
			step.Issued, step.Due = record.IBM.Key.Created, record.IBM.Key.Created.Add(r.keyMaxAge())
		}
		if record.Orphaned && step.Action == Keep {
			step.Action, step.Detail = Orphan, "no longer requested"
			if record.IBM != nil {
				step.Permissions = r.permissions(Unrequested, record.IBM.Held)
			}
		}
		if step.Action == Keep || step.Detail == "" {
			step.Detail = r.condition(record, step)
		}
		if step.SecretChanged && !r.Restart && record.IBM != nil && len(record.IBM.Superseded)+len(record.IBM.Inherited) > 0 {
			r.noteRestarts(record.Secret)
		}
	}
}

func (r *run) condition(record *state.Record, step *Step) string {
	switch t, ibm := record.TLS, record.IBM; {
	case t != nil && nextIsOutdated(t):
		return "its request changed after its rollover began"
	case t != nil && t.Next != nil:
		return "rollover: the new key is trusted, and does not sign yet"
	case t != nil && t.Previous != nil:
		return "rollover: the new key signs, and the old one is still trusted"
	case t != nil && awaitsRollover(t):
		return "its request changed, and takes a rollover"
	case record.Placement.Withheld:
		return "key stays outside the cluster"
	case t != nil && t.Current == nil:
		return t.Request.Profile.Key.String() + ", for " + Span(t.Request.Profile.Duration.Duration)
	case t != nil && step.Expires.After(r.now):
		return "expires in " + Span(step.Expires.Sub(r.now))
	case t != nil:
		return "has expired"
	case ibm != nil && ibm.Passthrough && step.Permissions == nil:
		return "a key that was passed through"
	case ibm != nil && len(ibm.Superseded) > 0:
		return count(len(ibm.Superseded), "superseded key") + " not yet retired"
	case ibm != nil && ibm.Key != nil && step.Action == Keep:
		return "key is " + Span(r.now.Sub(ibm.Key.Created)) + " old"
	case ibm != nil:
		return "service ID " + ibm.Name
	}
	return ""
}

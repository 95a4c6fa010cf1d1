package mint

import (
	"strconv"
	"time"

	"github.com/credmint/credmint/pkg/state"
	"github.com/credmint/credmint/pkg/tls"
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
		if r.install.Minting {
			r.report.Attention = true
			r.addWarning(mintCutShort)
		} else if r.install.Unfinished != "" {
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
	case lacksKey(record) && !record.Orphaned:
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
	switch t := record.TLS; {
	case t != nil && t.Next != nil && !nextIsOutdated(t):
		return "credmint rotate --ca " + record.Secret.String() + " --switch" + proof
	case t != nil && t.Previous != nil, len(supersededKeys(record)) > 0:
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
		if record.Orphaned && step.Action == Keep {
			step.Action, step.Detail = Orphan, "no longer requested"
		}
		condition := ""
		switch {
		case record.TLS != nil:
			r.dateCertificate(record, step)
			condition = r.certificateCondition(record, step)
		case record.IBM != nil:
			r.describeKey(record, step)
			condition = r.keyCondition(record.IBM, step)
		}
		if step.Action == Keep || step.Detail == "" {
			step.Detail = condition
		}
	}
}

func (r *run) dateCertificate(record *state.Record, step *Step) {
	if current := record.TLS.Current; current != nil {
		step.Issued = current.Certificates[0].NotBefore
		if current.Profile != nil {
			step.Issued = tls.IssuedAt(current.Certificates[0])
		}
		step.Expires = r.records.chain(current).Expiry()
		step.Due = r.records.due(record)
	}
}

func (r *run) certificateCondition(record *state.Record, step *Step) string {
	switch t := record.TLS; {
	case nextIsOutdated(t):
		return "its request changed after its rollover began"
	case t.Next != nil:
		return "rollover: the new key is trusted, and does not sign yet"
	case t.Previous != nil:
		return "rollover: the new key signs, and the old one is still trusted"
	case awaitsRollover(t):
		return "its request changed, and takes a rollover"
	case record.Placement.Withheld:
		return "key stays outside the cluster"
	case t.Current == nil:
		return t.Request.Profile.Key.String() + ", for " + Span(t.Request.Profile.Duration.Duration)
	case step.Expires.After(r.now):
		return "expires in " + Span(step.Expires.Sub(r.now))
	}
	return "has expired"
}

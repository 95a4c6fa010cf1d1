package mint

import (
	"slices"
	"strings"

	"github.com/credmint/credmint/pkg/manifests"
	"github.com/credmint/credmint/pkg/state"
)

// step returns a credential's line in the report.
func (r *run) step(record *state.Record) *Step {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.steps[record.Secret] == nil {
		r.steps[record.Secret] = &Step{Name: record.Secret.String(), Kind: string(record.Kind), Action: Keep}
		r.report.Credentials = append(r.report.Credentials, r.steps[record.Secret])
	}
	return r.steps[record.Secret]
}

func (r *run) plansChanges() bool {
	return anyChanges(r.report.Credentials) || anyChanges(r.report.Objects)
}

func anyChanges(steps []*Step) bool {
	return slices.ContainsFunc(steps, func(s *Step) bool { return s.Action.changes() })
}

// problem blames the input where there is one, and else names the credential.
func (r *run) problem(record *state.Record, field, message, hint string) manifests.Problem {
	if origin, known := r.origins[record.Secret]; known {
		return origin.Problem(field, message, hint)
	}
	return manifests.Problem{Object: string(record.Kind) + " " + record.Secret.String(), Message: message, Hint: hint}
}

func (r *run) tick() {
	if done := r.done.Add(1); r.Progress != nil {
		r.Progress("credentials", done, r.total.Load())
	}
}

// note adds to what is said of a credential.
func (r *run) note(record *state.Record, action Action, detail string) {
	step := r.step(record)
	step.Detail = strings.TrimPrefix(step.Detail+"; "+detail, "; ")
	if !step.Action.changes() {
		step.Action = action
	}
}

func (r *run) failing(record *state.Record, err error) error {
	if err != nil {
		r.step(record).Action = Failed
	}
	return about(record, err)
}

func (r *run) confirm() error {
	if r.Confirm == nil || !r.plansChanges() {
		return nil
	}
	err := r.Confirm(r.report)
	r.readOnly = err != nil
	return err
}

func (r *run) noteObject(kind string, ref manifests.Ref, action Action, detail string) {
	r.report.Objects = append(r.report.Objects, &Step{Name: ref.String(), Kind: kind, Action: action, Detail: detail})
}

func (r *run) warn(message, hint string) {
	r.addWarning(manifests.Problem{Message: message, Hint: hint})
}

func (r *run) addWarning(warnings ...manifests.Problem) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.report.Warnings = append(r.report.Warnings, warnings...)
}

func (r *run) next(advice string) {
	if !slices.Contains(r.report.Next, advice) {
		r.report.Next = append(r.report.Next, advice)
	}
}

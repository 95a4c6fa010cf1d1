package mint

import (
	"context"
	"slices"
	"time"

	"github.com/credmint/credmint/internal/assess"
	"github.com/credmint/credmint/internal/delivery"
	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/internal/problem"
	"github.com/credmint/credmint/internal/problem/advice"
	"github.com/credmint/credmint/pkg/manifests"
)

// conclude assesses the install once a plan has been applied.
func (r *result) conclude(ctx context.Context, s *session, p plan) (err error) {
	if !r.applied {
		return nil
	}
	inv := *r.latest
	inv.History = r.history
	observed := delivery.Remembered(s.clusters.others())
	if target := s.clusters.target; target != nil {
		var look delivery.Look
		if look, err = p.look.Completed(ctx, *target, &inv.Snapshot); err != nil {
			return err
		}
		observed = target.Observed(look)
		// A renewal needs only the right to write its Secret, so what the user may not check is left to status.
		faults, _, err := delivery.CheckServed(ctx, target.Client, &inv.Snapshot, s.OutputDir)
		if err != nil {
			return err
		}
		r.leaveToPerson(assess.Faulty, faults...)
	}
	r.addConditions(assess.Install(&inv, observed, s.now), assess.Condition.NeedsPerson)
	return nil
}

// survey assesses the install for status and verify, which change nothing.
func (r *result) survey(ctx context.Context, s *session, within time.Duration) (look delivery.Look, err error) {
	observed := delivery.Remembered(s.clusters.others())
	if s.Cluster != nil {
		look, observed, err = r.observe(ctx, s)
	}
	observed.Within = within
	r.addConditions(assess.Install(s.saved, observed, s.now), assess.Condition.IsOverdue)
	return look, err
}

func (r *result) observe(ctx context.Context, s *session) (look delivery.Look, _ assess.Observed, _ error) {
	target, err := s.clusters.reach(ctx)
	if err == nil {
		look, err = delivery.Observe(ctx, target, &s.saved.Snapshot, install.AnyRecord)
	}
	if err != nil {
		return delivery.Look{}, assess.Observed{}, err
	}
	faults, unchecked, err := delivery.CheckServed(ctx, target.Client, &s.saved.Snapshot, s.OutputDir)
	r.leaveToPerson(assess.Faulty, faults...)
	r.leaveToPerson(assess.NotChecked, unchecked...)
	return look, target.Observed(look), err
}

// addConditions adds the install's conditions to the run's own, and derives the exit code and the next steps from them all.
func (r *result) addConditions(ofInstall assess.Conditions, needsAttention func(assess.Condition) bool) {
	r.conditions = slices.Concat(r.conditions, ofInstall).Sorted()
	r.attention = slices.ContainsFunc(r.conditions, needsAttention)
	for i, c := range r.conditions {
		switch fix := c.Problem.Advice; {
		case fix == nil:
		case r.isScheduled && c.Reason == assess.Rotating: // A later run continues it.
		case r.latest.Stateless && fix.Commands[0].Program == advice.Credmint: // That command would need a state.
			r.conditions[i].Problem = problem.WithAdvice(manifests.Problem{Object: c.Problem.Object, Message: c.Problem.Message}, "replace those pods")
		default:
			r.next = append(r.next, *fix)
		}
		if c.Reason == assess.Stale {
			return // Every other step would build on the stale state.
		}
	}
}

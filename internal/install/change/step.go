package change

import (
	"context"
	"errors"
	"slices"

	"github.com/credmint/credmint/internal/lists"
	"github.com/credmint/credmint/internal/problem"
)

// Step is one stage of a plan: the changes that it lists, and the work that makes them.
type Step struct {
	Changes List
	// Apply records the outcome of each of its changes in the journal. An error stops the plan, unless it is [Partial].
	Apply func(context.Context, *Journal) error
	// IfSkipped is added to the error of a plan that stops before this step.
	IfSkipped error
}

// Do returns a step that lists no change.
func Do(apply func(*Journal) error) Step {
	return Step{Apply: func(_ context.Context, journal *Journal) error { return apply(journal) }}
}

// Note returns a step that lists no change, and cannot fail.
func Note(note func(*Journal)) Step {
	return Do(func(journal *Journal) error {
		note(journal)
		return nil
	})
}

type partial struct{ error }

// Partial marks a failure that has cost only some credentials, so the later steps go on with the others. It passes nil through.
func Partial(err error) error {
	if err == nil {
		return nil
	}
	return partial{err}
}

// Optional returns the step with each of its failures [Partial].
func (s Step) Optional() Step {
	apply := s.Apply
	s.Apply = func(ctx context.Context, journal *Journal) error { return Partial(apply(ctx, journal)) }
	return s
}

// split takes a step's error apart.
func split(err error) (stops bool, cause error) {
	if p, isPartial := err.(partial); isPartial { //nolint:errorlint // Only the step's own verdict counts, and not that of a cause.
		return false, p.error
	}
	return err != nil, err
}

// InOrder makes one step of several. It stops at an error, when the run is cancelled, and once a write
// to the state has failed: memory is then ahead of the disk, so nothing may be handed out.
func InOrder(steps ...Step) Step {
	return Step{Changes: changesOf(steps...), Apply: func(ctx context.Context, journal *Journal) (failures error) {
		for i, step := range steps {
			stops, err := split(step.Apply(ctx, journal))
			failures = errors.Join(failures, err)
			if cancelled := context.Cause(ctx); cancelled != nil && (err != nil || i < len(steps)-1) {
				// Each call that was in flight would repeat the cause.
				repeats := func(err error) bool { return errors.Is(err, cancelled) || errors.Is(err, ctx.Err()) }
				failures = errors.Join(append(slices.DeleteFunc(problem.Causes(failures), repeats), cancelled)...)
				stops = true
			}
			if stops || journal.unsaved {
				return errors.Join(failures, errors.Join(lists.Map(steps[i+1:], func(s Step) error { return s.IfSkipped })...))
			}
		}
		return failures
	}}
}

// SideBySide makes one step of two that edit different records.
func SideBySide(a, b Step) Step {
	return Step{Changes: changesOf(a, b), Apply: func(ctx context.Context, journal *Journal) error {
		done := make(chan error)
		go func() { done <- b.Apply(ctx, journal) }()
		aStops, aErr := split(a.Apply(ctx, journal))
		bStops, bErr := split(<-done)
		if aStops || bStops {
			return errors.Join(bErr, aErr)
		}
		return Partial(errors.Join(bErr, aErr))
	}}
}

func changesOf(steps ...Step) List {
	return slices.Concat(lists.Map(steps, func(s Step) List { return s.Changes })...)
}

// AllOrNone returns a step whose changes all end as one piece of work does.
func AllOrNone(changes List, apply func(context.Context, *Journal) error) Step {
	return Step{Changes: changes, Apply: func(ctx context.Context, journal *Journal) error {
		err := apply(ctx, journal)
		journal.recordWork(changes, err)
		return err
	}}
}

// Each returns a step that makes its changes one by one, until one fails.
func Each(changes List, apply func(Change, *Journal) error) Step {
	return Step{Changes: changes, Apply: func(_ context.Context, journal *Journal) error {
		for _, c := range changes {
			if err := journal.Record(c, apply(c, journal)); err != nil {
				return err
			}
		}
		return nil
	}}
}

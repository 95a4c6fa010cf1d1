package delivery

import (
	"context"
	"errors"
	"slices"

	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/internal/install/change"
	"github.com/credmint/credmint/internal/lists"
	"github.com/credmint/credmint/internal/problem"
	"github.com/credmint/credmint/pkg/manifests"
)

// setAsideObstacles takes out of the plan each object that [Plan.check] would refuse it for, and returns the others.
func (p *Plan) setAsideObstacles(ctx context.Context, before, preview *install.Snapshot) ([]*item, error) {
	client := p.target.Client
	for i, s := range p.steps {
		if s.hidden {
			p.setAside(p.steps[i:i+1], func(step) bool { return true }, right{"get", s.id}.problem())
		} else if isStale := s.record != nil && s.live != nil && s.isNewerThanState(); !isStale {
			p.setAside(p.steps[i:i+1], func(step) bool { return true }, p.guard(before).obstacles(s.item)...)
		}
	}
	missing, err := missingNamespaces(ctx, client, p.writes())
	if err != nil {
		return nil, explain(client, err)
	}
	for _, namespace := range missing {
		p.setAside(p.steps, func(s step) bool { return s.id.Namespace == namespace.name }, namespace.problem)
	}
	denied, err := deniedWrites(ctx, client, p.writes())
	if err != nil {
		return nil, explain(client, err)
	}
	for _, right := range denied {
		p.setAside(p.steps, func(s step) bool { return s.id == right.id }, right.problem())
	}
	if err := p.setAsideServed(ctx, before); err != nil {
		return nil, explain(client, err)
	}
	err = p.setAsideInjected(ctx, preview)
	return p.inPlay(), err
}

// setAsideServed takes OpenShift's own certificates one by one.
func (p *Plan) setAsideServed(ctx context.Context, before *install.Snapshot) error {
	for _, it := range lists.Filter(p.inPlay(), func(it *item) bool { return it.record != nil && it.record.Placement.Serves != "" }) {
		trial := *p
		trial.Warnings = nil
		err := trial.planServing(ctx, before, []*item{it})
		if ctx.Err() != nil {
			return err
		}
		problems := slices.Concat(trial.serving.Problems, problem.ListOf(errors.Join(trial.serving.Lockout, err)))
		p.setAside(p.steps, func(s step) bool { return s.item == it }, problems...)
	}
	return nil
}

// setAsideInjected finds the caBundles that the user may not set, and holds back a certificate that needs one of them changed.
func (p *Plan) setAsideInjected(ctx context.Context, preview *install.Snapshot) error {
	injections, err := fetchInjections(ctx, p.target.Client, preview, nil)
	for _, in := range injections {
		in.trims = slices.Contains(p.options.Trims, in.source())
		denied := []right{{"get", in.id}}
		if !in.hidden && !in.difference().Action.IsWork() {
			continue
		} else if !in.hidden {
			if denied, err = deniedWrites(ctx, p.target.Client, []*item{{id: in.id, live: in.live}}); err != nil {
				return explain(p.target.Client, err)
			}
		}
		for _, right := range denied {
			p.unpatched = append(p.unpatched, in.id)
			needsIt := p.bringsNewRoot(preview, in.source())
			p.setAside(p.steps, func(s step) bool { return needsIt && s.record != nil && s.record.ID == in.source() }, right.problem())
		}
	}
	return err
}

// setAside does nothing if there is no problem.
func (p *Plan) setAside(steps []step, matches func(step) bool, problems ...manifests.Problem) {
	p.left.Add(problems...)
	for i, s := range steps {
		if len(problems) > 0 && !s.isAside && matches(s) {
			steps[i] = step{item: s.item, change: change.ToCluster(s.id, change.Skip, problems[0].Message), isAside: true}
		}
	}
}

func (p *Plan) inPlay() []*item {
	return lists.Map(lists.Filter(p.steps, func(s step) bool { return !s.isAside }), func(s step) *item { return s.item })
}

func (p *Plan) writes() []*item {
	return lists.Map(lists.Filter(p.steps, func(s step) bool { return s.change.Action.IsWork() }), func(s step) *item { return s.item })
}

package delivery

import (
	"context"
	"errors"
	"slices"

	"github.com/credmint/credmint/internal/delivery/kube"
	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/internal/install/change"
	"github.com/credmint/credmint/internal/lists"
	"github.com/credmint/credmint/internal/problem"
	"github.com/credmint/credmint/pkg/manifests"
)

// setAsideObstacles takes out of the plan each object for which [Plan.check] would refuse it, and returns the other objects.
func (p *Plan) setAsideObstacles(ctx context.Context, before, preview *install.Snapshot) ([]*item, error) {
	p.setAside(func(s step) manifests.Problems {
		switch {
		case s.hidden:
			return manifests.Problems{right{"get", s.id}.problem()}
		case s.record != nil && s.live != nil && s.isNewerThanState():
			return nil // A stale state stops the whole run.
		}
		return p.guard(before).obstacles(s.item)
	})
	if err := p.setAsideUnwritable(ctx); err != nil {
		return nil, explain(p.target.Client, err)
	}
	if err := p.setAsideServed(ctx, before); err != nil {
		return nil, explain(p.target.Client, err)
	}
	err := p.setAsideInjected(ctx, preview)
	return p.remaining(), err
}

// setAsideUnwritable sets aside each object whose namespace is missing, or that the user may not write.
func (p *Plan) setAsideUnwritable(ctx context.Context) error {
	missing, err := missingNamespaces(ctx, p.target.Client, p.writes())
	if err != nil {
		return err
	}
	ofNamespace := map[string]manifests.Problems{}
	for _, namespace := range missing {
		ofNamespace[namespace.name] = manifests.Problems{namespace.problem}
	}
	p.setAside(func(s step) manifests.Problems { return ofNamespace[s.id.Namespace] })

	denied, err := deniedWrites(ctx, p.target.Client, p.writes())
	if err != nil {
		return err
	}
	byObject := lists.Group(denied, func(r right) install.ObjectID { return r.id })
	p.setAside(func(s step) manifests.Problems { return lists.Map(byObject[s.id], right.problem) })
	return nil
}

// setAsideServed plans each of OpenShift's own certificates alone, and sets aside those that the cluster cannot serve.
func (p *Plan) setAsideServed(ctx context.Context, before *install.Snapshot) error {
	problems := map[*item]manifests.Problems{}
	for _, it := range lists.Filter(p.remaining(), func(it *item) bool { return it.record != nil && it.record.Placement.Serves != "" }) {
		trial := *p
		trial.Warnings = nil
		err := trial.planServing(ctx, before, []*item{it})
		if ctx.Err() != nil {
			return err
		}
		problems[it] = slices.Concat(trial.serving.Problems, problem.ListOf(errors.Join(trial.serving.Lockout, err)))
	}
	p.setAside(func(s step) manifests.Problems { return problems[s.item] })
	return nil
}

// setAsideInjected sets aside each caBundle that the user may not set, and its certificate too if that has a new root.
func (p *Plan) setAsideInjected(ctx context.Context, preview *install.Snapshot) error {
	injections, err := fetchInjections(ctx, p.target.Client, preview, nil)
	if err != nil {
		return err
	}
	trims, heldBack := lists.Set(p.options.Trims), map[install.ID]manifests.Problems{}
	for _, in := range injections {
		source := in.source()
		in.trims = trims[source]
		denied, err := in.deniedRights(ctx, p.target.Client)
		if err != nil {
			return explain(p.target.Client, err)
		}
		for _, right := range denied {
			p.look.aside[in.id] = true
			p.undone.Add(right.problem())
			if p.bringsNewRoot(preview, source) {
				heldBack[source] = append(heldBack[source], right.problem())
			}
		}
	}
	p.setAside(func(s step) manifests.Problems {
		if s.record == nil {
			return nil
		}
		return heldBack[s.record.ID]
	})
	return nil
}

// deniedRights lists the rights that the user needs to bring a caBundle up to date, and lacks.
func (in *injection) deniedRights(ctx context.Context, client *kube.Client) ([]right, error) {
	switch {
	case in.hidden:
		return []right{{"get", in.id}}, nil
	case in.difference().Action.IsWork():
		return deniedWrites(ctx, client, []*item{{id: in.id, live: in.live}})
	}
	return nil, nil
}

// setAside skips each step that has problems, and leaves those to a person. The report drops a problem that is repeated.
func (p *Plan) setAside(problemsOf func(step) manifests.Problems) {
	for i, s := range p.steps {
		problems := problemsOf(s)
		p.undone.Add(problems...)
		if len(problems) > 0 && !p.look.aside[s.id] {
			p.look.aside[s.id] = true
			p.steps[i] = step{item: s.item, change: change.ToCluster(s.id, change.Skip, problems[0].Message)}
		}
	}
}

// remaining lists the objects that are not set aside.
func (p *Plan) remaining() []*item {
	return lists.Map(lists.Filter(p.steps, func(s step) bool { return !p.look.aside[s.id] }), func(s step) *item { return s.item })
}

// writes lists the objects that the plan writes.
func (p *Plan) writes() []*item {
	return lists.Map(lists.Filter(p.steps, func(s step) bool { return s.change.Action.IsWork() }), func(s step) *item { return s.item })
}

package mint

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/credmint/credmint/internal/assess"
	"github.com/credmint/credmint/internal/delivery"
	"github.com/credmint/credmint/internal/iam"
	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/internal/install/change"
	"github.com/credmint/credmint/internal/lists"
	"github.com/credmint/credmint/internal/pki"
)

// DefaultGrace is the [Schedule.Grace] of the command line.
const DefaultGrace = 12 * time.Hour

// Schedule says when [Sync] takes its steps.
type Schedule struct {
	// Within also renews what falls due in this time.
	Within time.Duration
	// Grace is how long a delivered value stands before the old one is retired, or a rollover goes on.
	Grace time.Duration
}

// Sync mints if in names any input, and takes the next safe step for each credential: it renews, delivers, restarts,
// switches and retires. It never prunes, forces or asks. Without a cluster, it takes nothing away.
func Sync(ctx context.Context, o Options, in Input, schedule Schedule) (*Report, error) {
	return syncCommand(o, in, schedule).run(ctx, o.withEndpointsOf(in), func(s *session, r *result) error {
		s.clusters.log = func(string) {} // An idle run says nothing of its cluster.
		s.clusters.skipsHidden = true
		p, err := planSync(ctx, s, in, schedule)
		if target := s.clusters.target; target != nil && (err != nil || p.hasWork()) {
			s.log("cluster " + target.String())
		}
		r.isScheduled = s.Cluster != nil
		return r.carryOutUpdate(ctx, s, p, err)
	})
}

func planSync(ctx context.Context, s *session, in Input, schedule Schedule) (p plan, _ error) {
	w, err := p.readOrRemember(ctx, s, in)
	if err != nil {
		return p, err
	}
	steps, observed, err := p.chooseSteps(ctx, s, w.inventory, schedule.Grace)
	if err != nil {
		return p, err
	}
	steps.Roll = assess.Rolls(w.inventory.Records)

	w.inventory = p.askRenewalTimes(ctx, s, w.inventory)
	u := update{kind: install.UnfinishedRun, leavesMissingFiles: s.Cluster != nil}
	intent := s.certificateIntent()
	intent.Renew, intent.Operation = change.Within(schedule.Within, s.now), steps.Advance
	inv, err := p.planIssue(ctx, s, &u, w, intent, observed)
	if err != nil {
		return p, err
	}
	outage := p.planKeys(ctx, s, &u, w, inv, intent.Renew, steps.Keys, observed)
	if outage != nil && !iam.IsOutage(outage) {
		return p, outage
	}
	if w.reading != nil {
		p.noteSources(s, w.reading)
	}

	options := s.deliveryOptions()
	options.Trims = steps.Trims
	options.SkipsObstacles = true
	if !s.KeepPods {
		options.Restart = delivery.RestartByDefault
	}
	err = p.addWholeUpdate(ctx, s, u, options)
	p.blocked = errors.Join(p.blocked, outage)
	p.add(fail(outage))
	return p, err
}

// readOrRemember takes the requests from the input or, if there is none, from the state.
func (p *plan) readOrRemember(ctx context.Context, s *session, in Input) (wanted, error) {
	if in.isGiven() {
		return p.readRequests(ctx, s, in)
	}
	placed, err := s.clusters.followSelectors(ctx, s.saved)
	p.edits, p.warnings = placed.Changes, placed.Warnings
	return wanted{inventory: placed.Inventory, problems: placed.Problems}, err
}

// chooseSteps finds the steps that take something away and break nothing, and returns what it has judged them by.
// A certificate that the run's input has edited takes none.
func (p *plan) chooseSteps(ctx context.Context, s *session, edited *install.Inventory, grace time.Duration) (steps assess.Steps, _ assess.Observed, _ error) {
	if s.Cluster == nil {
		return steps, s.clusters.remembered(), nil
	}
	target, err := s.clusters.reach(ctx)
	if err != nil {
		return steps, assess.Observed{}, err
	}
	saved := &s.saved.Snapshot
	steps = assess.Ripe(s.saved, grace, s.now)
	if s.saved.Install.Unfinished == "" {
		if steps.Trims, err = findSpareCAs(ctx, s); err != nil {
			return steps, assess.Observed{}, err
		}
	}
	isEdited := lists.Set(install.IDs(edited.Records.EditedSince(saved.Records)))
	isAPIKey := lists.Set(steps.Keys)
	steps = steps.Without(func(id install.ID) bool {
		waitsForEdit := edited.Records[id] == nil || isEdited[id] && !isAPIKey[id]
		return waitsForEdit || p.isHeldUp(id, target.CheckHeldEarlier(id))
	})
	if len(steps.Credentials()) == 0 || !target.Known {
		return assess.Steps{}, s.clusters.remembered(), nil
	}
	everyone := lists.Set(install.IDs(saved.Records.Sorted()))
	proof, err := delivery.Prove(ctx, target, saved, everyone, nil)
	if err != nil {
		return steps, assess.Observed{}, err
	}
	p.add(proof.Step())
	observed := proof.Observed()
	observed.Grace = grace
	return p.dropUnsafe(ctx, s, steps, proof, observed), observed, nil
}

// dropUnsafe drops steps until the rest break nothing. The install's conditions later say what the dropped ones wait for.
func (p *plan) dropUnsafe(ctx context.Context, s *session, steps assess.Steps, proof delivery.Proof, observed assess.Observed) assess.Steps {
	saved := &s.saved.Snapshot
	for len(steps.Credentials()) > 0 {
		intent := s.certificateIntent()
		intent.Operation = steps.Advance
		certificates, inv, problems := pki.NewPlan(s.saved, intent)
		if len(problems) > 0 {
			// The input may mend them, and they are reported if it does not.
			return assess.Steps{}
		}
		step := assess.Plan{After: &previewOf(inv, certificates).Snapshot, Ends: steps.Ends(saved.Records)}
		if breaks := assess.Step(saved, step, observed, s.now); len(breaks) > 0 {
			steps = steps.WithoutCausesOf(breaks, saved.Records)
			continue
		}
		switches, roots := lists.Set(steps.Switch), proof.RootChanges(saved.Records, inv.Records, s.OutputDir)
		left := steps.Without(func(id install.ID) bool {
			if switches[id] {
				return p.isHeldUp(id, roots.Under(id).CheckTrusted(ctx))
			}
			return p.isHeldUp(id, assess.CheckTakeoversFrom(saved, saved.Records[id]))
		})
		if len(left.Credentials()) == len(steps.Credentials()) {
			break
		}
		steps = left
	}
	return steps
}

// isHeldUp reports whether a credential's step is refused. If so, it adds the refusal to the conditions, for a person to see to.
func (p *plan) isHeldUp(id install.ID, refusal error) bool {
	p.conditions = append(p.conditions, assess.HeldUp(id, refusal)...)
	return refusal != nil
}

// planKeys plans to revoke the superseded keys of the retiring credentials, and to make or renew the other API keys.
// It sets the plan's inventory even if it fails.
func (p *plan) planKeys(
	ctx context.Context, s *session, u *update, w wanted, inv *install.Inventory, renew change.Selection, retiring []install.ID, observed assess.Observed,
) error {
	inv, ofExpiries := iam.ReadExpiries(ctx, s.iam, inv)
	p.warnings.Add(ofExpiries...)
	p.inventory = inv
	retire := iam.RetireIntent{
		Only: retiring, Offline: s.DryRun, Settled: func(record *install.Record) time.Time { return observed.Settled(record, s.now) },
	}
	renew.Except = lists.Set(retiring)
	retirements, err := iam.RetireEach(ctx, s.iam, inv, retire, func(id install.ID, refusal error) {
		p.conditions = append(p.conditions, assess.HeldUp(id, refusal)...)
		delete(renew.Except, id)
	})
	if err != nil {
		return err
	}
	intent := w.keyIntent(s)
	intent.Renew = renew
	compared := inv.Records.Named(slices.Concat(intent.Secrets, iam.Watched(inv, renew, s.now)))
	intent.Secrets = install.IDs(install.Distinct(compared))
	keys, inv, err := iam.NewPlan(ctx, s.iam, inv, intent)
	if err != nil {
		return err
	}
	for _, retirement := range retirements {
		p.warnings.Add(retirement.Warnings...)
		u.revocations = append(u.revocations, retirement.RevokeKeys(s.iam))
	}
	u.keys, p.inventory = keys, inv
	p.addKeys(keys)
	return nil
}

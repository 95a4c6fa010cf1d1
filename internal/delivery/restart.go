package delivery

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/credmint/credmint/internal/delivery/pods"
	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/internal/install/change"
	"github.com/credmint/credmint/internal/known"
	"github.com/credmint/credmint/internal/lists"
	"github.com/credmint/credmint/internal/problem/advice"
	"github.com/credmint/credmint/pkg/manifests"
)

// planReaders looks at the pods that the delivery bears on, and plans their restarts or warns of them.
func (p *Plan) planReaders(ctx context.Context) error {
	var steps []*step
	for i, s := range p.steps {
		if s.watched {
			steps = append(steps, &p.steps[i])
		}
	}
	found, err := pods.Find(ctx, p.target.Client, lists.Map(steps, func(s *step) pods.Secret { return s.secret }))
	if err != nil {
		return err
	}
	if p.options.Restart {
		if p.restarts, err = pods.PlanRestarts(ctx, p.target.Client, found); err != nil {
			return err
		}
		p.Warnings.Add(p.restarts.Warnings...)
	}
	for i, readers := range found {
		p.hasOldPods = p.hasOldPods || len(readers.Old) > 0
		// The known workloads are named wherever this run does not see to them.
		if steps[i].replaces && (!p.options.Restart || p.restarts.Skips(readers.Ref)) {
			steps[i].change.ManualRestarts = known.ManualRestarts(readers.Ref)
		}
		if !p.options.Restart {
			p.warnOfOldPods(steps[i].credential, readers)
		}
	}
	return nil
}

func (p *Plan) warnOfOldPods(credential install.ID, readers pods.Readers) {
	old := readers.Blocking()
	if p.options.NamesEveryPod {
		old = readers.NeedingRestart()
		if readers.Hidden {
			p.Warnings.Add(hiddenPods(readers.Namespace))
		}
	}
	if len(old) > 0 {
		p.warn(fmt.Sprintf("pods keep the old value of %s until they are restarted: %s", readers.ID(), pods.Describe(old)),
			"run", advice.Apply("--restart", "--only", credential.String()))
	}
}

// finish restarts the planned workloads, and notes which Secrets every pod now has.
func (d *deliverer) finish(ctx context.Context, journal *change.Journal) error {
	if d.hasOldPods && (d.wrote || d.restarts.Changes().HasWork(change.InCluster)) {
		// The cluster's times have no finer unit, so a pod that started in the second of the delivery would count as old.
		if err := pods.Sleep(ctx, time.Second); err != nil {
			return err
		}
	}
	err := d.restart(ctx, journal)
	var secrets []pods.Secret
	for _, s := range d.steps {
		if s.awaited && s.seen.Holds != "" {
			secrets = append(secrets, s.secret)
		}
	}
	found, findErr := pods.Find(ctx, d.target.Client, secrets)
	if findErr != nil {
		return errors.Join(err, explain(d.target.Client, findErr))
	}
	seen := d.observations()
	for _, readers := range found {
		notePods(seen, readers)
	}
	journal.Saw(d.target.news(seen))
	return err
}

// restart takes a namespace at a time. Its Secrets keep their annotation until all of its restarts are done.
func (d *deliverer) restart(ctx context.Context, journal *change.Journal) (err error) {
	if !d.options.Restart {
		return nil
	}
	byNamespace := map[string][]*pods.Secret{}
	for i, s := range d.steps {
		if s.watched {
			byNamespace[s.id.Namespace] = append(byNamespace[s.id.Namespace], &d.steps[i].secret)
		}
	}
	for _, namespace := range slices.Sorted(maps.Keys(byNamespace)) {
		err = errors.Join(err, explain(d.target.Client, d.restartReaders(ctx, byNamespace[namespace], journal)))
	}
	return err
}

func (d *deliverer) restartReaders(ctx context.Context, secrets []*pods.Secret, journal *change.Journal) error {
	// The oldest annotation goes first, so that the latest time is still there if the run dies in between.
	slices.SortStableFunc(secrets, func(a, b *pods.Secret) int { return a.RestartAt.Compare(b.RestartAt) })
	values := lists.Map(secrets, func(secret *pods.Secret) pods.Secret { return *secret })
	restarter := pods.Restarter{Client: d.target.Client, Timeout: d.options.RestartTimeout, Log: d.options.Log}
	if err := restarter.Apply(ctx, d.restarts, values, journal); err != nil {
		return err
	}
	for _, secret := range secrets {
		if secret.RestartAt.IsZero() {
			continue
		}
		if err := d.target.Client.Annotate(ctx, secret.ID(), manifests.RestartAnnotation, nil); err != nil {
			return err
		}
		secret.RestartAt = time.Time{}
	}
	return nil
}

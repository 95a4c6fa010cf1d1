package delivery

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/credmint/credmint/internal/advice"
	"github.com/credmint/credmint/internal/change"
	"github.com/credmint/credmint/internal/consumers"
	"github.com/credmint/credmint/internal/workloads"
	"github.com/credmint/credmint/pkg/cluster"
	"github.com/credmint/credmint/pkg/manifests"
)

// planReaders looks at the pods that the delivery bears on, and plans their restarts or warns of them.
func (p *Plan) planReaders(ctx context.Context) error {
	var secrets []consumers.Secret
	var steps []*step
	for i, s := range p.steps {
		if s.watched {
			secrets, steps = append(secrets, s.secret), append(steps, &p.steps[i])
		}
	}
	found, err := consumers.Find(ctx, p.target.Client, secrets)
	if err != nil {
		return err
	}
	if p.options.Restart {
		if p.restarts, err = consumers.PlanRestarts(ctx, p.target.Client, found); err != nil {
			return err
		}
		p.Warnings.Add(p.restarts.Warnings...)
	}
	for i, readers := range found {
		p.hasOldPods = p.hasOldPods || len(readers.Old) > 0
		// The known workloads are named wherever this run does not see to them.
		if steps[i].replaces && (!p.options.Restart || p.restarts.Skips(readers.Ref)) {
			steps[i].change.ManualRestarts = workloads.ManualRestarts(readers.Ref)
		}
		if !p.options.Restart {
			p.warnOfOldPods(steps[i].credential, readers)
		}
	}
	return nil
}

func (p *Plan) warnOfOldPods(credential manifests.Ref, readers consumers.Readers) {
	pods := readers.Blocking()
	if p.options.NamesEveryPod {
		if pods = readers.NeedingRestart(); readers.Hidden {
			p.Warnings.Add(hiddenPods(readers.Namespace))
		}
	}
	if len(pods) > 0 {
		p.warn(fmt.Sprintf("pods keep the old value of %s until they are restarted: %s", readers.ID(), consumers.Describe(pods)),
			"run", advice.Apply("--restart", "--only", credential.String()))
	}
}

// Finish restarts the planned workloads, and notes which Secrets every pod now has.
func (w Written) Finish(ctx context.Context, journal *change.Journal) error {
	if w.hasOldPods && (w.wrote || w.restarts.Changes().HasWork(change.InCluster)) {
		// The cluster's times have no finer unit, so a pod that started in the second of the delivery would count as old.
		if err := consumers.Sleep(ctx, time.Second); err != nil {
			return err
		}
	}
	err := w.restart(ctx, journal)
	var secrets []consumers.Secret
	for _, s := range w.steps {
		if s.awaited && s.seen.Holds != "" {
			secrets = append(secrets, s.secret)
		}
	}
	found, findErr := consumers.Find(ctx, w.target.Client, secrets)
	if findErr != nil {
		return errors.Join(err, explain(w.target.Client, findErr))
	}
	seen := w.sightings()
	for _, readers := range found {
		notePods(seen, readers)
	}
	journal.Saw(w.target.news(seen))
	return err
}

// restart takes a namespace at a time. Its Secrets keep their annotation until all of its restarts are done.
func (w Written) restart(ctx context.Context, journal *change.Journal) (err error) {
	if !w.options.Restart {
		return nil
	}
	byNamespace := map[string][]*consumers.Secret{}
	for i, s := range w.steps {
		if s.watched {
			byNamespace[s.id.Namespace] = append(byNamespace[s.id.Namespace], &w.steps[i].secret)
		}
	}
	for _, namespace := range slices.Sorted(maps.Keys(byNamespace)) {
		err = errors.Join(err, explain(w.target.Client, w.restartReaders(ctx, byNamespace[namespace], journal)))
	}
	return err
}

func (w Written) restartReaders(ctx context.Context, secrets []*consumers.Secret, journal *change.Journal) error {
	// The oldest annotation goes first, so that the latest time is still there if the run dies in between.
	slices.SortStableFunc(secrets, func(a, b *consumers.Secret) int { return a.RestartAt.Compare(b.RestartAt) })
	values := make([]consumers.Secret, len(secrets))
	for i, secret := range secrets {
		values[i] = *secret
	}
	restarter := consumers.Restarter{Client: w.target.Client, Timeout: w.options.RestartTimeout, Log: w.options.Log}
	if err := restarter.Apply(ctx, w.restarts, values, journal); err != nil {
		return err
	}
	for _, secret := range secrets {
		if secret.RestartAt.IsZero() {
			continue
		}
		if err := w.target.Client.RemoveAnnotation(ctx, cluster.ID(secret.ID()), manifests.RestartAnnotation); err != nil {
			return err
		}
		secret.RestartAt = time.Time{}
	}
	return nil
}

package mint

import (
	"context"
	"fmt"
	"time"

	"github.com/credmint/credmint/pkg/state"
)

// startRollover returns the CA if this run is the one to start it. A repeated command advances nothing.
func (r *run) startRollover(ca *state.Record) *state.Record {
	t := ca.TLS
	if nextIsOutdated(t) {
		// It never signed, so nothing relies on it.
		t.Next, ca.Private.NextKey = nil, ""
		if t.Request.Supplied != nil && !awaitsRollover(t) {
			step := r.step(ca)
			step.Action, step.Detail = Update, "its rollover is called off, as the input has the current CA again"
			return nil
		}
	}
	if t.Next != nil || t.Previous != nil {
		return nil
	}
	return ca
}

// switchCA lets the next key sign, in memory, once every peer trusts it.
func (r *run) switchCA(ctx context.Context, ca *state.Record) error {
	t, private := ca.TLS, &ca.Private
	if t.Next == nil {
		return nil
	}
	if err := r.checkFinished(state.UnfinishedSwitch); err != nil {
		return err
	}
	// Renewing it now would not do: the peers hold the expired certificate until the next delivery.
	if root := r.records.chain(t.Next).Top(); !r.now.Before(root.NotAfter) {
		return refusal(fmt.Sprintf("%s: the root that its new key leads to expired on %s, so no peer would accept what it signs", ca.Secret,
			root.NotAfter.Format(time.DateOnly)),
			"run credmint rotate, or credmint mint with a renewed corporate CA; deliver the Secrets, and switch then")
	}
	if err := r.proveDelivered(ctx, r.records.dependents(ca), "trust the new key of CA "+ca.Secret.String()); err != nil {
		return err
	}
	t.Previous, t.Current, t.Next = t.Current, t.Next, nil
	private.PreviousKey, private.Key, private.NextKey = private.Key, private.NextKey, ""
	step := r.step(ca)
	step.Action, step.Detail = Switch, "the new key signs, and the old one is still trusted"
	return nil
}

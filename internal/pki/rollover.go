package pki

import (
	"fmt"
	"time"

	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/internal/install/change"
	"github.com/credmint/credmint/internal/lists"
	"github.com/credmint/credmint/internal/problem"
	"github.com/credmint/credmint/internal/problem/advice"
	"github.com/credmint/credmint/internal/problem/words"
	"github.com/credmint/credmint/pkg/manifests"
)

// A rollover gives a CA a new key in three steps, and the Secrets of each are delivered before the next:
//
//	roll    Next is made, and everything that trusts Current trusts it too.
//	switch  Next becomes Current and signs. The old key is Previous, and is still trusted.
//	retire  Previous is archived, and no longer trusted.

// rolloverStep is what a run does to a CA's versions without signing anything.
type rolloverStep struct {
	change.Need
	retired *keyedVersion
}

// takeRolloverSteps edits the records, which must be the plan's own.
func takeRolloverSteps(records install.Records, intent Intent) map[install.ID]rolloverStep {
	steps := map[install.ID]rolloverStep{}
	switch {
	case intent.Roll != nil:
		steps[*intent.Roll] = dropOutdatedNext(records[*intent.Roll])
	case intent.Switch != nil:
		steps[*intent.Switch] = switchToNext(records[*intent.Switch])
	case intent.Retire:
		for ref, record := range records.Among(intent.RetireOnly) {
			if record.TLS != nil && !intent.Pruned[ref] {
				steps[ref] = dropPrevious(record)
			}
		}
	}
	return steps
}

// dropOutdatedNext forgets a next key whose request has changed. It never signed, so nothing relies on it.
func dropOutdatedNext(ca *install.Record) (step rolloverStep) {
	t := ca.TLS
	if !nextIsOutdated(t) {
		return step
	}
	t.Next, ca.Private.NextKey = nil, ""
	if requested(t).source == corporate && !awaitsRollover(t) {
		step.Need = change.Need{Action: change.Update, Reason: "its rollover is called off, as the input has the current CA again"}
	}
	return step
}

// recordToRoll returns the CA if this run is the one to start its rollover. Repeating the command advances nothing.
func recordToRoll(records install.Records, ref *install.ID, steps map[install.ID]rolloverStep) *install.Record {
	if ref == nil || steps[*ref].Action != "" || len(versions(records[*ref].TLS)) > 1 {
		return nil
	}
	if t := records[*ref].TLS; t.CSR != nil && t.CSR.ForNext && t.Request.Signer.CSR {
		return nil
	}
	return records[*ref]
}

func switchToNext(ca *install.Record) (step rolloverStep) {
	if t, private := ca.TLS, &ca.Private; t.Next != nil {
		t.Previous, t.Current, t.Next = t.Current, t.Next, nil
		private.PreviousKey, private.Key, private.NextKey = private.Key, private.NextKey, ""
		step.Need = change.Need{Action: change.Switch, Reason: "the new key signs, and the old one is still trusted"}
		if ca.Kind != install.KindCA {
			step.Reason = "the new certificate serves, and the old root is still trusted"
		}
		if t.CSR != nil {
			t.CSR = &install.CSR{Text: t.CSR.Text, Profile: t.CSR.Profile, Since: t.CSR.Since} // It renews what is now current.
		}
	}
	return step
}

func dropPrevious(ca *install.Record) (step rolloverStep) {
	t := ca.TLS
	if len(t.Former) > 0 {
		step.Need, t.Former = change.Need{Action: change.Revoke, Reason: "stop trusting " + words.Count(len(t.Former), "earlier certificate")}, nil
	}
	switch {
	case t.Previous != nil:
		step.Need = change.Need{Action: change.Revoke, Reason: "stop trusting its old key, and archive that"}
		step.retired = &keyedVersion{t.Previous, ca.Private.PreviousKey}
		t.Previous, ca.Private.PreviousKey = nil, ""
	case t.Next != nil && step.Action == "":
		step.Need = change.Need{Action: change.Keep, Reason: "its rollover is left alone: the old key signs until rotate --switch"}
	}
	return step
}

func rollCommand(ca *install.Record) advice.Command { return advice.Rotate("--ca", ca.ID.String()) }

// NextStep is the command that takes a CA's rollover one step further, or nil.
func NextStep(ca *install.Record) *advice.Command {
	switch t := ca.TLS; {
	case ca.Successor != nil: // Its rollover goes on under its new name.
	case t.Next != nil && !nextIsOutdated(t):
		return new(rollCommand(ca).With("--switch").InCluster())
	case ca.HasPreviousKey():
		return new(advice.Retire())
	case t.CSR != nil && t.CSR.ForNext:
	case awaitsRollover(t) || nextIsOutdated(t):
		return new(rollCommand(ca))
	}
	return nil
}

// CheckRollover refuses a credential that cannot be rolled or, with switching, switched.
func CheckRollover(ca *install.Record, switching bool) manifests.Problems {
	refuse := func(message, hint string, commands ...advice.Command) manifests.Problems {
		return manifests.Problems{ca.Problem(message, hint, commands...)}
	}
	switch t := ca.TLS; {
	case t == nil || ca.Kind != install.KindCA && t.Next == nil && t.Previous == nil:
		return refuse("is not a CA", "renew it with --only:", advice.Renew(ca.ID.String()))
	case t.Current == nil:
		return refuse("has no certificate yet", "see what it waits for with", advice.Status())
	case switching && nextIsOutdated(t):
		return refuse("its request changed after this rollover began", "start it again, and deliver its Secrets before the switch:", rollCommand(ca))
	case t.Next != nil || t.Previous != nil:
	case switching && t.CSR != nil && t.CSR.ForNext:
		return refuse("its next key has no certificate yet", "have its CSR signed, and run", advice.Accept())
	case switching:
		return refuse("has no rollover to switch", "start one, and deliver its Secrets before the switch:", rollCommand(ca))
	case requested(t).source == corporate && !awaitsRollover(t):
		return refuse("came from the input, and the input has no other", "first put the new CA in the input, and run", advice.Mint())
	}
	return nil
}

// CheckNextRoot refuses to switch to a key whose root has expired. Renewing that in the
// same run would not help, since the peers hold the expired certificate until the next delivery.
func CheckNextRoot(records install.Records, ca *install.Record, now time.Time) error {
	root := hierarchyOf(records).chain(ca.TLS.Next).Top()
	if now.Before(root.NotAfter) {
		return nil
	}
	message := fmt.Sprintf("%s: the root that its new key leads to expired on %s, so no peer would accept what it signs",
		ca.ID, root.NotAfter.Format(time.DateOnly))
	if specOf(ca.TLS.Next).source == corporate {
		return problem.Refuse(message, "before the switch, put a renewed CA in the input and deliver the Secrets: run", advice.Mint())
	}
	return problem.Refuse(message, "before the switch, renew it and deliver the Secrets: run", advice.Rotate())
}

// CheckInStep refuses a rollover's next step while any of these records has not taken the last one. That is so of
// a certificate that one checkout minted while another took the step, since git merges the two without a conflict.
func CheckInStep(records install.Records, dependents []*install.Record) error {
	var names []string
	for _, record := range lists.Filter(dependents, hierarchyOf(records).lags) {
		names = append(names, record.ID.String())
	}
	if len(names) == 0 {
		return nil
	}
	return problem.Refuse("the last step of the rollover has not reached "+words.List(names)+", as happens after a git merge",
		"bring it up to date, and deliver it before you go on: run", advice.Rotate())
}

// CheckSigners is [CheckInStep] for a delivery. It refuses only a certificate that its peers may no longer accept.
func CheckSigners(records install.Records, delivered []*install.Record) error {
	return CheckInStep(records, lists.Filter(delivered, hierarchyOf(records).hasOldSigner))
}

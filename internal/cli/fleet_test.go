package cli

import (
	"testing"

	"github.com/credmint/credmint/internal/assess"
	"github.com/credmint/credmint/pkg/manifests"
	"github.com/credmint/credmint/pkg/mint"
)

func TestAnInstallIsNamedAfterItsWorstCondition(t *testing.T) {
	is := func(reason assess.Reason, needs assess.Actor) mint.Condition {
		return mint.Condition{Subject: "shop/a", Reason: reason, Needs: needs, Problem: manifests.Problem{Message: string(reason)}}
	}
	due, rotating := is(assess.Due, assess.Credmint), is(assess.Rotating, assess.Credmint)
	for want, conditions := range map[string][]mint.Condition{
		"ok ":                                nil,
		"rotating shop/a: rotating":          {rotating},
		"due shop/a: due; and 1 more":        {due, due, rotating},
		"waiting shop/a: waits-for-signer":   {is(assess.WaitsForSigner, assess.Person), due},
		"attention shop/a: keys-not-retired": {due, is(assess.KeysNotRetired, assess.Person)},
	} {
		if status, note := describeInstall(mint.InstallStatus{Report: &mint.Report{Conditions: conditions}}); status+" "+note != want {
			t.Errorf("got %q and %q, want %q", status, note, want)
		}
	}
}

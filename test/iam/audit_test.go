package iam_test

import (
	"fmt"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"filippo.io/age"
	"github.com/google/go-cmp/cmp"

	"github.com/credmint/credmint/internal/lists"
	"github.com/credmint/credmint/internal/testkit/clitest"
	"github.com/credmint/credmint/pkg/ibmcloud/sandbox"
	"github.com/credmint/credmint/pkg/mint"
)

// lastRunsRoles fails the test unless the history's last run did exactly this to roles.
func (w world) lastRunsRoles(want ...string) {
	w.T.Helper()
	var got []string
	runs := w.Must("history", "--json").Report().History
	for _, event := range runs[len(runs)-1].Credentials {
		for _, p := range event.Permissions {
			got = append(got, fmt.Sprintf("%s %s %s%s", event.Name, p.Change, p.Permission, map[bool]string{true: "?"}[p.Unconfirmed]))
		}
	}
	if diff := cmp.Diff(slices.Sorted(slices.Values(want)), slices.Sorted(slices.Values(got))); diff != "" {
		w.T.Errorf("the history's roles:\n%s", diff)
	}
}

func TestHistoryNamesEachRoleThatWasGrantedOrRemoved(t *testing.T) {
	t.Parallel()
	w, _ := minted(t)
	w.lastRunsRoles(
		"shop/scaler add is: Editor (group prod)", "shop/uploader add cloud-object-storage: Viewer, Reader (group prod)",
		"shop/uploader add resource-group: Viewer (group prod)")
	w.Must(w.mintLine(nextShop)...)
	w.lastRunsRoles("shop/uploader add cloud-object-storage: Writer (group prod)", "shop/uploader add dns-svcs: Reader (group prod)")
	w.Must(prune...)
	w.lastRunsRoles(
		"shop/scaler remove is: Editor (group prod)", "shop/uploader remove cloud-object-storage: Viewer (group prod)",
		"shop/uploader remove resource-group: Viewer (group prod)")
	w.Must("history", scaler).Says(`(?s)mint.*granted is: Editor \(group prod\).*retire --prune.*removed is: Editor \(group prod\)`)
	w.Must(rotateAll...)
	w.lastRunsRoles()
	w.Must(destroy...).Says(`removed dns-svcs: Reader \(group prod\)`)
}

func TestHistoryNamesTheRolesOfARunThatDidNotEnd(t *testing.T) {
	t.Parallel()
	added := []string{"shop/uploader add cloud-object-storage: Writer (group prod)?", "shop/uploader add dns-svcs: Reader (group prod)?"}
	t.Run("killed", func(t *testing.T) {
		t.Parallel()
		w, _ := minted(t)
		policies := len(w.IAM.Account().Policies)
		w.BeforeDiskStep = func(string, string) error {
			if len(w.IAM.Account().Policies) > policies {
				return syscall.EIO // Nothing is saved from here on.
			}
			return nil
		}
		w.Run(w.mintLine(nextShop)...).Exits(1)
		w.lastRunsRoles(added...)
		w.Must("history").Says("cut short", `set out to grant dns-svcs: Reader \(group prod\)`)
	})
	t.Run("its reply is lost", func(t *testing.T) {
		t.Parallel()
		w, _ := minted(t)
		policies := len(w.IAM.Account().Policies)
		line := w.mintLine(shop + clitest.Request("shop/more", "kms:Reader"))
		w.IAM.Intercept(func(call sandbox.Call) sandbox.Fault {
			if call.Op == sandbox.OpCreatePolicy {
				return sandbox.Fault{Status: 403, CarryOut: true}
			}
			return sandbox.Fault{}
		})
		w.Run(line...).Exits(1)
		if len(w.IAM.Account().Policies) != policies+1 {
			t.Fatal("the role was not granted")
		}
		w.lastRunsRoles("shop/more add kms: Reader (group prod)?")
	})
}

func TestStatusShowsTheGrantsTheRotationAndAPendingPruneFromTheStateAlone(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	identity, err := age.GenerateX25519Identity()
	w.Check(err)
	w.Env["CREDMINT_AGE_RECIPIENTS"], w.Env["CREDMINT_AGE_IDENTITY"] = identity.Recipient().String(), identity.String()
	input := w.mintLine(shop)
	w.Must(input...)
	w.Must("status").NamesNone("PRUNE", "prune", "Editor")
	w.Ahead = 40 * 24 * time.Hour
	w.Must("rotate", "--only", uploader)
	rotated := w.Must("status", "--json").Report().Step(uploader).Issued
	w.Must(retire...)
	w.Write(strings.TrimPrefix(input[2], w.Dir), nextShop)
	w.Must(input...)

	env := w.Env
	w.Env, w.Ahead = nil, 43*24*time.Hour
	w.callsNothing(func() {
		w.Must("status").Says(`CREDENTIAL +KIND +ROTATED`, `shop/uploader +IBM API key +`+rotated.Format(time.DateOnly)+` `,
			`(?s)TO BE PRUNED.*shop/scaler .*delete.*shop/uploader .*revoke.*- resource-group: Viewer`, "Next: .*credmint retire --prune --dry-run",
		).NamesNone("dns-svcs")
		w.Must("status", "--verbose").Says(`(?s)shop/uploader .*dns-svcs: Reader \(group prod\).*TO BE PRUNED`)
		// A key that is due has its grants too.
		report := w.Run("status", "--json", "--within", "90d").Exits(3).Report()
		for name, want := range map[string][]string{
			scaler: {"unrequested is: Editor (group prod)"},
			uploader: {
				"keep cloud-object-storage: Reader, Writer (group prod)", "keep dns-svcs: Reader (group prod)",
				"unrequested cloud-object-storage: Viewer (group prod)", "unrequested resource-group: Viewer (group prod)",
			},
		} {
			got := lists.Map(report.Step(name).Permissions, func(p mint.Permission) string { return string(p.Change) + " " + p.String() })
			if diff := cmp.Diff(want, slices.Sorted(slices.Values(got))); diff != "" {
				t.Errorf("%s:\n%s", name, diff)
			}
		}
		if got := lists.Map(report.PendingPrune, func(s *mint.Step) string { return s.Name }); !slices.Equal(got, []string{scaler, uploader}) {
			t.Errorf("the pending prune is %v", got)
		}
	})
	w.Env = env
	w.Must(prune...)
	w.Must("status").NamesNone("PRUNE", "prune")
}

package iam_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/credmint/credmint/internal/testkit/clitest"
	"github.com/credmint/credmint/pkg/ibmcloud/sandbox"
)

func TestNamingAnotherGroupMovesNoGrantUntilKeysAreMinted(t *testing.T) {
	t.Parallel()
	request, certificate := clitest.Request("shop/key", "is:Viewer"), clitest.CA("shop/root", "")
	for name, between := range map[string][]string{
		"no key requests":              {certificate},
		"a key that is passed through": {request, "--passthrough-key-env", "GIVEN"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := clitest.New(t)
			w.Env["GIVEN"] = "a-key-of-another-service-id"
			w.IAM.Edit(func(a *sandbox.Account) { a.Groups = append(a.Groups, sandbox.Group{ID: "rg-0002", Name: "next"}) })
			mint := func(input string, flags ...string) clitest.Result {
				return w.Must(append([]string{"mint", "-f", w.Write("input.yaml", input), "--name", "demo"}, flags...)...)
			}
			mint(request, "--resource-group-name", clitest.Group)
			mint(between[0], append([]string{"--resource-group-name", "next", "--verbose"}, between[1:]...)...).NamesNone("account-wide", "(group next)")
			w.Must("verify").NamesNone("account-wide")
			w.Must("retire", "--prune", "--dry-run").Omits("account-wide", "remove is: Viewer")

			mint(request).Names("+ is: Viewer (group next)")
			w.Must("retire", "--prune", "--assume-delivered", "--yes")
			if policies := w.IAM.Account().Policies; len(policies) != 1 || !strings.Contains(fmt.Sprint(policies), "rg-0002") {
				t.Errorf("want one policy, in the new group: %v", policies)
			}
		})
	}
}

func TestAnOrphanKeepsItsGroupWhenTheInstallMoves(t *testing.T) {
	t.Parallel()
	w := clitest.New(t)
	w.IAM.Edit(func(a *sandbox.Account) { a.Groups = append(a.Groups, sandbox.Group{ID: "rg-0002", Name: "next"}) })
	w.Must("mint", "-f", w.Write("input.yaml", clitest.Request("shop/old", "is:Viewer")), "--name", "demo", "--resource-group-name", clitest.Group)
	w.Must("mint", "-f", w.Write("input.yaml", clitest.Request("shop/new", "is:Viewer")), "--resource-group-name", "next")
	w.Must("verify")
}

func TestADryRunForetellsThatRolesMustStay(t *testing.T) {
	t.Parallel()
	w := clitest.New(t)
	for _, grant := range []string{"is:Viewer", "dns-svcs:Reader"} {
		w.Must("mint", "-f", w.Write("input.yaml", clitest.Request("shop/key", grant)), "--name", "demo", "--account-wide")
	}
	w.IAM.Edit(func(a *sandbox.Account) { a.Policies = a.Policies[:1] })
	w.Unchanged(func() {
		w.AsPlanned("retire", "--prune", "--assume-delivered", "--yes").Exits(1).Blames("dns-svcs", "credmint mint")
	})
}

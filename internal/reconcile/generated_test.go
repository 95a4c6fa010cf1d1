package reconcile_test

import (
	"testing"

	"github.com/credmint/credmint/internal/reconcile"
	"github.com/credmint/credmint/internal/testkit/enginetest"
)

func TestAPasswordIsGivenOrKeptOrGeneratedOnce(t *testing.T) {
	t.Parallel()
	given := func(password string) string {
		return "---\napiVersion: v1\nkind: Secret\nmetadata: {name: store, namespace: shop}\nstringData: {password: " + password + "}\n"
	}
	const first = "that of the first run"
	for name, c := range map[string]struct {
		before, after, want string
		isWritten           bool
	}{
		"generated":                {"", "", first, true},
		"given":                    {given("first-one"), given("second-one"), "second-one", false},
		"given, and then left out": {given("first-one"), "", "first-one", false},
		"generated, then given":    {"", given("second-one"), "second-one", true},
	} {
		_, inv, _ := plan(t, enginetest.Empty(), root+web+c.before, reconcile.Options{})
		if c.want == first {
			c.want = inv.Records[enginetest.ID("web")].Private.Passwords.JKS
		}
		_, inv, _ = plan(t, inv, root+web+c.after, reconcile.Options{})
		got := inv.Records[enginetest.ID("web")].Private.Passwords.JKS
		enginetest.Same(t, name+": the store has the right password", got != "" && got == c.want, true)
		holder := inv.Records[enginetest.ID("store")]
		enginetest.Same(t, name+": credmint writes it", holder != nil && string(holder.Private.Data["password"]) == got, c.isWritten)
	}
}

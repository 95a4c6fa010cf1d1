package pki_test

import (
	"testing"
	"time"

	"github.com/credmint/credmint/internal/assess"
	"github.com/credmint/credmint/internal/testkit/clitest"
	"github.com/credmint/credmint/pkg/mint"
)

func TestWhenACertificateIsDue(t *testing.T) {
	t.Parallel()
	type renewal struct {
		lines []string
		after time.Duration
	}
	each(t, map[string]renewal{
		"two thirds":           {nil, 60 * day},
		"renewBefore":          {[]string{"renewBefore: 240h"}, 80 * day},
		"percentage":           {[]string{"renewBeforePercentage: 50"}, 45 * day},
		"a window always open": {[]string{"renewal: {windows: [{cron: '0 * * * *', windowDuration: 1h}]}"}, 60 * day},
	}, func(w world, c renewal) {
		issued := w.mint(root+leaf("web", "root", c.lines...), "--json").Report().Time
		step := w.Must("status", "--json").Report().Step("shop/web")
		same(w.t, "due", step.Due.Sub(issued), c.after)
		same(w.t, "expires", step.Expires, w.certificate("web").NotAfter)

		w.Ahead = c.after - day
		w.Unchanged(func() {
			w.Must("status")
			w.Must("rotate")
			w.Run("status", "--within", "2d", "--json").Exits(3).Has(assess.Due, "shop/web", "credmint rotate --within 2d --output-dir /").Continues("shop/web", "credmint rotate --within 2d")
			w.Ahead = c.after + day
			report := w.Run("status", "--json").Exits(3).Report()
			same(w.t, "status", []any{report.Attention, report.Changes, report.Next}, []any{true, false, []string{"credmint rotate"}})
		})
		w.does(changes{"web": mint.Renew}, "rotate")
		w.Unchanged(func() {
			w.Must("rotate")
			w.Must("status")
		})
	})
}

func TestRenewalWaitsForItsWindow(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.mint(root + leaf("web", "root", "renewal: {policy: RenewBefore, windows: [{cron: '0 2 * * 0', windowDuration: 1h, timezone: Asia/Tokyo}]}"))
	due := w.Must("status", "--json").Report().Step("shop/web").Due
	same(t, "due, in UTC", due.Format("Mon 15"), "Sat 17")
	w.Ahead = time.Until(due) - time.Hour
	w.does(changes{}, "rotate")
	w.Ahead += 61 * time.Minute
	w.does(changes{"web": mint.Renew}, "rotate")
}

func TestDisabledRenewal(t *testing.T) {
	t.Parallel()
	w, input := newWorld(t), root+leaf("web", "root", "renewal: {policy: Disabled}")
	w.mint(input)
	w.Ahead = 80 * day
	w.Must("status")
	w.Run("status", "--within", "11d", "--json").Needs(assess.Due).Continues("shop/web", "credmint rotate --only shop/web")
	w.Ahead = 91 * day
	w.Unchanged(func() {
		w.Run(w.line("mint", input, "--json")...).Needs(assess.Due)
		w.Run("rotate", "--json").Needs(assess.Due)
	})
	w.does(changes{"web": mint.Renew}, "rotate", "--only", "shop/web")
}

func TestAllAndOnly(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	policy := func(name string) string { return "privateKey: {algorithm: ECDSA, rotationPolicy: " + name + "}" }
	w.mint(root + leaf("web", "root") + leaf("pinned", "root", policy("Never")) +
		leaf("mesh", "root", "isCA: true", "commonName: a") + leaf("fresh", "root", "isCA: true", "commonName: b", policy("Always")))
	before := w.snapshot()
	w.does(changes{"web": mint.Renew, "pinned": mint.Renew, "mesh": mint.Renew, "fresh": mint.Renew}, "rotate", "--all")
	for name, kept := range map[string]bool{"web": false, "pinned": true, "mesh": true, "fresh": false} {
		same(t, name+" keeps its key", sameKey(w.certificate(name), w.Certificates(before["shop/"+name]["tls.crt"])[0]), kept)
	}
	w.does(changes{"web": mint.Renew, "mesh": mint.Renew}, "rotate", "--only", "shop/web", "--only", "shop/mesh")
	w.Ahead = 91 * day
	w.does(changes{"web": mint.Renew}, "rotate", "--only", "shop/web")
}

func TestADueCAKeepsItsKey(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	input := ca("shop/root", "", "duration: 2400h", "privateKey: {algorithm: ECDSA, rotationPolicy: Always}") + leaf("web", "root", "renewBefore: 24h", stores)
	w.mint(input)
	before := w.snapshot()
	w.Ahead = 70 * day
	w.does(changes{"root": mint.Renew, "web": mint.Repackage}, "rotate")
	w.trustEachOther("the renewal", before, w.snapshot())
	w.storesOpen("web", password)
}

func TestStatusShowsTheEarliestExpiryOfTheChain(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.mint(root + leaf("web", "root"))
	w.mint(ca("shop/root", "", "duration: 240h") + leaf("web", "root"))
	w.Ahead = 3 * day
	expires := w.published("root")[0].NotAfter
	same(t, "expires", w.Must("status", "--json").Report().Step("shop/web").Expires, expires)
	w.Must("status").Says(`^shop/web +certificate +\S+ +` + expires.Format(time.DateOnly))
}

func TestAgeLeavesOutTheBackdatedMinutes(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.mint(root + leaf("web", "root"))
	issued := w.Must("status", "--json").Report().Step("shop/web").Issued
	same(t, "issued under five minutes ago", w.Now().Sub(issued) < 5*time.Minute, true)
}

func TestAPIKeysAreDueByAge(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.mint(clitest.Request("shop/uploader", "is:Viewer"), "--name", "demo", "--account-wide")
	w.Ahead = 89 * day
	step := w.Must("status", "--json").Report().Step("shop/uploader")
	same(t, "age in days", int(w.Now().Sub(step.Issued)/day), 89)
	same(t, "expires", step.Expires, time.Time{})
	w.Run("status", "--key-max-age", "30d").Exits(3)
	w.does(changes{}, "rotate")
	w.does(changes{"uploader": mint.Renew}, "rotate", "--within", "2d")
	w.Must("status", "--json").Continues("shop/uploader", "credmint retire")
	w.KeysWork()
}

func TestRotateRefusesWhatItCannotDo(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.refuses("status").Blames(w.StateDir(), "--state-dir")
	w.refuses("rotate").Blames(w.StateDir(), "--state-dir")
	w.mint(root + leaf("web", "root", storesWith("pass")))
	w.refuses("rotate", "--only", "shop/wbe", "--only", "shop/pass").Blames("shop/wbe", "shop/web").Blames("shop/pass", "passwordSecretRef")
	w.refuses("rotate", "--only", "web").Names("--only")
	w.refuses("rotate", "--only", "").Names("--only")
	w.refuses("rotate", "--ca", "shop/web").Blames("credmint rotate --only shop/web")
	w.refuses("rotate", "--switch").Blames("--switch", "--ca")
	w.refuses("rotate", "--all", "--ca", "shop/root")
	w.refuses("rotate", "--within", "soon")
	w.refuses("status", "--within", "-1d")
}

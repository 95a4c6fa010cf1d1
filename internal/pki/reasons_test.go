package pki

import (
	"reflect"
	"testing"

	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/internal/install/change"
	"github.com/credmint/credmint/pkg/tls"
)

func TestEachReason(t *testing.T) {
	t.Parallel()
	type edit = func(*situation)
	fresh := func(*situation) {}
	supply := func(s *situation) { s.Request.Supplied = s.Current.Certificates }
	serial := func(s *situation) string { return install.Serial(s.Current.Certificates[0]) }
	tested := map[uintptr]bool{}
	for name, c := range map[string]struct {
		reason func(*facts) (change.Need, bool)
		edit   edit
		// want is empty if the reason does not apply.
		want string
	}{
		"missing":              {missing, func(s *situation) { s.Current = nil }, "create "},
		"not missing":          {missing, fresh, ""},
		"supplied, new":        {supplied, func(s *situation) { supply(s); s.Current = nil }, "create supplied by the input"},
		"supplied, renewed":    {supplied, func(s *situation) { s.Request.Supplied = newSituation(t, true).Current.Certificates }, "update the input has a new certificate for the same key"},
		"supplied, expired":    {supplied, func(s *situation) { supply(s); s.now = day(99) }, "keep "},
		"not supplied":         {supplied, fresh, ""},
		"another CA":           {issuerChanged, func(s *situation) { s.Request.Issuer = &install.ID{Name: "other"} }, "reissue its issuer changed"},
		"another signer":       {issuerChanged, func(s *situation) { s.Request.Signer.CSR = true }, "reissue its issuer changed"},
		"the same CA":          {issuerChanged, func(s *situation) { s.Request.Issuer = new(*s.Request.Issuer) }, ""},
		"a new key above":      {caRekeyed, func(s *situation) { s.issuer.lineage = []string{"next"} }, "reissue a CA above it has a new key"},
		"the same keys above":  {caRekeyed, fresh, ""},
		"listed":               {revoked, func(s *situation) { s.issuer.revoked = []install.Issued{{Serial: serial(s)}} }, "renew it is revoked"},
		"another is listed":    {revoked, func(s *situation) { s.issuer.revoked = []install.Issued{{Serial: "01"}} }, ""},
		"a CSR after a leak":   {keyLeaked, func(s *situation) { s.CSR = &install.CSR{Leaked: true} }, "renew its key has leaked"},
		"an ordinary CSR":      {keyLeaked, func(s *situation) { s.CSR = &install.CSR{} }, ""},
		"another name":         {profileChanged, func(s *situation) { s.Request.Profile.DNSNames = []string{"a"} }, "reissue dnsNames changed"},
		"the same profile":     {profileChanged, fresh, ""},
		"named":                {askedFor, func(s *situation) { s.Only = []install.ID{s.record.ID} }, "renew as asked"},
		"all":                  {askedFor, func(s *situation) { s.All = true }, "renew as asked"},
		"all, but it signs":    {askedFor, func(s *situation) { s.All, s.Request.Signs = true, true }, ""},
		"an open order":        {ordered, func(s *situation) { s.ACME.Order = &install.Order{Profile: s.Request.Profile} }, "renew its order is not finished"},
		"an order for others":  {ordered, func(s *situation) { s.ACME.Order = &install.Order{Profile: tls.Profile{CommonName: "other"}} }, ""},
		"early, by a signer":   {notYetValid, func(s *situation) { s.now, s.DueBy, s.Current.Signer.CSR = day(-9), day(-9), true }, ""},
		"early, under rotate":  {notYetValid, func(s *situation) { s.now, s.DueBy = day(-9), day(-9) }, "renew it is not valid until 2029-12-31"},
		"early, under mint":    {notYetValid, func(s *situation) { s.now = day(-9) }, ""},
		"as long as its chain": {endsWithChain, func(s *situation) { s.issuer.expiry = day(90) }, "keep "},
		"its chain expired":    {endsWithChain, func(s *situation) { s.now = day(1000) }, "keep "},
		"its chain lasts":      {endsWithChain, fresh, ""},
		"expired":              {expired, func(s *situation) { s.now = day(90) }, "renew it has expired"},
		"expired, disabled":    {expired, func(s *situation) { s.now, s.Request.Renewal.Disabled = day(90), true }, ""},
		"due":                  {due, func(s *situation) { s.now, s.DueBy = day(60), day(60) }, "renew it is due"},
		"due soon":             {due, func(s *situation) { s.now, s.DueBy = day(50), day(60) }, "renew it is due in 10 days"},
		"not due":              {due, func(s *situation) { s.DueBy = day(59) }, ""},
	} {
		tested[reflect.ValueOf(c.reason).Pointer()] = true
		s := newSituation(t, false)
		c.edit(s)
		var got string
		if need, applies := c.reason(&facts{s.Selection, s.now, s.record, s.Current, s.Requested(), s.issuer}); applies {
			got = string(need.Action) + " " + need.Reason
		}
		if got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
	for i, reason := range reasons {
		if !tested[reflect.ValueOf(reason).Pointer()] {
			t.Errorf("reason %d has no case", i)
		}
	}
}

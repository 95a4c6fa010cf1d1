package pki

import (
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/internal/install/change"
	"github.com/credmint/credmint/pkg/tls"
)

// situation is all that a need is decided from. It starts as a 90-day certificate on the day of its issue.
type situation struct {
	*install.TLS
	record *install.Record
	issuer issuerOutlook
	assessor
}

func day(n int) time.Time { return time.Date(2030, 1, 1+n, 0, 0, 0, 0, time.UTC) }

func newSituation(t *testing.T, isCA bool) *situation {
	t.Helper()
	profile := tls.Profile{CommonName: "web", IsCA: isCA, Duration: metav1.Duration{Duration: 2160 * time.Hour}, Key: tls.KeyType{Algorithm: "Ed25519"}}
	key, err := profile.Key.Generate()
	if err != nil {
		t.Fatal(err)
	}
	certificate, err := tls.Issue(profile, key, nil, day(0))
	if err != nil {
		t.Fatal(err)
	}
	issuer := &install.ID{Namespace: "shop", Name: "root"}
	record := &install.Record{ID: install.ID{Namespace: "shop", Name: "web"}, TLS: &install.TLS{
		Request: install.Request{Profile: profile, Issuer: issuer, Signs: isCA},
		Current: &install.Version{Profile: new(profile), Issuer: issuer, Certificates: tls.Certificates{certificate}, Lineage: []string{"root"}},
	}}
	return &situation{TLS: record.TLS, record: record, issuer: issuerOutlook{lineage: []string{"root"}, expiry: day(1000)}, assessor: assessor{now: day(0)}}
}

func TestCertificateNeed(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		edit     func(s *situation)
		leaf, ca change.Action
	}{
		"fresh":                 {func(*situation) {}, change.Keep, change.Keep},
		"missing":               {func(s *situation) { s.Current = nil }, change.Create, change.Create},
		"due, under mint":       {func(s *situation) { s.now = day(89) }, change.Keep, change.Keep},
		"almost due":            {func(s *situation) { s.DueBy = day(60).Add(-time.Second) }, change.Keep, change.Keep},
		"due":                   {func(s *situation) { s.DueBy = day(60) }, change.Renew, change.Renew},
		"due, but cut":          {func(s *situation) { s.DueBy, s.issuer.expiry = day(60), day(90) }, change.Keep, change.Keep},
		"due, but disabled":     {func(s *situation) { s.DueBy, s.Request.Renewal.Disabled = day(99), true }, change.Keep, change.Keep},
		"expired":               {func(s *situation) { s.now = day(90) }, change.Renew, change.Renew},
		"expired, but disabled": {func(s *situation) { s.now, s.Request.Renewal.Disabled = day(90), true }, change.Keep, change.Renew},
		"expired, like its CA":  {func(s *situation) { s.now, s.issuer.expiry = day(99), day(95) }, change.Keep, change.Keep},
		"expired, not named":    {func(s *situation) { s.now, s.Only = day(90), []install.ID{{Name: "other"}} }, change.Keep, change.Renew},
		"named":                 {func(s *situation) { s.Only = []install.ID{s.record.ID} }, change.Renew, change.Renew},
		"all":                   {func(s *situation) { s.All = true }, change.Renew, change.Keep},
		"another name":          {func(s *situation) { s.Request.Profile.DNSNames = []string{"a"} }, change.Reissue, change.Reissue},
		"another subject":       {func(s *situation) { s.Request.Profile.CommonName = "a" }, change.Reissue, change.Keep},
		"another issuer":        {func(s *situation) { s.Request.Issuer = nil }, change.Reissue, change.Keep},
		"a new key above":       {func(s *situation) { s.issuer.lineage = []string{"next"} }, change.Reissue, change.Reissue},
	} {
		for isCA, want := range map[bool]change.Action{false: c.leaf, true: c.ca} {
			s := newSituation(t, isCA)
			c.edit(s)
			if got := s.versionNeed(s.record, install.Current, s.issuer); got.Action != want {
				t.Errorf("%s, signing CA %v: got %v, want %s", name, isCA, got, want)
			}
		}
	}
}

func TestNextNeed(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		edit func(s *situation)
		want change.Action
	}{
		"no rollover": {func(s *situation) { s.Next, s.now = nil, day(90) }, change.Keep},
		"starting":    {func(s *situation) { s.Next, s.roll = nil, map[install.ID]bool{s.record.ID: true} }, change.Roll},
		"fresh":       {func(*situation) {}, change.Keep},
		"due":         {func(s *situation) { s.DueBy = day(60) }, change.Renew},
		"expired":     {func(s *situation) { s.now = day(90) }, change.Renew},
		"outdated":    {func(s *situation) { s.now, s.Request.Profile.CommonName = day(90), "other" }, change.Keep},
	} {
		s := newSituation(t, true)
		s.Next = new(*s.Current)
		c.edit(s)
		if got := s.nextNeed(s.record, s.issuer); got.Action != c.want {
			t.Errorf("%s: got %v, want %s", name, got, c.want)
		}
	}
}

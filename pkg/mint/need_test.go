package mint

import (
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/credmint/credmint/pkg/manifests"
	"github.com/credmint/credmint/pkg/state"
	"github.com/credmint/credmint/pkg/tls"
)

// situation is all that a need is decided from. It starts as a 90-day certificate on the day of its issue.
type situation struct {
	*state.TLS
	record *state.Record
	issuer issuerOutlook
	intent
	now time.Time
}

func needDay(n int) time.Time { return time.Date(2030, 1, 1+n, 0, 0, 0, 0, time.UTC) }

func newSituation(t *testing.T, isCA bool) *situation {
	t.Helper()
	profile := tls.Profile{CommonName: "web", IsCA: isCA, Duration: metav1.Duration{Duration: 2160 * time.Hour}, Key: tls.KeyType{Algorithm: "Ed25519"}}
	key, _, err := newKey(profile.Key)
	if err != nil {
		t.Fatal(err)
	}
	certificate, err := tls.Issue(profile, key, nil, needDay(0))
	if err != nil {
		t.Fatal(err)
	}
	issuer := &manifests.Ref{Namespace: "shop", Name: "root"}
	record := &state.Record{Secret: manifests.Ref{Namespace: "shop", Name: "web"}, TLS: &state.TLS{
		Request: state.Request{Profile: profile, Issuer: issuer, Signs: isCA},
		Current: &state.Version{Profile: new(profile), Issuer: issuer, Certificates: tls.Certificates{certificate}, Lineage: []string{"root"}},
	}}
	return &situation{TLS: record.TLS, record: record, issuer: issuerOutlook{[]string{"root"}, needDay(1000)}, now: needDay(0)}
}

func TestCertificateNeed(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		change   func(s *situation)
		leaf, ca Action
	}{
		"fresh":                 {func(*situation) {}, Keep, Keep},
		"missing":               {func(s *situation) { s.Current = nil }, Create, Create},
		"due, under mint":       {func(s *situation) { s.now = needDay(89) }, Keep, Keep},
		"almost due":            {func(s *situation) { s.dueBy = needDay(60).Add(-time.Second) }, Keep, Keep},
		"due":                   {func(s *situation) { s.dueBy = needDay(60) }, Renew, Renew},
		"due, but cut":          {func(s *situation) { s.dueBy, s.issuer.expiry = needDay(60), needDay(90) }, Keep, Keep},
		"due, but disabled":     {func(s *situation) { s.dueBy, s.Request.Renewal.Disabled = needDay(99), true }, Keep, Keep},
		"expired":               {func(s *situation) { s.now = needDay(90) }, Renew, Renew},
		"expired, but disabled": {func(s *situation) { s.now, s.Request.Renewal.Disabled = needDay(90), true }, Keep, Renew},
		"expired, like its CA":  {func(s *situation) { s.now, s.issuer.expiry = needDay(99), needDay(95) }, Keep, Keep},
		"expired, under retire": {func(s *situation) { s.now, s.repackageOnly = needDay(90), true }, Keep, Keep},
		"expired, not named":    {func(s *situation) { s.now, s.only = needDay(90), []manifests.Ref{{Name: "other"}} }, Keep, Renew},
		"named":                 {func(s *situation) { s.only = []manifests.Ref{s.record.Secret} }, Renew, Renew},
		"all":                   {func(s *situation) { s.all = true }, Renew, Keep},
		"another name":          {func(s *situation) { s.Request.Profile.DNSNames = []string{"a"} }, Reissue, Reissue},
		"another subject":       {func(s *situation) { s.Request.Profile.CommonName = "a" }, Reissue, Keep},
		"another issuer":        {func(s *situation) { s.Request.Issuer = nil }, Reissue, Keep},
		"a new key above":       {func(s *situation) { s.issuer.lineage = []string{"next"} }, Reissue, Reissue},
	} {
		for isCA, want := range map[bool]Action{false: c.leaf, true: c.ca} {
			s := newSituation(t, isCA)
			c.change(s)
			if got := certificateNeed(s.record, s.issuer, s.intent, s.now); got.action != want {
				t.Errorf("%s, signing CA %v: got %v, want %s", name, isCA, got, want)
			}
		}
	}
}

func TestNextNeed(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		change func(s *situation)
		want   Action
	}{
		"no rollover": {func(s *situation) { s.Next, s.now = nil, needDay(90) }, Keep},
		"starting":    {func(s *situation) { s.Next, s.roll = nil, s.record }, Roll},
		"fresh":       {func(*situation) {}, Keep},
		"due":         {func(s *situation) { s.dueBy = needDay(60) }, Renew},
		"expired":     {func(s *situation) { s.now = needDay(90) }, Renew},
		"outdated":    {func(s *situation) { s.now, s.Request.Profile.CommonName = needDay(90), "other" }, Keep},
	} {
		s := newSituation(t, true)
		s.Next = new(*s.Current)
		c.change(s)
		if got := nextNeed(s.record, s.issuer, s.intent, s.now); got.action != c.want {
			t.Errorf("%s: got %v, want %s", name, got, c.want)
		}
	}
}

func TestKeyNeed(t *testing.T) {
	t.Parallel()
	ref := manifests.Ref{Namespace: "shop", Name: "uploader"}
	for name, c := range map[string]struct {
		intent
		pending *state.Key
		want    Action
	}{
		"mint":          {intent{}, &state.Key{}, Keep},
		"young":         {intent{dueBy: needDay(89)}, nil, Keep},
		"old":           {intent{dueBy: needDay(90)}, nil, Renew},
		"cut short":     {intent{dueBy: needDay(1)}, &state.Key{}, Renew},
		"all":           {intent{all: true}, nil, Renew},
		"named":         {intent{only: []manifests.Ref{ref}}, nil, Renew},
		"another named": {intent{only: []manifests.Ref{{Name: "other"}}}, nil, Keep},
	} {
		record := &state.Record{Secret: ref, Copies: []state.Copy{{}}, IBM: &state.IBM{Key: &state.Key{Created: needDay(0)}, Pending: c.pending}}
		if got := keyNeed(record, defaultKeyMaxAge, c.intent, needDay(100)); got.action != c.want {
			t.Errorf("%s: got %v, want %s", name, got, c.want)
		}
	}
}

package known_test

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/internal/known"
)

func TestCheckNames(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		endpoint            install.Endpoint
		names, domain, want string
	}{
		{install.IngressEndpoint, "*.APPS.a.test shop.test", "a.test", ""},
		{install.IngressEndpoint, "*.apps.a.test", "", ""},
		{install.IngressEndpoint, "console.apps.a.test", "", "has no name like *.apps"},
		{install.IngressEndpoint, "*.a.test", "a.test", "does not cover the cluster's *.apps.a.test"},
		{install.APIEndpoint, "api.a.test", "a.test", ""},
		{install.APIEndpoint, "api.b.test", "a.test", "does not cover the cluster's api.a.test"},
		{install.APIEndpoint, "api.a.test *.default.svc", "", "reaches its own API"},
		{install.APIEndpoint, "api.a.test *.a.test", "", "covers api-int"},
		{install.APIEndpoint, "api.a.test API-INT.b.test", "a.test", "covers api-int"},
	} {
		got, _ := known.Endpoints[c.endpoint].CheckNames(strings.Fields(c.names), known.HostsOf(c.domain))
		if !strings.Contains(got, c.want) || (got == "") != (c.want == "") {
			t.Errorf("%s for %q: got %q, want %q", c.names, c.domain, got, c.want)
		}
	}
}

func TestWithKeepsEveryOtherNamedCertificate(t *testing.T) {
	t.Parallel()
	record := &install.Record{ID: install.ID{Name: "ours"}, TLS: &install.TLS{}}
	record.Placement.Serves, record.TLS.Request.Profile.DNSNames = install.APIEndpoint, []string{"api.a.test"}
	item := func(secret, names string) string {
		return `{"names":[` + names + `],"servingCertificate":{"name":"` + secret + `"}}`
	}
	ours, other, unnamed := item("ours", `"api.a.test"`), item("other", `"b.test"`), `{"servingCertificate":{"name":"any"}}`
	for _, c := range []struct {
		before, after string
		displaced     []string
	}{
		{"", ours, nil},
		{unnamed + "," + other, unnamed + "," + other + "," + ours, nil},
		{item("ours", `"old.test"`) + "," + other + "," + ours, ours + "," + other, nil},
		{item("other", `"API.a.test","b.test"`), other + "," + ours, []string{"other"}},
		{item("other", `"api.a.test"`), ours, []string{"other"}},
	} {
		var config known.ServingConfig
		if err := json.Unmarshal([]byte("["+c.before+"]"), &config.Spec.ServingCerts.Named); err != nil {
			t.Fatal(err)
		}
		wanted, displaced := config.With(record)
		got, _ := json.Marshal(wanted.Spec.ServingCerts.Named)
		kept, _ := json.Marshal(config.Spec.ServingCerts.Named)
		if string(got) != "["+c.after+"]" || !slices.Equal(displaced, c.displaced) || string(kept) != "["+c.before+"]" {
			t.Errorf("%s became %s, in place of %v; the original is now %s", c.before, got, displaced, kept)
		}
	}
}

func TestShadowed(t *testing.T) {
	t.Parallel()
	record := &install.Record{ID: install.ID{Name: "ours"}, TLS: &install.TLS{}}
	record.TLS.Request.Profile.DNSNames = []string{"api.a.test"}
	const wildcard = `{"names": ["*.a.test"], "servingCertificate": {"name": "wild"}}`
	ownNames := map[string][]string{"same": {"API.a.test"}, "other": {"api.b.test"}}
	for items, want := range map[string]string{
		wildcard: "wild",
		`{"names": ["*.b.test"], "servingCertificate": {"name": "wild"}}`:                "",
		`{"servingCertificate": {"name": "same"}}`:                                       "same",
		`{"servingCertificate": {"name": "other"}}`:                                      "",
		wildcard + `, {"names": ["api.a.test"], "servingCertificate": {"name": "ours"}}`: "",
	} {
		var config known.ServingConfig
		if err := json.Unmarshal([]byte(`{"spec": {"servingCerts": {"namedCertificates": [`+items+`]}}}`), &config); err != nil {
			t.Fatal(err)
		}
		if got := strings.Join(config.Shadowed(record, ownNames), " "); got != want {
			t.Errorf("%s: got %q, want %q", items, got, want)
		}
	}
}

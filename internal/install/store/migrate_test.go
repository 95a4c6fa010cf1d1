package store

import (
	"testing"

	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/pkg/tls"
)

func TestServerAuthComesWithTheNextRenewal(t *testing.T) {
	for name, c := range map[string]struct {
		format int
		serves install.Endpoint
		want   bool
	}{
		"the ingress's, from format 2": {2, install.IngressEndpoint, true},
		"the API's, from format 2":     {2, install.APIEndpoint, true},
		"another, from format 2":       {2, "", false},
		"one of the current format":    {3, install.IngressEndpoint, false},
	} {
		profile := tls.Profile{DNSNames: []string{"*.apps.example.test"}}
		record := &install.Record{
			Kind: install.KindCertificate, Placement: install.Placement{Serves: c.serves},
			TLS: &install.TLS{Request: install.Request{Profile: profile}, Current: &install.Version{Profile: new(profile)}},
		}
		migrateRecord(record, c.format, install.Settings{})
		requested := record.TLS.Request.Profile
		if got := requested.HasUsage("server auth"); got != c.want {
			t.Errorf("%s: the next certificate has server auth: %t, want %t", name, got, c.want)
		}
		if differences := record.TLS.Current.Profile.Differences(requested); differences != nil {
			t.Errorf("%s would be reissued for %v", name, differences)
		}
	}
}

package state

import (
	"testing"

	"github.com/credmint/credmint/pkg/tls"
)

func TestServerAuthComesWithTheNextRenewal(t *testing.T) {
	for name, c := range map[string]struct {
		format int
		serves Endpoint
		want   bool
	}{
		"the ingress's, from format 2": {2, IngressEndpoint, true},
		"the API's, from format 2":     {2, APIEndpoint, true},
		"another, from format 2":       {2, "", false},
		"one of the current format":    {3, IngressEndpoint, false},
	} {
		profile := tls.Profile{DNSNames: []string{"*.apps.example.test"}}
		record := &Record{
			Kind: KindCertificate, Placement: Placement{Serves: c.serves},
			TLS: &TLS{Request: Request{Profile: profile}, Current: &Version{Profile: new(profile)}},
		}
		record.migrate(c.format, Settings{})
		requested := record.TLS.Request.Profile
		if got := requested.HasUsage("server auth"); got != c.want {
			t.Errorf("%s: the next certificate has server auth: %t, want %t", name, got, c.want)
		}
		if differences := record.TLS.Current.Profile.Differences(requested); differences != nil {
			t.Errorf("%s would be reissued for %v", name, differences)
		}
	}
}

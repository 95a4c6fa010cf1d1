package acme

import (
	"slices"
	"testing"
	"time"

	"github.com/credmint/credmint/internal/testkit/signers"
)

func TestLimitEnds(t *testing.T) {
	now := time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	for header, want := range map[string]time.Duration{
		"90": 90 * time.Second, "Wed, 02 Jan 2030 06:00:00 GMT": 30 * time.Hour, "": time.Hour, "-5": time.Hour, "soon": time.Hour, "99999999": 7 * 24 * time.Hour,
	} {
		if got := limitEnds(header, now).Sub(now); got != want {
			t.Errorf("%q: got %s, want %s", header, got, want)
		}
	}
}

func TestAZonesOwnServersAreFound(t *testing.T) {
	knot := signers.StartKnot(t)
	for _, record := range []string{"example.com. NS ns.example.net.", "ns.example.net. AAAA ::1", "*.apps.example.com. CNAME www.example.net."} {
		if err := knot.Add(record); err != nil {
			t.Fatal(err)
		}
	}
	servers, err := authorities(t.Context(), []string{knot.Address}, "_acme-challenge.apps.example.com.")
	var got []string
	for _, server := range servers {
		got = append(append(got, server.name), server.addresses...)
	}
	if want := []string{"ns.example.com.", "127.0.0.1:53", "ns.example.net.", "127.0.0.1:53", "[::1]:53"}; err != nil || !slices.Equal(got, want) {
		t.Errorf("got %v, %v; want %v", got, err, want)
	}
}

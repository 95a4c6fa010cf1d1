package pki

import (
	"crypto/x509"
	"math/big"
	"testing"
	"time"

	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/internal/install/change"
	"github.com/credmint/credmint/pkg/tls"
)

func TestWhyACSRStays(t *testing.T) {
	const year = 365 * 24 * time.Hour
	now := time.Date(2027, 1, 1, 0, 0, 0, 0, time.UTC)
	for name, c := range map[string]struct {
		edit func(*install.Record)
		age  time.Duration
		need change.Need
		want string
	}{
		"early":               {},
		"leaked":              {edit: func(r *install.Record) { r.TLS.CSR.Leaked = true }, want: "it answers a leak"},
		"leaked and orphaned": {edit: func(r *install.Record) { r.TLS.Leak.Serial, r.Orphaned = "01", true }, want: "it answers a leak"},
		"an earlier leak":     {edit: func(r *install.Record) { r.TLS.Leak.Serial = "02" }},
		"missing":             {edit: func(r *install.Record) { r.TLS.Current = nil }, want: "it has no certificate yet"},
		"orphaned":            {edit: func(r *install.Record) { r.Orphaned = true }, age: year},
		"for the next key":    {edit: func(r *install.Record) { r.TLS.CSR.ForNext = true }, want: "it is part of a rollover"},
		"due":                 {age: year * 9 / 10, want: "it is due"},
		"renewal disabled":    {edit: func(r *install.Record) { r.TLS.Request.Renewal.Disabled = true }, age: year, want: "it is due"},
		"edited":              {need: change.Need{Action: change.Request, Reason: "csr/a.csr: names changed"}, want: "its request needs a new certificate (csr/a.csr: names changed)"},
	} {
		certificate := &x509.Certificate{SerialNumber: big.NewInt(1), NotBefore: now, NotAfter: now.Add(year)}
		current := &install.Version{Profile: &tls.Profile{}, Signer: install.Signer{CSR: true}, Certificates: tls.Certificates{certificate}}
		record := &install.Record{TLS: &install.TLS{CSR: &install.CSR{}, Current: current}}
		if c.edit != nil {
			c.edit(record)
		}
		if got := whyCSRStays(record, c.need, now.Add(c.age)); got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

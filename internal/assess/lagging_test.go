package assess_test

import (
	"strings"
	"testing"

	"github.com/credmint/credmint/internal/assess"
	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/internal/pki"
	"github.com/credmint/credmint/internal/testkit/clitest"
	"github.com/credmint/credmint/internal/testkit/enginetest"
	"github.com/credmint/credmint/pkg/manifests"
)

// withoutSecrets is the inventory as status reads it.
func withoutSecrets(inv *install.Inventory) *install.Inventory {
	inv = inv.Clone()
	for _, record := range inv.Records {
		record.Private = install.Private{}
	}
	return inv
}

func TestWhatLagsIsFoundWithAndWithoutSecrets(t *testing.T) {
	t.Parallel()
	trust := enginetest.ID("trust")
	roll := []pki.Operation{pki.Roll{CA: root}}
	rollAndSwitch := []pki.Operation{pki.Roll{CA: root}, pki.Switch{CA: root}}
	waitForCSR := func(records install.Records) {
		records[web].TLS.Request.Issuer = nil
		records[web].TLS.Request.Signer.CSR = true
	}
	for name, c := range map[string]struct {
		annotation string
		edit       func(install.Records)
		operations []pki.Operation
		// missed is the record that is put back as it was before the operations.
		missed install.ID
		lags   bool
	}{
		"in step":                  {operations: rollAndSwitch},
		"a leaf misses a roll":     {operations: roll, missed: web, lags: true},
		"a leaf misses a switch":   {operations: rollAndSwitch, missed: web, lags: true},
		"a trust Secret":           {operations: roll, missed: trust, lags: true},
		"a leaf without ca.crt":    {annotation: `credmint.io/ca-crt: "false"`, operations: roll, missed: web},
		"an orphan":                {edit: func(records install.Records) { records[web].Orphaned = true }, operations: roll, missed: web, lags: true},
		"it waits for its CSR":     {edit: waitForCSR, operations: rollAndSwitch},
		"an orphan that had a CSR": {edit: func(records install.Records) { waitForCSR(records); records[web].Orphaned = true }, operations: rollAndSwitch},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			leaf := clitest.Certificate("shop/web", "root", "commonName: web")
			if c.annotation != "" {
				leaf = clitest.Annotated(leaf, c.annotation)
			}
			before := enginetest.Minted(t, clitest.CA("shop/root", "")+leaf)
			before.Records[trust] = &install.Record{ID: trust, Kind: install.KindTrust, Trust: &install.Trust{Of: web, Entry: "ca.crt"}}
			if c.edit != nil {
				c.edit(before.Records)
			}
			before = enginetest.Issued(t, before, pki.Intent{})
			inv := before
			for _, operation := range c.operations {
				inv = enginetest.Issued(t, inv, pki.Intent{Operation: operation})
			}
			if missed := before.Records[c.missed]; missed != nil {
				inv.Records[c.missed] = missed
			}
			for _, read := range []*install.Inventory{inv, withoutSecrets(inv)} {
				problems := outOfStep(read)
				enginetest.Same(t, "it lags", len(problems) > 0, c.lags)
				if c.lags && !strings.Contains(problems.Error(), c.missed.String()) {
					t.Errorf("%s is not named in: %v", c.missed, problems)
				}
			}
			mended := enginetest.Issued(t, inv, pki.Intent{})
			enginetest.Must(t, outOfStep(mended).Err())
			enginetest.Must(t, outOfStep(withoutSecrets(mended)).Err())
		})
	}
}

func TestARecordWithoutTheDigestIsInStepAndStaysAsItIs(t *testing.T) {
	t.Parallel()
	inv := enginetest.Minted(t, clitest.CA("shop/root", "")+clitest.Certificate("shop/web", "root", "commonName: web"))
	inv.Records[enginetest.ID("web")].PackedCAs = ""
	enginetest.Must(t, outOfStep(withoutSecrets(inv)).Err())
	enginetest.Same(t, "edited records", len(enginetest.Issued(t, inv, pki.Intent{}).Records.EditedSince(inv.Records)), 0)
}

func outOfStep(inv *install.Inventory) (problems manifests.Problems) {
	for _, c := range assess.Install(inv, assess.Observed{}, enginetest.Now) {
		if c.Reason == assess.OutOfStep {
			problems.Add(c.Problem)
		}
	}
	return problems
}

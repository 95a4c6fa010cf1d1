package install_test

import (
	"slices"
	"testing"

	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/internal/lists"
	"github.com/credmint/credmint/pkg/tls"
)

func TestPhase(t *testing.T) {
	t.Parallel()
	version := func(name string) *install.Version {
		return &install.Version{Profile: &tls.Profile{CommonName: name, IsCA: true}, Certificates: tls.Certificates{{IsCA: true}}}
	}
	asked, other := version("asked"), version("other")
	for name, c := range map[string]struct {
		tls  install.TLS
		want install.Phase
	}{
		"new":                     {install.TLS{}, install.Settled},
		"as requested":            {install.TLS{Current: asked}, install.Settled},
		"a CSR for a renewal":     {install.TLS{Current: asked, CSR: &install.CSR{}}, install.Settled},
		"another subject":         {install.TLS{Current: other}, install.RollWanted},
		"a CSR for the next key":  {install.TLS{Current: other, CSR: &install.CSR{ForNext: true}}, install.AwaitingNext},
		"rolled":                  {install.TLS{Current: other, Next: asked}, install.NextTrusted},
		"the next key is renewed": {install.TLS{Current: other, Next: asked, CSR: &install.CSR{ForNext: true}}, install.NextTrusted},
		"edited after the roll":   {install.TLS{Current: asked, Next: other}, install.NextOutdated},
		"switched":                {install.TLS{Current: asked, Previous: other}, install.Switched},
		"edited after the switch": {install.TLS{Current: other, Previous: other}, install.Switched},
	} {
		c.tls.Request = install.Request{Profile: *asked.Profile, Signs: true}
		if got := c.tls.Phase(); got != c.want {
			t.Errorf("%s: got phase %d, want %d", name, got, c.want)
		}
	}
}

func TestEachSlotPairsAVersionWithItsKey(t *testing.T) {
	t.Parallel()
	record := &install.Record{TLS: &install.TLS{}}
	slots := []install.Slot{{Version: &install.Version{}, Key: "current"}, {Version: &install.Version{}, Key: "next"}, {Version: &install.Version{}, Key: "previous"}}
	for i, stage := range []install.Stage{install.Current, install.Next, install.Previous} {
		record.SetSlot(stage, slots[i])
	}
	if got := lists.Map(record.Stages(), record.Slot); !slices.Equal(got, slots) {
		t.Errorf("got %v, want %v", got, slots)
	}
	if record.TLS.Next != slots[1].Version || record.Private.NextKey != "next" {
		t.Errorf("the next slot is not in the fields that the state saves")
	}
}

package cabundle_test

import (
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/credmint/credmint/internal/cabundle"
	"github.com/credmint/credmint/pkg/state"
	"github.com/credmint/credmint/pkg/tls"
)

func TestEachKindReturnsTheCAsThatWereSet(t *testing.T) {
	profile := tls.Profile{CommonName: "root", IsCA: true, Duration: metav1.Duration{Duration: time.Hour}}
	root, err := profile.Rehearse()
	if err != nil {
		t.Fatal(err)
	}
	for kind, fields := range map[string]int{"ValidatingWebhookConfiguration": 2, "MutatingWebhookConfiguration": 2, "CustomResourceDefinition": 1, "APIService": 1} {
		patch := cabundle.Blank(state.Injection{Kind: kind, Webhooks: []string{"a", "b"}})
		patch.SetKind(kind)
		cabundle.Set(patch, tls.Certificates{root})
		bundles := cabundle.Get(patch)
		if len(bundles) != fields || len(bundles[fields-1]) != 1 || !bundles[fields-1][0].Equal(root) {
			t.Errorf("%s holds %v", kind, patch.Object)
		}
	}
}

func TestAPlaceholderHoldsNoCA(t *testing.T) {
	for _, text := range []string{"", "Cg==", "${CA_BUNDLE}"} {
		if cas := cabundle.Parse(text); len(cas) > 0 {
			t.Errorf("%q holds %d CAs", text, len(cas))
		}
	}
}

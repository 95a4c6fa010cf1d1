package known_test

import (
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/internal/known"
	"github.com/credmint/credmint/pkg/tls"
)

func TestEachKindReturnsTheCAsThatWereSet(t *testing.T) {
	profile := tls.Profile{CommonName: "root", IsCA: true, Duration: metav1.Duration{Duration: time.Hour}}
	root, err := profile.Rehearse()
	if err != nil {
		t.Fatal(err)
	}
	for kind, fields := range map[string]int{"ValidatingWebhookConfiguration": 2, "MutatingWebhookConfiguration": 2, "CustomResourceDefinition": 1, "APIService": 1} {
		patch := known.BlankCABundles(install.Injection{Kind: kind, Webhooks: []string{"a", "b"}})
		patch.SetKind(kind)
		known.SetCABundles(patch, tls.Certificates{root})
		bundles := known.CABundlesIn(patch)
		if len(bundles) != fields || len(bundles[fields-1]) != 1 || !bundles[fields-1][0].Equal(root) {
			t.Errorf("%s holds %v", kind, patch.Object)
		}
	}
}

func TestAPlaceholderHoldsNoCA(t *testing.T) {
	for _, text := range []string{"", "Cg==", "${CA_BUNDLE}"} {
		if cas := known.ParseCABundle(text); len(cas) > 0 {
			t.Errorf("%q holds %d CAs", text, len(cas))
		}
	}
}

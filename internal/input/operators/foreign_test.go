package operators

import (
	"testing"

	"github.com/credmint/credmint/internal/testkit/fixture"
)

func TestOtherToolsRequestsAreNamedOnce(t *testing.T) {
	const mittwalds = "secret-generator.v1.mittwald.de/autogenerate: password"
	secret := func(annotations string) string {
		return fixture.Object("v1", "Secret", "name: a, annotations: {"+annotations+"}", "")
	}
	object := func(apiVersion, kind string) string { return fixture.Object(apiVersion, kind, "name: a", "") }
	release := object("helm.toolkit.fluxcd.io/v2", "HelmRelease")
	for name, c := range map[string]struct {
		input []string
		skips int
	}{
		"a HelmRelease":            {[]string{release}, 1},
		"and its overlay's patch":  {[]string{release, fixture.Object("helm.toolkit.fluxcd.io/v2", "HelmRelease", "name: a", "spec: {suspend: true}")}, 1},
		"Argo CD's":                {[]string{object("argoproj.io/v1alpha1", "Application"), object("argoproj.io/v1alpha1", "ApplicationSet")}, 2},
		"other kinds of its group": {[]string{object("argoproj.io/v1alpha1", "AppProject"), object("app.k8s.io/v1beta1", "Application")}, 0},
		"mittwald's annotation":    {[]string{secret(mittwalds)}, 1},
		"only in a patch":          {[]string{secret(""), secret(mittwalds)}, 1},
		"with ours beside it":      {[]string{secret(mittwalds + ", credmint.io/generate: 'password: password'")}, 0},
		"mittwald's kind":          {[]string{object("secretgenerator.mittwald.de/v1alpha1", "StringSecret")}, 1},
		"secretgen-controller's":   {[]string{object("secretgen.k14s.io/v1alpha1", "Password")}, 1},
		"External Secrets'":        {[]string{object("generators.external-secrets.io/v1alpha1", "Password")}, 1},
	} {
		same(t, name, len(Derive(NewInput(fixture.Parse(t, c.input...))).Skipped), c.skips)
	}
}

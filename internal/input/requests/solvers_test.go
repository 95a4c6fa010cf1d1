package requests

import (
	"testing"

	cmacme "github.com/cert-manager/cert-manager/pkg/apis/acme/v1"
	"sigs.k8s.io/yaml"
)

func TestSelectSolver(t *testing.T) {
	const (
		plain    = "{dns01: {}}"
		http     = "{http01: {}}"
		labelled = "{dns01: {}, selector: {matchLabels: {team: shop}}}"
		zone     = "{dns01: {}, selector: {dnsZones: [example.com]}}"
		subzone  = "{dns01: {}, selector: {dnsZones: [Shop.example.com.]}}"
		named    = "{dns01: {}, selector: {dnsNames: [web.shop.example.com]}}"
	)
	for _, c := range []struct {
		name, solvers string
		want          int
	}{
		{"web.shop.example.com", "", -1},
		{"web.shop.example.com", plain + "," + plain, 0},
		{"web.shop.example.com", plain + "," + labelled, 1},
		{"web.shop.example.com", labelled + "," + zone, 1},
		{"web.shop.example.com", zone + "," + subzone, 1},
		{"web.shop.example.com", subzone + "," + named, 1},
		{"workshop.example.com", subzone + "," + named, -1},
		{"*.shop.example.com", zone + "," + subzone, 1},
		{"web.example.com", "{dns01: {}, selector: {matchLabels: {team: other}}}", -1},
		{"web.example.com", http + "," + plain, 0},
		{"*.example.com", http + "," + plain, 1},
	} {
		var solvers []cmacme.ACMEChallengeSolver
		if err := yaml.Unmarshal([]byte("["+c.solvers+"]"), &solvers); err != nil {
			t.Fatal(err)
		}
		if got := selectSolver(solvers, c.name, map[string]string{"team": "shop"}); got != c.want {
			t.Errorf("%s among %s: got %d, want %d", c.name, c.solvers, got, c.want)
		}
	}
}

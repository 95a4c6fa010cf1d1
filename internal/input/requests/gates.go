package requests

import (
	"slices"
	"strings"

	"github.com/credmint/credmint/pkg/manifests"
)

// gates is what a payload's FeatureGate manifests say of one feature set.
type gates struct {
	// enabledBy counts, for each gate, the manifests that turn it on.
	enabledBy map[string]int
	manifests int
	// versioned means that the manifests are all for the release's major version.
	versioned bool
}

type gateStatus struct {
	FeatureGates []struct {
		Enabled []struct {
			Name string `json:"name"`
		} `json:"enabled"`
	} `json:"featureGates"`
}

func readGates(objects []*manifests.Object, featureSet, version string) (g gates, problems manifests.Problems) {
	major, _, _ := strings.Cut(version, ".")
	g = gates{enabledBy: map[string]int{}, versioned: major != ""}
	for _, o := range objects {
		if !o.Is("config.openshift.io", "FeatureGate") || o.Annotations[featureSetAnnotation] != featureSet ||
			o.Annotations[profileAnnotation] != "false-except-for-the-config-operator" {
			continue
		}
		majors := strings.ReplaceAll(o.Annotations[majorVersionAnnotation], " ", "")
		if g.versioned && majors != "" && !slices.Contains(strings.Split(majors, ","), major) {
			continue
		}
		status, flaws := manifests.Decode[gateStatus](o, "status")
		problems.Add(flaws...)
		enabled := map[string]bool{}
		for _, version := range status.FeatureGates {
			for _, gate := range version.Enabled {
				enabled[gate.Name] = true
			}
		}
		for name := range enabled {
			g.enabledBy[name]++
		}
		g.manifests++
	}
	return g, problems
}

// judge knows a gate, with no version to choose between manifests, only if they all agree.
func (g gates) judge(name string) (on, known bool) {
	count := g.enabledBy[name]
	return count > 0, g.manifests > 0 && (g.versioned || count == 0 || count == g.manifests)
}

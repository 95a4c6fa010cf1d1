package requests

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/credmint/credmint/pkg/manifests"
)

// Platforms and FeatureSets list the values of --platform and --feature-set.
var (
	Platforms   = []string{"ibmcloud", "powervs"}
	FeatureSets = []string{defaultFeatureSet, TechPreview, "DevPreviewNoUpgrade", "CustomNoUpgrade", "OKD"}
)

// TechPreview is the feature set that ccoctl's --enable-tech-preview means.
const TechPreview = "TechPreviewNoUpgrade"

const (
	defaultFeatureSet      = "Default"
	deleteAnnotation       = "release.openshift.io/delete"
	featureSetAnnotation   = "release.openshift.io/feature-set"
	featureGateAnnotation  = "release.openshift.io/feature-gate"
	majorVersionAnnotation = "release.openshift.io/major-version"
	capabilityAnnotation   = "capability.openshift.io/name"
	profilePrefix          = "include.release.openshift.io/"
	profileAnnotation      = profilePrefix + "self-managed-high-availability"
)

func (b *builder) featureSet() string { return cmp.Or(b.Settings.FeatureSet, defaultFeatureSet) }

// excluded says why the cluster would not have this manifest, or "". A manifest
// that is already minted stays, whatever the capabilities: none can be turned off.
func (b *builder) excluded(o *manifests.Object, minted bool) string {
	c := b.checker(o)
	if value, present := o.Annotations[deleteAnnotation]; present {
		if value != "true" {
			c.fail(annotationField(deleteAnnotation), fmt.Sprintf("is %q, which OpenShift refuses", value), `write "true", or remove it`)
		}
		return "it is marked for deletion"
	}
	if _, present := o.Annotations[majorVersionAnnotation]; present {
		return "OpenShift leaves out a manifest of this kind that has a major-version annotation"
	}
	// oc also drops a request that names no profile at all, and so loses the ingress request of 4.15 to 4.21.
	namesProfile := slices.ContainsFunc(sortedKeys(o.Annotations), func(key string) bool { return strings.HasPrefix(key, profilePrefix) })
	if b.Settings.SelfManaged && namesProfile && o.Annotations[profileAnnotation] != "true" {
		return "it is not for the self-managed-high-availability profile"
	}
	if !minted {
		if reason := c.lacksCapability(); reason != "" {
			return reason
		}
	}
	return c.lacksFeature()
}

func (c *checker) lacksCapability() string {
	names, enabled := c.origin.Object.Annotations[capabilityAnnotation], c.b.Settings.Capabilities
	if names == "" || enabled == nil {
		return ""
	}
	for name := range strings.SplitSeq(names, "+") {
		switch {
		case slices.Contains(*enabled, name):
		case slices.Contains(*enabled, everyCapability) && !knownCapability(name):
			c.warn(annotationField(capabilityAnnotation), "capability "+name+" is unknown, and taken to be part of vCurrent", "")
		default:
			return "capability " + name + " is not enabled"
		}
	}
	return ""
}

func (c *checker) lacksFeature() string {
	annotations := c.origin.Object.Annotations
	sets, gates := annotations[featureSetAnnotation], annotations[featureGateAnnotation]
	switch {
	case gates == TechPreview && (sets == "" || sets == TechPreview):
		sets = TechPreview // How releases before 4.12 said it.
	case sets != "" && gates != "":
		return "OpenShift leaves out a manifest that has both a feature-set and a feature-gate annotation"
	case gates != "":
		return c.lacksGate(gates)
	case sets == "":
		return ""
	}
	names := strings.Split(sets, ",")
	for _, name := range names {
		if !slices.Contains(FeatureSets, name) {
			return fmt.Sprintf("OpenShift leaves out a manifest that names the unknown feature set %q", name)
		}
	}
	if !slices.Contains(names, c.b.featureSet()) {
		return fmt.Sprintf("it needs --feature-set %s, and this is %s", strings.Join(names, " or "), c.b.featureSet())
	}
	return ""
}

func (c *checker) lacksGate(gates string) string {
	for gate := range strings.SplitSeq(gates, ",") {
		name, wantOff := strings.CutPrefix(strings.TrimSpace(gate), "-")
		switch on, known := c.b.gate(name); {
		case name == "":
		case !known:
			c.warn(annotationField(featureGateAnnotation), "cannot judge feature gate "+name+", so this is included",
				"pass --release to have it judged; if the gate is off, the Secret's namespace may never appear and the install fails")
		case on && wantOff:
			return "feature gate " + name + " is on"
		case !on && !wantOff:
			return "feature gate " + name + " is off in feature set " + c.b.featureSet()
		}
	}
	return ""
}

type gateStatus struct {
	FeatureGates []struct {
		Enabled []struct {
			Name string `json:"name"`
		} `json:"enabled"`
	} `json:"featureGates"`
}

// gate judges a feature gate by the payload's FeatureGate manifests. With no
// version to choose between several, it is known only if they all agree.
func (b *builder) gate(name string) (on, known bool) {
	major, _, _ := strings.Cut(b.Version, ".")
	var verdicts []bool
	for _, o := range b.all("config.openshift.io", "FeatureGate") {
		majors := strings.Split(strings.ReplaceAll(o.Annotations[majorVersionAnnotation], " ", ""), ",")
		if o.Annotations[featureSetAnnotation] != b.featureSet() || o.Annotations[profileAnnotation] != "false-except-for-the-config-operator" ||
			major != "" && majors[0] != "" && !slices.Contains(majors, major) {
			continue
		}
		status, problems := manifests.Decode[gateStatus](o, "status")
		b.Problems.Add(problems...)
		enabled := false
		for _, version := range status.FeatureGates {
			for _, gate := range version.Enabled {
				enabled = enabled || gate.Name == name
			}
		}
		verdicts = append(verdicts, enabled)
	}
	on = slices.Contains(verdicts, true)
	return on, len(verdicts) > 0 && (major != "" || !slices.Contains(verdicts, !on))
}

package requests

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/internal/known"
	"github.com/credmint/credmint/internal/lists"
	"github.com/credmint/credmint/pkg/manifests"
)

// Platforms and FeatureSets list the values of --platform and --feature-set.
var (
	Platforms   = []string{"ibmcloud", "powervs"}
	FeatureSets = []string{defaultFeatureSet, TechPreview, devPreview, "CustomNoUpgrade", "OKD"}
)

// TechPreview is the feature set that ccoctl's --enable-tech-preview means.
const TechPreview = "TechPreviewNoUpgrade"

const (
	defaultFeatureSet      = "Default"
	devPreview             = "DevPreviewNoUpgrade"
	deleteAnnotation       = "release.openshift.io/delete"
	featureSetAnnotation   = "release.openshift.io/feature-set"
	featureGateAnnotation  = "release.openshift.io/feature-gate"
	majorVersionAnnotation = "release.openshift.io/major-version"
	capabilityAnnotation   = "capability.openshift.io/name"
	profilePrefix          = "include.release.openshift.io/"
	profileAnnotation      = profilePrefix + "self-managed-high-availability"
)

// selection judges which manifests a cluster would have, as OpenShift does.
type selection struct {
	selfManaged bool
	featureSet  string
	// capabilities is nil when there is no filtering by capability.
	capabilities map[string]bool
	gates        gates
	problems     manifests.Problems
}

// newSelection takes the feature gates from the objects. The version may be empty.
func newSelection(settings install.Settings, version string, objects []*manifests.Object) *selection {
	s := &selection{selfManaged: settings.SelfManaged, featureSet: cmp.Or(settings.FeatureSet, defaultFeatureSet)}
	if settings.Capabilities != nil {
		s.capabilities = lists.Set(*settings.Capabilities)
	}
	s.gates, s.problems = readGates(objects, s.featureSet, version)
	return s
}

// keepCapabilitiesOf turns on the capabilities of a manifest that the cluster
// already has. An upgrade does the same, and none can be turned off.
func (s *selection) keepCapabilitiesOf(o *manifests.Object) {
	if reason, _ := s.judgeRelease(o); reason == "" && s.capabilities != nil {
		for _, name := range capabilitiesOf(o) {
			s.capabilities[name] = true
		}
	}
}

func capabilitiesOf(o *manifests.Object) []string {
	return strings.FieldsFunc(o.Annotations[capabilityAnnotation], func(r rune) bool { return r == '+' })
}

// judge says why the cluster would not have this manifest or, if it would, what that rests on.
func (s *selection) judge(o *manifests.Object) (reason string, doubts manifests.Problems) {
	reason, doubts = s.judgeRelease(o)
	if reason != "" || s.capabilities == nil {
		return reason, doubts
	}
	for _, name := range capabilitiesOf(o) {
		if s.capabilities[name] {
			continue
		}
		if !s.capabilities[everyCapability] || knownCapability(name) {
			return "capability " + shown(name) + " is not enabled", nil
		}
		doubts.Add(o.Problem(known.AnnotationField(capabilityAnnotation), "capability "+shown(name)+" is unknown, and taken to be part of vCurrent", ""))
	}
	return "", doubts
}

// judgeRelease is judge with every capability on.
func (s *selection) judgeRelease(o *manifests.Object) (reason string, doubts manifests.Problems) {
	has := func(key string) bool { _, present := o.Annotations[key]; return present }
	gates := o.Annotations[featureGateAnnotation]
	// oc also drops a request that names no profile at all, and so loses the ingress request of 4.15 to 4.21.
	namesProfile := slices.ContainsFunc(sortedKeys(o.Annotations), func(key string) bool { return strings.HasPrefix(key, profilePrefix) })
	switch {
	case has(deleteAnnotation):
		return "it is marked for deletion", nil
	case has(majorVersionAnnotation):
		return "OpenShift leaves out a manifest of this kind that has a major-version annotation", nil
	case s.selfManaged && namesProfile && o.Annotations[profileAnnotation] != "true":
		return "it is not for the self-managed-high-availability profile", nil
	case gates == TechPreview && cmp.Or(o.Annotations[featureSetAnnotation], TechPreview) == TechPreview:
		return s.lacksSet(TechPreview), nil // How releases before 4.12 said it.
	case has(featureSetAnnotation) && gates != "":
		return "OpenShift leaves out a manifest that has both a feature-set and a feature-gate annotation", nil
	case has(featureSetAnnotation):
		return s.lacksSet(o.Annotations[featureSetAnnotation]), nil
	}
	return s.judgeGates(o)
}

func (s *selection) lacksSet(sets string) string {
	names := strings.Split(sets, ",")
	for _, name := range names {
		if !slices.Contains(FeatureSets, name) {
			return fmt.Sprintf("OpenShift leaves out a manifest that names the unknown feature set %q", shown(name))
		}
	}
	if !slices.Contains(names, s.featureSet) {
		return fmt.Sprintf("it needs --feature-set %s, and this is %s", shown(strings.Join(names, " or ")), s.featureSet)
	}
	return ""
}

func (s *selection) judgeGates(o *manifests.Object) (reason string, doubts manifests.Problems) {
	var unknown []string
	for gate := range strings.SplitSeq(o.Annotations[featureGateAnnotation], ",") {
		name, wantOff := strings.CutPrefix(strings.TrimSpace(gate), "-")
		if name == "" {
			continue
		}
		switch on, isKnown := s.gates.judge(name); {
		case !isKnown:
			unknown = append(unknown, name)
		case on && wantOff:
			return "feature gate " + shown(name) + " is on in feature set " + s.featureSet, nil
		case !on && !wantOff:
			return "feature gate " + shown(name) + " is off in feature set " + s.featureSet, nil
		}
	}
	if len(unknown) > 0 {
		doubts.Add(o.Problem(known.AnnotationField(featureGateAnnotation),
			"cannot judge feature gate "+shown(strings.Join(unknown, ", "))+", so this is included",
			"--release brings the gates of every feature set but CustomNoUpgrade; "+
				"if the gate is off, the Secret's namespace may never appear and the install fails"))
	}
	return "", doubts
}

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

// coreNamespaces are those that every OpenShift has, each after "openshift-".
var coreNamespaces = strings.Fields(`
	apiserver apiserver-operator authentication authentication-operator cloud-network-config-controller cloud-platform-infra
	cluster-machine-approver cluster-version config config-managed config-operator controller-manager
	controller-manager-operator dns dns-operator etcd etcd-operator host-network infra kube-apiserver kube-apiserver-operator
	kube-controller-manager kube-controller-manager-operator kube-scheduler kube-scheduler-operator
	kube-storage-version-migrator kube-storage-version-migrator-operator machine-api machine-config-operator monitoring multus
	network-diagnostics network-operator node oauth-apiserver ovn-kubernetes route-controller-manager service-ca
	service-ca-operator user-workload-monitoring`)

// optionalNamespaces maps those that come with a capability to it.
var optionalNamespaces = map[string]string{
	"image-registry": "ImageRegistry", "cluster-csi-drivers": "Storage", "cluster-storage-operator": "Storage",
	"ingress": "Ingress", "ingress-operator": "Ingress", "ingress-canary": "Ingress", "cluster-api": "ClusterAPI",
	"cloud-controller-manager": "CloudControllerManager", "cloud-controller-manager-operator": "CloudControllerManager",
	"cloud-credential-operator": "CloudCredential", "console": "Console", "console-operator": "Console", "insights": "Insights",
	"marketplace": "marketplace", "operators": "OperatorLifecycleManager", "operator-lifecycle-manager": "OperatorLifecycleManager",
	"cluster-samples-operator": "openshift-samples", "cluster-node-tuning-operator": "NodeTuning",
}

// clusterAPIGate must be on, besides the capability, for openshift-cluster-api to exist.
const clusterAPIGate = "ClusterAPIMachineManagement"

// BuiltInNamespaces returns those that the cluster is sure to create by itself.
// payload is the release's objects, which outrank the lists above where they name a namespace.
func BuiltInNamespaces(settings install.Settings, payload []*manifests.Object, version string) map[string]bool {
	s := newSelection(settings, version, payload)
	builtIn := map[string]bool{"default": true, "openshift": true, "kube-system": true, "kube-public": true, "kube-node-lease": true}
	for _, short := range coreNamespaces {
		builtIn["openshift-"+short] = true
	}
	for short, capability := range optionalNamespaces {
		builtIn["openshift-"+short] = s.capabilities == nil || s.capabilities[capability]
	}
	on, known := s.gates.judge(clusterAPIGate)
	if !known {
		on = s.featureSet == TechPreview || s.featureSet == devPreview
	}
	builtIn["openshift-cluster-api"] = builtIn["openshift-cluster-api"] && on
	inPayload := map[string]bool{}
	for _, o := range payload {
		if o.Is("", "Namespace") {
			reason, doubts := s.judge(o)
			inPayload[o.Name] = inPayload[o.Name] || reason == "" && len(doubts) == 0
		}
	}
	maps.Copy(builtIn, inPayload)
	return builtIn
}

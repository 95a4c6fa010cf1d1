package requests

import (
	"slices"

	cmapi "github.com/cert-manager/cert-manager/pkg/apis/certmanager/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/credmint/credmint/internal/input/operators"
	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/internal/known"
	"github.com/credmint/credmint/internal/lists"
	"github.com/credmint/credmint/pkg/manifests"
)

// replace notes an object of the input, or only some of its annotations, for the Component to take out once these credentials exist.
func (s *Set) replace(o *manifests.Object, by []install.ID, annotations ...string) {
	if s.replaced[o] == nil {
		s.replaced[o] = &install.Replaced{InputObject: inputObject(o), Annotations: annotations}
	}
	s.replaced[o].By = append(s.replaced[o].By, by...)
}

func inputObject(o *manifests.Object) install.InputObject {
	return install.InputObject{
		APIVersion: o.APIVersion, Kind: o.Kind, Namespace: o.Namespace, Name: o.Name, Unplaced: o.Namespace != "" && o.Text("metadata.namespace") == "",
	}
}

// isLeftToCertManager is true of a certificate that credmint skips, or makes for cert-manager to take over.
func (h *hierarchy) isLeftToCertManager(c *certificate) bool {
	if c.request == nil {
		return true
	}
	isOwnRoot := c.request.isSelfSigned() && !c.request.TLS.Signs
	return c.isHandedOver() || c.parent.isHandedOver() || isOwnRoot && h.options.Settings.IncludeCAKeys
}

// replaceServed notes the Certificates, Issuers and annotations that credmint has served. An Issuer stays as long as anything else names it.
func (h *hierarchy) replaceServed(skipped []operators.Skip) {
	signed, needed := map[issuerKey][]install.ID{}, map[issuerKey]bool{}
	for _, skip := range skipped {
		needed[issuerKeyOf(skip.Issuer, skip.Object.Namespace)] = true
	}
	for _, c := range h.ordered {
		by := []install.ID{c.id()}
		switch {
		case h.isLeftToCertManager(c):
			needed[c.issuerKey()] = true
			continue
		case c.ByAnnotation:
			h.set.replace(c.origin.Object, by, cmapi.IngressIssuerNameAnnotationKey, cmapi.IngressClusterIssuerNameAnnotationKey)
		case !c.derived:
			h.set.replace(c.origin.Object, by)
		}
		signed[c.issuerKey()] = append(signed[c.issuerKey()], c.id())
	}
	for key, i := range h.issuers {
		isUseless := i.ca != nil && h.isWithheld(*i.ca)
		if !i.derived && !needed[key] && (len(signed[key]) > 0 || isUseless) {
			h.set.replace(i.origin.Object, signed[key])
		}
	}
	for _, injection := range h.set.Rules.Injections {
		if source := h.bySecret[injection.From]; source == nil || !h.isLeftToCertManager(source) {
			o := h.in.one(known.CABundleGroup(injection.Kind), injection.Kind, manifests.Ref{Name: injection.Name})
			h.set.replace(o, []install.ID{injection.From}, cmapi.WantInjectAnnotation, cmapi.WantInjectFromSecretAnnotation)
		}
	}
}

// addWiring lists what the Component of a GitOps install is to change in the input.
func (s *Set) addWiring(in *index, settings install.Settings) {
	for _, r := range s.Sorted() {
		o := in.one("", install.SecretKind, r.ID.Ref())
		switch {
		case r.ID.BundleTarget != "":
			s.replace(r.Origin.Object, []install.ID{r.ID})
		case o != nil && r.Kind != install.KindCopy && (r.TLS == nil || r.TLS.Supplied == nil):
			s.replace(o, []install.ID{r.ID})
		}
	}
	if settings.RBAC {
		for _, o := range in.all(rbacManager, "RBACDefinition") {
			s.replace(o, nil)
		}
	}
	wiring := &s.Rules.Wiring
	names := lists.Set(lists.Map(s.Sorted(), func(r *Request) install.ObjectID { return r.ID.In("") }))
	for _, o := range in.Objects {
		if replaced := s.replaced[o]; replaced != nil {
			slices.SortFunc(replaced.By, install.ID.Compare)
			wiring.Replaced = append(wiring.Replaced, *replaced)
		}
		if w := s.workloadOf(o, names); len(w.Reads()) > 0 {
			wiring.Workloads = append(wiring.Workloads, w)
		}
	}
	slices.SortFunc(wiring.Replaced, func(a, b install.Replaced) int { return a.ID().Compare(b.ID()) })
	slices.SortFunc(wiring.Workloads, func(a, b install.Workload) int { return a.ID().Compare(b.ID()) })
	wiring.Workloads = slices.CompactFunc(wiring.Workloads, func(a, b install.Workload) bool { return a.ID() == b.ID() })
}

// rollingKinds replace their pods when their template changes. A Job's template cannot be changed, and a CronJob's next pod starts afresh.
var rollingKinds = []string{"Deployment", "StatefulSet", "DaemonSet", "DeploymentConfig"}

// workloadOf lists what an object's pods read once, of the Secrets and ConfigMaps that are requested in any namespace.
func (s *Set) workloadOf(o *manifests.Object, requested map[install.ObjectID]bool) install.Workload {
	w := install.Workload{InputObject: inputObject(o)}
	if known.PodSpecFields[operators.KindOf(o)] == "" || !slices.Contains(rollingKinds, o.Kind) {
		return w
	}
	template, _ := operators.Decode[corev1.PodTemplateSpec](o, "spec.template", &s.Problems)
	reloads := known.ProgramIn(o.Namespace, template.ObjectMeta).Habit == known.ReloadsFiles
	readOnce := func(kind string) (names []string) {
		for _, use := range known.UsesOf(kind, template.Spec) {
			isRequested := requested[install.ObjectID{APIVersion: "v1", Kind: kind, Name: use.Name}]
			if isRequested && use.Way != known.AsLogin && (use.Way != known.AsFile || !reloads) {
				names = append(names, use.Name)
			}
		}
		return lists.Distinct(names)
	}
	w.Secrets, w.ConfigMaps = readOnce(install.SecretKind), readOnce(install.ConfigMapKind)
	return w
}

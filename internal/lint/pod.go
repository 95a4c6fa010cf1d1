package lint

import (
	"cmp"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/credmint/credmint/internal/input/operators"
	"github.com/credmint/credmint/internal/known"
	"github.com/credmint/credmint/pkg/manifests"
)

// located is a value, and the field that gives it or would.
type located[T any] struct {
	value T
	field string
}

func locate[T any](values []T, field string) (items []located[T]) {
	for i, value := range values {
		items = append(items, located[T]{value, fmt.Sprintf("%s[%d]", field, i)})
	}
	return items
}

// pod is a pod as a workload or an operator would make it. Each part knows the
// field that it came from, so the same checks serve every kind of resource.
type pod struct {
	object         *manifests.Object
	serviceAccount string
	// accountHasLogins is set when an operator gives that account pull secrets of its own choosing.
	accountHasLogins bool
	pullSecrets      []located[corev1.LocalObjectReference]
	// pullSecretsField is empty when the resource has no such field.
	pullSecretsField string
	images           []located[string]
	initContainers   []located[corev1.Container]
	containers       []located[corev1.Container]
	volumes          []located[corev1.Volume]

	runAsUser, fsGroup located[*int64]
	// defaultsIDs is set when the operator fills in those two, so that removing them does not help.
	defaultsIDs bool
	// security is the rest of the pod's security context.
	security corev1.PodSecurityContext
	// ownUsers is set for a pod in a user namespace.
	ownUsers bool
}

func (p pod) at(field string) operators.Origin { return operators.At(p.object, field) }

func (p pod) account() manifests.Ref {
	return operators.Beside(p.object, cmp.Or(p.serviceAccount, "default"))
}

func (p pod) allContainers() []located[corev1.Container] {
	return slices.Concat(p.initContainers, p.containers)
}

func checkWorkload(c *checker, o *manifests.Object) {
	field := known.PodSpecFields[operators.KindOf(o)]
	spec, ok := operators.Decode[corev1.PodSpec](o, field, &c.findings)
	if !ok {
		return
	}
	security := *cmp.Or(spec.SecurityContext, &corev1.PodSecurityContext{})
	c.checkPod(pod{
		object:           o,
		serviceAccount:   cmp.Or(spec.ServiceAccountName, spec.DeprecatedServiceAccount),
		pullSecrets:      locate(spec.ImagePullSecrets, field+".imagePullSecrets"),
		pullSecretsField: field + ".imagePullSecrets",
		initContainers:   locate(spec.InitContainers, field+".initContainers"),
		containers:       locate(spec.Containers, field+".containers"),
		volumes:          locate(spec.Volumes, field+".volumes"),
		runAsUser:        located[*int64]{security.RunAsUser, field + ".securityContext.runAsUser"},
		fsGroup:          located[*int64]{security.FSGroup, field + ".securityContext.fsGroup"},
		security:         security,
		ownUsers:         spec.HostUsers != nil && !*spec.HostUsers,
	})
}

func (c *checker) checkPod(p pod) {
	for _, volume := range p.volumes {
		for _, source := range secretSources(volume) {
			c.checkSource(p.object, source)
		}
	}
	for _, container := range p.allContainers() {
		c.checkEnv(p.object, locate(container.value.Env, container.field+".env"))
		for _, from := range locate(container.value.EnvFrom, container.field+".envFrom") {
			if ref := from.value.SecretRef; ref != nil && !isTrue(ref.Optional) {
				c.needSecret(p.at(from.field+".secretRef.name"), operators.Beside(p.object, ref.Name))
			}
		}
	}
	c.checkImages(p)
	c.checkModes(p)
	c.checkRanges(p)
}

func (c *checker) checkEnv(o *manifests.Object, env []located[corev1.EnvVar]) {
	for _, variable := range env {
		if from := variable.value.ValueFrom; from != nil && from.SecretKeyRef != nil && !isTrue(from.SecretKeyRef.Optional) {
			c.needEntry(operators.At(o, variable.field+".valueFrom.secretKeyRef"), operators.Beside(o, from.SecretKeyRef.Name), from.SecretKeyRef.Key)
		}
	}
}

// secretSource is one Secret's share of a secret or projected volume.
type secretSource struct {
	name     located[string]
	items    []located[corev1.KeyToPath]
	mode     located[*int32]
	optional bool
}

func secretSources(volume located[corev1.Volume]) (sources []secretSource) {
	if s := volume.value.Secret; s != nil {
		field := volume.field + ".secret"
		sources = append(sources, secretSource{
			name:     located[string]{s.SecretName, field + ".secretName"},
			items:    locate(s.Items, field+".items"),
			mode:     located[*int32]{s.DefaultMode, field + ".defaultMode"},
			optional: isTrue(s.Optional),
		})
	}
	projected := cmp.Or(volume.value.Projected, &corev1.ProjectedVolumeSource{})
	for _, source := range locate(projected.Sources, volume.field+".projected.sources") {
		if s := source.value.Secret; s != nil {
			sources = append(sources, secretSource{
				name:     located[string]{s.Name, source.field + ".secret.name"},
				items:    locate(s.Items, source.field+".secret.items"),
				mode:     located[*int32]{projected.DefaultMode, volume.field + ".projected.defaultMode"},
				optional: isTrue(s.Optional),
			})
		}
	}
	return sources
}

func (c *checker) checkSource(o *manifests.Object, source secretSource) {
	if source.optional {
		return
	}
	ref := operators.Beside(o, source.name.value)
	c.needSecret(operators.At(o, source.name.field), ref)
	for _, item := range source.items {
		c.needEntry(operators.At(o, item.field+".key"), ref, item.value.Key)
	}
}

func isTrue(flag *bool) bool { return flag != nil && *flag }

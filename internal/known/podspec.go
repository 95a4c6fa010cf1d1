package known

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/credmint/credmint/internal/lists"
)

// Way is how a Secret reaches a pod.
type Way int

// The ways. kubelet refreshes a File, but never a Variable or a SubPath.
const (
	// AsLogin is a Secret that kubelet or a volume's driver uses, and the pod never sees.
	AsLogin Way = iota
	AsFile
	AsSubPath
	AsVariable
)

// Use is one mention of a Secret or a ConfigMap.
type Use struct {
	Name string
	Way  Way
	// Container is empty for a login, and for a volume that nothing mounts. Entry is empty unless only one is used.
	Container, Entry string
}

// SecretUses lists those of Secrets.
func SecretUses(pod corev1.PodSpec) (uses []Use) {
	containers := slices.Concat(pod.InitContainers, pod.Containers)
	for _, volume := range pod.Volumes {
		if volume.Secret != nil {
			uses = append(uses, mounts(containers, volume, volume.Secret.SecretName)...)
		}
		for _, source := range cmp.Or(volume.Projected, &corev1.ProjectedVolumeSource{}).Sources {
			if source.Secret != nil {
				uses = append(uses, mounts(containers, volume, source.Secret.Name)...)
			}
		}
		if csi := volume.CSI; csi != nil && csi.NodePublishSecretRef != nil {
			uses = append(uses, Use{Name: csi.NodePublishSecretRef.Name, Way: AsLogin})
		}
	}
	for _, container := range containers {
		uses = append(uses, variables(container)...)
	}
	for _, login := range pod.ImagePullSecrets {
		uses = append(uses, Use{Name: login.Name, Way: AsLogin})
	}
	return uses
}

func mounts(containers []corev1.Container, volume corev1.Volume, name string) (uses []Use) {
	for _, container := range containers {
		for _, mount := range container.VolumeMounts {
			if mount.Name != volume.Name {
				continue
			}
			use := Use{Name: name, Way: AsFile, Container: container.Name}
			if mount.SubPath+mount.SubPathExpr != "" {
				use.Way = AsSubPath
			}
			if volume.Secret != nil && len(volume.Secret.Items) == 0 {
				use.Entry = mount.SubPath
			}
			uses = append(uses, use)
		}
	}
	if len(uses) == 0 {
		return []Use{{Name: name, Way: AsFile}}
	}
	return uses
}

func variables(container corev1.Container) (uses []Use) {
	for _, source := range container.EnvFrom {
		if source.SecretRef != nil {
			uses = append(uses, Use{Name: source.SecretRef.Name, Way: AsVariable, Container: container.Name})
		}
	}
	for _, variable := range container.Env {
		if from := variable.ValueFrom; from != nil && from.SecretKeyRef != nil {
			uses = append(uses, Use{Name: from.SecretKeyRef.Name, Way: AsVariable, Container: container.Name, Entry: from.SecretKeyRef.Key})
		}
	}
	return uses
}

// ConfigMapUses is [SecretUses] for ConfigMaps.
func ConfigMapUses(pod corev1.PodSpec) (uses []Use) {
	containers := slices.Concat(pod.InitContainers, pod.Containers)
	for _, volume := range pod.Volumes {
		if volume.ConfigMap != nil {
			uses = append(uses, mounts(containers, volume, volume.ConfigMap.Name)...)
		}
		for _, source := range cmp.Or(volume.Projected, &corev1.ProjectedVolumeSource{}).Sources {
			if source.ConfigMap != nil {
				uses = append(uses, mounts(containers, volume, source.ConfigMap.Name)...)
			}
		}
	}
	for _, container := range containers {
		for _, source := range container.EnvFrom {
			if source.ConfigMapRef != nil {
				uses = append(uses, Use{Name: source.ConfigMapRef.Name, Way: AsVariable, Container: container.Name})
			}
		}
		for _, variable := range container.Env {
			if from := variable.ValueFrom; from != nil && from.ConfigMapKeyRef != nil {
				uses = append(uses, Use{Name: from.ConfigMapKeyRef.Name, Way: AsVariable, Container: container.Name})
			}
		}
	}
	return uses
}

// TemplateSpec is the field in which most workloads have their pod's spec.
const TemplateSpec = "spec.template.spec"

// PodSpecFields says where each kind of workload has its pod's spec.
var PodSpecFields = map[schema.GroupKind]string{
	{Kind: "Pod"}:                        "spec",
	{Group: "apps", Kind: "Deployment"}:  TemplateSpec,
	{Group: "apps", Kind: "StatefulSet"}: TemplateSpec,
	{Group: "apps", Kind: "DaemonSet"}:   TemplateSpec,
	{Group: "apps", Kind: "ReplicaSet"}:  TemplateSpec,
	{Group: "batch", Kind: "Job"}:        TemplateSpec,
	{Group: "batch", Kind: "CronJob"}:    "spec.jobTemplate." + TemplateSpec,

	{Group: "apps.openshift.io", Kind: "DeploymentConfig"}: TemplateSpec,
	// OpenShift 3 had it in the core group, and oc still accepts that.
	{Kind: "DeploymentConfig"}: TemplateSpec,
}

// AnnotationField is the field that holds an annotation.
func AnnotationField(key string) string { return "metadata.annotations[" + key + "]" }

// PullSecretsOf names those that a ServiceAccount gives its pods.
func PullSecretsOf(account *corev1.ServiceAccount) []string {
	return lists.Map(account.ImagePullSecrets, func(secret corev1.LocalObjectReference) string { return secret.Name })
}

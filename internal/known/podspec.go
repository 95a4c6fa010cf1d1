package known

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/internal/lists"
)

// Way is how a Secret reaches a pod.
type Way int

// The ways. kubelet refreshes a File, but never a Variable or a SubPath.
const (
	// AsLogin is a Secret that kubelet or a volume's driver uses, and the pod never sees.
	AsLogin Way = iota
	AsFile
	// AsInitFile is a file that an init container reads once, and may pass on.
	AsInitFile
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

// UsesOf lists a pod's mentions of Secrets, or of ConfigMaps.
func UsesOf(kind string, pod corev1.PodSpec) []Use {
	var secrets, configMaps []Use
	containers := slices.Concat(pod.InitContainers, pod.Containers)
	for _, volume := range pod.Volumes {
		if volume.Secret != nil {
			secrets = append(secrets, mounts(pod, volume, volume.Secret.SecretName)...)
		} else if volume.ConfigMap != nil {
			configMaps = append(configMaps, mounts(pod, volume, volume.ConfigMap.Name)...)
		} else if csi := volume.CSI; csi != nil && csi.NodePublishSecretRef != nil {
			secrets = append(secrets, Use{Name: csi.NodePublishSecretRef.Name, Way: AsLogin})
		}
		for _, source := range cmp.Or(volume.Projected, &corev1.ProjectedVolumeSource{}).Sources {
			if source.Secret != nil {
				secrets = append(secrets, mounts(pod, volume, source.Secret.Name)...)
			} else if source.ConfigMap != nil {
				configMaps = append(configMaps, mounts(pod, volume, source.ConfigMap.Name)...)
			}
		}
	}
	for _, container := range containers {
		for _, source := range container.EnvFrom {
			if source.SecretRef != nil {
				secrets = append(secrets, Use{Name: source.SecretRef.Name, Way: AsVariable, Container: container.Name})
			} else if source.ConfigMapRef != nil {
				configMaps = append(configMaps, Use{Name: source.ConfigMapRef.Name, Way: AsVariable, Container: container.Name})
			}
		}
		for _, variable := range container.Env {
			if from := cmp.Or(variable.ValueFrom, &corev1.EnvVarSource{}); from.SecretKeyRef != nil {
				secrets = append(secrets, Use{Name: from.SecretKeyRef.Name, Way: AsVariable, Container: container.Name, Entry: from.SecretKeyRef.Key})
			} else if from.ConfigMapKeyRef != nil {
				configMaps = append(configMaps, Use{Name: from.ConfigMapKeyRef.Name, Way: AsVariable, Container: container.Name})
			}
		}
	}
	if kind == install.ConfigMapKind {
		return configMaps
	}
	for _, login := range pod.ImagePullSecrets {
		secrets = append(secrets, Use{Name: login.Name, Way: AsLogin})
	}
	return secrets
}

func mounts(pod corev1.PodSpec, volume corev1.Volume, name string) (uses []Use) {
	for i, container := range slices.Concat(pod.InitContainers, pod.Containers) {
		isSidecar := container.RestartPolicy != nil && *container.RestartPolicy == corev1.ContainerRestartPolicyAlways
		for _, mount := range container.VolumeMounts {
			if mount.Name != volume.Name {
				continue
			}
			use := Use{Name: name, Way: AsFile, Container: container.Name}
			if mount.SubPath+mount.SubPathExpr != "" {
				use.Way = AsSubPath
			} else if i < len(pod.InitContainers) && !isSidecar {
				use.Way = AsInitFile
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

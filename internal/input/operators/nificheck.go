package operators

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	cmapi "github.com/cert-manager/cert-manager/pkg/apis/certmanager/v1"
	cmmeta "github.com/cert-manager/cert-manager/pkg/apis/meta/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/credmint/credmint/pkg/manifests"
)

// nifiDefaultID is the user and the fsGroup of a node that names none.
const nifiDefaultID int64 = 1000

// nifiPods is the part of a NifiCluster's spec that shapes its pods.
type nifiPods struct {
	Image          string                    `json:"clusterImage"`
	InitImage      string                    `json:"initContainerImage"`
	InitContainers []corev1.Container        `json:"initContainers"`
	Sidecars       []corev1.Container        `json:"sidecarConfigs"`
	Settings       nifiSettings              `json:"readOnlyConfig"`
	Groups         map[string]nifiNodeConfig `json:"nodeConfigGroups"`
	Nodes          []nifiNode                `json:"nodes"`
}

type nifiNode struct {
	Group    string         `json:"nodeConfigGroup"`
	Config   nifiNodeConfig `json:"nodeConfig"`
	Settings nifiSettings   `json:"readOnlyConfig"`
}

type nifiNodeConfig struct {
	RunAsUser      *int64                        `json:"runAsUser"`
	FSGroup        *int64                        `json:"fsGroup"`
	Image          string                        `json:"image"`
	ServiceAccount string                        `json:"serviceAccountName"`
	PullSecrets    []corev1.LocalObjectReference `json:"imagePullSecrets"`
	Volumes        []corev1.Volume               `json:"externalVolumeConfigs"`
}

type nifiSettings struct {
	Env       []corev1.EnvVar `json:"additionalSharedEnvs"`
	Overrides nifiOverrides   `json:"nifiProperties"`
}

// nifiChecker checks NiFiKop's objects.
type nifiChecker struct{ *checker }

func checkNifiCluster(base *checker, o *manifests.Object) {
	c := nifiChecker{base}
	if isExternalNifi(o) {
		return
	}
	if spec, ok := decode[nifiPods](o, "spec", &c.findings); ok {
		shared := located[nifiSettings]{spec.Settings, "spec.readOnlyConfig"}
		c.checkEnv(o, locate(shared.value.Env, shared.field+".additionalSharedEnvs"))
		for _, node := range locate(spec.Nodes, "spec.nodes") {
			c.checkPod(spec.pod(o, node))
			c.checkNifiProperties(o, shared, located[nifiSettings]{node.value.Settings, node.field + ".readOnlyConfig"})
		}
	}
	if nifiWithoutPKI(o) == "" {
		c.checkNifiSecrets(o)
	}
}

// pod merges as the operator does: a node's values beat its group's, and their lists are joined.
func (s nifiPods) pod(o *manifests.Object, node located[nifiNode]) pod {
	configs := []located[nifiNodeConfig]{{node.value.Config, node.field + ".nodeConfig"}}
	if group := node.value.Group; group != "" {
		configs = slices.Insert(configs, 0, located[nifiNodeConfig]{s.Groups[group], "spec.nodeConfigGroups[" + group + "]"})
	}
	image := located[string]{s.Image, "spec.clusterImage"}
	p := pod{
		object:           o,
		pullSecretsField: configs[0].field + ".imagePullSecrets",
		initContainers:   locate(s.InitContainers, "spec.initContainers"),
		containers:       locate(s.Sidecars, "spec.sidecarConfigs"),
		runAsUser:        located[*int64]{new(nifiDefaultID), configs[0].field + ".runAsUser"},
		fsGroup:          located[*int64]{new(nifiDefaultID), configs[0].field + ".fsGroup"},
		defaultsIDs:      true,
	}
	for _, config := range configs {
		override(&image, config.value.Image, config.field+".image")
		override(&p.runAsUser, config.value.RunAsUser, config.field+".runAsUser")
		override(&p.fsGroup, config.value.FSGroup, config.field+".fsGroup")
		p.serviceAccount = cmp.Or(config.value.ServiceAccount, p.serviceAccount)
		p.pullSecrets = append(p.pullSecrets, locate(config.value.PullSecrets, config.field+".imagePullSecrets")...)
		p.volumes = append(p.volumes, locate(config.value.Volumes, config.field+".externalVolumeConfigs")...)
	}
	p.images = []located[string]{image, {cmp.Or(s.InitImage, "bash"), "spec.initContainerImage"}}
	return p
}

func override[T comparable](setting *located[T], value T, field string) {
	var unset T
	if value != unset {
		*setting = located[T]{value, field}
	}
}

func (c nifiChecker) checkNifiSecrets(o *manifests.Object) {
	cluster, ok := readNifiCluster(o, &c.findings)
	if !ok {
		return
	}
	if ssl := cluster.Listeners.SSL; !ssl.Create {
		c.needEntry(Origin{o, nifiTLSSecretField}, beside(o, ssl.TLSSecretName), nifiCAEntry)
	}
	for _, identity := range cluster.identities(&c.findings) {
		c.checkNifiEntries(identity)
	}
}

func checkNifiUser(base *checker, o *manifests.Object) {
	c := nifiChecker{base}
	if user, ok := decode[nifiUser](o, "spec", &c.findings); ok && user.wantsCertificate() {
		c.checkNifiEntries(user.identity(o))
	}
}

// checkNifiEntries catches a Secret that the operator would wait on without a
// word. One that is absent is left to cert-manager, which the operator asks for it.
func (c nifiChecker) checkNifiEntries(identity nifiIdentity) {
	ref := beside(identity.origin.Object, identity.secret)
	secret, known := c.contents(ref)
	if !known {
		return
	}
	wanted := []string{cmmeta.TLSCAKey, corev1.TLSCertKey, corev1.TLSPrivateKeyKey}
	if identity.jks {
		wanted = append(wanted, cmapi.JKSSecretKey, cmapi.JKSTruststoreKey, nifiPasswordEntry)
	}
	missing := slices.DeleteFunc(slices.Clone(wanted), func(entry string) bool { return len(secret.Entries[entry]) > 0 })
	extra := slices.DeleteFunc(slices.Sorted(maps.Keys(secret.Entries)), func(entry string) bool { return slices.Contains(wanted, entry) })
	var faults []string
	if len(missing) > 0 {
		faults = append(faults, "lacks "+strings.Join(missing, ", "))
	}
	if len(extra) > 0 {
		faults = append(faults, "also has "+strings.Join(extra, ", "))
	}
	if len(faults) > 0 {
		c.report(identity.origin,
			fmt.Sprintf("NiFiKop accepts Secret %s only with exactly %d entries, but it %s", ref, len(wanted), strings.Join(faults, " and ")),
			fmt.Sprintf("give it just %s,\nor take that Secret or its Certificate out of the input, so that credmint derives it",
				strings.Join(wanted, ", ")))
	}
}

func nifiClusterSecrets(_ input, o *manifests.Object) []manifests.Ref {
	if nifiWithoutPKI(o) != "" {
		return nil
	}
	var reportedByCheck manifests.Problems
	cluster, _ := readNifiCluster(o, &reportedByCheck)
	refs := []manifests.Ref{cluster.operatorsIssuer().CA.Ref()}
	for _, identity := range cluster.identities(&reportedByCheck) {
		refs = append(refs, beside(o, identity.secret))
	}
	return refs
}

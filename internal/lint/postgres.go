package lint

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/credmint/credmint/internal/input/operators"
	"github.com/credmint/credmint/internal/lists"
	"github.com/credmint/credmint/pkg/manifests"
)

// spiloGroup is the postgres group in Spilo's image.
const spiloGroup = 103

// postgresPods is the part of a postgresql's spec that shapes its pods.
type postgresPods struct {
	TLS            operators.PostgresTLS `json:"tls"`
	RunAsUser      *int64                `json:"spiloRunAsUser"`
	FSGroup        *int64                `json:"spiloFSGroup"`
	Image          string                `json:"dockerImage"`
	Env            []corev1.EnvVar       `json:"env"`
	InitContainers []corev1.Container    `json:"initContainers"`
	Sidecars       []corev1.Container    `json:"sidecars"`
	Volumes        []postgresVolume      `json:"additionalVolumes"`
}

type postgresVolume struct {
	Name      string              `json:"name"`
	MountPath string              `json:"mountPath"`
	SubPath   string              `json:"subPath"`
	Source    corev1.VolumeSource `json:"volumeSource"`
}

func checkPostgres(c *checker, o *manifests.Object) {
	spec, ok := operators.Decode[postgresPods](o, "spec", &c.findings)
	if !ok {
		return
	}
	p := spec.pod(c.Input, o)
	c.checkPod(p)
	c.checkEnv(o, locate(spec.Env, "spec.env"))
	if spec.TLS.SecretName == "" {
		return
	}
	c.checkPostgresVolumes(o, spec.TLS)
	for _, file := range spec.TLS.Files() {
		c.checkPostgresFile(p, spec, file)
	}
}

func (s postgresPods) pod(in operators.Input, o *manifests.Object) pod {
	p := pod{
		object:         o,
		serviceAccount: cmp.Or(in.PostgresSetting("pod_service_account_name").Text(), "postgres-pod"),
		images:         []located[string]{{s.Image, "spec.dockerImage"}},
		initContainers: locate(s.InitContainers, "spec.initContainers"),
		containers:     locate(s.Sidecars, "spec.sidecars"),
		runAsUser:      located[*int64]{cmp.Or(s.RunAsUser, postgresID(in, "spilo_runasuser")), "spec.spiloRunAsUser"},
		fsGroup:        located[*int64]{cmp.Or(s.FSGroup, postgresID(in, "spilo_fsgroup")), "spec.spiloFSGroup"},
	}
	p.accountHasLogins = strings.Contains(in.PostgresSetting("pod_service_account_definition").Text(), "imagePullSecrets")
	for _, volume := range locate(s.Volumes, "spec.additionalVolumes") {
		p.volumes = append(p.volumes, located[corev1.Volume]{
			corev1.Volume{Name: volume.value.Name, VolumeSource: volume.value.Source}, volume.field + ".volumeSource"})
	}
	return p
}

func postgresID(in operators.Input, setting string) *int64 {
	id, err := strconv.ParseInt(in.PostgresSetting(setting).Text(), 10, 64)
	if err != nil {
		return nil
	}
	return &id
}

// checkPostgresVolumes checks the two Secrets, after which the operator names their volumes.
func (c *checker) checkPostgresVolumes(o *manifests.Object, tls operators.PostgresTLS) {
	secrets := []located[string]{{tls.SecretName, operators.PostgresSecretField}}
	switch at := operators.At(o, operators.PostgresCASecretField); {
	case tls.CASecretName != "" && tls.CAFile == "":
		c.report(at, "is ignored without caFile, so Postgres cannot check client certificates",
			"set spec.tls.caFile: ca.crt, or remove caSecretName")
	case tls.CASecretName == tls.SecretName:
		c.report(at, "repeats secretName, which gives the pod two volumes of one name",
			"remove caSecretName: caFile is then read from secretName")
	case tls.CASecretName != "":
		secrets = append(secrets, located[string]{tls.CASecretName, operators.PostgresCASecretField})
	}
	for _, secret := range secrets {
		at := operators.At(o, secret.field)
		c.needSecret(at, operators.Beside(o, secret.value))
		if len(validation.IsDNS1123Label(secret.value)) > 0 {
			c.report(at, fmt.Sprintf("%q also names a volume of the pod, and is not valid as one", secret.value),
				`choose a name of at most 63 lower-case letters, digits and "-", with no dot`)
		}
	}
}

func (c *checker) checkPostgresFile(p pod, spec postgresPods, file operators.PostgresFile) {
	at := p.at(file.Field)
	isKey := file.Standard == corev1.TLSPrivateKeyKey
	if secret, entry := spec.TLS.Source(file); secret != "" {
		c.needEntry(at, operators.Beside(p.object, secret), entry)
		if isKey {
			c.checkSpiloGroup(p)
		}
		return
	}
	spilo := corev1.Container{VolumeMounts: lists.Map(spec.Volumes, func(v postgresVolume) corev1.VolumeMount {
		return corev1.VolumeMount{Name: v.Name, MountPath: v.MountPath, SubPath: v.SubPath}
	})}
	onVolume := slices.ContainsFunc(spilo.VolumeMounts, func(m corev1.VolumeMount) bool {
		return strings.HasPrefix(file.Path+"/", path.Clean(m.MountPath)+"/")
	})
	// Any other path may be in the image, but this one exists only for caSecretName.
	if !onVolume && path.Dir(file.Path) == operators.PostgresCAMount {
		c.report(at, fmt.Sprintf("nothing is mounted at %s", operators.PostgresCAMount),
			"set spec.tls.caSecretName, or use a plain file name, such as "+file.Standard)
	}
	for _, mounted := range c.mountedFiles(p, spilo) {
		if isKey && mounted.path == file.Path && !c.refusedKey(p, mounted) {
			c.checkSpiloGroup(p)
		}
	}
}

// checkSpiloGroup sees that Postgres can read a key which root owns, as it can only through the group.
func (c *checker) checkSpiloGroup(p pod) {
	at, id := p.at(p.fsGroup.field), p.fsGroup.value
	switch platform := c.platform(p); {
	case platform == kubernetes && id == nil:
		c.report(at, "is not set, so on Kubernetes Postgres cannot read its key, which belongs to root",
			fmt.Sprintf("set it to %d, or pass the operator's configuration with -f if that sets spilo_fsgroup\n"+
				"on OpenShift leave it unset, and say so with any %s/ annotation on the Namespace, such as display-name", spiloGroup, openShiftDomain))
	case platform == openShift && id != nil && *id == spiloGroup && !c.hasRanges(p) && c.isRestricted(p):
		c.report(at, fmt.Sprintf("is %d, which OpenShift refuses", spiloGroup),
			"leave it and the operator's spilo_fsgroup unset, so that OpenShift assigns one")
	}
}

// postgresCredentials are the passwords that the operator makes for each database user.
func postgresCredentials(in operators.Input, o *manifests.Object) []manifests.Ref {
	template := cmp.Or(in.PostgresSetting("secret_name_template").Text(), "{username}.{cluster}.credentials.{tprkind}.{tprgroup}")
	name := func(user string) string {
		return strings.NewReplacer("{namespace}", "*", "{username}", user, "{cluster}", o.Name,
			"{tprkind}", operators.PostgresKind.Kind, "{tprgroup}", operators.ZalandoGroup).Replace(template)
	}
	// A user called NAMESPACE.NAME gets its Secret in that namespace.
	return []manifests.Ref{operators.Beside(o, name("*")), {Namespace: "*", Name: name("*.*")}}
}

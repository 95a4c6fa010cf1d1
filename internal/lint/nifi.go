package lint

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	cmapi "github.com/cert-manager/cert-manager/pkg/apis/certmanager/v1"
	cmmeta "github.com/cert-manager/cert-manager/pkg/apis/meta/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"

	"github.com/credmint/credmint/internal/input/operators"
	"github.com/credmint/credmint/internal/lists"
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

func checkNifiCluster(c *checker, o *manifests.Object) {
	if operators.IsExternalNifi(o) {
		return
	}
	if spec, ok := operators.Decode[nifiPods](o, "spec", &c.findings); ok {
		shared := located[nifiSettings]{spec.Settings, "spec.readOnlyConfig"}
		c.checkEnv(o, locate(shared.value.Env, shared.field+".additionalSharedEnvs"))
		for _, node := range locate(spec.Nodes, "spec.nodes") {
			c.checkPod(spec.pod(o, node))
			c.checkNifiProperties(o, shared, located[nifiSettings]{node.value.Settings, node.field + ".readOnlyConfig"})
		}
	}
	if operators.NifiWithoutPKI(o) == "" {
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

func (c *checker) checkNifiSecrets(o *manifests.Object) {
	cluster, ok := operators.ReadNifiCluster(o, &c.findings)
	if !ok {
		return
	}
	if ssl := cluster.Listeners.SSL; !ssl.Create {
		c.needEntry(operators.At(o, operators.NifiTLSSecretField), operators.Beside(o, ssl.TLSSecretName), operators.NifiCAEntry)
	}
	for _, identity := range cluster.Identities(&c.findings) {
		c.checkNifiEntries(identity)
	}
}

func checkNifiUser(c *checker, o *manifests.Object) {
	if user, ok := operators.Decode[operators.NifiUser](o, "spec", &c.findings); ok && user.WantsCertificate() {
		c.checkNifiEntries(user.Identity(o))
	}
}

// checkNifiEntries catches a Secret that the operator would wait on without a
// word. One that is absent is left to cert-manager, which the operator asks for it.
func (c *checker) checkNifiEntries(identity operators.NifiIdentity) {
	ref := operators.Beside(identity.Origin.Object, identity.Secret)
	secret, known := c.contents(ref)
	if !known {
		return
	}
	wanted := []string{cmmeta.TLSCAKey, corev1.TLSCertKey, corev1.TLSPrivateKeyKey}
	if identity.Jks {
		wanted = append(wanted, cmapi.JKSSecretKey, cmapi.JKSTruststoreKey, operators.NifiPasswordEntry)
	}
	missing := lists.Filter(wanted, func(entry string) bool { return len(secret.Entries[entry]) == 0 })
	extra := lists.Without(slices.Sorted(maps.Keys(secret.Entries)), wanted)
	var faults []string
	if len(missing) > 0 {
		faults = append(faults, "lacks "+strings.Join(missing, ", "))
	}
	if len(extra) > 0 {
		faults = append(faults, "also has "+strings.Join(extra, ", "))
	}
	if len(faults) > 0 {
		c.report(identity.Origin,
			fmt.Sprintf("NiFiKop accepts Secret %s only with exactly %d entries, but it %s", ref, len(wanted), strings.Join(faults, " and ")),
			fmt.Sprintf("give it just %s,\nor take that Secret or its Certificate out of the input, so that credmint derives it",
				strings.Join(wanted, ", ")))
	}
}

func nifiClusterSecrets(_ operators.Input, o *manifests.Object) []manifests.Ref {
	if operators.NifiWithoutPKI(o) != "" {
		return nil
	}
	var reportedByCheck manifests.Problems
	cluster, _ := operators.ReadNifiCluster(o, &reportedByCheck)
	refs := []manifests.Ref{cluster.OperatorsIssuer().CA.Ref()}
	for _, identity := range cluster.Identities(&reportedByCheck) {
		refs = append(refs, operators.Beside(o, identity.Secret))
	}
	return refs
}

const (
	nifiOIDCProvider = "nifi.security.user.oidc.discovery.url"
	nifiOIDCStrategy = "nifi.security.user.oidc.truststore.strategy"
)

// nifiOverrides are the sources of nifi.properties, from the weakest to the strongest.
type nifiOverrides struct {
	ConfigMap *nifiEntryRef `json:"overrideConfigMap"`
	Inline    string        `json:"overrideConfigs"`
	Secret    *nifiEntryRef `json:"overrideSecretConfig"`
}

type nifiEntryRef struct {
	Name      string `json:"name"`
	Namespace string `json:"namespace"`
	Entry     string `json:"data"`
}

func (r nifiEntryRef) from(o *manifests.Object) manifests.Ref {
	return manifests.Ref{Namespace: cmp.Or(r.Namespace, o.Namespace), Name: r.Name}
}

// checkNifiProperties looks for an OIDC provider whose CA is in a truststore that NiFi does not consult for it.
func (c *checker) checkNifiProperties(o *manifests.Object, shared, node located[nifiSettings]) {
	properties, sharedKnown := c.nifiProperties(o, shared)
	own, ownKnown := c.nifiProperties(o, node)
	maps.Copy(properties, own)
	usesOIDC := properties[nifiOIDCProvider] != "" || o.Text("spec.oidcConfiguration.enabled") == "true"
	// The provider is often set up after its CA, so only LDAP shows that the CA is for something else.
	forLDAP := !usesOIDC && o.Text("spec.ldapConfiguration.enabled") == "true"
	ignoresExtraTrust := o.Annotations[operators.ExtraTrustAnnotation] != "" && properties[nifiOIDCStrategy] != "NIFI"
	if !sharedKnown || !ownKnown || forLDAP || !ignoresExtraTrust {
		return
	}
	field := shared.field
	if own[nifiOIDCStrategy] != "" {
		field = node.field
	}
	c.report(operators.At(o, field+".nifiProperties.overrideConfigs"),
		"NiFi checks its OIDC provider against the JVM's CAs, so "+operators.ExtraTrustAnnotation+" has no effect on logins",
		"set this property there:\n"+nifiOIDCStrategy+"=NIFI")
}

// nifiProperties reports false when one of the sources is not in the input.
func (c *checker) nifiProperties(o *manifests.Object, settings located[nifiSettings]) (properties map[string]string, known bool) {
	overrides := settings.value.Overrides
	text := overrides.Inline
	known = true
	if ref := overrides.ConfigMap; ref != nil {
		configMap := c.Find(operators.ConfigMapKind, ref.from(o))
		known = configMap != nil
		if known {
			text = configMap.Text("data["+ref.Entry+"]") + "\n" + text
		}
	}
	if ref := overrides.Secret; ref != nil {
		value, found := c.needEntry(operators.At(o, settings.field+".nifiProperties.overrideSecretConfig"), ref.from(o), ref.Entry)
		text += "\n" + string(value)
		known = known && found
	}
	properties = map[string]string{}
	for line := range strings.Lines(text) {
		name, value, _ := strings.Cut(line, "=")
		properties[strings.TrimSpace(name)] = strings.TrimSpace(value)
	}
	return properties, known
}

// checkNifiRole looks for the rule without which OpenShift refuses every object
// that the operator makes, since each one blocks its owner's deletion.
func checkNifiRole(c *checker, role *manifests.Object) {
	if !c.access.isNifiOperatorRole(role) {
		return
	}
	rules := c.access.rulesAlongside(role)
	missing := slices.DeleteFunc([]string{"nificlusters/finalizers", "nifiusers/finalizers"},
		func(resource string) bool { return grantsNifi(rules, "update", resource) })
	if len(missing) > 0 {
		c.report(operators.At(role, "rules"),
			fmt.Sprintf("lacks update on %s, which NiFiKop needs on OpenShift", strings.Join(missing, " and ")),
			fmt.Sprintf("add this rule:\n- apiGroups: [%s]\n  resources: [%s]\n  verbs: [update]", operators.NifiGroup, strings.Join(missing, ", ")))
	}
}

func grantsNifi(rules []rbacv1.PolicyRule, verb, resource string) bool {
	return slices.ContainsFunc(rules, func(rule rbacv1.PolicyRule) bool { return grants(rule, verb, operators.NifiGroup, resource) })
}

// isNifiOperatorRole tells the operator's role from those of people who edit its resources.
func (a access) isNifiOperatorRole(role *manifests.Object) bool {
	rules := a.rules[role]
	if !namesNifi(rules) || !grantsNifi(rules, "create", "nifiusers") || !grantsNifi(rules, "update", "nificlusters") {
		return false
	}
	for label := range role.Labels {
		if strings.HasPrefix(label, rbacv1.GroupName+"/aggregate-to-") {
			return false
		}
	}
	bindings := a.bindingsOf(role)
	return len(bindings) == 0 || slices.ContainsFunc(bindings, func(b binding) bool { return len(b.accounts()) > 0 })
}

func namesNifi(rules []rbacv1.PolicyRule) bool {
	return slices.ContainsFunc(rules, func(rule rbacv1.PolicyRule) bool { return slices.Contains(rule.APIGroups, operators.NifiGroup) })
}

func (a access) bindingsOf(role *manifests.Object) []binding {
	return lists.Filter(a.bindings, func(b binding) bool { return b.role == role })
}

// rulesAlongside adds to a role's rules those of the other roles that the
// operator has, since people often patch a chart's role with a second one.
func (a access) rulesAlongside(role *manifests.Object) []rbacv1.PolicyRule {
	rules := slices.Clone(a.rules[role])
	bindings := a.bindingsOf(role)
	for _, own := range bindings {
		for _, other := range a.bindings {
			if overlaps(own.namespace, other.namespace) && slices.ContainsFunc(own.accounts(), other.includes) {
				rules = append(rules, a.rules[other.role]...)
			}
		}
	}
	if len(bindings) > 0 {
		return rules
	}
	// The input does not say who holds this role, so any NiFi role nearby may be its patch.
	for other, otherRules := range a.rules {
		if overlaps(role.Namespace, other.Namespace) && namesNifi(otherRules) && !a.isNifiOperatorRole(other) {
			rules = append(rules, otherRules...)
		}
	}
	return rules
}

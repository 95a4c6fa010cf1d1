package lint

import (
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/credmint/credmint/internal/input/operators"
	"github.com/credmint/credmint/internal/input/registryauth"
	"github.com/credmint/credmint/internal/lists"
	"github.com/credmint/credmint/pkg/manifests"
)

var serviceAccountKind = schema.GroupKind{Kind: "ServiceAccount"}

// clusterPullSecret is the one that OpenShift puts on every node.
var clusterPullSecret = manifests.Ref{Namespace: "openshift-config", Name: "pull-secret"}

// pullSecretEntries gives the entry that kubelet reads from each type of pull secret.
var pullSecretEntries = map[corev1.SecretType]string{
	corev1.SecretTypeDockerConfigJson: corev1.DockerConfigJsonKey,
	corev1.SecretTypeDockercfg:        corev1.DockerConfigKey,
}

// registries holds the provided pull secrets by their content, which a selector repeats in thousands of namespaces.
type registries map[string]*sharedLogins

type sharedLogins struct {
	logins registryauth.Logins
	copies map[manifests.Ref]bool
}

func newRegistries(provided provision) registries {
	r := registries{}
	for ref, secret := range provided.Secrets {
		content := secret.Entries[pullSecretEntries[corev1.SecretType(secret.Type)]]
		if same := r[string(content)]; same != nil {
			same.copies[ref] = true
		} else if logins, err := registryauth.Parse(content); err == nil {
			r[string(content)] = &sharedLogins{logins, map[manifests.Ref]bool{ref: true}}
		}
	}
	return r
}

// outOfReach lists the Secrets with a login for an image, unless a usable one is among them.
func (r registries) outOfReach(image string, usable []manifests.Ref) (refs []manifests.Ref) {
	var covering []*sharedLogins
	for _, secret := range r {
		if !secret.logins.Covers(image) {
			continue
		}
		if slices.ContainsFunc(usable, func(ref manifests.Ref) bool { return secret.copies[ref] }) {
			return nil
		}
		covering = append(covering, secret)
	}
	for _, secret := range covering {
		refs = slices.AppendSeq(refs, maps.Keys(secret.copies))
	}
	return refs
}

func (c *checker) checkImages(p pod) {
	usable, certain := c.pullSecretsOf(p)
	if !certain {
		return
	}
	usable = append(usable, clusterPullSecret)
	images := slices.Clone(p.images)
	for _, container := range p.allContainers() {
		images = append(images, located[string]{container.value.Image, container.field + ".image"})
	}
	for _, image := range images {
		if covering := c.registries.outOfReach(image.value, usable); len(covering) > 0 {
			c.report(p.at(image.field),
				fmt.Sprintf("its pods, which run as ServiceAccount %s, have no pull secret for image %s", p.account(), image.value),
				p.pullHint(covering))
		}
	}
}

// pullSecretsOf lists what kubelet is given: the pod's own list, or else its
// ServiceAccount's. It reports false if what one of them holds is not known.
func (c *checker) pullSecretsOf(p pod) (refs []manifests.Ref, certain bool) {
	certain = true
	for _, listed := range p.pullSecrets {
		at := p.at(listed.field + ".name")
		ref := operators.Beside(p.object, listed.value.Name)
		secret, known := c.needSecret(at, ref)
		if known && pullSecretEntries[corev1.SecretType(secret.Type)] == "" {
			c.report(at, fmt.Sprintf("kubelet ignores Secret %s, because its type is not that of a pull secret", ref),
				fmt.Sprintf("give it type: %s, with the logins under %s", corev1.SecretTypeDockerConfigJson, corev1.DockerConfigJsonKey))
			known = false
		}
		refs = append(refs, ref)
		certain = certain && known
	}
	if len(refs) > 0 {
		return refs, certain
	}
	refs = c.accountPullSecrets(p.account())
	return refs, !p.accountHasLogins && !slices.ContainsFunc(refs, func(ref manifests.Ref) bool {
		_, known := c.contents(ref)
		return !known && c.madeElsewhere(ref)
	})
}

func (c *checker) accountPullSecrets(account manifests.Ref) (refs []manifests.Ref) {
	for _, name := range c.provided.PullSecrets[account] {
		refs = append(refs, manifests.Ref{Namespace: account.Namespace, Name: name})
	}
	if o := c.Find(serviceAccountKind, account); o != nil {
		listed, _ := operators.Decode[[]corev1.LocalObjectReference](o, "imagePullSecrets", &c.findings)
		for _, secret := range listed {
			refs = append(refs, operators.Beside(o, secret.Name))
		}
	}
	return refs
}

func (p pod) pullHint(covering []manifests.Ref) string {
	if local := lists.Filter(covering, func(ref manifests.Ref) bool { return ref.Namespace == p.object.Namespace }); len(local) > 0 {
		covering = local
	}
	secret := slices.MinFunc(covering, manifests.Ref.Compare)
	hint := fmt.Sprintf("Secret %s has the login: ", secret)
	if secret.Namespace != p.object.Namespace {
		hint += fmt.Sprintf("request the same in namespace %s, and ", p.object.Namespace)
	}
	if len(p.pullSecrets) > 0 {
		return hint + fmt.Sprintf("add it to %s, since pods that list pull secrets get none from their ServiceAccount", p.pullSecretsField)
	}
	hint += fmt.Sprintf("add %s to its annotation %sservice-accounts", p.account().Name, manifests.AnnotationPrefix)
	if p.pullSecretsField != "" {
		hint += ", or list it in " + p.pullSecretsField
	}
	return hint
}

package operators

import (
	"cmp"
	"maps"
	"strings"

	"github.com/credmint/credmint/pkg/manifests"
)

const (
	extraTrustAnnotation = manifests.AnnotationPrefix + "extra-trust"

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
func (c nifiChecker) checkNifiProperties(o *manifests.Object, shared, node located[nifiSettings]) {
	properties, sharedKnown := c.nifiProperties(o, shared)
	own, ownKnown := c.nifiProperties(o, node)
	maps.Copy(properties, own)
	usesOIDC := properties[nifiOIDCProvider] != "" || o.Text("spec.oidcConfiguration.enabled") == "true"
	// The provider is often set up after its CA, so only LDAP shows that the CA is for something else.
	forLDAP := !usesOIDC && o.Text("spec.ldapConfiguration.enabled") == "true"
	if !sharedKnown || !ownKnown || forLDAP || o.Annotations[extraTrustAnnotation] == "" || properties[nifiOIDCStrategy] == "NIFI" {
		return
	}
	field := shared.field
	if own[nifiOIDCStrategy] != "" {
		field = node.field
	}
	c.report(Origin{o, field + ".nifiProperties.overrideConfigs"},
		"NiFi checks its OIDC provider against the JVM's CAs, so "+extraTrustAnnotation+" has no effect on logins",
		"set this property there:\n"+nifiOIDCStrategy+"=NIFI")
}

// nifiProperties reports false when one of the sources is not in the input.
func (c nifiChecker) nifiProperties(o *manifests.Object, settings located[nifiSettings]) (properties map[string]string, known bool) {
	overrides := settings.value.Overrides
	text, known := overrides.Inline, true
	if ref := overrides.ConfigMap; ref != nil {
		configMap := c.find(configMapKind, ref.from(o))
		if known = configMap != nil; known {
			text = configMap.Text("data["+ref.Entry+"]") + "\n" + text
		}
	}
	if ref := overrides.Secret; ref != nil {
		value, found := c.needEntry(Origin{o, settings.field + ".nifiProperties.overrideSecretConfig"}, ref.from(o), ref.Entry)
		text, known = text+"\n"+string(value), known && found
	}
	properties = map[string]string{}
	for line := range strings.Lines(text) {
		name, value, _ := strings.Cut(line, "=")
		properties[strings.TrimSpace(name)] = strings.TrimSpace(value)
	}
	return properties, known
}

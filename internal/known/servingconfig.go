package known

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/credmint/credmint/internal/install"
)

// ServingConfig is the part of an IngressController or an APIServer that names certificates.
type ServingConfig struct {
	Spec struct {
		DefaultCertificate corev1.LocalObjectReference `json:"defaultCertificate,omitzero"`
		ServingCerts       struct {
			Named []NamedCertificate `json:"namedCertificates"`
		} `json:"servingCerts,omitzero"`
	} `json:"spec"`
}

// NamedCertificate is an item of the APIServer's list, with all of its fields.
type NamedCertificate struct {
	// Names is empty for a certificate that is served for all of its own names.
	Names  []string                    `json:"names,omitempty"`
	Secret corev1.LocalObjectReference `json:"servingCertificate"`
}

// Secrets lists those that the object names.
func (c ServingConfig) Secrets() (names []string) {
	if name := c.Spec.DefaultCertificate.Name; name != "" {
		names = append(names, name)
	}
	for _, named := range c.Spec.ServingCerts.Named {
		names = append(names, named.Secret.Name)
	}
	return names
}

// With returns the configuration in which a certificate serves its endpoint, and the Secrets that it takes the place of.
// Every other item of the API's list stays, less any name that it shares with the certificate: OpenShift allows each name once.
func (c ServingConfig) With(record *install.Record) (_ ServingConfig, displaced []string) {
	secret := corev1.LocalObjectReference{Name: record.ID.Name}
	if record.Placement.Serves == install.IngressEndpoint {
		if before := c.Spec.DefaultCertificate; before != secret && before.Name != "" && before.Name != GeneratedIngressSecret {
			displaced = []string{before.Name}
		}
		c.Spec.DefaultCertificate = secret
		return c, displaced
	}
	ours := NamedCertificate{Names: record.TLS.Request.Profile.DNSNames, Secret: secret}
	isOurs := func(name string) bool {
		return slices.ContainsFunc(ours.Names, func(our string) bool { return strings.EqualFold(our, name) })
	}
	var list []NamedCertificate
	placed := false
	for _, item := range c.Spec.ServingCerts.Named {
		switch {
		case item.Secret == secret && placed:
			continue
		case item.Secret == secret:
			item, placed = ours, true
		case slices.ContainsFunc(item.Names, isOurs):
			displaced = append(displaced, item.Secret.Name)
			item.Names = slices.DeleteFunc(slices.Clone(item.Names), isOurs)
			if len(item.Names) == 0 {
				continue
			}
		}
		list = append(list, item)
	}
	if !placed {
		list = append(list, ours)
	}
	c.Spec.ServingCerts.Named = list
	return c, displaced
}

// MostNamedCertificates is OpenShift's limit. Past it, the API server's operator ignores the whole list.
const MostNamedCertificates = 10

// mostAPINames is OpenShift's limit for one item of that list.
const mostAPINames = 64

// Unnamed lists the Secrets of the API's items that list no names. OpenShift serves each for its certificate's own.
func (c ServingConfig) Unnamed() (secrets []string) {
	for _, item := range c.Spec.ServingCerts.Named {
		if len(item.Names) == 0 {
			secrets = append(secrets, item.Secret.Name)
		}
	}
	return secrets
}

// Shadowed lists the Secrets that stay in the API's list, and lose a name to a certificate that is added to it: a name that
// an item lists wins over a wildcard, and over a certificate's own names. ownNames holds those for each of [ServingConfig.Unnamed].
func (c ServingConfig) Shadowed(record *install.Record, ownNames map[string][]string) (secrets []string) {
	taken := slices.Clone(record.TLS.Request.Profile.DNSNames)
	for _, item := range c.Spec.ServingCerts.Named {
		if item.Secret.Name == record.ID.Name {
			taken = slices.DeleteFunc(taken, func(name string) bool { return slices.Contains(item.Names, name) })
		}
	}
	losesName := func(theirs string) bool {
		return slices.ContainsFunc(taken, func(ours string) bool { return strings.EqualFold(theirs, ours) || covers(theirs, ours) })
	}
	for _, item := range c.Spec.ServingCerts.Named {
		names := item.Names
		if len(names) == 0 {
			names = ownNames[item.Secret.Name]
		}
		if item.Secret.Name != record.ID.Name && slices.ContainsFunc(names, losesName) {
			secrets = append(secrets, item.Secret.Name)
		}
	}
	return secrets
}

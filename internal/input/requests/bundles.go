package requests

import (
	"bytes"
	"cmp"
	"crypto/x509"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/pkg/manifests"
	"github.com/credmint/credmint/pkg/tls"
)

const trustManager = "trust.cert-manager.io"

// bundleSpec is that of trust-manager's v1alpha1.
type bundleSpec struct {
	Sources []struct {
		ConfigMap     *bundleSource `json:"configMap"`
		Secret        *bundleSource `json:"secret"`
		InLine        string        `json:"inLine"`
		UseDefaultCAs bool          `json:"useDefaultCAs"`
	} `json:"sources"`
	Target struct {
		ConfigMap *bundleTarget `json:"configMap"`
		Secret    *bundleTarget `json:"secret"`
		Formats   struct {
			JKS    *bundleStore `json:"jks"`
			PKCS12 *bundleStore `json:"pkcs12"`
		} `json:"additionalFormats"`
		Namespaces metav1.LabelSelector `json:"namespaceSelector"`
	} `json:"target"`
}

type bundleSource struct {
	Name     string                `json:"name"`
	Key      string                `json:"key"`
	AllKeys  bool                  `json:"includeAllKeys"`
	Selector *metav1.LabelSelector `json:"selector"`
}

type bundleTarget struct {
	Key      string `json:"key"`
	Metadata struct {
		Labels      map[string]string `json:"labels"`
		Annotations map[string]string `json:"annotations"`
	} `json:"metadata"`
}

type bundleStore struct {
	Key      string  `json:"key"`
	Password *string `json:"password"`
	Profile  string  `json:"profile"`
}

// bundle is a Bundle that is being read.
type bundle struct {
	*checker
	bundleSpec
	sources install.Anchors
	// skip has a reason once a source turns out to be one that credmint lacks.
	skip Skip
}

func (h *hierarchy) addBundles() {
	for _, o := range h.in.all(trustManager, "Bundle") {
		spec, problems := manifests.DecodeStrict[bundleSpec](o, "spec")
		if len(problems) > 0 {
			h.set.skip(o, "credmint cannot read it: "+problems[0].Field+": "+problems[0].Message)
			continue
		}
		b := &bundle{checker: h.set.checker(o), bundleSpec: spec, skip: Skip{Object: o}}
		h.readSources(b)
		if b.skip.Reason != "" {
			h.set.Skipped = append(h.set.Skipped, b.skip)
		} else if h.in.one(trustManager, "Bundle", o.Ref()) == o {
			h.addTarget(b, install.ConfigMapKind, "spec.target.configMap", spec.Target.ConfigMap)
			h.addTarget(b, install.SecretKind, "spec.target.secret", spec.Target.Secret)
		}
	}
}

func (b *bundle) leave(reason string) { b.skip.Reason = cmp.Or(b.skip.Reason, reason) }

func (h *hierarchy) readSources(b *bundle) {
	for i, source := range b.Sources {
		switch {
		case source.UseDefaultCAs:
			b.leave("only trust-manager has the public CAs of useDefaultCAs; give yours in a ConfigMap")
		case source.ConfigMap != nil:
			h.readSource(b, install.ConfigMapKind, *source.ConfigMap)
		case source.Secret != nil:
			h.readSource(b, install.SecretKind, *source.Secret)
		case source.InLine != "":
			b.sources.Certificates = b.sources.Certificates.With(b.trustedCAs(fmt.Sprintf("spec.sources[%d].inLine", i), []byte(source.InLine))...)
		}
	}
	lacksSource := !b.failed && len(b.sources.Of)+len(b.sources.Certificates) == 0
	lacksTarget := b.Target.ConfigMap == nil && b.Target.Secret == nil
	if lacksSource || lacksTarget {
		b.leave("it has no source of CAs, or no target")
	}
}

func (h *hierarchy) readSource(b *bundle, kind string, source bundleSource) {
	ref := manifests.Ref{Namespace: h.clusterResourceNamespace(), Name: source.Name}
	minted := h.set.Requests[install.IDOf(ref)]
	given := h.in.one("", kind, ref)
	switch {
	case source.Selector != nil:
		b.leave("only the cluster can show which sources a selector matches; name each")
	case kind == install.SecretKind && minted != nil && minted.TLS != nil:
		isRoot := minted.Kind == install.KindCA || minted.isSelfSigned()
		if source.Key != minted.TLS.Packaging.Name(tls.CAEntry) && (source.Key != tls.CertificateEntry || !isRoot) {
			b.leave(fmt.Sprintf("its source %q of Secret %s is not a CA; name %s", shown(source.Key), ref, tls.CAEntry))
		}
		b.sources.Of = append(b.sources.Of, minted.ID)
		if h.isWithheld(minted.ID) {
			b.skip.Needs = &minted.ID
		}
	case given == nil || !source.AllKeys && len(h.in.entries(given)[source.Key]) == 0:
		b.leave(fmt.Sprintf("the input lacks its source, entry %q of %s %s; add that with -f", shown(source.Key), kind, ref))
	default:
		var cas tls.Certificates
		for key, data := range h.in.entries(given) {
			if source.AllKeys || key == source.Key {
				cas = append(cas, h.set.checker(given).trustedCAs(entryField(given, key), data)...)
			}
		}
		b.sources.Certificates = b.sources.Certificates.With(cas...)
		// The entries come in any order, and the request must not change with that.
		slices.SortFunc(b.sources.Certificates, func(a, b *x509.Certificate) int { return bytes.Compare(a.Raw, b.Raw) })
	}
}

// addTarget takes nil for a kind that the Bundle does not ask for.
func (h *hierarchy) addTarget(b *bundle, kind, field string, target *bundleTarget) {
	if target == nil {
		return
	}
	o := b.origin.Object
	b.name("metadata.name", o.Name)
	b.entryName(field+".key", target.Key)
	b.labelsAndAnnotations(field+".metadata", target.Metadata.Labels, target.Metadata.Annotations)
	selector, err := metav1.LabelSelectorAsSelector(&b.Target.Namespaces)
	if err != nil {
		b.fail("spec.target.namespaceSelector", err.Error(), "use the operators In, NotIn, Exists and DoesNotExist, and valid labels")
		return
	}
	r := &Request{
		ID: install.ID{Name: o.Name, BundleTarget: kind}, Kind: install.KindTrust, Origin: Origin{Object: o, derivedAt: "spec.target"},
		Placement: install.Placement{Selector: cmp.Or(selector.String(), EveryNamespace)},
		Trust: &install.Trust{Entry: target.Key, Bundle: &install.Bundle{
			Sources: b.sources, Shape: install.Shape{Type: corev1.SecretTypeOpaque, Labels: target.Metadata.Labels, Annotations: portable(target.Metadata.Annotations)},
		}},
	}
	passwords := b.addStores(r)
	if !b.failed {
		h.set.claim(r, "")
		h.set.Passwords = append(h.set.Passwords, passwords...)
	}
}

// addStores has trust-manager's default passwords. It leaves the default PKCS#12 profile open, since that depends on the store's last one.
func (b *bundle) addStores(r *Request) (passwords []Password) {
	const parent = "spec.target.additionalFormats."
	taken := []string{r.Trust.Entry}
	read := func(format Store, store *bundleStore, byDefault string) (password string) {
		field := parent + string(format)
		b.entryName(field+".key", store.Key)
		if slices.Contains(taken, store.Key) {
			b.fail(field+".key", "is the name of another entry too", "give each its own name")
		}
		taken = append(taken, store.Key)
		password = *cmp.Or(store.Password, &byDefault)
		if password != "" {
			passwords = append(passwords, Password{Of: r.ID, Store: format, Given: b.usablePassword(field+".password", password)})
		}
		return password
	}
	if store := b.Target.Formats.JKS; store != nil {
		r.Trust.Bundle.JKSEntry = store.Key
		read(JKS, store, "changeit")
	}
	if store := b.Target.Formats.PKCS12; store != nil {
		r.Trust.Bundle.PKCS12Entry = store.Key
		oneOf(b.checker, parent+"pkcs12.profile", store.Profile, tls.PKCS12Profiles()...)
		if password := read(PKCS12, store, ""); password != "" {
			r.Trust.Bundle.PKCS12Profile = store.Profile
		}
	}
	return passwords
}

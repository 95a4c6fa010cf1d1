package install

import (
	"encoding/json"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"

	"github.com/credmint/credmint/internal/lists"
	"github.com/credmint/credmint/pkg/tls"
)

// Catalog is the objects other than Secrets, and the rules that they follow from.
// It holds nothing secret.
type Catalog struct {
	Rules   Rules    `json:"rules,omitzero"`
	Objects []Object `json:"objects,omitempty"`
	// Restarts counts, for a workload of the wiring, the commits that have rolled it again because its pods started before their Secret arrived.
	Restarts map[string]int `json:"restarts,omitempty"`
}

// Rules is what the input asked for, kept so that a run without input can
// serve a namespace that has come to match a selector.
type Rules struct {
	Bindings []Binding `json:"bindings,omitempty"`
	// Accounts are the ServiceAccounts that RBACDefinitions call for.
	Accounts []corev1.ServiceAccount `json:"accounts,omitempty"`
	// InputAccounts and InputNamespaces are the input's own, where credmint may have to write them.
	InputAccounts   []corev1.ServiceAccount `json:"inputAccounts,omitempty"`
	InputNamespaces []corev1.Namespace      `json:"inputNamespaces,omitempty"`
	// AfterInstall holds whole objects that need a CRD.
	AfterInstall []json.RawMessage `json:"afterInstall,omitempty"`
	Injections   []Injection       `json:"injections,omitempty"`
	// Wiring is zero without Settings.GitOps.
	Wiring Wiring `json:"wiring,omitzero"`
}

// Injection is a webhook configuration, CRD or APIService whose caBundle is to hold what a certificate's clients must trust.
type Injection struct {
	APIVersion string   `json:"apiVersion"`
	Kind       string   `json:"kind"`
	Name       string   `json:"name"`
	Webhooks   []string `json:"webhooks,omitempty"`
	From       ID       `json:"from"`
}

// Binding is a RoleBinding in one namespace, in each that a selector matches,
// or, with neither, a ClusterRoleBinding.
type Binding struct {
	Name      string           `json:"name"`
	Role      rbacv1.RoleRef   `json:"role"`
	Subjects  []rbacv1.Subject `json:"subjects"`
	Namespace string           `json:"namespace,omitempty"`
	// Selector is in kubectl's syntax; the empty one matches every namespace.
	Selector *string `json:"selector,omitempty"`
}

// Object is one object that credmint writes.
type Object struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	Namespace  string `json:"namespace,omitempty"`
	Name       string `json:"name"`
	File       string `json:"file"`
	// AfterInstall puts it in after-install/ instead of manifests/.
	AfterInstall bool `json:"afterInstall,omitempty"`
	Orphaned     bool `json:"orphaned,omitempty"`
	// Patch puts it in patches/. The object is someone else's, and Body has only its identity and the field that credmint sets.
	Patch bool `json:"patch,omitempty"`
	// InjectedFrom is the certificate whose CAs fill a patch's caBundle, which is empty in Body.
	InjectedFrom *ID `json:"injectedFrom,omitempty"`
	// FormerSources lists the certificates that did so before. One that is no longer requested stays trusted until it is pruned.
	FormerSources []ID `json:"formerSources,omitempty"`
	// SpareCAs are those that a cluster's caBundle had before credmint's. The Component of a GitOps install keeps them until retire.
	SpareCAs tls.Certificates `json:"spareCAs,omitempty"`
	// Shared means that others have a stake in it, so credmint never deletes it from a cluster.
	Shared bool `json:"shared,omitempty"`
	// Attached lists the pull secrets that credmint adds to a ServiceAccount, and Detached those that it no longer should.
	Attached []string        `json:"attached,omitempty"`
	Detached []string        `json:"detached,omitempty"`
	Body     json.RawMessage `json:"body"`
}

// CABundlePatches lists the objects whose caBundle credmint fills, including those that are no longer requested.
func (c Catalog) CABundlePatches() []Object {
	return lists.Filter(c.Objects, func(o Object) bool { return o.InjectedFrom != nil })
}

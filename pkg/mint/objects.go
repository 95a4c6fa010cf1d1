package mint

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/credmint/credmint/internal/requests"
	"github.com/credmint/credmint/pkg/cluster"
	"github.com/credmint/credmint/pkg/manifests"
	"github.com/credmint/credmint/pkg/state"
)

const (
	namespaceKind   = "Namespace"
	accountKind     = "ServiceAccount"
	roleBindingKind = "RoleBinding"
)

// draft is an object other than a Secret, before it is marked and named.
type draft struct {
	state.Object
	// body is any API type; it is only ever marshalled.
	body any
}

func newDraft(apiVersion, kind string, ref manifests.Ref, body any) draft {
	return draft{state.Object{APIVersion: apiVersion, Kind: kind, Namespace: ref.Namespace, Name: ref.Name}, body}
}

func idOf(o state.Object) cluster.ID {
	return cluster.ID{APIVersion: o.APIVersion, Kind: o.Kind, Namespace: o.Namespace, Name: o.Name}
}

func refOf(o state.Object) manifests.Ref { return manifests.Ref{Namespace: o.Namespace, Name: o.Name} }

// objectsFor evaluates the rules against the namespaces as they are now.
func (r *run) objectsFor(namespaces []corev1.Namespace) []draft {
	drafts := slices.Concat(r.accounts(), r.bindings(namespaces))
	for _, body := range r.store.Catalog.Rules.AfterInstall {
		var header metav1.PartialObjectMetadata
		_ = json.Unmarshal(body, &header) // placeObjects reports a body that does not parse.
		d := newDraft(header.APIVersion, header.Kind, manifests.Ref{Namespace: header.Namespace, Name: header.Name}, body)
		d.AfterInstall = true
		drafts = append(drafts, d)
	}
	return drafts
}

func (r *run) bindings(namespaces []corev1.Namespace) (drafts []draft) {
	selectable := requests.NewSelectable(namespaces)
	for _, rule := range r.store.Catalog.Rules.Bindings {
		kind, names := roleBindingKind, []string{rule.Namespace}
		if rule.Selector != nil {
			if names = selectable.Matching(*rule.Selector); len(names) == 0 {
				r.warn(fmt.Sprintf("binding %s: %q matches no namespace", rule.Name, *rule.Selector), noMatchHint)
			}
		} else if rule.Namespace == "" {
			kind = "ClusterRoleBinding"
		}
		for _, namespace := range names {
			// The two kinds have the same fields.
			drafts = append(drafts, newDraft(rbacv1.SchemeGroupVersion.String(), kind, manifests.Ref{Namespace: namespace, Name: rule.Name},
				rbacv1.RoleBinding{RoleRef: rule.Role, Subjects: rule.Subjects}))
		}
	}
	return drafts
}

// accounts joins all that wants something of one ServiceAccount, on top of what the input gives it.
func (r *run) accounts() (drafts []draft) {
	rules, given := r.store.Catalog.Rules, r.inputAccounts()
	byRef := map[manifests.Ref]*draft{}
	account := func(ref manifests.Ref, shared bool) (*draft, *corev1.ServiceAccount) {
		if byRef[ref] == nil {
			body := &corev1.ServiceAccount{}
			if given[ref] != nil {
				body, shared = given[ref].DeepCopy(), true
			}
			byRef[ref] = new(newDraft("v1", accountKind, ref, body))
			byRef[ref].Shared = shared || ref.Name == "default"
		}
		return byRef[ref], byRef[ref].body.(*corev1.ServiceAccount)
	}
	attach := func(d *draft, body *corev1.ServiceAccount, name string) {
		if secret := (corev1.LocalObjectReference{Name: name}); !slices.Contains(body.ImagePullSecrets, secret) {
			body.ImagePullSecrets, d.Attached = append(body.ImagePullSecrets, secret), append(d.Attached, name)
		}
	}
	for _, declared := range rules.Accounts {
		d, body := account(manifests.Ref{Namespace: declared.Namespace, Name: declared.Name}, false)
		body.AutomountServiceAccountToken = cmp.Or(declared.AutomountServiceAccountToken, body.AutomountServiceAccountToken)
		for _, secret := range declared.ImagePullSecrets {
			attach(d, body, secret.Name)
		}
	}
	for _, record := range r.store.Sorted() {
		for _, name := range record.Placement.ServiceAccounts {
			for _, namespace := range servedNamespaces(record) {
				d, body := account(manifests.Ref{Namespace: namespace, Name: name}, true)
				attach(d, body, record.Secret.Name)
			}
		}
	}
	for _, ref := range slices.SortedFunc(maps.Keys(byRef), manifests.Ref.Compare) {
		drafts = append(drafts, *byRef[ref])
	}
	return drafts
}

func (r *run) inputAccounts() map[manifests.Ref]*corev1.ServiceAccount {
	accounts := map[manifests.Ref]*corev1.ServiceAccount{}
	for _, account := range r.store.Catalog.Rules.InputAccounts {
		accounts[manifests.Ref{Namespace: account.Namespace, Name: account.Name}] = &account
	}
	return accounts
}

// disown leaves to the user those pull secrets that the input's own ServiceAccount
// has come to list, so that a prune does not detach them.
func disown(object *state.Object, given *corev1.ServiceAccount) {
	if object.Kind != accountKind || given == nil {
		return
	}
	listed := func(name string) bool {
		return slices.Contains(given.ImagePullSecrets, corev1.LocalObjectReference{Name: name})
	}
	object.Attached, object.Detached = slices.DeleteFunc(object.Attached, listed), slices.DeleteFunc(object.Detached, listed)
}

// servedNamespaces lists where a requested Secret is, the original of a copy included.
func servedNamespaces(record *state.Record) (names []string) {
	if record.Kind == state.KindCopy && !record.Orphaned {
		names = append(names, record.Secret.Namespace)
	}
	for _, c := range record.Copies {
		if !c.Orphaned {
			names = append(names, c.Namespace)
		}
	}
	return names
}

// marked returns a draft's body with its identity, and this install's mark.
func (r *run) marked(d draft) ([]byte, error) {
	data, err := json.Marshal(d.body)
	var object unstructured.Unstructured
	if err := errors.Join(err, json.Unmarshal(data, &object.Object)); err != nil {
		return nil, fmt.Errorf("%s: %w", idOf(d.Object), err)
	}
	delete(object.Object, "status")
	if d.Kind == namespaceKind {
		delete(object.Object, "spec")
	}
	object.SetAPIVersion(d.APIVersion)
	object.SetKind(d.Kind)
	object.SetNamespace(d.Namespace)
	object.SetName(d.Name)
	annotations := map[string]string{manifests.InstallAnnotation: r.install.ID}
	maps.Copy(annotations, object.GetAnnotations())
	object.SetAnnotations(annotations)
	return json.Marshal(object.Object)
}

// placeObjects brings the catalog in line with the drafts. What they lack is kept, as an orphan.
func (r *run) placeObjects(drafts []draft) error {
	earlier, placed := map[cluster.ID]state.Object{}, map[cluster.ID]state.Object{}
	for _, object := range r.store.Catalog.Objects {
		earlier[idOf(object)] = object
	}
	for _, d := range drafts {
		id := idOf(d.Object)
		if _, twice := placed[id]; twice {
			continue
		}
		var err error
		if d.Body, err = r.marked(d); err != nil {
			return err
		}
		before, existed := earlier[id]
		d.File, d.Shared = before.File, d.Shared || before.Shared
		d.Detached = slices.DeleteFunc(slices.Concat(before.Detached, before.Attached), func(name string) bool {
			return slices.Contains(d.Attached, name)
		})
		placed[id] = d.Object
		r.noteObject(d.Kind, refOf(d.Object), objectAction(existed, before, d.Body), "")
	}
	for _, object := range r.store.Catalog.Objects {
		if _, wanted := placed[idOf(object)]; !wanted {
			object.Orphaned = true
			placed[idOf(object)] = object
			r.noteObject(object.Kind, refOf(object), Orphan, "no longer requested")
		}
	}
	objects := slices.SortedFunc(maps.Values(placed), func(a, b state.Object) int { return cmp.Compare(idOf(a).String(), idOf(b).String()) })
	given := r.inputAccounts()
	for i, object := range objects {
		disown(&objects[i], given[refOf(object)])
	}
	nameObjectFiles(objects)
	r.store.Catalog.Objects = objects
	return nil
}

func objectAction(existed bool, before state.Object, after []byte) Action {
	var compact bytes.Buffer
	switch {
	case !existed:
		return Create
	case before.Orphaned || json.Compact(&compact, before.Body) != nil || !bytes.Equal(compact.Bytes(), after):
		return Update
	}
	return Keep
}

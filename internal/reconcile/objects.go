package reconcile

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/internal/install/change"
	"github.com/credmint/credmint/internal/known"
	"github.com/credmint/credmint/internal/lists"
	"github.com/credmint/credmint/internal/problem"
	"github.com/credmint/credmint/pkg/manifests"
)

// draft is an object other than a Secret, before it has its annotation and its file.
type draft struct {
	install.Object
	// body is any API type. It is only ever marshalled.
	body any
}

func newDraft(apiVersion, kind string, ref manifests.Ref, body any) draft {
	return draft{install.Object{APIVersion: apiVersion, Kind: kind, Namespace: ref.Namespace, Name: ref.Name}, body}
}

// objects evaluates the rules against the namespaces.
func (p *placer) objects() []draft {
	drafts := slices.Concat(p.accounts(), p.bindings(), p.patches())
	for _, body := range p.Inventory.Catalog.Rules.AfterInstall {
		var header metav1.PartialObjectMetadata
		_ = json.Unmarshal(body, &header) // placeObjects reports a body that does not parse.
		d := newDraft(header.APIVersion, header.Kind, manifests.Ref{Namespace: header.Namespace, Name: header.Name}, body)
		d.AfterInstall = true
		drafts = append(drafts, d)
	}
	return drafts
}

// patches points OpenShift at the certificates that serve it, and the API server at the CAs of its webhooks.
func (p *placer) patches() (drafts []draft) {
	for _, record := range known.Serving(p.Inventory.Records) {
		id := known.Endpoints[record.Placement.Serves].Object
		config, _ := known.ServingConfig{}.With(record)
		d := newDraft(id.APIVersion, id.Kind, id.Ref(), config)
		d.Patch, d.Shared = true, true
		drafts = append(drafts, d)
	}
	for _, injection := range p.Inventory.Catalog.Rules.Injections {
		d := newDraft(injection.APIVersion, injection.Kind, manifests.Ref{Name: injection.Name}, known.BlankCABundles(injection).Object)
		d.Patch = true
		d.Shared = true
		d.InjectedFrom = &injection.From
		drafts = append(drafts, d)
	}
	return drafts
}

func (p *placer) bindings() (drafts []draft) {
	placed := map[string][]install.ObjectID{}
	for _, object := range p.Inventory.Catalog.Objects {
		if object.Kind == install.RoleBindingKind && !object.Orphaned {
			placed[object.Name] = append(placed[object.Name], object.ID())
		}
	}
	for _, rule := range p.Inventory.Catalog.Rules.Bindings {
		kind, names := install.RoleBindingKind, []string{rule.Namespace}
		if rule.Selector != nil {
			names = p.withElsewhere(p.namespaces.Matching(*rule.Selector), placed[rule.Name])
			if len(names) == 0 {
				p.Warnings.Add(problem.New(fmt.Sprintf("binding %s: %q matches no namespace", rule.Name, *rule.Selector), noMatchHint))
			}
		} else if rule.Namespace == "" {
			kind = install.ClusterRoleBindingKind
		}
		for _, namespace := range names {
			// The two kinds have the same fields.
			drafts = append(drafts, newDraft(rbacv1.SchemeGroupVersion.String(), kind, manifests.Ref{Namespace: namespace, Name: rule.Name},
				rbacv1.RoleBinding{RoleRef: rule.Role, Subjects: rule.Subjects}))
		}
	}
	return drafts
}

// render returns a draft's body with its identity and, unless it is a patch, the install's ID.
func (d draft) render(installID string) ([]byte, error) {
	data, err := json.Marshal(d.body)
	var object unstructured.Unstructured
	if err := errors.Join(err, json.Unmarshal(data, &object.Object)); err != nil {
		return nil, err
	}
	delete(object.Object, "status")
	if d.Kind == install.NamespaceKind {
		delete(object.Object, "spec")
	}
	object.SetAPIVersion(d.APIVersion)
	object.SetKind(d.Kind)
	object.SetNamespace(d.Namespace)
	object.SetName(d.Name)
	if !d.Patch {
		annotations := map[string]string{manifests.InstallAnnotation: installID}
		maps.Copy(annotations, object.GetAnnotations())
		object.SetAnnotations(annotations)
	}
	return json.Marshal(object.Object)
}

// placeObjects brings the catalog in line with the drafts. An object that has no draft is kept, as an orphan.
func (p *placer) placeObjects(drafts []draft) {
	earlier, placed := map[install.ObjectID]install.Object{}, map[install.ObjectID]install.Object{}
	for _, object := range p.Inventory.Catalog.Objects {
		earlier[object.ID()] = object
	}
	for _, d := range drafts {
		id := d.ID()
		if _, twice := placed[id]; twice {
			continue
		}
		var err error
		if d.Body, err = d.render(p.Inventory.Install.ID); err != nil {
			p.Problems.Add(manifests.Problem{Object: id.String(), Message: err.Error()})
			continue
		}
		before, existed := earlier[id]
		d.File, d.Shared = before.File, d.Shared || before.Shared
		d.Detached = lists.Without(slices.Concat(before.Detached, before.Attached), d.Attached)
		d.FormerSources, d.SpareCAs = before.FormerSources, before.SpareCAs
		if before.InjectedFrom != nil && *before.InjectedFrom != *d.InjectedFrom {
			d.FormerSources = append(slices.Clip(d.FormerSources), *before.InjectedFrom)
		}
		placed[id] = d.Object
		p.list(id, objectAction(existed, before, d.Object), d.detail())
	}
	for _, object := range p.Inventory.Catalog.Objects {
		if id := object.ID(); placed[id].Kind == "" {
			object.Orphaned = true
			placed[id] = object
			p.list(id, change.Orphan, "no longer requested")
		}
	}
	objects := slices.SortedFunc(maps.Values(placed), func(a, b install.Object) int {
		return cmp.Compare(a.ID().String(), b.ID().String())
	})
	p.leaveListedPullSecrets(objects)
	nameObjectFiles(objects)
	p.Inventory.Catalog.Objects = objects
}

func (d draft) detail() string {
	if d.InjectedFrom == nil {
		return ""
	}
	return "caBundle from " + d.InjectedFrom.String()
}

func objectAction(existed bool, before, after install.Object) change.Action {
	var compact bytes.Buffer
	switch {
	case !existed:
		return change.Create
	case before.Orphaned || json.Compact(&compact, before.Body) != nil || !bytes.Equal(compact.Bytes(), after.Body),
		!reflect.DeepEqual(before.InjectedFrom, after.InjectedFrom):
		return change.Update
	}
	return change.Keep
}

package lint

import (
	"slices"
	"strings"

	cmapi "github.com/cert-manager/cert-manager/pkg/apis/certmanager/v1"

	"github.com/credmint/credmint/internal/input/operators"
	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/internal/known"
	"github.com/credmint/credmint/internal/lists"
	"github.com/credmint/credmint/internal/pki"
	"github.com/credmint/credmint/internal/problem"
	"github.com/credmint/credmint/internal/problem/advice"
	"github.com/credmint/credmint/pkg/manifests"
)

// Wiring compares a rendered tree with what a sealed install has written for it. output is the tree's objects that credmint wrote, and dir the output folder.
func Wiring(in Input, output []*manifests.Object, dir string) manifests.Problems {
	inv := &in.Saved.Snapshot
	w := wiring{inv: inv, dir: dir, tree: map[string]*manifests.Object{}}
	for _, o := range slices.Concat(in.Objects, output) {
		w.tree[nameOf(o.Kind, o.Ref())] = o
	}
	w.checkSecrets()
	if len(output) == 0 && len(w.findings) > 0 {
		hint := "list its sealed/ and patches/ in your kustomization, or have --gitops do that; if they are synced apart, add -f " + dir
		if inv.Install.Settings.GitOps {
			hint = "list " + dir + " under components in your kustomization, and give verify the tree that is built from that"
		}
		return manifests.Problems{problem.New("this tree has nothing of "+dir+", so the cluster gets none of its Secrets", hint)}
	}
	w.checkCABundles()
	if inv.Install.Settings.GitOps {
		w.checkReplaced()
		w.checkStamps()
	}
	return w.findings
}

type wiring struct {
	inv      *install.Snapshot
	dir      string
	tree     map[string]*manifests.Object
	findings manifests.Problems
}

func nameOf(kind string, ref manifests.Ref) string { return kind + " " + ref.String() }

func (w *wiring) find(id install.ObjectID) *manifests.Object {
	return w.tree[nameOf(id.Kind, id.Ref())]
}

// renamedHint covers the usual cause: a kustomization renames or moves objects only after its components have seen them.
func (w *wiring) renamedHint() string {
	return "list " + w.dir + " in an overlay that sets no namespace, namePrefix or nameSuffix, and mint from the base that the overlay builds on"
}

func (w *wiring) lacks(id install.ObjectID, message string) {
	w.findings.Add(manifests.Problem{Object: id.String(), Message: message, Hint: w.renamedHint()})
}

func (w *wiring) checkSecrets() {
	for _, secret := range lists.Filter(w.inv.Secrets(), func(s install.Secret) bool { return s.Ready() && !s.Orphaned }) {
		id := secret.ID()
		if id.Kind == install.SecretKind && w.inv.Install.Sealing == install.SealedSecrets {
			id.Kind = "SealedSecret"
		}
		switch o := w.find(id); {
		case o == nil:
			w.lacks(id, "is in "+w.dir+", and not in this tree")
		case manifests.MarkOf(o.Annotations) != w.inv.MarkOf(secret.Record):
			w.findings.Add(o.Problem("", "is not the one that credmint last wrote", "build the tree again, from "+w.dir+" as it is now"))
		}
	}
}

func (w *wiring) checkCABundles() {
	for _, patch := range lists.Filter(w.inv.Catalog.Objects, func(o install.Object) bool { return o.InjectedFrom != nil && !o.Orphaned }) {
		o, roots := w.find(patch.ID()), pki.RootsOf(w.inv.Records, pki.SourceOf(w.inv.Records, patch))
		if o == nil {
			w.lacks(patch.ID(), "is not in this tree, so the patch of its caBundle has matched nothing")
			continue
		}
		for _, field := range known.CABundleFields(o) {
			// Consumers reports one that is filled with something else.
			isJudged := o.Text(field) != "" && o.Annotations[cmapi.WantInjectAnnotation]+o.Annotations[cmapi.WantInjectFromSecretAnnotation] != ""
			if !isJudged && !known.ParseCABundle(o.Text(field)).HasAll(roots) {
				w.findings.Add(o.Problem(field, "lacks credmint's CA, so the API server will refuse the server's certificate", w.renamedHint()))
			}
		}
	}
}

func (w *wiring) checkReplaced() {
	for _, replaced := range w.inv.Replaced() {
		o := w.find(replaced.ID())
		if o == nil || manifests.MarkOf(o.Annotations).Install != "" || o.Annotations[install.SealedManagedAnnotation] != "" {
			continue // What has its name now is credmint's own.
		}
		if len(replaced.Annotations) == 0 || slices.ContainsFunc(replaced.Annotations, func(key string) bool { return o.Annotations[key] != "" }) {
			w.findings.Add(o.Problem("", "is served by credmint, and the patch that takes it out has matched nothing", w.renamedHint()))
		}
	}
}

func (w *wiring) checkStamps() {
	const field = "spec.template.metadata.annotations[" + manifests.StampAnnotation + "]"
	for _, stamp := range w.inv.PodStamps() {
		if o := w.find(stamp.ID()); o == nil {
			w.lacks(stamp.ID(), "is not in this tree, so the patch that restarts it has matched nothing")
		} else if o.Text(field) != stamp.Value {
			w.findings.Add(o.Problem(field, "is not credmint's latest stamp, so its pods keep their old Secrets", w.renamedHint()))
		}
	}
}

// Undone finds what the input itself would undo each time that it is applied.
func Undone(in Input) (findings manifests.Problems) {
	if in.Saved.Install.Settings.GitOps {
		return nil
	}
	injected := lists.Set(lists.Map(in.Set.Rules.Injections, func(i install.Injection) string { return nameOf(i.Kind, manifests.Ref{Name: i.Name}) }))
	for _, o := range lists.Filter(in.Objects, func(o *manifests.Object) bool { return injected[nameOf(o.Kind, o.Ref())] }) {
		for _, field := range known.CABundleFields(o) {
			if text := o.Text(field); text != "" && len(known.ParseCABundle(text)) == 0 {
				findings.Add(o.Problem(field, "is a placeholder, which takes the place of credmint's CA each time that this is applied", "remove the field, or have --gitops set it"))
			}
		}
		for _, webhook := range operators.Items(o, "webhooks") {
			if known.IsOnlyPatch(o, webhook.Field) {
				findings.Add(problem.WithAdvice(webhook.Problem("is left of a patch for a webhook that is gone, so the API server refuses the object", ""), "", advice.Mint()))
			}
		}
	}
	return findings
}

// Unserved takes apart the problems of a tree that was built with the Component. A request that is left in it has lost its Issuer to that.
func Unserved(problems manifests.Problems) (findings, rest manifests.Problems) {
	for _, p := range problems {
		if strings.HasSuffix(p.Message, problem.Undefined) {
			p.Message = "is not served yet, or the patch that takes it out has matched nothing"
			findings.Add(problem.WithAdvice(p, "with the tree that lacks the Component, run", advice.Mint()))
		} else {
			rest.Add(p)
		}
	}
	return findings, rest
}

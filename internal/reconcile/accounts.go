package reconcile

import (
	"cmp"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/internal/known"
	"github.com/credmint/credmint/internal/lists"
	"github.com/credmint/credmint/pkg/manifests"
)

// account is a ServiceAccount that is being put together.
type account struct {
	body *corev1.ServiceAccount
	// attached lists the pull secrets that credmint adds to it.
	attached []string
	shared   bool
}

func (a *account) attach(name string) {
	if secret := (corev1.LocalObjectReference{Name: name}); !slices.Contains(a.body.ImagePullSecrets, secret) {
		a.body.ImagePullSecrets = append(a.body.ImagePullSecrets, secret)
		a.attached = append(a.attached, name)
	}
}

// accounts drafts each ServiceAccount that an RBACDefinition or a pull secret calls for, on top of what the input gives it.
func (p *placer) accounts() (drafts []draft) {
	given, accounts := p.inputAccounts(), map[manifests.Ref]*account{}
	accountFor := func(ref manifests.Ref, shared bool) *account {
		if accounts[ref] == nil {
			body := cmp.Or(given[ref], &corev1.ServiceAccount{}).DeepCopy()
			accounts[ref] = &account{body: body, shared: shared || given[ref] != nil || ref.Name == "default"}
		}
		return accounts[ref]
	}
	for _, declared := range p.Inventory.Catalog.Rules.Accounts {
		a := accountFor(manifests.Ref{Namespace: declared.Namespace, Name: declared.Name}, false)
		a.body.AutomountServiceAccountToken = cmp.Or(declared.AutomountServiceAccountToken, a.body.AutomountServiceAccountToken)
		for _, secret := range declared.ImagePullSecrets {
			a.attach(secret.Name)
		}
	}
	for _, record := range p.Inventory.Records.Where(func(record *install.Record) bool { return len(record.Placement.ServiceAccounts) > 0 }) {
		for _, name := range record.Placement.ServiceAccounts {
			for _, namespace := range servedNamespaces(record) {
				accountFor(manifests.Ref{Namespace: namespace, Name: name}, true).attach(record.ID.Name)
			}
		}
	}
	for _, ref := range slices.SortedFunc(maps.Keys(accounts), manifests.Ref.Compare) {
		d := newDraft("v1", install.ServiceAccountKind, ref, accounts[ref].body)
		d.Shared, d.Attached = accounts[ref].shared, accounts[ref].attached
		drafts = append(drafts, d)
	}
	return drafts
}

func (p *placer) inputAccounts() map[manifests.Ref]*corev1.ServiceAccount {
	accounts := map[manifests.Ref]*corev1.ServiceAccount{}
	for _, account := range p.Inventory.Catalog.Rules.InputAccounts {
		accounts[manifests.Ref{Namespace: account.Namespace, Name: account.Name}] = &account
	}
	return accounts
}

// leaveListedPullSecrets hands the user those pull secrets that the input's own
// ServiceAccount has come to list, so that a prune does not detach them.
func (p *placer) leaveListedPullSecrets(objects []install.Object) {
	given := p.inputAccounts()
	for i, object := range objects {
		account := given[object.ID().Ref()]
		if object.Kind != install.ServiceAccountKind || account == nil {
			continue
		}
		listed := known.PullSecretsOf(account)
		objects[i].Attached = lists.Without(object.Attached, listed)
		objects[i].Detached = lists.Without(object.Detached, listed)
	}
}

// servedNamespaces lists where a requested Secret is, the original of a copy included.
func servedNamespaces(record *install.Record) (names []string) {
	if record.Kind == install.KindCopy && !record.Orphaned {
		names = append(names, record.ID.Namespace)
	}
	for _, c := range record.Copies {
		if !c.Orphaned {
			names = append(names, c.Namespace)
		}
	}
	return names
}

package delivery

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	cmapi "github.com/cert-manager/cert-manager/pkg/apis/certmanager/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/credmint/credmint/internal/delivery/kube"
	"github.com/credmint/credmint/internal/delivery/serving"
	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/internal/install/change"
	"github.com/credmint/credmint/internal/known"
	"github.com/credmint/credmint/internal/lists"
	"github.com/credmint/credmint/internal/pki"
	"github.com/credmint/credmint/internal/problem/advice"
	"github.com/credmint/credmint/internal/problem/words"
	"github.com/credmint/credmint/pkg/manifests"
)

// Verify compares the cluster with the state. placed is the saved inventory with its selectors
// matched against the cluster, so that a namespace which has come to match shows as lacking its objects.
func Verify(ctx context.Context, t Target, saved, placed *install.Snapshot) (findings manifests.Problems, _ error) {
	items := lists.Filter(allItems(placed), func(it *item) bool { return !it.orphaned || it.givesAccess() })
	// A CA's key that should stay outside may be in the cluster all the same, or another CA may have its name there.
	// The user that rbac makes may not read it.
	withheld := lists.Map(placed.Records.Where(func(record *install.Record) bool { return record.Placement.Withheld }), func(ca *install.Record) *item {
		return &item{id: install.SecretID(ca.ID.Ref()), inv: placed, record: ca, mayBeHidden: true}
	})
	if err := t.fetch(ctx, placed, items); err != nil {
		return nil, err
	}
	if err := fetch(ctx, t.Client, withheld); err != nil {
		return nil, err
	}
	items = append(items, withheld...)
	v := newVerifier(saved)
	for _, it := range items {
		if finding := v.verify(it); finding.Message != "" {
			findings.Add(finding)
		}
	}
	ofReferences, err := serving.VerifyReferences(ctx, t.Client)
	return slices.Concat(findings, ofReferences), explain(t.Client, err)
}

// HasSecret reports whether the cluster has a Secret, whoever made it.
func HasSecret(ctx context.Context, client *kube.Client, secret manifests.Ref) (bool, error) {
	live, err := client.Get(ctx, install.SecretID(secret))
	return live != nil, explain(client, err)
}

// Namespaces lists the cluster's namespaces, for matching selectors.
func Namespaces(ctx context.Context, client *kube.Client) ([]corev1.Namespace, error) {
	namespaces, err := client.Namespaces(ctx)
	return namespaces, explain(client, err)
}

// givesAccess is true of a binding, and of a Secret's copy in another namespace.
// Other leftovers are a normal part of an upgrade.
func (it *item) givesAccess() bool {
	if it.record != nil {
		return !it.isOriginal() && !it.record.IsBundle()
	}
	return it.id.Kind == install.RoleBindingKind || it.id.Kind == install.ClusterRoleBindingKind
}

// verifier is what the cluster is compared with, besides the objects themselves.
type verifier struct {
	knownCAs pki.KnownCAs
	// saved holds the objects that the state has already placed.
	saved map[install.ObjectID]bool
	// published holds the Secrets that a Certificate in after-install/ names.
	published map[manifests.Ref]bool
}

func newVerifier(saved *install.Snapshot) verifier {
	v := verifier{knownCAs: pki.CAsOf(saved.Records), published: map[manifests.Ref]bool{}}
	v.saved = lists.Set(lists.Map(allItems(saved), func(it *item) install.ObjectID { return it.id }))
	for _, body := range saved.Catalog.Rules.AfterInstall {
		if certificate := (cmapi.Certificate{}); json.Unmarshal(body, &certificate) == nil {
			v.published[manifests.Ref{Namespace: certificate.Namespace, Name: certificate.Spec.SecretName}] = true
		}
	}
	return v
}

// verify returns the zero Problem for an object that is as it should be.
func (v verifier) verify(it *item) (none manifests.Problem) {
	followSelectors := advice.Rotate().InCluster()
	if it.orphaned {
		if !it.isOurs() {
			return none
		}
		return it.problem("is still in the cluster, though it is no longer requested or selected", "", followSelectors, advice.Retire("--prune"))
	}
	if it.liveSecret != nil && it.record.TLS != nil {
		if unknown := v.knownCAs.UnknownIn(it.record, it.liveSecret.Data); unknown != "" {
			return it.problem("in the cluster holds a CA that is not ours: "+unknown,
				"a cert-manager has probably made a second CA; stop it, or hand ours over with", advice.Mint("--include-ca-keys", "--force").InCluster())
		}
	}
	if it.record != nil && it.record.Placement.Withheld {
		return none
	}
	switch difference := it.difference(); {
	case it.noCRD:
		return it.problem("cannot be in the cluster, which lacks its CRD", "install cert-manager's CRDs, then run", advice.Apply())
	case difference.Action == change.Create && !v.saved[it.id]:
		return it.problem("is missing from a namespace that now matches its selector", "", followSelectors)
	case difference.Action == change.Create:
		return it.problem("is missing from the cluster", "", advice.Apply())
	case it.isFilledByTrustManager() && !it.hasOurCAs():
		return it.problem("in the cluster lacks a CA, and trust-manager fills it", "give trust-manager its sources, or take it over with", advice.Apply("--force"))
	case difference.Action == change.Update:
		return it.staleFinding(difference.Detail)
	}
	return v.extraEntries(it)
}

func (it *item) staleFinding(detail string) manifests.Problem {
	if it.record != nil {
		if maker, isStub := it.stubMaker(); isStub {
			return it.problem(fmt.Sprintf("in the cluster is a stub with only a %s, which %s", maker.StubEntry, maker.StubSymptom), "", advice.Apply())
		}
	}
	if obstacles := (guard{before: it.inv, ownsCluster: true}).obstacles(it); len(obstacles) > 0 {
		return obstacles[0]
	}
	return it.problem("in the cluster is stale: "+detail, "", advice.Apply())
}

func (v verifier) extraEntries(it *item) (none manifests.Problem) {
	if it.liveSecret == nil {
		return none
	}
	extra := lists.Filter(slices.Sorted(maps.Keys(it.liveSecret.Data)), func(entry string) bool { return it.record.Private.Data[entry] == nil })
	for _, reader := range known.ReadersOf(known.Delivered{Ref: it.id.Ref(), HasCertificateObject: v.published[it.id.Ref()]}) {
		if len(extra) > 0 && reader.ExtraEntrySymptom != "" {
			return it.problem(fmt.Sprintf("in the cluster also has %s, and %s", words.List(extra), reader.ExtraEntrySymptom),
				"remove what is extra:", advice.Kubectl("-n", it.id.Namespace, "edit", "secret", it.id.Name))
		}
	}
	return none
}

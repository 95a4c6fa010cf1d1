package delivery

import (
	"maps"
	"reflect"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/credmint/credmint/internal/delivery/kube"
	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/internal/install/change"
	"github.com/credmint/credmint/internal/known"
	"github.com/credmint/credmint/internal/lists"
)

// difference says what applying would do, by the names of entries and never their values.
func (it *item) difference() change.Change {
	action, detail := it.compare()
	return change.ToCluster(it.id, action, detail)
}

func (it *item) compare() (_ change.Action, detail string) {
	switch {
	case it.noCRD:
		return change.Skip, "the cluster lacks its CRD"
	case it.leftAlone() && it.unselected && it.live == nil:
		return change.Keep, "its namespace matches only in another cluster"
	case it.leftAlone():
		return change.Orphan, "no longer requested"
	case it.live == nil:
		return change.Create, ""
	case it.isFilledByTrustManager():
		return change.Skip, "trust-manager fills it"
	case it.changesEntries():
		return change.Update, strings.Join(it.staleEntries(it.record), ", ")
	case it.takesFromOwner():
		return change.Update, "it no longer belongs to its " + it.formerOwner().Kind
	}
	desired, err := it.desired()
	if err != nil {
		return change.Update, "" // Applying it reports a body that does not parse.
	}
	if missing := it.missingPullSecrets(desired); len(missing) > 0 {
		return change.Update, "adds " + strings.Join(missing, ", ")
	}
	if !it.managesAllFields() {
		return change.Keep, "others manage it"
	}
	for _, field := range slices.Sorted(maps.Keys(desired.Object)) {
		comparedApart := field == "metadata" || field == "data" || field == "binaryData" || field == "imagePullSecrets"
		if !comparedApart && !reflect.DeepEqual(desired.Object[field], it.live.Object[field]) {
			return change.Update, field
		}
	}
	if len(lacking(desired.GetLabels(), it.live.GetLabels()))+len(lacking(desired.GetAnnotations(), it.live.GetAnnotations())) > 0 {
		return change.Update, "metadata"
	}
	return change.Keep, ""
}

// managesAllFields is false for an object that credmint only wants to exist, or to have a pull secret.
func (it *item) managesAllFields() bool {
	switch {
	case it.live == nil || it.record != nil:
		return true
	case it.id.Kind == install.NamespaceKind:
		return false // Putting back a label that someone removed would give back the access that it selects.
	case it.id.Kind == install.ServiceAccountKind:
		return it.isOurs() && !it.object.Shared
	}
	return it.isOurs() || !it.object.Shared && !it.object.AfterInstall
}

// lackingLabels lists the labels that the input gives a Namespace, and that the one in the cluster is without.
func (it *item) lackingLabels() []string {
	if it.id.Kind != install.NamespaceKind || it.live == nil || it.leftAlone() {
		return nil
	}
	desired, _ := it.desired() // Applying it reports a body that does not parse.
	return lacking(desired.GetLabels(), it.live.GetLabels())
}

// lacking lists, as KEY=VALUE, the wanted labels or annotations that the live ones do not match.
func lacking(wanted, live map[string]string) (pairs []string) {
	for key, value := range wanted {
		if other, present := live[key]; !present || other != value {
			pairs = append(pairs, key+"="+value)
		}
	}
	slices.Sort(pairs)
	return pairs
}

func (it *item) missingPullSecrets(desired *unstructured.Unstructured) []string {
	if it.id.Kind != install.ServiceAccountKind {
		return nil
	}
	return lists.Without(pullSecretsOf(desired), pullSecretsOf(it.live))
}

func pullSecretsOf(object *unstructured.Unstructured) []string {
	if account, err := kube.As[corev1.ServiceAccount](object); err == nil {
		return known.PullSecretsOf(account)
	}
	return nil
}

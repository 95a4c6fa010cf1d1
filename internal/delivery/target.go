package delivery

import (
	"context"
	"errors"
	"net/url"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/credmint/credmint/internal/assess"
	"github.com/credmint/credmint/internal/delivery/kube"
	"github.com/credmint/credmint/internal/disk"
	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/internal/lists"
	"github.com/credmint/credmint/internal/parallel"
	"github.com/credmint/credmint/internal/problem"
	"github.com/credmint/credmint/pkg/manifests"
)

// Target is the cluster that a run names.
type Target struct {
	// SkipsHidden lets a run go on without the objects that its user may not read. They count as unchecked.
	SkipsHidden bool
	Client      *kube.Client
	// ID is the UID of its namespace kube-system, which lasts as long as the cluster does. Server is its URL in this run.
	ID, Server string
	// Known means that the state remembers it, as remembered says.
	Known      bool
	remembered install.Cluster
	// neverHadOld is that of remembered, as a set.
	neverHadOld map[install.ID]bool
	// Others lists the other clusters that the state remembers.
	Others []install.Cluster
	// saved is the records as the run found them.
	saved install.Records
	now   time.Time
}

// provisionalID stands in for the ID of a cluster that no user has been allowed to read yet.
func provisionalID(server string) string { return "url-" + disk.Digest(server) }

// Identify finds out which cluster a client reaches. A user who may not read kube-system has
// it recognised by the UIDs of the Secrets that were seen there or, failing that, by its URL.
func Identify(ctx context.Context, client *kube.Client, inv *install.Snapshot, now time.Time) (t Target, warnings manifests.Problems, _ error) {
	t = Target{Client: client, Server: client.Server, Others: inv.History.Clusters(), saved: inv.Records, now: now}
	if address, err := url.Parse(client.Server); err == nil && address.User != nil {
		address.User = nil
		t.Server = address.String()
	}
	system, err := client.Get(ctx, namespaceID("kube-system"))
	if err != nil && !apierrors.IsForbidden(err) {
		return t, nil, explain(client, err)
	}
	if system != nil {
		t.ID = string(system.GetUID())
	}
	i := slices.IndexFunc(t.Others, func(c install.Cluster) bool { return c.ID == t.ID })
	if i < 0 {
		if i, err = t.findBySecrets(ctx, inv); err != nil {
			return t, nil, explain(client, err)
		}
	}
	if i < 0 && t.ID == "" {
		i = slices.IndexFunc(t.Others, func(c install.Cluster) bool { return slices.Contains(c.Servers, t.Server) })
		t.ID = provisionalID(t.Server)
		warnings.Add(problem.New("this user may not read namespace kube-system, so only its URL tells which cluster this is", assess.RightsHint))
	}
	if i >= 0 {
		t.Known, t.remembered = true, t.Others[i]
		t.neverHadOld = lists.Set(t.remembered.NeverHadOld)
		t.Others = slices.Delete(t.Others, i, i+1)
		if system == nil {
			t.ID = t.remembered.ID
		}
	}
	return t, warnings, nil
}

// findBySecrets returns the index of the remembered cluster that had one of the very Secrets that this one has, or -1.
func (t Target) findBySecrets(ctx context.Context, inv *install.Snapshot) (int, error) {
	for i, c := range t.Others {
		if isProvisional := strings.HasPrefix(c.ID, "url-"); t.ID != "" && !isProvisional {
			continue // Both IDs are real, and they differ.
		}
		seen := lists.Filter(secretItems(inv, inv.Secrets()), func(it *item) bool { return c.Seen[it.id.String()].UID != "" })
		if found, err := anyLive(ctx, t.Client, seen, func(it *item, live *unstructured.Unstructured) bool {
			return string(live.GetUID()) == c.Seen[it.id.String()].UID
		}); found || err != nil {
			return i, err
		}
	}
	return -1, nil
}

// holdsAnything reports whether the cluster has any object that this install wrote, or the install has none to deliver.
func (t Target) holdsAnything(ctx context.Context, inv *install.Snapshot) (bool, error) {
	items := allItems(inv)
	found, err := anyLive(ctx, t.Client, items, func(_ *item, live *unstructured.Unstructured) bool {
		return manifests.MarkOf(live.GetAnnotations()).Install == inv.Install.ID
	})
	return found || len(items) == 0, explain(t.Client, err)
}

// anyLive stops at the first object that matches. It passes over those that the user may not read.
func anyLive(ctx context.Context, client *kube.Client, items []*item, matches func(*item, *unstructured.Unstructured) bool) (bool, error) {
	errFound := errors.New("found")
	err := parallel.UntilError(ctx, items, func(it *item) error {
		switch live, err := client.Get(ctx, it.id); {
		case live != nil && matches(it, live):
			return errFound
		case apierrors.IsForbidden(err) || errors.Is(err, kube.ErrNoKind):
			return nil
		default:
			return err
		}
	})
	if errors.Is(err, errFound) {
		return true, nil
	}
	return false, err
}

// isOwnOrFirst reports whether the state remembers this cluster, or no cluster at all.
func (t Target) isOwnOrFirst() bool { return t.Known || len(t.Others) == 0 }

// String is the line that names the cluster to the user.
func (t Target) String() string { return t.ID + " (" + t.Server + ")" }

// State is the cluster's part in the run's entry of the history.
func (t Target) State() *install.ClusterState {
	seen := &install.ClusterState{ID: t.ID, Server: t.Server}
	if t.Known && t.remembered.ID != t.ID {
		seen.Formerly = t.remembered.ID
	}
	return seen
}

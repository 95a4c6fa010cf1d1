package delivery

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/credmint/credmint/internal/assess"
	"github.com/credmint/credmint/internal/delivery/kube"
	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/internal/lists"
	"github.com/credmint/credmint/internal/parallel"
	"github.com/credmint/credmint/internal/problem"
	"github.com/credmint/credmint/internal/problem/words"
	"github.com/credmint/credmint/pkg/manifests"
)

type missingNamespace struct {
	name    string
	problem manifests.Problem
}

// missingNamespaces finds what is to be created, and has no namespace to go in.
func missingNamespaces(ctx context.Context, client *kube.Client, writes []*item) ([]missingNamespace, error) {
	needed := map[string]*item{}
	for _, it := range writes {
		if it.live == nil && it.id.Namespace != "" {
			needed[it.id.Namespace] = it
		}
	}
	for _, it := range writes {
		if it.id.Kind == install.NamespaceKind && it.live == nil {
			delete(needed, it.id.Name)
		}
	}
	return parallel.Gather(ctx, slices.Collect(maps.Keys(needed)), func(name string) ([]missingNamespace, error) {
		switch namespace, err := client.Get(ctx, namespaceID(name)); {
		case apierrors.IsForbidden(err), namespace != nil && namespace.GetDeletionTimestamp() == nil:
			return nil, nil // A user with rights in one namespace may not be able to read it.
		case err != nil:
			return nil, err
		case namespace == nil:
			return []missingNamespace{{name, needed[name].problem(fmt.Sprintf("namespace %s does not exist in %s", name, client.Server),
				"create it, or mint with --create-namespaces")}}, nil
		}
		return []missingNamespace{{name, needed[name].problem(fmt.Sprintf("namespace %s is being deleted", name),
			"wait until it is gone, and create it again")}}, nil
	})
}

// right is what a user needs for one request.
type right struct {
	verb string
	id   install.ObjectID
}

func (r right) String() string { return r.verb + " " + r.id.String() }

func (r right) problem() manifests.Problem {
	return problem.New("the cluster forbids this user to "+r.String(), assess.RightsHint)
}

func checkRights(ctx context.Context, client *kube.Client, writes []*item) error {
	denied, err := deniedWrites(ctx, client, writes)
	if len(denied) > 0 {
		names := slices.Sorted(slices.Values(lists.Map(denied, right.String)))
		return errors.Join(err, problem.Refuse("the cluster forbids this user to "+words.List(names), assess.RightsHint))
	}
	return err
}

// deniedWrites asks once for each kind in a namespace, and by name only where that is refused.
func deniedWrites(ctx context.Context, client *kube.Client, writes []*item) ([]right, error) {
	names := map[right][]string{}
	for _, it := range writes {
		all := install.ObjectID{APIVersion: it.id.APIVersion, Kind: it.id.Kind, Namespace: it.id.Namespace}
		// Server-side apply is a patch, even when it creates.
		names[right{"patch", all}] = append(names[right{"patch", all}], it.id.Name)
		if it.live == nil {
			names[right{"create", all}] = append(names[right{"create", all}], it.id.Name)
		}
	}
	return parallel.Gather(ctx, slices.Collect(maps.Keys(names)), func(wanted right) (denied []right, _ error) {
		if allowed, err := client.May(ctx, wanted.verb, wanted.id); allowed || err != nil {
			return nil, err
		}
		id := wanted.id
		for _, id.Name = range names[wanted] {
			if allowed, err := client.May(ctx, wanted.verb, id); err != nil {
				return denied, err
			} else if !allowed {
				denied = append(denied, right{wanted.verb, id})
			}
		}
		return denied, nil
	})
}

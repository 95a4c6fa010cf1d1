package delivery

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/credmint/credmint/internal/advice"
	"github.com/credmint/credmint/internal/inventory"
	"github.com/credmint/credmint/internal/problem"
	"github.com/credmint/credmint/internal/words"
	"github.com/credmint/credmint/pkg/cluster"
	"github.com/credmint/credmint/pkg/state"
)

// Prove makes sure that the cluster has the records' Secrets as they are now. purpose ends
// the sentence "the cluster still holds the old value of X, which must first ...".
func Prove(ctx context.Context, client *cluster.Client, inv *inventory.Inventory, records []*state.Record, purpose string) error {
	items := secretItems(inv, inventory.SecretsOf(records))
	if err := fetch(ctx, client, items); err != nil {
		return err
	}
	var missing, old, unread []string
	for _, it := range items {
		switch name := it.id.Ref().String(); {
		case it.live == nil && it.orphaned:
		case it.live == nil:
			missing = append(missing, name)
		case len(it.staleEntries(it.record)) > 0:
			old = append(old, name)
		case !it.restartAt.IsZero():
			unread = append(unread, name)
		}
	}
	refuse := func(names []string, format, condition string, fix advice.Command) error {
		if slices.Sort(names); len(names) == 0 {
			return nil
		}
		return problem.Refuse(fmt.Sprintf(format, words.List(names)),
			condition+"deliver the Secrets, and try again once the workloads have picked them up: run", fix)
	}
	return errors.Join(
		refuse(missing, "the cluster is missing %s", "if this is the right cluster, ", advice.Apply()),
		refuse(old, "the cluster still holds the old value of %s, which must first "+purpose, "", advice.Apply()),
		refuse(unread, "an earlier run did not finish restarting the workloads that use %s", "", advice.Apply("--restart")),
	)
}

package iam

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/internal/lists"
	"github.com/credmint/credmint/internal/parallel"
	"github.com/credmint/credmint/internal/problem"
	"github.com/credmint/credmint/internal/problem/advice"
	"github.com/credmint/credmint/pkg/ibmcloud"
	"github.com/credmint/credmint/pkg/manifests"
)

// heldKey is what IAM says of the key in a cluster's Secret.
type heldKey struct {
	secret install.ID
	// serviceID is the one that is to get a new key.
	serviceID *ibmcloud.ServiceID
	// owner is the IAM ID that the key signs in as. It is "" for a key that does not work.
	owner string
	// atStake means that the service ID has a key that works, which another cluster may be using.
	atStake bool
}

// CheckCluster refuses a cluster that runs as other service IDs. There, refresh-keys would break two
// clusters: this one would take on another's identity, and that one would lose its keys. held is the key in each of the cluster's Secrets.
func (r Refresh) CheckCluster(ctx context.Context, session *Session, held map[install.ID]string) error {
	if r.offline {
		return nil
	}
	replaced := lists.Filter(r.tasks, func(t *task) bool { return t.id != nil && held[t.change.Credential] != "" })
	keys, err := parallel.Collect(ctx, replaced, session.workers(), func(t *task) ([]heldKey, error) {
		owner, err := session.client.KeyOwner(ctx, held[t.change.Credential])
		if errors.Is(err, ibmcloud.ErrKeyRefused) {
			err = nil
		}
		atStake := slices.ContainsFunc(t.keys, func(key ibmcloud.Key) bool { return !key.Disabled })
		if r.creates && t.id.Mark.Install == r.installID {
			atStake = false // A run that was killed may have made this service ID, in place of the one whose key the cluster holds.
		}
		return []heldKey{{t.change.Credential, t.id, owner, atStake}}, problem.About(t.change.Credential, err)
	})
	if err != nil {
		return err
	}
	return judgeHeldKeys(keys).Err()
}

// judgeHeldKeys takes one key of the right service ID as proof for those that no longer work.
func judgeHeldKeys(keys []heldKey) (problems manifests.Problems) {
	const hint = "check --kubeconfig and --name; if both are right, mint with --adopt, and deliver the new keys with"
	isProven := slices.ContainsFunc(keys, func(key heldKey) bool { return key.owner == key.serviceID.IAMID })
	for _, key := range keys {
		message := ""
		switch {
		case key.owner == key.serviceID.IAMID:
			continue
		case key.owner != "":
			message = fmt.Sprintf("in the cluster holds a key of %s, and not of service ID %s", key.owner, key.serviceID.Name)
		case key.atStake && !isProven:
			message = fmt.Sprintf("in the cluster holds a key that does not work, so nothing shows that this cluster uses service ID %s", key.serviceID.Name)
		default:
			continue
		}
		problems.Add(problem.WithAdvice(manifests.Problem{Object: install.SecretID(key.secret.Ref()).String(), Message: message}, hint, advice.Apply("--force")))
	}
	return problems
}

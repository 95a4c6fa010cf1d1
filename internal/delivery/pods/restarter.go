package pods

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/credmint/credmint/internal/delivery/kube"
	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/internal/install/change"
	"github.com/credmint/credmint/internal/lists"
	"github.com/credmint/credmint/internal/parallel"
	"github.com/credmint/credmint/internal/problem/words"
)

// Restarter carries out restarts.
type Restarter struct {
	Client *kube.Client
	// Timeout is how long to wait for each pod. The default is five minutes.
	Timeout time.Duration
	// Log gets a line for each eviction, and for each wait that is not over at once.
	Log func(line string)
}

// Apply restarts the planned owners in one namespace, and waits for their pods. secrets is that namespace's, as they are after the delivery.
// One owner holds up no other. It returns the names of the Secrets whose pods are not all replaced.
func (rs Restarter) Apply(ctx context.Context, plan Restarts, secrets []Secret, journal *change.Journal) (unfinished map[string]bool, _ error) {
	var mu sync.Mutex
	unfinished = map[string]bool{}
	leave := func(r restart) {
		mu.Lock()
		defer mu.Unlock()
		maps.Copy(unfinished, lists.Set(r.secrets))
	}
	here := lists.Filter(plan.all, func(r restart) bool { return r.owner.Namespace == secrets[0].Namespace })
	err := parallel.All(ctx, here, max(1, len(here)), func(r restart) error {
		err := rs.restart(ctx, r, lists.Filter(secrets, func(s Secret) bool { return slices.Contains(r.secrets, s.Name) }))
		if r.left != nil {
			journal.Leave(*r.left)
		}
		if r.left != nil || err != nil {
			leave(r)
		}
		if stuck, isStuck := errors.AsType[stuckError](err); isStuck {
			journal.Leave(stuck.Problem)
			err = change.ErrUnfinished
		}
		if r.change.Action.IsWork() {
			_ = journal.Record(r.change, err)
		}
		if errors.Is(err, change.ErrUnfinished) {
			return nil
		}
		return err
	})
	if err != nil || len(here) == 0 {
		return unfinished, err
	}
	return unfinished, rs.awaitDrained(ctx, here[0].owner, secrets)
}

// awaitDrained lets a retire follow at once. It does not wait for a pod whose grace period is longer than the timeout.
func (rs Restarter) awaitDrained(ctx context.Context, owner install.ObjectID, secrets []Secret) error {
	limit := time.Now().Add(rs.timeout())
	err := rs.await(ctx, owner, func(ctx context.Context) (string, error) {
		found, err := Find(ctx, rs.Client, secrets)
		for _, pod := range slices.Concat(lists.Map(found, func(r Readers) []OldPod { return r.Draining })...) {
			if pod.DeletionTimestamp.Time.Before(limit) {
				return "pod " + pod.Name + " is shutting down", err
			}
		}
		return "", err
	})
	if _, isStuck := errors.AsType[stuckError](err); isStuck {
		return nil
	}
	return err
}

func (rs Restarter) timeout() time.Duration { return cmp.Or(rs.Timeout, 5*time.Minute) }

func (rs Restarter) restart(ctx context.Context, r restart, secrets []Secret) error {
	switch {
	case r.change.Action == change.Skip || len(secrets) == 0:
		return nil
	case r.evicts:
		return rs.evictOld(ctx, r.owner, secrets)
	case r.change.Action.IsWork():
		if err := rs.Client.Restart(ctx, r.owner, restartTime(secrets)); err != nil {
			return err
		}
	}
	if !r.hasOldPods {
		return nil
	}
	return rs.awaitRollout(ctx, r, secrets)
}

// awaitRollout allows the timeout for each pod. An operator that credmint does not know shows itself by undoing the restart.
func (rs Restarter) awaitRollout(ctx context.Context, r restart, secrets []Secret) error {
	set := podSet{owner: r.owner, since: lastArrival(secrets)}
	for left := math.MaxInt; left > 0; {
		var reverted bool
		if err := rs.await(ctx, r.owner, func(ctx context.Context) (string, error) {
			workload, err := rs.workload(ctx, r.owner)
			if reverted = workload.Reverted(); reverted || err != nil {
				return "", err
			}
			found, err := Find(ctx, rs.Client, secrets)
			old := lists.Filter(oldPodsOf(r.owner, found), func(pod OldPod) bool { return !isBelow(pod, r.partition) })
			if len(old) < left || err != nil {
				left = len(old)
				return "", err
			}
			return "its rollout has not replaced " + words.List(lists.Map(old, func(pod OldPod) string { return pod.Name })), nil
		}); err != nil {
			return err
		}
		if reverted {
			rs.Log("an operator has undone the restart of " + r.owner.String() + ", so its pods are evicted")
			return rs.evictOld(ctx, r.owner, secrets)
		}
	}
	return rs.await(ctx, r.owner, func(ctx context.Context) (string, error) { return rs.unsettled(ctx, set) })
}

// oldPodsOf lists an owner's pods that need a restart, each once.
func oldPodsOf(owner install.ObjectID, found []Readers) (old []OldPod) {
	for _, readers := range found {
		for _, pod := range readers.NeedingRestart() {
			if ownerOf(pod.Pod) == owner && !slices.ContainsFunc(old, func(other OldPod) bool { return other.UID == pod.UID }) {
				old = append(old, pod)
			}
		}
	}
	return old
}

// restartTime is that of the Secrets' latest change, so that a second try rolls nothing again.
func restartTime(secrets []Secret) (latest time.Time) {
	for _, secret := range secrets {
		latest = later(latest, later(secret.RestartAt, secret.Since))
	}
	return latest
}

func isWorkload(owner install.ObjectID) bool {
	return owner.APIVersion == "apps/v1" && owner.Kind != "ReplicaSet"
}

// workload returns the zero Workload for an owner that is none, or is gone.
func (rs Restarter) workload(ctx context.Context, owner install.ObjectID) (kube.Workload, error) {
	if !isWorkload(owner) {
		return kube.Workload{}, nil
	}
	// Planning has shown that the user may list these, which need not hold for get.
	items, err := rs.Client.List(ctx, owner)
	if len(items) == 0 {
		return kube.Workload{}, err
	}
	return kube.AsWorkload(&items[0])
}

func lastArrival(secrets []Secret) (latest time.Time) {
	for _, secret := range secrets {
		latest = later(latest, secret.Since)
	}
	return latest
}

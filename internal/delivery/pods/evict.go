package pods

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/credmint/credmint/internal/delivery/kube"
	"github.com/credmint/credmint/internal/disk"
	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/internal/install/change"
	"github.com/credmint/credmint/internal/lists"
	"github.com/credmint/credmint/internal/problem"
	"github.com/credmint/credmint/internal/problem/advice"
	"github.com/credmint/credmint/pkg/manifests"
)

// Restarter carries out restarts.
type Restarter struct {
	Client *kube.Client
	// Timeout is how long to wait for each pod. The default is five minutes.
	Timeout time.Duration
	// Log gets a line for each eviction, and for each wait that is not over at once.
	Log func(line string)
}

// Apply restarts the planned owners in one namespace. secrets is that namespace's, as they are after the delivery.
// One owner's failure holds up no other.
func (rs Restarter) Apply(ctx context.Context, plan Restarts, secrets []Secret, journal *change.Journal) (err error) {
	var rolled []restart
	uses := func(r restart) []Secret {
		return lists.Filter(secrets, func(s Secret) bool { return s.Namespace == r.owner.Namespace && slices.Contains(r.secrets, s.Name) })
	}
	for _, r := range plan.all {
		switch used := uses(r); {
		case !r.change.Action.IsWork() || len(used) == 0:
		case r.evicts:
			err = errors.Join(err, journal.Record(r.change, rs.evictOld(ctx, r.owner, used)))
		default:
			rollErr := journal.Record(r.change, rs.Client.Restart(ctx, r.owner, restartTime(used)))
			err = errors.Join(err, rollErr)
			if rollErr == nil && r.hasOldPods {
				rolled = append(rolled, r)
			}
		}
	}
	if len(rolled) == 0 {
		return err
	}
	// An operator that credmint does not know shows itself by undoing the change.
	err = errors.Join(err, Sleep(ctx, time.Second))
	for _, r := range rolled {
		if evictErr := rs.evictIfReverted(ctx, r.owner, uses(r)); evictErr != nil {
			err = errors.Join(err, journal.Record(r.change, evictErr))
		}
	}
	return err
}

// restartTime is that of the Secrets' latest change, so that a second try rolls nothing again.
func restartTime(secrets []Secret) (latest time.Time) {
	for _, secret := range secrets {
		latest = later(latest, later(secret.RestartAt, secret.Since))
	}
	return latest
}

// Sleep waits, unless the run is interrupted.
func Sleep(ctx context.Context, d time.Duration) error {
	_ = wait.PollUntilContextCancel(ctx, d, false, func(context.Context) (bool, error) { return true, nil }) // Its error lacks the cause.
	return context.Cause(ctx)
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
	for _, item := range items {
		if item.GetName() == owner.Name {
			return kube.AsWorkload(&item)
		}
	}
	return kube.Workload{}, err
}

func (rs Restarter) evictIfReverted(ctx context.Context, owner install.ObjectID, secrets []Secret) error {
	workload, err := rs.workload(ctx, owner)
	if err != nil || !workload.Reverted() {
		return err
	}
	rs.Log("an operator has undone the restart of " + owner.String() + ", so its pods are evicted")
	return rs.evictOld(ctx, owner, secrets)
}

// evictOld replaces an owner's old pods one at a time. It evicts none while an earlier replacement is not ready.
func (rs Restarter) evictOld(ctx context.Context, owner install.ObjectID, secrets []Secret) error {
	old, err := rs.findOld(ctx, owner, secrets)
	if err != nil || len(old) == 0 {
		return err
	}
	set := podSet{owner: owner, since: lastArrival(secrets)}
	members, err := rs.members(ctx, owner)
	if err != nil {
		return err
	}
	if set.size, err = rs.noteSize(ctx, owner, secrets, len(members)); err != nil {
		return err
	}
	settled := func(ctx context.Context) (string, error) { return rs.unsettled(ctx, set) }
	if err := rs.await(ctx, owner, settled); err != nil {
		return err
	}
	for i, pod := range old {
		if err := rs.await(ctx, owner, func(ctx context.Context) (string, error) { return rs.evict(ctx, pod) }); err != nil {
			return err
		}
		rs.Log(fmt.Sprintf("evicted pod %s/%s of %s, %d of %d", pod.Namespace, pod.Name, owner, i+1, len(old)))
		if err := rs.await(ctx, owner, settled); err != nil {
			return err
		}
	}
	return rs.forgetSize(ctx, owner, secrets)
}

func lastArrival(secrets []Secret) (latest time.Time) {
	for _, secret := range secrets {
		latest = later(latest, secret.Since)
	}
	return latest
}

// findOld lists the pods to evict, those that are not ready first. A pod that started
// before the operator had copied the new key would get the old one, so it waits for that.
func (rs Restarter) findOld(ctx context.Context, owner install.ObjectID, secrets []Secret) (old []*corev1.Pod, _ error) {
	var found []Readers
	if err := rs.await(ctx, owner, func(ctx context.Context) (_ string, err error) {
		found, err = Find(ctx, rs.Client, secrets)
		if i := slices.IndexFunc(found, func(r Readers) bool { return r.StaleCopy != "" }); i >= 0 {
			return "its operator has not copied the new key to Secret " + found[i].StaleCopy, err
		}
		return "", err
	}); err != nil {
		return nil, err
	}
	copiedLater := false
	for i, readers := range found {
		copiedLater = copiedLater || readers.Since.After(secrets[i].Since)
		for _, pod := range readers.NeedingRestart() {
			if ownerOf(pod.Pod) == owner && !slices.Contains(old, pod.Pod) {
				old = append(old, pod.Pod)
			}
		}
	}
	old = slices.Concat(lists.Filter(old, func(pod *corev1.Pod) bool { return !isReady(pod) }), lists.Filter(old, isReady))
	if copiedLater {
		return old, Sleep(ctx, time.Second) // A pod from the copy's own second would count as old.
	}
	return old, nil
}

func isReady(pod *corev1.Pod) bool {
	return slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
	})
}

// podSet is the pods of one owner, as they were before the first eviction.
type podSet struct {
	owner install.ObjectID
	size  int
	// since is when the Secrets arrived.
	since time.Time
}

// members lists an owner's pods, without those that are being deleted.
func (rs Restarter) members(ctx context.Context, owner install.ObjectID) ([]*corev1.Pod, error) {
	pods, err := listPods(ctx, rs.Client, owner.Namespace)
	return lists.Filter(pods, func(pod *corev1.Pod) bool { return pod.DeletionTimestamp == nil && ownerOf(pod) == owner }), err
}

// unsettled says what a set still lacks, or returns "". A pod that was not ready before the Secrets arrived is not waited for.
func (rs Restarter) unsettled(ctx context.Context, set podSet) (string, error) {
	workload, err := rs.workload(ctx, set.owner)
	if err != nil {
		return "", err
	}
	members, err := rs.members(ctx, set.owner)
	switch size := cmp.Or(workload.Pods, set.size); {
	case err != nil:
		return "", err
	case len(members) < size && !isWorkload(set.owner):
		return fmt.Sprintf("it has %d of the %d pods that the Secret's annotation %s says it had", len(members), size, sizeAnnotation(set.owner)), nil
	case len(members) < size:
		return fmt.Sprintf("it has %d of its %d pods", len(members), size), nil
	}
	for _, pod := range members {
		if pod.CreationTimestamp.After(set.since) && !isReady(pod) {
			return "its new pod " + pod.Name + " is not ready", nil
		}
	}
	return "", nil
}

func (rs Restarter) evict(ctx context.Context, pod *corev1.Pod) (obstacle string, _ error) {
	err := rs.Client.Evict(ctx, pod)
	// The client waits by itself for a budget that the cluster has yet to work out, and may use up the time.
	if apierrors.IsTooManyRequests(err) || errors.Is(err, context.DeadlineExceeded) {
		return "a disruption budget does not allow evicting pod " + pod.Name, nil
	}
	return "", err
}

// await calls try until it names no obstacle, or the time is up.
func (rs Restarter) await(ctx context.Context, owner install.ObjectID, try func(context.Context) (obstacle string, err error)) error {
	timeout := cmp.Or(rs.Timeout, 5*time.Minute)
	limited, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	pauses := wait.Backoff{Duration: 50 * time.Millisecond, Factor: 2, Cap: 2 * time.Second, Steps: math.MaxInt}
	const silentTries = 6 // Their pauses add up to three seconds.
	last := "the cluster did not answer"
	var tries int
	var said string
	err := pauses.DelayFunc().Until(limited, true, true, func(limited context.Context) (bool, error) {
		obstacle, err := try(limited)
		if err != nil || obstacle == "" {
			return err == nil, err
		}
		last = obstacle
		tries++
		if obstacle != said && tries > silentTries {
			rs.Log(fmt.Sprintf("waiting up to %s for %s: %s", timeout, owner, obstacle))
			said = obstacle
		}
		return false, nil
	})
	if err == nil || limited.Err() == nil {
		return err
	}
	return cmp.Or(context.Cause(ctx), problem.Refuse(fmt.Sprintf("%s is not restarted after %s: %s", owner, timeout, last),
		"its remaining pods keep the old Secret; mend this, or allow a longer --restart-timeout, and run", advice.Apply("--restart")))
}

func sizeAnnotation(owner install.ObjectID) string {
	return manifests.AnnotationPrefix + "pods-" + disk.Digest(owner.String())
}

// noteSize keeps, on the Secrets, how many pods an owner had before the first eviction, and returns the earliest such note. A workload
// says how many it should have, but other owners do not. Without the note, each new try would count afresh and evict one more.
func (rs Restarter) noteSize(ctx context.Context, owner install.ObjectID, secrets []Secret, present int) (int, error) {
	if isWorkload(owner) {
		return present, nil
	}
	for _, secret := range secrets {
		live, err := rs.Client.Get(ctx, secret.ID())
		if live == nil {
			return present, err
		}
		if noted, err := strconv.Atoi(live.GetAnnotations()[sizeAnnotation(owner)]); err == nil {
			return noted, nil
		}
	}
	return present, rs.Client.Annotate(ctx, secrets[0].ID(), sizeAnnotation(owner), new(strconv.Itoa(present)))
}

func (rs Restarter) forgetSize(ctx context.Context, owner install.ObjectID, secrets []Secret) error {
	if isWorkload(owner) {
		return nil
	}
	for _, secret := range secrets {
		if err := rs.Client.Annotate(ctx, secret.ID(), sizeAnnotation(owner), nil); err != nil {
			return err
		}
	}
	return nil
}

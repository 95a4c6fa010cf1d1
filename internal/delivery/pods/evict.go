package pods

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/credmint/credmint/internal/delivery/kube"
	"github.com/credmint/credmint/internal/disk"
	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/internal/install/change"
	"github.com/credmint/credmint/internal/lists"
	"github.com/credmint/credmint/internal/parallel"
	"github.com/credmint/credmint/internal/problem"
	"github.com/credmint/credmint/internal/problem/advice"
	"github.com/credmint/credmint/internal/problem/words"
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

// stuckError is a restart that the cluster has not finished. It is no failure of the run, and needs a person.
type stuckError struct{ manifests.Problem }

func (e stuckError) Error() string { return e.Message }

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
	return unfinished, parallel.All(ctx, here, max(1, len(here)), func(r restart) error {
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
}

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

// evictOld replaces an owner's old pods one at a time. It evicts none while an earlier replacement is not ready.
func (rs Restarter) evictOld(ctx context.Context, owner install.ObjectID, secrets []Secret) error {
	old, err := rs.findOld(ctx, owner, secrets)
	if err != nil || len(old) == 0 {
		return err
	}
	set := podSet{owner: owner, since: lastArrival(secrets)}
	members, lost, err := rs.members(ctx, owner)
	if err != nil {
		return err
	}
	if set.size, err = rs.noteSize(ctx, owner, secrets, len(members)+len(lost)); err != nil {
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
	if err := rs.forgetSize(ctx, owner, secrets); err != nil {
		return err
	}
	_, lost, err = rs.members(ctx, owner)
	if len(lost) > 0 {
		return stuckError{problem.New(owner.String()+" has pods that do not end, as on a node that is down: "+words.List(lost),
			"Bring the node of "+words.List(lost)+" back, or delete that node.")}
	}
	return err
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
	}
	old = lists.Map(oldPodsOf(owner, found), func(pod OldPod) *corev1.Pod { return pod.Pod })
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

// members lists an owner's pods, without those that are being deleted. lost names those that no kubelet answers for.
func (rs Restarter) members(ctx context.Context, owner install.ObjectID) (members []*corev1.Pod, lost []string, _ error) {
	pods, err := listPods(ctx, rs.Client, owner.Namespace)
	for _, pod := range lists.Filter(pods, func(pod *corev1.Pod) bool { return ownerOf(pod) == owner }) {
		switch {
		case isOnDownNode(pod, owner, time.Now()):
			lost = append(lost, pod.Name)
		case pod.DeletionTimestamp == nil:
			members = append(members, pod)
		}
	}
	return members, lost, err
}

// isOnDownNode goes by the pod alone, so it needs no right to read nodes. Such a pod serves nobody, so no restart need wait for it.
func isOnDownNode(pod *corev1.Pod, owner install.ObjectID, now time.Time) bool {
	if pod.DeletionTimestamp == nil {
		isUnanswered := pod.Spec.NodeName != "" && pod.Status.Phase == corev1.PodPending && pod.Status.StartTime == nil
		return isUnanswered && now.Sub(pod.CreationTimestamp.Time) > time.Minute
	}
	deadline := pod.DeletionTimestamp.Time
	asked := deadline.Add(-time.Duration(*cmp.Or(pod.DeletionGracePeriodSeconds, new(int64))) * time.Second)
	// A DaemonSet's pod stands in for no other, so the next need not wait for it to end.
	wasUnready := owner.Kind == "DaemonSet" && slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReady && c.LastTransitionTime.Time.Before(asked)
	})
	return !isReady(pod) && (wasUnready || now.Sub(deadline) > 10*time.Second)
}

// unsettled says what a set still lacks, or returns "". A pod that was not ready before the Secrets arrived is not waited for.
func (rs Restarter) unsettled(ctx context.Context, set podSet) (string, error) {
	workload, err := rs.workload(ctx, set.owner)
	if err != nil {
		return "", err
	}
	members, lost, err := rs.members(ctx, set.owner)
	switch size := cmp.Or(workload.Pods, set.size) - len(lost); {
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
	if status, isStatus := errors.AsType[*apierrors.StatusError](err); isStatus && strings.Contains(status.ErrStatus.Message, "more than one PodDisruptionBudget") {
		return "", stuckError{problem.New("pod "+pod.Namespace+"/"+pod.Name+" is under two disruption budgets, so Kubernetes never evicts it",
			"Leave "+pod.Name+" under one budget, and run", advice.Apply("--restart"))}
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
	return cmp.Or[error](context.Cause(ctx), stuckError{problem.New(fmt.Sprintf("%s is not restarted after %s: %s", owner, timeout, last),
		"Mend what holds "+owner.String()+" up, or allow a longer --restart-timeout, and run", advice.Apply("--restart"))})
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

package pods

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/internal/problem"
	"github.com/credmint/credmint/internal/problem/advice"
	"github.com/credmint/credmint/pkg/manifests"
)

// await calls try until it names no obstacle, or the time is up.
func (rs Restarter) await(ctx context.Context, owner install.ObjectID, try func(context.Context) (obstacle string, err error)) error {
	timeout := rs.timeout()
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

// Sleep waits, unless the run is interrupted.
func Sleep(ctx context.Context, d time.Duration) error {
	_ = wait.PollUntilContextCancel(ctx, d, false, func(context.Context) (bool, error) { return true, nil }) // Its error lacks the cause.
	return context.Cause(ctx)
}

// stuckError is a restart that the cluster has not finished. It is no failure of the run, and needs a person.
type stuckError struct{ manifests.Problem }

func (e stuckError) Error() string { return e.Message }

// podSet is the pods of one owner, as they were before the first eviction.
type podSet struct {
	owner install.ObjectID
	size  int
	// since is when the Secrets arrived.
	since time.Time
}

// members lists an owner's pods, without those that are being deleted. lost names those that no kubelet answers for.
func (rs Restarter) members(ctx context.Context, owner install.ObjectID) (members []*corev1.Pod, lost []string, _ error) {
	err := eachPod(ctx, rs.Client, owner.Namespace, func(pod *corev1.Pod) {
		switch {
		case ownerOf(pod) != owner:
		case isOnDownNode(pod, owner, time.Now()):
			lost = append(lost, pod.Name)
		case pod.DeletionTimestamp == nil:
			members = append(members, pod)
		}
	})
	return members, lost, err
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

func isReady(pod *corev1.Pod) bool {
	return slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
	})
}

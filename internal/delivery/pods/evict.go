package pods

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/credmint/credmint/internal/disk"
	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/internal/lists"
	"github.com/credmint/credmint/internal/problem"
	"github.com/credmint/credmint/internal/problem/advice"
	"github.com/credmint/credmint/internal/problem/words"
	"github.com/credmint/credmint/pkg/manifests"
)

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

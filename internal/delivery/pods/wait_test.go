package pods

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/internal/testkit/enginetest"
)

func TestAPodShowsThatItsNodeIsDown(t *testing.T) {
	t.Parallel()
	now := enginetest.Now
	ago := func(seconds int) metav1.Time { return metav1.NewTime(now.Add(-time.Duration(seconds) * time.Second)) }
	// Each was deleted with 30 seconds of grace.
	deleted := func(deletedAgo int, ready corev1.ConditionStatus, changedAgo int) *corev1.Pod {
		return &corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{DeletionTimestamp: new(ago(deletedAgo - 30)), DeletionGracePeriodSeconds: new(int64(30))},
			Status:     corev1.PodStatus{Conditions: []corev1.PodCondition{{Type: corev1.PodReady, Status: ready, LastTransitionTime: ago(changedAgo)}}},
		}
	}
	scheduled := func(createdAgo int) *corev1.Pod {
		return &corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{CreationTimestamp: ago(createdAgo)},
			Spec:       corev1.PodSpec{NodeName: "n"}, Status: corev1.PodStatus{Phase: corev1.PodPending},
		}
	}
	for name, c := range map[string]struct {
		pod   *corev1.Pod
		owner string
		want  bool
	}{
		"just scheduled":                     {scheduled(5), "DaemonSet", false},
		"never picked up":                    {scheduled(120), "DaemonSet", true},
		"shutting down":                      {deleted(5, corev1.ConditionFalse, 2), "DaemonSet", false},
		"unready before it was deleted":      {deleted(5, corev1.ConditionFalse, 60), "DaemonSet", true},
		"so too, but another must stand in":  {deleted(5, corev1.ConditionFalse, 60), "StatefulSet", false},
		"long past its grace period":         {deleted(90, corev1.ConditionFalse, 60), "StatefulSet", true},
		"past its grace period, and serving": {deleted(90, corev1.ConditionTrue, 600), "StatefulSet", false},
	} {
		enginetest.Same(t, name, isOnDownNode(c.pod, install.ObjectID{Kind: c.owner}, now), c.want)
	}
}

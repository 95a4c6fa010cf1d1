package delivery

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/credmint/credmint/internal/assess"
	"github.com/credmint/credmint/internal/delivery/pods"
	"github.com/credmint/credmint/internal/testkit/enginetest"
)

func TestTheWorstPodGivesASecretItsLag(t *testing.T) {
	t.Parallel()
	old := func(readings ...pods.Reading) (all []pods.OldPod) {
		for _, reading := range readings {
			all = append(all, pods.OldPod{Pod: &corev1.Pod{}, Reading: reading})
		}
		return all
	}
	build := pods.OldPod{Pod: &corev1.Pod{Spec: corev1.PodSpec{RestartPolicy: corev1.RestartPolicyNever}}, Reading: pods.FromVariable}
	arrived := func(ago time.Duration) pods.Secret { return pods.Secret{Since: enginetest.Now.Add(-ago)} }
	for name, c := range map[string]struct {
		readers pods.Readers
		want    assess.Lag
	}{
		"no old pod":               {pods.Readers{}, assess.Current},
		"one that has reloaded":    {pods.Readers{Secret: arrived(time.Hour), Old: old(pods.Reloaded)}, assess.Current},
		"one that has yet to":      {pods.Readers{Secret: arrived(time.Minute), Old: old(pods.Reloaded)}, assess.Reloading},
		"a build":                  {pods.Readers{Old: []pods.OldPod{build}}, assess.EndingPods},
		"one that is draining":     {pods.Readers{Draining: old(pods.FromVariable)}, assess.EndingPods},
		"a mount, and a build":     {pods.Readers{Old: append(old(pods.Mounted), build)}, assess.OldPods},
		"a mount, and a variable":  {pods.Readers{Old: old(pods.Mounted, pods.FromVariable)}, assess.StuckPods},
		"an init container":        {pods.Readers{Old: old(pods.FromInit)}, assess.StuckPods},
		"an operator's stale copy": {pods.Readers{StaleCopy: "copy"}, assess.OldPods},
		"no right to look":         {pods.Readers{Hidden: "list pods"}, assess.Unchecked},
	} {
		var h assess.Holder
		judgePods(&h, c.readers, enginetest.Now)
		enginetest.Same(t, name, h.Lag, c.want)
	}
}

package pods

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strconv"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/credmint/credmint/internal/delivery/kube"
	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/internal/install/change"
	"github.com/credmint/credmint/internal/known"
	"github.com/credmint/credmint/internal/lists"
	"github.com/credmint/credmint/internal/problem"
	"github.com/credmint/credmint/internal/problem/advice"
	"github.com/credmint/credmint/internal/problem/words"
	"github.com/credmint/credmint/pkg/manifests"
)

// Restarts is the plan for restarting the readers of some Secrets. The zero value has none.
type Restarts struct{ all []restart }

// restart is what happens to the pods of one owner.
type restart struct {
	owner  install.ObjectID
	change change.Change
	// evicts means that its pods are evicted. Otherwise its template is changed.
	evicts bool
	// hasOldPods is false where there were none, or they could not be listed.
	hasOldPods bool
	// secrets names those that it is restarted for.
	secrets []string
	// partition is the ordinal below which a rollout replaces no pod.
	partition int
	// left says which pods keep the old value whatever the run does. It is nil if there are none.
	left *manifests.Problem
}

// group is an owner of pods that read changed Secrets.
type group struct {
	owner install.ObjectID
	// workload is nil if the pods have no template that credmint knows.
	workload *kube.Workload
	program  known.Program
	secrets  []Readers
	// old holds the pods to replace, by name.
	old map[string]OldPod
}

// PlanRestarts finds the workloads that use a changed Secret, and the owners of any other old pods.
func PlanRestarts(ctx context.Context, client *kube.Client, all []Readers) (plan Restarts, _ error) {
	byNamespace := map[string][]*Readers{}
	for _, readers := range all {
		if readers.changes() || len(readers.NeedingRestart()) > 0 {
			byNamespace[readers.Namespace] = append(byNamespace[readers.Namespace], &readers)
		}
	}
	for _, namespace := range slices.Sorted(maps.Keys(byNamespace)) {
		secrets := byNamespace[namespace]
		groups, index := groupsOf(secrets), indexOf(secrets)
		if err := client.Workloads(ctx, namespace, func(workload kube.Workload) { groups.addWorkload(workload, index) }); err != nil {
			return plan, err
		}
		mayEvict, err := client.MayEvict(ctx, namespace)
		if err != nil {
			return plan, err
		}
		for _, g := range groups.sorted() {
			plan.add(g, mayEvict && secrets[0].Hidden != listRight(namespace))
		}
	}
	return plan, nil
}

// changes reports whether the Secret's readers have yet to be restarted for a delivery.
func (s Secret) changes() bool { return s.Arriving || !s.RestartAt.IsZero() }

// groups holds those of one namespace, by their owners.
type groups map[install.ObjectID]*group

// groupsOf starts with the owners of old pods.
func groupsOf(secrets []*Readers) groups {
	gs := groups{}
	for _, readers := range secrets {
		for _, pod := range readers.NeedingRestart() {
			gs.join(ownerOf(pod.Pod), pod.ObjectMeta, readers).old[pod.Name] = pod
		}
	}
	return gs
}

func (gs groups) join(owner install.ObjectID, pod metav1.ObjectMeta, readers *Readers) *group {
	if gs[owner] == nil {
		gs[owner] = &group{owner: owner, program: known.ProgramIn(owner.Namespace, pod), old: map[string]OldPod{}}
	}
	g := gs[owner]
	if !slices.ContainsFunc(g.secrets, func(r Readers) bool { return r.ID() == readers.ID() }) {
		g.secrets = append(g.secrets, *readers)
	}
	return g
}

// addWorkload keeps one that has old pods, or uses a Secret that changes.
func (gs groups) addWorkload(workload kube.Workload, secrets index) {
	for _, readers := range secrets.candidates(workload.Template.Spec) {
		if readers.changes() && readingOf(readers.Secret, workload.ID, workload.Template, anyContainer) > Reloaded {
			gs.join(workload.ID, workload.Template.ObjectMeta, readers).program = known.ProgramIn(workload.ID.Namespace, workload.Template.ObjectMeta)
		}
	}
	if g := gs[workload.ID]; g != nil {
		g.workload = &workload
		slices.SortFunc(g.secrets, func(a, b Readers) int { return a.ID().Compare(b.ID()) })
	}
}

func (gs groups) sorted() []*group {
	return slices.SortedFunc(maps.Values(gs), func(a, b *group) int { return cmp.Compare(a.owner.String(), b.owner.String()) })
}

// specHash is the annotation by which OpenShift's operators notice, and undo, a change to a workload.
const specHash = "operator.openshift.io/spec-hash"

// knownToRevert reports whether changing the template is sure to fail, or to do harm.
func (g *group) knownToRevert() bool {
	return g.program.HasOperator || g.workload.Reverted() || g.workload.Metadata.Annotations[specHash] != "" ||
		slices.ContainsFunc(g.secrets, func(r Readers) bool { return known.ReadsOnce(r.Ref, g.owner.Kind, g.owner.Name) })
}

// isRolling reports whether the template was changed after the Secrets arrived, so that the old pods are on their way out.
func (g *group) isRolling() bool {
	restarted := kube.RestartedAt(g.workload.Template.ObjectMeta)
	for _, pod := range g.old {
		if kube.RestartedAt(pod.ObjectMeta).Equal(restarted) {
			return false // That restart made this pod, so the time came from a clock that is ahead.
		}
	}
	return !slices.ContainsFunc(g.secrets, func(r Readers) bool { return r.changes() || restarted.Before(r.Since) })
}

// hasDownNode reports whether a DaemonSet has a pod that is lost, or is old and not ready. Its rollout would wait for that node for ever.
func (g *group) hasDownNode() bool {
	isLost := slices.ContainsFunc(g.secrets, func(r Readers) bool { return slices.Contains(r.lost, g.owner) })
	return g.owner.Kind == "DaemonSet" && (isLost || slices.ContainsFunc(g.oldPods(), func(pod OldPod) bool { return !isReady(pod.Pod) }))
}

func (g *group) oldPods() []OldPod {
	return lists.Map(slices.Sorted(maps.Keys(g.old)), func(name string) OldPod { return g.old[name] })
}

// isBelow reports whether a StatefulSet's pod has an ordinal below the partition.
func isBelow(pod OldPod, partition int) bool {
	ordinal, err := strconv.Atoi(pod.Name[strings.LastIndex(pod.Name, "-")+1:])
	return err == nil && ordinal < partition
}

// add chooses how to restart a group. It leaves out one of which there is nothing to do or to say.
func (p *Restarts) add(g *group, canEvict bool) {
	names, old := lists.Map(g.secrets, func(readers Readers) string { return readers.Name }), g.oldPods()
	r := restart{owner: g.owner, change: change.ToCluster(g.owner, change.Restart, "uses "+words.List(names)), hasOldPods: len(old) > 0, secrets: names}
	leave := func(pods []OldPod, reason, hint string, commands ...advice.Command) {
		if len(pods) > 0 {
			r.left = new(problem.New(g.owner.String()+" "+reason+", so these pods keep the old value: "+Describe(pods), hint, commands...))
		}
	}
	skip := func(reason, hint string, commands ...advice.Command) {
		r.change.Action = change.Skip
		r.change.Detail += "; not restarted, as it " + reason
		leave(old, reason, hint, commands...)
	}
	cannotRoll := g.workload == nil || g.knownToRevert()
	hasOperator := cannotRoll || len(g.workload.Metadata.OwnerReferences) > 0
	switch {
	case slices.ContainsFunc(old, OldPod.RunsOnce):
		skip("runs once", "")
		r.left = nil // It ends by itself.
	case g.program.RestartPlugin != "" && len(old) > 0:
		skip("must be restarted by its operator", "Have the operator restart them:", advice.Kubectl(g.program.RestartPlugin, "restart", "-n", g.owner.Namespace, g.owner.Name))
	case g.owner.Kind == "Pod":
		skip("has no controller to make it again", "Replace the pod "+g.owner.Ref().String()+" yourself.")
	case hasOperator && canEvict && len(old) == 0:
		return
	case (hasOperator || g.hasDownNode() && !g.workload.Manual) && canEvict:
		r.evicts = true
		r.change.Detail += "; evicts " + words.Count(len(old), "pod")
	case cannotRoll || hasOperator && g.workload.Manual:
		skip("has an operator, and this user may not list or evict its pods", "As a user who may evict pods, run", advice.Apply("--restart"))
	case g.workload.Manual:
		skip("is paused or updates OnDelete", "Delete the old pods of "+g.owner.String()+", or resume it and run", advice.Apply("--restart"))
	default:
		r.partition = g.workload.Partition
		kept := lists.Filter(old, func(pod OldPod) bool { return isBelow(pod, r.partition) })
		leave(kept, "has a partition", "Lower the partition, or delete each of those pods in turn:",
			advice.Kubectl("-n", g.owner.Namespace, "delete", "pod", cmp.Or(lists.Map(kept, func(pod OldPod) string { return pod.Name })...)))
		if g.isRolling() {
			r.change.Action = change.Keep
			r.change.Detail += "; its rollout has begun"
		}
	}
	p.all = append(p.all, r)
}

// Changes lists each owner.
func (p Restarts) Changes() change.List {
	return lists.Map(p.all, func(r restart) change.Change { return r.change })
}

// Skips reports whether a reader of this Secret needs a restart, and will not get one.
func (p Restarts) Skips(secret manifests.Ref) bool {
	return slices.ContainsFunc(p.all, func(r restart) bool {
		return r.change.Action == change.Skip && r.owner.Namespace == secret.Namespace && slices.Contains(r.secrets, secret.Name)
	})
}

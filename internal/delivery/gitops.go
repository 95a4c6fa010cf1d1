package delivery

import (
	"context"
	"maps"
	"slices"

	cmapi "github.com/cert-manager/cert-manager/pkg/apis/certmanager/v1"

	"github.com/credmint/credmint/internal/delivery/pods"
	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/internal/install/change"
	"github.com/credmint/credmint/internal/lists"
	"github.com/credmint/credmint/internal/problem/advice"
	"github.com/credmint/credmint/internal/problem/words"
	"github.com/credmint/credmint/pkg/manifests"
)

// planGitOps plans to write nothing, and refuses a commit that would harm what the cluster has.
// If an earlier run has written the harmful file already, it leaves that object to a person, so that the others go on.
func (p Plan) planGitOps(ctx context.Context, before, preview *install.Snapshot, items []*item) (Plan, error) {
	p.readOnly = true
	if _, err := p.target.lookAt(ctx, p.look, items); err != nil {
		return Plan{}, err
	}
	injections, err := fetchInjections(ctx, p.target.Client, preview, p.options.Only)
	if err != nil {
		return Plan{}, err
	}
	p.look.addInjections(injections)
	rivals, err := p.findRivals(ctx, preview, items)
	if err != nil {
		return Plan{}, err
	}
	var refused manifests.Problems
	report := func(it *item, problems ...manifests.Problem) {
		if it.record != nil && !p.getsNewFile(it.record) && !it.isNewerThanState() {
			p.undone.Add(problems...)
		} else {
			refused.Add(problems...)
		}
	}
	for _, it := range items {
		report(it, slices.Concat(p.guard(before).obstacles(it), p.guard(before).lostByCommit(it))...)
	}
	for _, r := range rivals {
		switch {
		case r.secret.isOurs():
			p.undone.Add(r.problem())
		case !r.goesWithCommit:
			report(r.secret, r.problem())
		}
	}
	return p, refused.Err()
}

// getsNewFile reports whether the run gives a record's Secret another file.
func (p Plan) getsNewFile(record *install.Record) bool {
	saved := p.target.saved[record.ID]
	return saved == nil || saved.Version() != record.Version()
}

func (p Plan) noteLook(journal *change.Journal) {
	journal.Leave(p.undone...)
	journal.Saw(p.target.unrecorded(p.look.seen))
}

// lostByCommit says what a commit would take from an object that someone else has made.
func (g guard) lostByCommit(it *item) (problems manifests.Problems) {
	if it.live == nil || it.leftAlone() {
		return nil
	}
	// The controller replaces all of a Secret but its type.
	isReplaced := it.inv.Install.Sealing == install.SealedSecrets && it.id.Kind == install.SecretKind
	if owner := it.formerOwner(); owner.Kind != "" && !isReplaced {
		remove := advice.Kubectl("delete", owner.Kind, owner.Name, "--cascade=orphan")
		if owner.Kind == cmapi.CertificateKind {
			remove = remove.With("-n", it.id.Namespace)
		}
		problems.Add(it.problem("would be deleted with its owner, "+owner.Kind+" "+owner.Name+", which the Component removes",
			"stop that owner's controller, and cut the two apart:", remove))
	}
	if isReplaced && !it.isOurs() && !g.force {
		extra := lists.Filter(slices.Sorted(maps.Keys(it.liveSecret.Data)), func(entry string) bool {
			return it.record.Private.Data[entry] == nil && len(it.liveSecret.Data[entry]) > 0
		})
		if len(extra) > 0 {
			problems.Add(it.problem("in the cluster also has "+words.List(extra)+", which its SealedSecret would remove",
				"request those entries in the input; if nothing reads them, pass --force"))
		}
	}
	return problems
}

// unstamped names the old pods of a GitOps install that no commit restarts.
func (it *item) unstamped(readers pods.Readers) string {
	if !it.inv.Install.Settings.GitOps {
		return ""
	}
	return pods.Describe(lists.Filter(readers.NeedingRestart(), func(pod pods.OldPod) bool {
		_, isStamped := stampedWorkload(it.inv, pod)
		return !isStamped && !pod.RunsOnce()
	}))
}

// stampedWorkload finds the workload of the wiring that a pod belongs to.
func stampedWorkload(inv *install.Snapshot, pod pods.OldPod) (_ install.ObjectID, found bool) {
	owner := pod.Owner()
	if config := pod.Annotations["openshift.io/deployment-config.name"]; config != "" {
		owner.Kind, owner.Name = "DeploymentConfig", config
	}
	workloads := inv.Catalog.Rules.Wiring.Workloads
	i, found := slices.BinarySearchFunc(workloads, owner, func(w install.Workload, id install.ObjectID) int { return w.ID().Compare(id) })
	if !found {
		return owner, false
	}
	return workloads[i].ID(), true
}

package mint

import (
	"context"
	"errors"
	"slices"

	"github.com/credmint/credmint/internal/assess"
	"github.com/credmint/credmint/internal/delivery"
	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/internal/problem"
	"github.com/credmint/credmint/internal/problem/advice"
	"github.com/credmint/credmint/internal/reconcile"
	"github.com/credmint/credmint/pkg/manifests"
)

// checkGitOps refuses the options with which a GitOps install has no files to commit.
func checkGitOps(s *session, planned *install.Inventory) (problems manifests.Problems) {
	if !planned.Install.Settings.GitOps {
		return nil
	}
	if s.sealing() == "" {
		problems.Add(problem.New("--gitops needs sealing, as its files are to be committed", "pass --seal-cert FILE or --sops; to leave GitOps, run", advice.Mint("--gitops=false")))
	}
	if s.Stream != nil {
		problems.Add(problem.New("--gitops and --stdout cannot be used together", "drop --stdout"))
	}
	if s.Restart {
		problems.Add(problem.New("--restart changes a cluster, which --gitops only reads", "drop --restart: the commit restarts the pods"))
	}
	return problems
}

// notGitOps stops a command that can only write to a cluster.
func notGitOps(s *session) error {
	if !s.saved.Install.Settings.GitOps {
		return nil
	}
	return problem.Usage("this install uses --gitops, so credmint never writes to its cluster",
		"commit the output folder; to deliver directly from now on, run", advice.Mint("--gitops=false"))
}

// gitOpsHasInput stops a sync that would turn GitOps on or off without the input that the Component is made from.
func gitOpsHasInput(in Input) guard {
	return func(s *session) error {
		if in.isGiven() || in.GitOps == nil || *in.GitOps == s.saved.Install.Settings.GitOps {
			return nil
		}
		return problem.Usage("changing --gitops needs the input", "pass -f PATH")
	}
}

// fitToCluster adapts a sealed install's files to what the cluster has, since credmint cannot mend them once they are committed.
func (p *plan) fitToCluster(ctx context.Context, s *session, trims []install.ID) error {
	if s.Cluster == nil || p.inventory.Install.Sealing == "" {
		return nil
	}
	target, err := s.clusters.reach(ctx)
	if err != nil {
		return err
	}
	p.inventory = p.inventory.Clone()
	edits, err := delivery.Fit(ctx, target, p.inventory, s.Force)
	p.edits = slices.Concat(p.edits, edits, reconcile.TrimCABundles(&p.inventory.Snapshot, trims))
	return err
}

// withCommit rewords advice for a GitOps install, in which a commit takes the place of apply. It passes nil through.
func withCommit(a *Advice) *Advice {
	if a == nil {
		return nil
	}
	at := slices.IndexFunc(a.Commands, func(c Command) bool { return c.Program == advice.Credmint && c.Args[0] == "apply" })
	if at < 0 {
		return a
	}
	apply, rest := a.Commands[at], slices.Delete(slices.Clone(a.Commands), at, at+1)
	switch {
	case slices.Contains(apply.Args, "--force"):
		return new(advice.New(a.Text, slices.Insert(rest, at, advice.Rotate("--force").InCluster())...))
	case apply.OtherCluster:
		return new(advice.New("Commit the output folder. Once the other cluster has synced it, let credmint see that:", advice.InOtherCluster(advice.Sync())))
	case len(rest) > 0:
		return new(advice.New("Commit the output folder. Once the cluster has synced it, run", rest...))
	}
	return new(advice.New(assess.CommitHint))
}

func reword(p *manifests.Problem) {
	if p.Advice != nil {
		p.Advice = withCommit(p.Advice)
		p.Hint = p.Advice.String()
	}
}

// adviseCommits rewords all the advice of a run, and that of its error.
func (r *result) adviseCommits(err error) {
	for i := range r.next {
		r.next[i] = *withCommit(&r.next[i])
	}
	for i := range r.conditions {
		reword(&r.conditions[i].Problem)
	}
	all := []manifests.Problems{r.warnings, r.findings}
	for _, cause := range problem.Causes(err) {
		if refusal, is := errors.AsType[*Refusal](cause); is && refusal.Advice != nil {
			refusal.Advice = withCommit(refusal.Advice)
			refusal.Hint = refusal.Advice.String()
		} else if problems, is := errors.AsType[manifests.Problems](cause); is {
			all = append(all, problems)
		}
	}
	for _, problems := range all {
		for i := range problems {
			reword(&problems[i])
		}
	}
}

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

// fitToCluster lets the cluster shape the files of a sealed install, as nothing can mend those once they are on their way.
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

// byCommit words advice for a GitOps install, in which a commit takes the place of apply. It passes nil through.
func byCommit(a *Advice) *Advice {
	isApply := func(c Command) bool { return c.Program == advice.Credmint && c.Args[0] == "apply" }
	if a == nil || !slices.ContainsFunc(a.Commands, isApply) {
		return a
	}
	at := slices.IndexFunc(a.Commands, isApply)
	switch rest := slices.Delete(slices.Clone(a.Commands), at, at+1); {
	case slices.Contains(a.Commands[at].Args, "--force"):
		return new(advice.New(a.Text, slices.Insert(rest, at, advice.Rotate("--force").InCluster())...))
	case a.Commands[at].OtherCluster:
		return new(advice.New("Commit the output folder. Once the other cluster has synced it, let credmint see that:", advice.InOtherCluster(advice.Sync())))
	case len(rest) > 0:
		return new(advice.New("Commit the output folder. Once the cluster has synced it, run", rest...))
	}
	return new(advice.New(assess.CommitHint))
}

func reword(p *manifests.Problem) {
	if p.Advice = byCommit(p.Advice); p.Advice != nil {
		p.Hint = p.Advice.String()
	}
}

// adviseCommits rewords all the advice of a run, and that of its error.
func (r *result) adviseCommits(err error) {
	for i := range r.next {
		r.next[i] = *byCommit(&r.next[i])
	}
	for i := range r.conditions {
		reword(&r.conditions[i].Problem)
	}
	all := []manifests.Problems{r.warnings, r.findings}
	for _, cause := range problem.Causes(err) {
		if refusal, is := errors.AsType[*Refusal](cause); is && refusal.Advice != nil {
			refusal.Advice = byCommit(refusal.Advice)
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

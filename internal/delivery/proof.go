package delivery

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/credmint/credmint/internal/assess"
	"github.com/credmint/credmint/internal/delivery/pods"
	"github.com/credmint/credmint/internal/delivery/serving"
	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/internal/install/change"
	"github.com/credmint/credmint/internal/lists"
	"github.com/credmint/credmint/internal/problem"
	"github.com/credmint/credmint/internal/problem/advice"
	"github.com/credmint/credmint/internal/problem/words"
	"github.com/credmint/credmint/pkg/manifests"
)

// ProofOptions are a run's own part in a proof.
type ProofOptions struct {
	// IgnoreConsumers turns what is wrong with pods into warnings, and asks for no successor.
	IgnoreConsumers bool
	// OutputDir is named in messages.
	OutputDir string
}

// Proof is a claim that holds in the run's own cluster.
type Proof struct {
	Warnings manifests.Problems
	// Seen is what the state has yet to learn of that cluster.
	Seen map[string]install.Observation
	// Elsewhere is a refusal if the claim was not last seen to hold in each other cluster.
	Elsewhere error

	claim   assess.Claim
	options ProofOptions
	current map[manifests.Ref]bool
}

// Prove checks a claim in the target, and against what was last seen in the other clusters.
func Prove(ctx context.Context, t Target, inv *install.Snapshot, claim assess.Claim, options ProofOptions) (p Proof, err error) {
	p = Proof{claim: claim, options: options, Seen: observations{}, current: map[manifests.Ref]bool{}}
	if err := p.checkHadOldValues(t); err != nil {
		return p, err
	}
	if err := t.checkIsOurs(ctx, inv); err != nil {
		return p, err
	}
	if options.IgnoreConsumers {
		p.claim.Successors = nil
	}
	replaced := secretItems(inv, install.SecretsOf(claim.Replaced))
	successors := secretItems(inv, install.SecretsOf(p.claim.Successors))
	if err := fetch(ctx, t.Client, slices.Concat(replaced, successors)); err != nil {
		return p, err
	}
	if replaced, err = p.withoutUnused(ctx, t, replaced); err != nil {
		return p, err
	}
	if err := errors.Join(
		checkDelivered(inv, replaced, "the cluster is missing %s", claim.Purpose),
		checkDelivered(inv, successors, "the cluster is missing %s, which takes the place of a Secret that would be pruned", "be replaced"),
		explain(t.Client, serving.CheckTrust(ctx, t.Client, lists.Map(claim.Served, func(s assess.Served) serving.Certificate { return served(s.Record, s.Root, options.OutputDir) }))), p.proveInjections(ctx, t, inv),
	); err != nil {
		return p, err
	}
	for _, it := range slices.Concat(replaced, successors) {
		p.Seen[it.id.String()] = it.observation(t.since(it))
	}
	found, err := pods.Find(ctx, t.Client, lists.Map(lists.Filter(replaced, (*item).isCurrent), t.secretOf))
	if err != nil {
		return p, explain(t.Client, err)
	}
	for _, readers := range found {
		notePods(p.Seen, readers)
		p.current[readers.Ref] = checkOf(readers) == install.PodsCurrent
		err = errors.Join(err, p.judgeReaders(readers))
	}
	for _, other := range t.Others {
		p.Elsewhere = errors.Join(p.Elsewhere, p.judgeCluster(other, inv))
	}
	p.Seen = t.news(p.Seen)
	return p, err
}

// Step notes in the history what the proof has seen.
func (p Proof) Step() change.Step {
	return change.Note(func(journal *change.Journal) { journal.Saw(p.Seen) })
}

// HasNoOldPods reports whether the run's cluster was seen to have no pod that keeps a Secret's earlier value.
func (p Proof) HasNoOldPods(secret manifests.Ref) bool { return p.current[secret] }

// withoutUnused drops the Secrets that were delivered only to other clusters, as by apply --only, and that no pod here reads.
func (p *Proof) withoutUnused(ctx context.Context, t Target, items []*item) ([]*item, error) {
	var absent []pods.Secret
	for _, it := range items {
		hasHeld := func(c install.Cluster) bool { return c.Seen[it.id.String()].UID != "" }
		if t.Known && it.live == nil && !hasHeld(t.remembered) && slices.ContainsFunc(t.Others, hasHeld) {
			absent = append(absent, pods.Secret{Ref: it.id.Ref(), IsConfigMap: it.id.Kind == install.ConfigMapKind, Arriving: true})
		}
	}
	found, err := pods.Find(ctx, t.Client, absent)
	for _, readers := range found {
		if len(readers.Old) == 0 && !readers.Hidden {
			p.Seen[readers.ID().String()] = unusedThere
		}
	}
	return lists.Filter(items, func(it *item) bool { return p.Seen[it.id.String()] != unusedThere }), explain(t.Client, err)
}

const assumeHint = "if the earlier values are in use nowhere, vouch for that with --assume-delivered"

// checkIsOurs refuses a cluster that can prove nothing about this install.
func (t Target) checkIsOurs(ctx context.Context, inv *install.Snapshot) error {
	if t.Known {
		return nil
	}
	holds, err := t.holdsAnything(ctx, inv)
	if err != nil || holds {
		return err
	}
	return problem.Refuse("cluster "+t.String()+" holds nothing of this install, so it is no proof", "check --kubeconfig and --context; "+assumeHint)
}

func checkDelivered(inv *install.Snapshot, items []*item, missingFormat, purpose string) (err error) {
	var missing, old []string
	for _, it := range items {
		switch name := nameOf(it.id); {
		case it.live == nil && it.orphaned:
		case it.live == nil:
			missing = append(missing, name)
		case it.isOurs() && inv.History.IsUnknown(it.writtenBy(), it.record):
			err = errors.Join(err, it.staleStateRefusal())
		case !it.isCurrent():
			old = append(old, name)
		}
	}
	refuse := func(names []string, format, condition string) error {
		slices.Sort(names)
		if len(names) == 0 {
			return nil
		}
		return problem.Refuse(fmt.Sprintf(format, words.List(names)),
			condition+"deliver the Secrets, and try again once the workloads have picked them up: run", advice.Apply())
	}
	return errors.Join(err,
		refuse(missing, missingFormat, "if this is the right cluster, "),
		refuse(old, "the cluster still holds the old value of %s, which must first "+purpose, ""))
}

func notePods(seen observations, readers pods.Readers) {
	name := readers.ID().String()
	observation := seen[name]
	observation.Pods = checkOf(readers)
	seen[name] = observation
}

// judgeReaders refuses on a pod that is sure to have the earlier value, and warns of one that may.
func (p *Proof) judgeReaders(r pods.Readers) error {
	if r.Hidden {
		p.Warnings.Add(hiddenPods(r.Namespace))
	}
	if doubtful := r.Doubtful(); len(doubtful) > 0 {
		p.Warnings.Add(problem.New(fmt.Sprintf("pods that started before %s was delivered may not have read it again: %s", r.ID(), pods.Describe(doubtful)),
			"if they read it only at start, run", advice.Apply("--restart")))
	}
	var message string
	switch blocking := r.Blocking(); {
	case len(blocking) > 0:
		message = fmt.Sprintf("pods that started before %s was delivered still have its old value: %s", r.ID(), pods.Describe(blocking))
	case r.StaleCopy != "":
		message = fmt.Sprintf("the operator has not copied the new key of Secret %s to Secret %s, which its pods read", r.Ref, r.StaleCopy)
	case !r.RestartAt.IsZero():
		message = fmt.Sprintf("an earlier run did not finish restarting the workloads that use %s", r.Ref)
	default:
		return nil
	}
	return p.refuseUnlessForced(message, "restart them and let the rollouts finish, or pass --force to break them: run", advice.Apply("--restart"))
}

func (p *Proof) refuseUnlessForced(message, hint string, fix advice.Command) error {
	if p.options.IgnoreConsumers {
		p.Warnings.Add(problem.New(message, "--force goes on all the same; to mend them, run", fix))
		return nil
	}
	return problem.Refuse(message, hint, fix)
}

func hiddenPods(namespace string) manifests.Problem {
	return problem.New("this user may not list pods in "+namespace+", so credmint did not check that they have the new Secrets", rightsHint)
}

const forgetHint = "if that cluster is gone, pass --forget-cluster %s;"

// judgeCluster goes by what was last seen in a cluster that this run cannot reach.
func (p *Proof) judgeCluster(c install.Cluster, inv *install.Snapshot) error {
	hint := fmt.Sprintf(forgetHint, c.ID)
	if lagging := Lagging(c, inv, slices.Concat(p.claim.Replaced, p.claim.Successors)); len(lagging) > 0 {
		return problem.Refuse(fmt.Sprintf("cluster %s also has this install, and was not seen with the current %s", c, words.List(lagging)),
			hint+" if it is not meant to have that, run this command with its kubeconfig; otherwise deliver to it first:", advice.InOtherCluster(advice.Apply()))
	}
	var unready []string
	for _, secret := range install.SecretsOf(p.claim.Replaced) {
		switch seen := c.Seen[secret.ID().String()]; {
		case seen.Pods == install.PodsHidden:
			p.Warnings.Add(problem.New("nobody who could list pods has checked those in cluster "+c.String(), rightsHint))
		case seen.Pods != install.PodsCurrent && seen.UID != "":
			unready = append(unready, secret.Ref().String())
		}
	}
	if len(unready) == 0 {
		return nil
	}
	return p.refuseUnlessForced(fmt.Sprintf("cluster %s also has this install, and its pods were not seen to have the current %s", c, words.List(unready)),
		hint+" otherwise restart them, and once they are up run this or the following with its kubeconfig:", advice.InOtherCluster(advice.Apply("--restart")))
}

package assess

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/internal/lists"
	"github.com/credmint/credmint/internal/problem"
	"github.com/credmint/credmint/internal/problem/advice"
	"github.com/credmint/credmint/internal/problem/words"
	"github.com/credmint/credmint/pkg/manifests"
)

// Verdict is what some breaks mean for a run.
type Verdict struct {
	// Here refuses the step. Elsewhere does so for the sake of another cluster, so the run should still note what it has seen in its own.
	Here, Elsewhere error
	// Waived says what the step breaks with the user's consent.
	Waived manifests.Problems
}

// RightsHint is the way out of a missing right.
const RightsHint = "use a kubeconfig whose user has that right; the rbac command prints the roles that sync needs now"

// ForgetHint starts the way out of a cluster that is behind.
const ForgetHint = "if that cluster is gone, pass --forget-cluster %s;"

const deliverHint = "deliver the Secrets, and try again once the workloads have picked them up: run"

// Judge turns the breaks into refusals. With force, only an object that was not delivered stops the step.
func (b Breaks) Judge(force bool) (v Verdict) {
	for _, group := range groupBy(b, Break.kind) {
		first := group[0]
		p := refusalFor(group)
		switch refusal := problem.RefusalOf(p); {
		case force && first.Lag < Outdated:
			v.Waived.Add(problem.New(p.Message, "the step goes on all the same, as you asked"))
		case first.cluster != nil && first.cluster.Live == nil:
			v.Elsewhere = errors.Join(v.Elsewhere, refusal)
		default:
			v.Here = errors.Join(v.Here, refusal)
		}
	}
	return v
}

// kind is the same for the breaks that one sentence can name.
func (b Break) kind() string {
	switch {
	case b.cluster == nil:
		return fmt.Sprint(b.cause.lostRoot != "", b.cause.credentials[0])
	case b.cluster.Live == nil:
		return fmt.Sprint(b.cluster.ID, b.Lag >= Outdated)
	case b.Lag >= Outdated:
		return fmt.Sprint(b.Lag, b.ByCommit)
	}
	return fmt.Sprint(b.Lag, b.Detail)
}

func namesOf(breaks []Break) string {
	return words.List(lists.Distinct(lists.Map(breaks, func(b Break) string { return strings.TrimPrefix(b.Object.String(), install.SecretKind+" ") })))
}

func namesOfIDs(ids []install.ID) string {
	return words.List(lists.Distinct(lists.Map(ids, install.ID.String)))
}

// refusalFor describes breaks of one kind, and their way out.
func refusalFor(breaks []Break) manifests.Problem {
	b, names := breaks[0], namesOf(breaks)
	restart := advice.Apply("--restart")
	switch c := b.cluster; {
	case c == nil:
		return problem.New(strandedMessage(breaks), trustBothHint+"; if they do not talk to each other, pass --force")
	case c.Live == nil && b.Lag >= Outdated:
		return problem.New(fmt.Sprintf("cluster %s also has this install, and was not seen with the current %s", c, names),
			fmt.Sprintf(ForgetHint, c.ID)+" if it is not meant to have that, run this command with its kubeconfig; otherwise deliver to it first:", advice.InOtherCluster(advice.Apply()))
	case c.Live == nil:
		return problem.New(fmt.Sprintf("cluster %s also has this install, and its pods were not seen to have the current %s", c, names),
			fmt.Sprintf(ForgetHint, c.ID)+" otherwise restart them, as a user who may list pods:", advice.InOtherCluster(restart))
	}
	if b.ByCommit && (b.Lag == Outdated || b.Lag == Missing) {
		return problem.New("the cluster has not been synced with the current "+names, "commit the output folder, and try again once the workloads have picked the Secrets up")
	}
	if b.Unstamped != "" && b.Lag < Unchecked {
		return problem.New(podsMessage(names, b.Holder), "restart them yourself, as no commit does; or pass --force to break them")
	}
	switch b.Lag {
	case Newer:
		return problem.New(names+" in the cluster is newer than this state, so the state is a stale copy", staleHint)
	case Missing:
		return problem.New("the cluster is missing "+names, "if this is the right cluster, "+deliverHint, advice.Apply())
	case Outdated:
		return problem.New("the cluster still holds the old value of "+names, deliverHint, advice.Apply())
	case Unchecked:
		return problem.New("this user may not "+b.Detail+", so nothing shows that the current "+names+" is in use", RightsHint)
	case Unreported:
		return problem.New("the status of "+b.Detail+" does not show the current "+names, "wait for its operator, or pass --force to break it")
	case Reloading, EndingPods:
		return problem.New(podsMessage(names, b.Holder), waitHint(b.Holder)+", or pass --force to break them")
	}
	return problem.New(podsMessage(names, b.Holder), "restart them, or pass --force to break them: run", restart)
}

const staleHint = "use the latest copy of the state, or merge it into this checkout"

const trustBothHint = "have each side trust the other's root with the annotation " + manifests.AnnotationPrefix + "extra-trust, or move them all to one root"

// strandedMessage describes breaks that no delivery would mend.
func strandedMessage(breaks []Break) string {
	c := breaks[0].cause
	if c.lostRoot != "" {
		return namesOfIDs(c.credentials) + " would stop accepting the certificate of " + namesOf(breaks)
	}
	return namesOf(breaks) + " would not accept the new certificate of " + namesOfIDs(c.credentials)
}

func podsMessage(secrets string, h Holder) string {
	return fmt.Sprintf("pods that started before %s was delivered may still have its old value: %s", secrets, h.Detail)
}

func waitHint(h Holder) string {
	if h.Lag == Reloading {
		return "they will have read it again by " + h.Settled.UTC().Format(time.RFC3339)
	}
	return "let them finish"
}

// RefuseDelivery returns the refusal for the breaks of a [Delivery], or nil if there are none.
func (b Breaks) RefuseDelivery() error {
	if len(b) == 0 {
		return nil
	}
	return problem.Refuse("the holders of "+namesOf(b)+" have missed a step of a rollover, so they and the new Secrets would not accept each other",
		"deliver every Secret and restart their pods, which fail until that is done, or pass --force: run", advice.Apply("--restart"))
}

package assess

import (
	"time"

	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/internal/problem/advice"
)

// CommitHint is the next step of an install whose files are the way to its cluster.
const CommitHint = "Commit the output folder, and let the cluster sync it."

const unsyncedHint = "Commit the output folder. If that is done, check that your kustomization lists it, and read the status of the sync and of the SealedSecret."

// judgeCommit judges a holder that waits for a commit. It needs a person only if the commit is late, or would not help.
func (f *facts) judgeCommit(h Holder, record *install.Record) Condition {
	isLate := !f.now.Before(f.commitDeadline(h, record))
	wait := func(reason Reason, needs Actor, message string) Condition {
		c := condition(reason, needs, message, CommitHint)
		if isLate {
			c = condition(reason, Person, message, unsyncedHint)
		}
		c.Problem.Advice = new(advice.New(c.Problem.Hint))
		return c
	}
	switch {
	case h.Lag >= Outdated:
		return wait(Undelivered, Credmint, h.Detail)
	case h.Unstamped != "":
		return condition(PodsBehind, Person, "no commit restarts these pods, which keep its old value: "+h.Unstamped,
			"Restart them yourself. To have a commit do it next time, add their workload to credmint's input.")
	case isLate:
		return condition(PodsBehind, Person, "a commit has left these pods with its old value: "+h.Detail,
			"Check that the stamp has reached their workload, and that its rollout is not paused or stuck.")
	}
	return condition(PodsBehind, Time, "pods keep its old value until their rollout has ended: "+h.Detail, "")
}

// commitDeadline allows a commit half of the life that the cluster's certificate had left, and a day at most.
func (f *facts) commitDeadline(h Holder, record *install.Record) time.Time {
	if h.Lag == Missing || record.Generation == 0 { // The object may be new, or have no record.
		return f.past.lastChange.Add(longestWait)
	}
	wait := longestWait
	if earlier := f.earlierEditions(h, record); len(earlier) > 0 && h.Oldest != "" && !earlier[0].Expires.IsZero() {
		wait = min(wait, earlier[0].Expires.Sub(record.Changed)/2)
	}
	return record.Changed.Add(wait)
}

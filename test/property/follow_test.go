package property_test

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/google/shlex"

	"github.com/credmint/credmint/pkg/manifests"
	"github.com/credmint/credmint/pkg/mint"
)

// These are well above what the longest way to a settled install, or to a finished prune, takes.
const (
	adviceLimit = 60
	pruneLimit  = 8
)

var (
	hintedCommand = regexp.MustCompile(`credmint (?:mint|rotate|retire|revoke|apply|accept|status|verify)\b.*$`)
	hintedCSR     = regexp.MustCompile(`csr/\S+\.csr`)
)

// follower does what credmint's conditions say, and nothing else.
type follower struct {
	*admin
	// tried counts how often each hint was followed, so that one which does not help yet cannot starve the others.
	tried map[string]int
}

// takeAdvice follows a few hints for one cluster.
func (a *admin) takeAdvice(cluster *tenancy, steps int) {
	f := follower{a, map[string]int{}}
	for ; steps > 0 && f.advance(cluster); steps-- {
	}
}

// followToTheEnd holds credmint to the second rule.
func (a *admin) followToTheEnd() {
	a.note("the admin follows the next steps to the end")
	f, settled := follower{a, map[string]int{}}, 0
	for turn, steps := 0, 0; settled < len(a.clusters); turn++ {
		cluster := a.clusters[turn%len(a.clusters)]
		if settled++; f.advance(cluster) {
			settled, steps = 0, steps+1
		}
		if steps > adviceLimit {
			a.fail("the install is not settled after %d steps:\n%s", adviceLimit, a.describeConditions())
		}
	}
}

// pruneToTheEnd wants a prune to finish in both clusters, once no workload uses what it removes.
func (a *admin) pruneToTheEnd() {
	f := follower{a, map[string]int{}}
	for turn, done := 0, 0; done < len(a.clusters); turn++ {
		cluster := a.clusters[turn%len(a.clusters)]
		result := a.run("retire", "--prune", "--kubeconfig", cluster.Kubeconfig)
		if done++; isDoneOrWaiting(result) {
			continue
		}
		if done = 0; turn >= pruneLimit {
			a.fail("the prune has not finished after %d runs: %s", turn, result.Stderr)
		}
		f.followRefusal(result.Report().Errors[0], cluster)
	}
}

func (a *admin) describeConditions() (text string) {
	for _, cluster := range a.clusters {
		for _, c := range a.Run("status", "--json", "--kubeconfig", cluster.Kubeconfig).Report().Conditions {
			text += fmt.Sprintf("status in %s: %s %s in %q needs %s: %s; hint: %s\n", cluster.name, c.Reason, c.Subject, c.Cluster, c.Needs, c.Message, c.Hint)
		}
	}
	return text
}

// advance follows one of the conditions that status has for a cluster. It returns false if there is none.
func (f follower) advance(cluster *tenancy) bool {
	status := f.Run("status", "--json", "--kubeconfig", cluster.Kubeconfig)
	conditions := status.Report().Conditions
	if len(conditions) == 0 {
		status.Exits(0)
		return false
	}
	c := slices.MinFunc(conditions, func(a, b mint.Condition) int { return cmp.Compare(f.reluctance(a), f.reluctance(b)) })
	f.note("  %s says %s %s needs %s: %s; hint: %s", cluster.name, c.Reason, c.Subject, c.Needs, c.Message, c.Hint)
	if f.introduce(c, cluster) {
		return true
	}
	if isSignersLeak(c) {
		f.moveSigners("--kubeconfig", cluster.Kubeconfig)
		return true
	}
	f.tried[c.Hint]++
	if c.Needs == "time" {
		f.wait(10 * time.Minute)
		// A pod that started in the second of a write counts as older than it, by the cluster's clock.
		time.Sleep(time.Second)
	}
	f.follow(c.Hint, cluster, f.clusterOf(c, cluster), true)
	return true
}

// isSignersLeak is true of a leak that no command can end, because only an outside signer can leave the root.
func isSignersLeak(c mint.Condition) bool {
	return c.Reason == "leak-open" && c.Needs == "person" && !hintedCommand.MatchString(c.Hint)
}

// reluctance leaves a hint that names --force until the others have had their turn, and a signer's new root until last.
func (f follower) reluctance(c mint.Condition) int {
	switch {
	case isSignersLeak(c):
		return adviceLimit
	case strings.Contains(c.Hint, "--force"):
		return f.tried[c.Hint] + 2
	}
	return f.tried[c.Hint]
}

func (f follower) clusterOf(c mint.Condition, asked *tenancy) *tenancy {
	if i := slices.IndexFunc(f.clusters, func(cluster *tenancy) bool { return cluster.id == c.Cluster }); i >= 0 {
		return f.clusters[i]
	}
	return f.otherThan(asked)
}

func (f follower) otherThan(cluster *tenancy) *tenancy {
	return f.clusters[1-slices.Index(f.clusters, cluster)]
}

// follow runs the commands that end a hint. If one is refused, it follows the refusal's hint too, but never to a --force.
func (f follower) follow(hint string, asked, meant *tenancy, isCondition bool) {
	for command := range strings.SplitSeq(hintedCommand.FindString(hint), " && ") {
		line := f.fillIn(command, asked, meant)
		switch {
		case len(line) == 0:
		case line[0] == "accept":
			// accept takes all its replies or none, so a CSR that the hint does not name must not hold this one up.
			f.answer(hintedCSR.FindAllString(hint, -1), slices.DeleteFunc(line[1:], func(word string) bool { return strings.HasSuffix(word, "_FILE") })...)
		case line[0] == "revoke":
			f.revoke(f.estate.nameOf(line[1]), line[2:]...)
		case slices.Contains(line, "--force") || slices.Contains(line, "--assume-delivered"):
			if isCondition {
				f.force(line)
			}
		default:
			if problems := f.run(line...).Report().Errors; len(problems) > 0 {
				if isCondition {
					f.followRefusal(problems[0], asked)
				}
				return
			}
		}
	}
}

// followRefusal takes the cluster that ITS_KUBECONFIG stands for from the ID in the message.
func (f follower) followRefusal(refusal manifests.Problem, asked *tenancy) {
	// A pod that was stopped may have logged in after the others had the new key.
	if strings.Contains(refusal.Hint, "unused for three days") {
		f.wait(3 * day)
	}
	meant := f.otherThan(asked)
	if strings.Contains(refusal.Message, asked.id) {
		meant = asked
	}
	f.follow(refusal.Hint, asked, meant, false)
}

// force takes the step to every pod, or a later apply would be blamed for what the admin chose to break.
// It delivers all else first, so that the waiver covers that step alone.
func (f follower) force(line []string) {
	for _, cluster := range f.clusters {
		f.run("apply", "--restart", "--kubeconfig", cluster.Kubeconfig)
	}
	if !isDoneOrWaiting(f.runUnjudged(line...)) {
		return
	}
	for _, cluster := range f.clusters {
		f.runUnjudged("apply", "--restart", "--kubeconfig", cluster.Kubeconfig)
	}
}

// introduce takes the way that needs no --force: a leaf that moves and the peers that the condition names trust each other's roots.
func (f follower) introduce(c mint.Condition, cluster *tenancy) bool {
	leaf, next := f.estate.nameOf(c.Subject), f.estate
	if !f.avoidsForce || c.Reason != "peers-left-behind" || !slices.Contains(leafNames, leaf) {
		return false
	}
	for _, peer := range leafNames {
		if strings.Contains(c.Message, f.estate.ref(peer)) {
			next = next.trusting(peer, leaf).trusting(leaf, peer)
		}
	}
	for _, bundle := range bundleNames {
		if strings.Contains(c.Message, f.estate.bundleName(bundle)) {
			next = next.trusting(bundle, leaf)
		}
	}
	return next.yaml() != f.estate.yaml() && f.mint(next, fmt.Sprint("trust becomes ", next.trusts), "--kubeconfig", cluster.Kubeconfig)
}

// fillIn replaces a command's placeholders.
func (f follower) fillIn(command string, asked, meant *tenancy) []string {
	words, err := shlex.Split(command)
	f.Check(err)
	if len(words) == 0 {
		return nil
	}
	values := map[string]string{"FILE": asked.Kubeconfig, "ITS_KUBECONFIG": meant.Kubeconfig, "URL": f.signers.vault.Address, "PATH": f.mintLine()[2]}
	line := words[1:]
	for i, word := range line {
		if line[i] = cmp.Or(values[word], word); i > 0 && line[i-1] == "--seal-cert" {
			line[i] = f.sealCert
		}
	}
	if line[0] == "mint" {
		return append(line, f.mintLine()[3:]...)
	}
	return line
}

package delivery

import (
	"bytes"
	"fmt"
	"maps"
	"reflect"
	"slices"

	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/internal/known"
	"github.com/credmint/credmint/internal/lists"
	"github.com/credmint/credmint/internal/problem"
	"github.com/credmint/credmint/internal/problem/advice"
	"github.com/credmint/credmint/internal/problem/words"
	"github.com/credmint/credmint/pkg/manifests"
)

func (it *item) problem(message, hint string, commands ...advice.Command) manifests.Problem {
	return problem.WithAdvice(manifests.Problem{Object: it.id.String(), Message: message}, hint, commands...)
}

const staleHint = "use the latest copy of the state, or merge it into this checkout; if that is lost, add --force to a mint, rotate or revoke, or run"

// guard decides whether a run may overwrite what the cluster has.
type guard struct {
	// before is the state without the content that this run makes.
	before *install.Snapshot
	// force and ownsCluster each let a run overwrite a Secret that is not its own.
	force, ownsCluster bool
	// steps is all that the run compares.
	steps []step
}

// obstacles says why the object in the cluster may not be written.
func (g guard) obstacles(it *item) (problems manifests.Problems) {
	if it.live == nil || it.leftAlone() || it.isFilledByTrustManager() {
		return nil
	}
	if lost := g.liveValues(it); len(lost) > 0 {
		problems.Add(it.problem("in the cluster has another "+words.List(lost)+", which may be the one that a database knows",
			"to replace it, name it with rotate --only; to keep it, run", advice.Mint("--adopt").InCluster()))
	} else if !g.force {
		problems = g.checkOwner(it)
	}
	if message := it.immutableDifference(); message != "" {
		remove := advice.Kubectl("delete", it.id.Kind, it.id.Name)
		if it.id.Namespace != "" {
			remove = remove.With("-n", it.id.Namespace)
		}
		hint := "delete it first:"
		if it.liveSecret != nil && it.liveSecret.Immutable != nil && *it.liveSecret.Immutable {
			hint = "kubelet keeps its copy while any pod on the node reads it, so scale those pods to zero, and then delete it:"
		}
		problems.Add(it.problem(message, hint, remove))
	}
	return problems
}

// liveValues names the generated entries that a write would replace, although nobody has asked for that. Not even force may.
func (g guard) liveValues(it *item) []string {
	written := it.writtenBy().Generation
	if !it.isOurs() {
		written = g.before.Install.Generation // Only this very run can name what is someone else's.
	}
	if it.record == nil || it.record.MayReplaceValues(written) {
		return nil
	}
	return lists.Filter(slices.Sorted(maps.Keys(it.record.Generators)), func(entry string) bool {
		live := it.liveSecret.Data[entry]
		return it.record.Generators[entry].Kind != install.Htpasswd && len(live) > 0 && !bytes.Equal(live, it.record.Private.Data[entry])
	})
}

// immutableDifference names a difference that the API server will not let anyone apply, or returns "".
func (it *item) immutableDifference() string {
	switch live := it.liveSecret; {
	case it.object != nil:
		if desired, err := it.desired(); err == nil && !reflect.DeepEqual(desired.Object["roleRef"], it.live.Object["roleRef"]) {
			return "in the cluster binds another role, and a binding's role is immutable"
		}
	case live.Type != it.secretType():
		return fmt.Sprintf("in the cluster has type %s, ours is %s, and a Secret's type is immutable", live.Type, it.record.Shape.Type)
	case live.Immutable != nil && *live.Immutable && it.changesEntries():
		return "in the cluster is marked immutable"
	}
	return ""
}

// checkOwner refuses an object that someone else, or a later run of this install, has written.
func (g guard) checkOwner(it *item) manifests.Problems {
	const forceHint = "check that this is the right cluster and state; --force on mint, rotate or apply overwrites it"
	const adoptHint = forceHint + "; to take it over with no outage, run"
	adopt := advice.Mint("--adopt").InCluster()
	var p manifests.Problem
	switch by := it.writtenBy(); {
	case it.object != nil && (it.object.Shared || it.object.AfterInstall || it.id.Kind == install.ServiceAccountKind):
		return nil
	case !it.isOurs() && it.isInherited():
		return nil
	case by.Install == "" && it.isCcoctls():
		if ibm := it.record.IBM; !ibm.Adopted && len(ibm.Inherited) == 0 {
			p = it.problem("in the cluster is ccoctl's, and this install did not adopt its service ID", forceHint)
		} else if !g.ownsCluster {
			p = it.problem("in the cluster is ccoctl's, and this install was delivered to another cluster", forceHint)
		} else {
			return nil
		}
	case by.Install == "" && !it.isStub():
		p = it.problem("is in the cluster, and credmint did not make it", adoptHint, adopt)
	case by.Install != "" && !it.isOurs():
		p = it.problem("in the cluster belongs to another install (ID "+by.Install+")", adoptHint, adopt)
	case it.record == nil:
		return nil
	case g.keyWasRevoked(it):
		p = it.problem("in the cluster is newer than this state: refresh-keys ran without the state, and revoked its key",
			"make and deliver a new key in one run:", g.renewRevoked().InCluster())
	case g.isFromLaterRun(it):
		p = it.problem(fmt.Sprintf("in the cluster is newer than this state (generation %d), so the state is a stale copy", by.Generation),
			staleHint, advice.Apply("--force"))
	case g.lostMerge(it):
		p = it.problem("in the cluster is from the side of a git merge that was not kept",
			"resolve the merge with that side, or overwrite the Secret and restart what uses it:", advice.Apply("--force", "--restart"))
	default:
		return nil
	}
	return manifests.Problems{p}
}

// isInherited reports whether mint --adopt has made someone else's object this install's to write.
func (it *item) isInherited() bool {
	switch former := it.writtenBy().Install; {
	case it.record == nil:
		return former != "" && slices.Contains(it.inv.Install.Predecessors, former)
	case it.record.IBM != nil && !it.record.IBM.Passthrough:
		return former != "" && former == it.record.IBM.FormerInstall
	}
	return it.isAdopted()
}

// keyWasRevoked reports whether refresh-keys has revoked the state's key, and this run brings no other.
func (g guard) keyWasRevoked(it *item) bool {
	return it.record.Generation <= g.before.Install.Generation && it.writtenBy().KeyRevoked
}

// renewRevoked names every Secret whose key was revoked, because a run that leaves one out is refused for that one.
func (g guard) renewRevoked() advice.Command {
	var names []string
	for _, s := range g.steps {
		if s.record != nil && s.live != nil && s.writtenBy().KeyRevoked {
			names = append(names, s.record.ID.String())
		}
	}
	return advice.Renew(lists.Distinct(names)...)
}

// isFromLaterRun reports whether another copy of the state has written the Secret since the two parted.
func (g guard) isFromLaterRun(it *item) bool {
	record, mark := g.before.Records[it.record.ID], it.writtenBy()
	switch {
	case g.before.History.IsUnknown(mark, record):
		return true
	case g.before.History.Has(mark.Revision) && mark.Revision != record.Revision:
		return false
	}
	// What remains is a Secret of format 1, which has only its generation, or one that someone has edited.
	live := mark.Generation
	if record.Generation == 0 || record.Generation > g.before.Install.Generation {
		// This run makes or changes it, so the cluster may hold any generation that this state has had.
		return live > g.before.Install.Generation
	}
	// Diverged states can share a generation number, so compare the data too.
	return live > record.Generation || live == record.Generation && slices.ContainsFunc(it.staleEntries(record), it.wasDelivered)
}

// lostMerge reports whether two checkouts changed a Secret, and the cluster has the one that the state dropped.
// An API key's may be overwritten: the state counts the other key as superseded, and it works until retire.
func (g guard) lostMerge(it *item) bool {
	record, mark := g.before.Records[it.record.ID], it.writtenBy()
	return record.IBM == nil && record.Generation > 0 && mark.Generation >= record.Generation && mark.Revision != record.Revision && it.changesEntries()
}

func (it *item) staleStateRefusal() error {
	return problem.Refuse(it.id.String()+" in the cluster is newer than this state, so the state is a stale copy",
		"use the latest copy of the state, or merge it into this checkout")
}

// isCcoctls recognises an API key's Secret that has exactly ccoctl's entries, and no owner.
func (it *item) isCcoctls() bool {
	return it.record != nil && it.record.IBM != nil && len(it.liveSecret.OwnerReferences) == 0 &&
		slices.Equal(slices.Sorted(maps.Keys(it.liveSecret.Data)), []string{install.EnvEntry, install.APIKeyEntry})
}

// isStub recognises a Secret that is as unfilled as the input declares it, and an operator's placeholder that holds only an entry which ours has too.
func (it *item) isStub() bool {
	if it.record == nil {
		return false
	}
	maker, isStub := it.stubMaker()
	isDeclaredEmpty := it.record.Placement.Declared && !slices.ContainsFunc(slices.Collect(maps.Keys(it.liveSecret.Data)), func(entry string) bool {
		live := it.liveSecret.Data[entry]
		return len(live) > 0 && (it.record.Generators == nil || !bytes.Equal(live, it.record.Private.Extra[entry]))
	})
	return isDeclaredEmpty || isStub && it.record.Private.Extra[maker.StubEntry] != nil
}

// stubMaker finds the program whose placeholder the live Secret is.
func (it *item) stubMaker() (_ known.Reader, isStub bool) {
	for _, reader := range known.ReadersOf(known.Delivered{Ref: it.id.Ref(), IsCertificate: it.record.TLS != nil}) {
		if len(it.liveSecret.Data) == 1 && it.liveSecret.Data[reader.StubEntry] != nil {
			return reader, true
		}
	}
	return known.Reader{}, false
}

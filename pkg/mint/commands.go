package mint

import (
	"slices"

	"github.com/credmint/credmint/internal/install/store"
	"github.com/credmint/credmint/internal/problem"
	"github.com/credmint/credmint/pkg/manifests"
)

// command is what a command needs before it plans. This file declares them all.
type command struct {
	// line is for the history.
	line commandLine
	// writes takes the lock, unless the run is a dry one.
	writes bool
	// addsToHistory is for a command that saves nothing else, and so needs no lock on a folder.
	addsToHistory bool
	access        store.Access
	state         stateNeed
	// problems is what is wrong with the arguments, whatever the state.
	problems manifests.Problems
	// guards stop the run once the state is open.
	guards []guard
	// takesOnly and takesProof mean that it heeds Options.Only, and Options.ForgetClusters.
	takesOnly, takesProof bool
	// likeCcoctl means that it reads only CredentialsRequests, and takes no endpoint from an installer's folder.
	likeCcoctl bool
}

// stateNeed is what a command does where it finds no state.
type stateNeed int

const (
	stateRequired stateNeed = iota
	stateOptional
	// stateIfNamed runs without state unless the folder has that of the install which the run names.
	stateIfNamed
)

// writerGuards lists the guards of every command that changes both the state and the output folder, and then these.
func writerGuards(more ...guard) []guard {
	return append([]guard{notARehearsal, namesItsFolder, encryptsForBucket, opensWhatItEncrypts, sameRecipients}, more...)
}

func mintCommand(o Options, in Input) command {
	c := command{
		line: commandLine{"mint"}, writes: true, state: stateOptional, likeCcoctl: in.CloudOnly,
		problems: slices.Concat(o.checkDelivery(), in.check(o)),
		guards:   writerGuards(stateHasOwnFolder),
	}
	if in.CloudOnly {
		c.line = commandLine{"ibmcloud", "create-service-id"}
	}
	c.line = c.line.with("--adopt", in.Adopt)
	if !in.Adopt {
		c.guards = append(c.guards, notOutdated)
	}
	if in.PassthroughKey != "" {
		c.guards = append(c.guards, refuseRehearsal("a key to pass through"))
	}
	return c
}

func rotateCommand(o Options, rotation Rotation) command {
	return command{
		line: rotation.line(), writes: true, takesProof: rotation.Switch,
		problems: slices.Concat(o.checkDelivery(), rotation.check()),
		guards:   writerGuards(canRotate(rotation), notOutdated),
	}
}

func syncCommand(o Options, in Input, schedule Schedule) command {
	c := command{
		line: commandLine{"sync"}, writes: true,
		problems: slices.Concat(o.checkDelivery(), in.check(o), Rotation{Within: schedule.Within}.check()),
		guards:   writerGuards(stateHasOwnFolder, notOutdated, gitOpsHasInput(in)),
	}
	if in.isGiven() {
		c.state = stateOptional
	}
	if o.Force || o.IgnoreConsumers || o.AssumeDelivered || in.Adopt || in.CloudOnly || schedule.Grace < 0 {
		c.problems.Add(problem.New("Sync takes no Force, IgnoreConsumers, AssumeDelivered, Adopt or CloudOnly, and no negative Grace", "those are for Mint, Rotate and Retire"))
	}
	return c
}

func acceptCommand(o Options, ofReplies manifests.Problems) command {
	return command{
		line: commandLine{"accept"}, writes: true,
		problems: slices.Concat(o.checkDelivery(), ofReplies),
		guards:   writerGuards(notOutdated),
	}
}

func retireCommand(o Options, prune bool) command {
	return command{
		line:   commandLine{"retire"}.with("--prune", prune).with("--inherited", o.Inherited),
		writes: true, takesOnly: true, takesProof: true,
		problems: o.checkDelivery(),
		guards:   writerGuards(finishedOrRetiring, notOutdated, inStep),
	}
}

// revokeCommand has no guard against a run that was cut short, since nothing may hold up the answer to a leak.
func revokeCommand(o Options, leak Leak) command {
	return command{
		line: commandLine{"revoke"}, writes: true,
		problems: slices.Concat(o.checkDelivery(), leak.check()),
		guards:   writerGuards(canRevoke(leak), notOutdated),
	}
}

func applyCommand(o Options) command {
	return command{line: commandLine{"apply"}, addsToHistory: true, takesOnly: true, problems: o.needCluster("apply"), guards: []guard{notGitOps, canDeliver}}
}

func rekeyCommand(o Options) command {
	c := command{line: commandLine{"rekey"}, writes: true, guards: []guard{opensWhatItEncrypts}}
	if len(o.Keys.Recipients()) == 0 {
		c.problems = problem.Usage("rekey needs the new recipients", "pass --age-recipient once for each, or set CREDMINT_AGE_RECIPIENTS")
	}
	return c
}

func destroyCommand() command {
	return command{
		line: commandLine{"destroy"}, writes: true, access: store.Salvage, state: stateOptional, takesProof: true,
		guards: []guard{notARehearsal, namesItsFolder},
	}
}

func verifyCommand(in Input) command {
	c := command{guards: []guard{notARehearsal}}
	if in.isGiven() {
		c.state = stateOptional
	}
	return c
}

// lookCommand is status or history.
func lookCommand(problems manifests.Problems) command {
	return command{access: store.Peek, problems: problems}
}

func refreshCommand(o Options, in Input) command {
	c := ccoctlCommand("refresh-keys", o)
	c.problems = slices.Concat(c.problems, o.needCluster("refresh-keys"), in.check(o))
	c.guards = append(c.guards, notGitOps, notLeftLagging)
	return c
}

// ccoctlCommand needs no state, as ccoctl has none.
func ccoctlCommand(name string, o Options) command {
	c := command{line: commandLine{"ibmcloud", name}, writes: true, state: stateIfNamed, likeCcoctl: true, guards: writerGuards()}
	if o.Name == "" {
		c.problems = problem.Usage("service IDs are named after the install, and it has no name", "pass --name NAME")
	}
	return c
}

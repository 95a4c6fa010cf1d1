package mint

import (
	"slices"

	"github.com/credmint/credmint/internal/iam"
	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/internal/problem"
	"github.com/credmint/credmint/internal/problem/advice"
	"github.com/credmint/credmint/pkg/manifests"
)

// Leak says which credentials have leaked.
type Leak struct {
	Secrets []manifests.Ref
	// InIAM names API keys as IAM shows them: by the ID of any key that the credential has had, or by its service ID's name or ID.
	InIAM []string
	// All is every API key, and no certificate. It goes with neither of the others.
	All bool
}

func (l Leak) check() manifests.Problems {
	switch namesSome := len(l.Secrets)+len(l.InIAM) > 0; {
	case l.All && namesSome:
		return problem.Usage("--all and a credential's name cannot be used together", "run one after the other")
	case !l.All && !namesSome:
		return problem.Usage("revoke needs the Secret that has leaked, as NS/NAME, a key's ID, a service ID's name, or --all", "the Secrets are listed by", advice.Status())
	}
	return nil
}

// line is the command for the history. It names the Secrets that were found, since an unchecked argument could be a key's value.
func (l Leak) line(secrets []manifests.Ref) commandLine {
	if l.All {
		return commandLine{"revoke", "--all"}
	}
	return commandLine{"revoke"}.withEach("", secrets)
}

// secretsIn names each leaked credential by its Secret.
func (l Leak) secretsIn(inv *install.Inventory) (secrets []manifests.Ref, problems manifests.Problems) {
	if l.All {
		for _, record := range inv.Records.Where((*install.Record).HasKeyInSecret) {
			secrets = append(secrets, record.ID.Ref())
		}
		if len(secrets) == 0 {
			problems = problem.Usage("this install has no API key that credmint made and can replace", "to revoke a certificate, name its Secret, as it is listed by", advice.Status())
		}
		return secrets, problems
	}
	secrets = slices.Clone(l.Secrets)
	for _, name := range l.InIAM {
		switch id, unknown := iam.Find(inv, name); {
		case len(unknown) > 0:
			problems.Add(unknown...)
		case inv.Records[id] == nil:
			problems.Add(problem.New("that key or service ID belonged to "+id.String()+", which was pruned", "to see when its keys were revoked, run", advice.History().With(id.String())))
		case !slices.Contains(secrets, id.Ref()):
			secrets = append(secrets, id.Ref())
		}
	}
	return secrets, problems
}

// beyondReach names the leaked API keys that revoke cannot end. secrets is what secretsIn has returned.
func (l Leak) beyondReach(records install.Records, secrets []manifests.Ref) (left manifests.Problems) {
	if !l.All {
		records = records.Among(idsOf(secrets))
	}
	for _, record := range records.Where(func(record *install.Record) bool { return record.IBM != nil && !record.HasKeyInSecret() }) {
		switch ibm := record.IBM; {
		case ibm.Passthrough:
			left.Add(record.Problem("its key was passed through, so it still works", "replace it in IAM, mint with the new one, and retire any earlier key of credmint's"))
		case len(ibm.Keys()) == 0:
		case record.Orphaned:
			left.Add(record.Problem("its keys still work, as its mint or its prune did not finish", "", advice.Retire("--prune", "--only", record.ID.String())))
		default:
			left.Add(record.Problem("its keys still work, as its mint did not finish", "finish that mint, and revoke it"))
		}
	}
	return left
}

package mint

import (
	"cmp"
	"slices"

	cmapi "github.com/cert-manager/cert-manager/pkg/apis/certmanager/v1"

	"github.com/credmint/credmint/internal/advice"
	"github.com/credmint/credmint/internal/iam"
	"github.com/credmint/credmint/internal/inventory"
	"github.com/credmint/credmint/internal/pki"
	"github.com/credmint/credmint/internal/problem"
	"github.com/credmint/credmint/internal/suggest"
	"github.com/credmint/credmint/pkg/manifests"
	"github.com/credmint/credmint/pkg/state"
)

// checkKnown makes sure that each name is a credential's.
func checkKnown(records inventory.Records, secrets []manifests.Ref) (problems manifests.Problems) {
	for _, secret := range secrets {
		if records[secret] == nil {
			problems.Add(unknownCredential(records, secret))
		}
	}
	return problems
}

// checkNamed makes sure that each name is something that can be rotated in that way.
func checkNamed(records inventory.Records, rotation Rotation) (problems manifests.Problems) {
	for _, ref := range rotation.Only {
		switch record := records[ref]; {
		case record == nil:
			problems.Add(unknownCredential(records, ref))
		case isRenamedCA(record):
			problems.Add(renamedCA(record))
		case record.TLS != nil:
			problems.Add(pki.CheckRenewable(record)...)
		case record.Kind == state.KindPassword:
			problems.Add(problem.In(record, "is a keystore's password, so there is nothing to renew",
				"it guards only the stores, so name their certificates' Secrets; to change it, give passwordSecretRef another name, and run", advice.Mint()))
		case !iam.HasKey(record):
			problems.Add(problem.In(record, "holds no key or certificate that credmint made, so there is nothing to renew",
				"change the input, and run", advice.Mint()))
		}
	}
	if ca := rotation.CA; ca != nil && records[*ca] == nil {
		problems.Add(unknownCredential(records, *ca))
	} else if ca != nil && isRenamedCA(records[*ca]) {
		problems.Add(renamedCA(records[*ca]))
	} else if ca != nil {
		problems.Add(pki.CheckRollover(records[*ca], rotation.Switch)...)
	}
	return problems
}

func isRenamedCA(record *state.Record) bool {
	return record.Kind == state.KindCA && record.Orphaned && record.Successor != nil
}

func renamedCA(record *state.Record) manifests.Problem {
	return problem.In(record, "was renamed, and signs nothing under this name", "did you mean "+record.Successor.String()+"?")
}

// unknownCredential suggests the Secret of a Certificate that has this name or, failing that, the closest name.
func unknownCredential(records inventory.Records, ref manifests.Ref) manifests.Problem {
	var names []string
	meant := ""
	for _, record := range records.Sorted() {
		names = append(names, record.Secret.String())
		if record.Secret.Namespace == ref.Namespace && record.Shape.Annotations[cmapi.CertificateNameKey] == ref.Name {
			meant = cmp.Or(meant, record.Secret.String())
		}
	}
	if meant = cmp.Or(meant, suggest.Closest(ref.String(), names)); meant != "" {
		return problem.New("there is no credential "+ref.String(), "did you mean "+meant+"?")
	}
	return problem.New("there is no credential "+ref.String(), "name the Secret, as it is listed by", advice.Status())
}

// checkDeliverable takes names that are known.
func checkDeliverable(records inventory.Records, secrets []manifests.Ref) (problems manifests.Problems) {
	for _, record := range records.Named(secrets) {
		if record.Placement.Withheld {
			problems.Add(problem.In(record, "has no Secret, as its key stays outside the cluster", "to deliver all that it signs, run", advice.Apply()))
		}
	}
	return problems
}

func isAmong(secrets []manifests.Ref) func(*state.Record) bool {
	return func(record *state.Record) bool { return slices.Contains(secrets, record.Secret) }
}

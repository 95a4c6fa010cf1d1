package mint

import (
	"slices"

	cmapi "github.com/cert-manager/cert-manager/pkg/apis/certmanager/v1"

	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/internal/lists"
	"github.com/credmint/credmint/internal/pki"
	"github.com/credmint/credmint/internal/problem"
	"github.com/credmint/credmint/internal/problem/advice"
	"github.com/credmint/credmint/internal/problem/words"
	"github.com/credmint/credmint/pkg/manifests"
)

func idsOf(names []manifests.Ref) []install.ID { return lists.Map(names, install.ParseID) }

// checkKnown makes sure that each name is a credential's.
func checkKnown(records install.Records, names []manifests.Ref) (problems manifests.Problems) {
	for _, name := range names {
		if records[install.ParseID(name)] == nil {
			problems.Add(unknownCredential(records, name))
		}
	}
	return problems
}

// checkEach checks the credentials that the user has named.
func checkEach(records install.Records, names []manifests.Ref, check func(*install.Record) manifests.Problems) manifests.Problems {
	problems := checkKnown(records, names)
	for _, record := range lists.Without(records.Named(idsOf(names)), []*install.Record{nil}) {
		if record.Kind == install.KindCA && record.Orphaned && record.Successor != nil {
			problems.Add(record.Problem("was renamed, and signs nothing under this name", "did you mean "+record.Successor.String()+"?"))
		} else {
			problems.Add(check(record)...)
		}
	}
	return problems
}

func checkRenewable(record *install.Record) manifests.Problems {
	switch {
	case record.TLS != nil:
		return pki.CheckRenewable(record)
	case record.Kind == install.KindGenerated:
	case record.Kind == install.KindPassword:
		return manifests.Problems{record.Problem("is a keystore's password, so there is nothing to renew",
			"it guards only the stores, so name their certificates' Secrets; to change it, give passwordSecretRef another name, and run", advice.Mint())}
	case !record.HasKey():
		return manifests.Problems{record.Problem("holds no key or certificate that credmint made, so there is nothing to renew",
			"change the input, and run", advice.Mint())}
	}
	return nil
}

func canRotate(rotation Rotation) guard {
	return func(s *session) error {
		if rotation.Withdraw {
			return checkEach(s.saved.Records, rotation.Only, pki.CheckSignedByCSR).Err()
		}
		if rotation.CA == nil {
			return checkEach(s.saved.Records, rotation.Only, checkRenewable).Err()
		}
		return checkEach(s.saved.Records, []manifests.Ref{*rotation.CA}, func(ca *install.Record) manifests.Problems {
			return pki.CheckRollover(ca, rotation.Switch)
		}).Err()
	}
}

func canRevoke(leak Leak) guard {
	return func(s *session) error {
		names, unknown := leak.secretsIn(s.saved)
		problems := checkEach(s.saved.Records, names, func(record *install.Record) manifests.Problems {
			if record.TLS == nil {
				return checkRenewable(record)
			}
			return slices.Concat(checkRenewable(record), pki.CheckRevocable(s.saved.Records, record, s.signers()))
		})
		return slices.Concat(unknown, problems).Err()
	}
}

func canDeliver(s *session) error {
	var problems manifests.Problems
	for _, record := range s.saved.Records.Named(idsOf(s.Only)) {
		if record != nil && record.Placement.Withheld {
			problems.Add(record.Problem("has no Secret, as its key stays outside the cluster", "to deliver all that it signs, run", advice.Apply()))
		}
	}
	return problems.Err()
}

// unknownCredential suggests the record that has a copy or a Certificate of this name or, failing that, the closest name.
func unknownCredential(records install.Records, name manifests.Ref) manifests.Problem {
	ofCertificate := records.Where(func(record *install.Record) bool {
		return record.ID.Namespace == name.Namespace && record.Shape.Annotations[cmapi.CertificateNameKey] == name.Name
	})
	meant := words.Closest(name.String(), lists.Map(install.IDs(records.Sorted()), install.ID.String))
	if len(ofCertificate) > 0 {
		meant = ofCertificate[0].ID.String()
	} else if original := records.Find(name); original != nil {
		meant = original.ID.String()
	}
	if meant != "" {
		return problem.New("there is no credential "+name.String(), "did you mean "+meant+"?")
	}
	return problem.New("there is no credential "+name.String(), "name the Secret, as it is listed by", advice.Status())
}

func isAmong(secrets []install.ID) func(*install.Record) bool {
	set := lists.Set(secrets)
	return func(record *install.Record) bool { return set[record.ID] }
}

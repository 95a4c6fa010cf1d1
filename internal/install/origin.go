package install

import (
	"github.com/credmint/credmint/internal/problem"
	"github.com/credmint/credmint/internal/problem/advice"
	"github.com/credmint/credmint/pkg/manifests"
)

// Origin is the place in the input that requested a Secret.
type Origin interface {
	Problem(field, message, hint string) manifests.Problem
	// GroupProblem points at the annotation that limits some of its grants to a resource group.
	GroupProblem(group, message, hint string) manifests.Problem
}

// CertificateField stands for the entry of an input's Secret that holds a corporate CA's chain.
const CertificateField = "the certificate"

// Origins maps each Secret to the file and line that requested it. It is nil for a command that reads no input.
type Origins map[ID]Origin

// Problem points at a field of the record's request or, if the run has not read that, names the credential.
func (o Origins) Problem(record *Record, field, message, hint string, commands ...advice.Command) manifests.Problem {
	if origin := o[record.ID]; origin != nil {
		return problem.WithAdvice(origin.Problem(field, message, ""), hint, commands...)
	}
	return record.Problem(message, hint, commands...)
}

// Problem returns a problem that names a credential.
func (r *Record) Problem(message, hint string, commands ...advice.Command) manifests.Problem {
	return problem.WithAdvice(manifests.Problem{Object: string(r.Kind) + " " + r.ID.String(), Message: message}, hint, commands...)
}

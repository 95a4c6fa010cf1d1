// Package problem builds the errors, warnings and findings that come with a way out.
// In each function, hint leads up to the commands, as in [advice.Advice].
package problem

import (
	"errors"
	"fmt"

	"github.com/credmint/credmint/internal/advice"
	"github.com/credmint/credmint/pkg/manifests"
	"github.com/credmint/credmint/pkg/state"
)

// New returns a problem that is about no file or object in particular.
func New(message, hint string, commands ...advice.Command) manifests.Problem {
	return WithAdvice(manifests.Problem{Message: message}, hint, commands...)
}

// WithAdvice returns the problem with this way out.
func WithAdvice(p manifests.Problem, hint string, commands ...advice.Command) manifests.Problem {
	p.Hint = hint
	if len(commands) > 0 {
		p.Advice = new(advice.New(hint, commands...))
		p.Hint = p.Advice.String()
	}
	return p
}

// Usage is a fault in the command line. As an error it means that nothing changed.
func Usage(message, hint string, commands ...advice.Command) manifests.Problems {
	return manifests.Problems{New(message, hint, commands...)}
}

// Refusal is a failure that is not the input's fault.
type Refusal struct {
	Message string
	Advice  advice.Advice
}

func (r *Refusal) Error() string { return r.Message }

// Refuse returns a [Refusal].
func Refuse(message, hint string, commands ...advice.Command) error {
	return &Refusal{Message: message, Advice: advice.New(hint, commands...)}
}

// Join returns the failures if there are any, and otherwise the problems, which mean bad input.
func Join(problems manifests.Problems, failures ...error) error {
	if err := errors.Join(failures...); err != nil {
		return err
	}
	return problems.Err()
}

// About adds a credential's name to an error, and passes nil through.
func About(secret manifests.Ref, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %w", secret, err)
}

// Origin is the place in the input that requested a Secret.
type Origin interface {
	Problem(field, message, hint string) manifests.Problem
}

// CertificateField stands for the entry of an input's Secret that holds a corporate CA's chain.
const CertificateField = "the certificate"

// Origins maps each Secret to the file and line that requested it. It is nil for a command that reads no input.
type Origins map[manifests.Ref]Origin

// Problem points at a field of the record's request or, if the run has not read that, names the credential.
func (o Origins) Problem(record *state.Record, field, message, hint string, commands ...advice.Command) manifests.Problem {
	if origin := o[record.Secret]; origin != nil {
		return WithAdvice(origin.Problem(field, message, ""), hint, commands...)
	}
	return In(record, message, hint, commands...)
}

// GroupOrigin is an Origin that knows which object named each of its resource groups.
type GroupOrigin interface {
	GroupProblem(group, message, hint string) manifests.Problem
}

// OfGroup points at the annotation that limits some of a record's grants to a resource group.
func (o Origins) OfGroup(record *state.Record, group, message, hint string) manifests.Problem {
	if origin, knows := o[record.Secret].(GroupOrigin); knows {
		return origin.GroupProblem(group, message, hint)
	}
	return In(record, message, hint)
}

// In returns a problem that names a credential.
func In(record *state.Record, message, hint string, commands ...advice.Command) manifests.Problem {
	return WithAdvice(manifests.Problem{Object: string(record.Kind) + " " + record.Secret.String(), Message: message}, hint, commands...)
}

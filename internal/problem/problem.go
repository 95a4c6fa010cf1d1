// Package problem builds the errors, warnings and findings that come with a way out.
// In each function, hint leads up to the commands, as in [advice.Advice].
package problem

import (
	"errors"
	"fmt"
	"strings"

	"github.com/credmint/credmint/internal/problem/advice"
	"github.com/credmint/credmint/pkg/manifests"
)

// Undefined ends the message of each problem with a reference to an object that the input lacks.
const Undefined = "which no input defines"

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

// Refusal is a failure that is not the input's fault, and comes with a way out.
type Refusal struct {
	Message, Hint string
	// Advice is the hint as data. It may be nil.
	Advice *advice.Advice
}

func (r *Refusal) Error() string { return r.Message }

// Refuse returns a [Refusal].
func Refuse(message, hint string, commands ...advice.Command) error {
	way := advice.New(hint, commands...)
	return &Refusal{Message: message, Hint: way.String(), Advice: &way}
}

// RefusalOf returns a [Refusal] with a problem's message and way out.
func RefusalOf(p manifests.Problem) error {
	if p.Advice == nil {
		return Refuse(p.Message, p.Hint)
	}
	return Refuse(p.Message, p.Advice.Text, p.Advice.Commands...)
}

// Causes lists the errors that an error joins, at any depth.
func Causes(err error) (all []error) {
	if joined, isJoined := err.(interface{ Unwrap() []error }); isJoined {
		for _, cause := range joined.Unwrap() {
			all = append(all, Causes(cause)...)
		}
	} else if err != nil {
		all = []error{err}
	}
	return all
}

// Join returns the failures if there are any, and otherwise the problems, which mean bad input.
func Join(problems manifests.Problems, failures ...error) error {
	if err := errors.Join(failures...); err != nil {
		return err
	}
	return problems.Err()
}

// About adds a name to an error, and passes nil through.
func About(subject fmt.Stringer, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %w", subject, err)
}

// ListOf words an error as one problem for each line.
func ListOf(err error) (problems manifests.Problems) {
	for _, cause := range Causes(err) {
		if ofInput, ok := errors.AsType[manifests.Problems](cause); ok {
			problems.Add(ofInput...)
			continue
		}
		for line := range strings.Lines(cause.Error()) {
			problems.Add(manifests.Problem{Message: strings.TrimSuffix(line, "\n")})
		}
		if refusal, ok := errors.AsType[*Refusal](cause); ok {
			last := &problems[len(problems)-1]
			last.Hint, last.Advice = refusal.Hint, refusal.Advice
		}
	}
	return problems
}

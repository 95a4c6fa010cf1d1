package mint

import (
	"errors"

	"github.com/credmint/credmint/internal/problem"
)

// Refusal is a failure that comes with a way out.
type Refusal struct {
	Message, Hint string
	// Advice is the hint as data. It may be nil.
	Advice *Advice
}

func (r *Refusal) Error() string { return r.Message }

// exported turns each of the internal packages' refusals in an error into a [Refusal].
func exported(err error) error {
	if joined, ok := err.(interface{ Unwrap() []error }); ok {
		var causes []error
		for _, cause := range joined.Unwrap() {
			causes = append(causes, exported(cause))
		}
		return errors.Join(causes...)
	}
	if refusal, ok := errors.AsType[*problem.Refusal](err); ok {
		return &Refusal{Message: err.Error(), Hint: refusal.Advice.String(), Advice: &refusal.Advice}
	}
	return err
}

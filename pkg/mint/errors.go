package mint

import (
	"errors"
	"fmt"

	"github.com/credmint/credmint/pkg/manifests"
	"github.com/credmint/credmint/pkg/state"
)

// asError joins problems, which mean bad input, with failures, which outrank them.
func asError(problems manifests.Problems, failures ...error) error {
	if err := errors.Join(failures...); err != nil {
		return err
	}
	return problems.Err()
}

// Refusal is a failure that comes with a way out.
type Refusal struct {
	Message, Hint string
}

func (r *Refusal) Error() string { return r.Message }

func refusal(message, hint string) error { return &Refusal{Message: message, Hint: hint} }

// usage is a problem with the command line rather than with a file.
func usage(message, hint string) manifests.Problems {
	return manifests.Problems{{Message: message, Hint: hint}}
}

// about says which credential an error is about.
func about(record *state.Record, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %w", record.Secret, err)
}

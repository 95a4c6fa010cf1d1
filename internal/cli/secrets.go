package cli

import (
	"errors"

	"github.com/spf13/pflag"

	"github.com/credmint/credmint/internal/problem"
	"github.com/credmint/credmint/internal/problem/advice"
	"github.com/credmint/credmint/pkg/manifests"
)

// parseSecrets reads NS/NAME arguments. what is the flag or command that they were given to.
func parseSecrets(what string, texts []string) (secrets []manifests.Ref, err error) {
	for _, text := range texts {
		secret, parseErr := manifests.ParseRef(text)
		if parseErr != nil {
			err = errors.Join(err, problem.Usage(what+": "+parseErr.Error(), "name the Secret, as it is listed by", advice.Status()))
		}
		secrets = append(secrets, secret)
	}
	return secrets, err
}

// registerOnly adds --only, and returns what reads it. An empty value is an error, and never means every Secret.
func registerOnly(f *pflag.FlagSet, help string) func() ([]manifests.Ref, error) {
	only := f.StringSlice("only", nil, help+"; repeatable")
	return func() ([]manifests.Ref, error) {
		if f.Changed("only") && len(*only) == 0 {
			return parseSecrets("--only", []string{""})
		}
		return parseSecrets("--only", *only)
	}
}

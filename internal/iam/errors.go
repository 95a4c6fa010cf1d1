package iam

import (
	"errors"
	"slices"

	"github.com/credmint/credmint/internal/problem"
	"github.com/credmint/credmint/pkg/ibmcloud"
)

// Explain adds the way out to the errors of the admin's login, and of a wait that ran out. A token that expires fails every call, and is reported once.
func Explain(err error) error {
	switch {
	case errors.Is(err, ibmcloud.ErrTokenRefused):
		others := slices.DeleteFunc(problem.Causes(err), func(cause error) bool { return errors.Is(cause, ibmcloud.ErrTokenRefused) })
		return errors.Join(Explain(errors.Join(others...)), problem.Refuse("the admin's token has expired, or is not one of IAM's",
			"nothing is lost; put a fresh access token in IC_IAM_TOKEN, and run the same command again"))
	case errors.Is(err, ibmcloud.ErrUnresolved):
		all := problem.Causes(err)
		for i, cause := range all {
			if errors.Is(cause, ibmcloud.ErrUnresolved) {
				all[i] = problem.Refuse(cause.Error(), "nothing is lost; run the same command again in five minutes, and that settles it")
			}
		}
		return errors.Join(all...)
	}
	return err
}

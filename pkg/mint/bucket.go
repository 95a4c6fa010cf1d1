package mint

import (
	"context"
	"errors"
	"os"
	"slices"
	"time"

	"github.com/credmint/credmint/internal/iam"
	"github.com/credmint/credmint/internal/input"
	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/internal/install/store"
	"github.com/credmint/credmint/internal/install/store/s3"
	"github.com/credmint/credmint/internal/problem"
)

// S3 says how to reach the bucket of a StateDir like s3://BUCKET/NAME: its Endpoint, AccessKeyID and SecretAccessKey. None of it is stored.
type S3 = s3.Config

func (o Options) inBucket() bool { return s3.IsURL(o.StateDir) }

// storeOptions also returns the IAM session that a bucket may sign in through, which the caller closes.
// The run's own session cannot serve, since it needs the state to be open.
func (o Options) storeOptions(access store.Access, lock bool) (store.Options, *iam.Session) {
	host, _ := os.Hostname()
	options := store.Options{
		Access: access, Lock: lock && !o.DryRun, Keys: o.Keys, Disk: o.disk(),
		S3: o.S3, LockTimeout: o.LockTimeout, Holder: localUser() + "@" + host, Log: o.Log,
	}
	login := iam.NewSession(o.IAM, install.Install{}, nil, time.Time{}) // It makes nothing, so it needs no clock.
	login.Endpoints.Public = o.PublicEndpoints
	if o.IAM.HasLogin() {
		options.IAMTokens = func(ctx context.Context, refused string) (string, error) {
			configured, problems := input.ReadEndpoints(o.InstallConfig)
			if len(problems) > 0 {
				return "", problems.Err()
			}
			login.Endpoints.Configure(configured.Endpoints, configured.Field)
			token, err := login.Token(ctx, refused)
			return token, iam.Explain(err)
		}
	}
	return options, login
}

// withoutRepeats reports a bucket's failure once, however many steps have ended with it.
func withoutRepeats(err, failure error) error {
	if failure == nil || !errors.Is(err, failure) {
		return err
	}
	others := slices.DeleteFunc(problem.Causes(err), func(cause error) bool { return errors.Is(cause, failure) })
	return errors.Join(append(others, failure)...)
}

package mint

import (
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/credmint/credmint/internal/install/store/s3"
	"github.com/credmint/credmint/internal/output"
	"github.com/credmint/credmint/internal/problem"
	"github.com/credmint/credmint/pkg/ibmcloud"
	"github.com/credmint/credmint/pkg/manifests"
)

// The messages here name the command line's flags, which the options follow.

const maxConcurrency = 256

// check finds what is wrong with the options for any command.
func (o Options) check() (problems manifests.Problems) {
	problems = slices.Concat(o.checkPlaces(), o.ACME.Check())
	if o.IAM.Concurrency < 0 || o.IAM.Concurrency > maxConcurrency {
		problems.Add(problem.New(fmt.Sprintf("--concurrency must be from 1 to %d", maxConcurrency), ""))
	}
	if o.KeyMaxAge < 0 || o.IAM.Timeout < 0 || o.IAM.Backoff < 0 || o.RestartTimeout < 0 {
		problems.Add(problem.New("KeyMaxAge, RestartTimeout, IAM.Timeout and IAM.Backoff cannot be negative", "leave one at zero for its default"))
	}
	if endpoints := o.IAM.Endpoints; endpoints != (ibmcloud.Endpoints{}) {
		if _, err := ibmcloud.ResolveEndpoints("", endpoints.IAM, endpoints.ResourceManager); err != nil {
			problems.Add(problem.New(err.Error(), "fill IAM.Endpoints with ibmcloud.ResolveEndpoints"))
		}
	}
	if err := o.Vault.Check(); o.Vault.Address != "" && err != nil {
		problems.Add(problem.New(err.Error(), ""))
	}
	return problems
}

func (o Options) checkPlaces() (problems manifests.Problems) {
	stateDir, delivered := manifests.RealPath(o.StateDir), manifests.RealPath(filepath.Join(o.OutputDir, output.ManifestsFolder))
	isInside := stateDir == delivered || strings.HasPrefix(stateDir, delivered+string(filepath.Separator))
	if isInside && !o.inBucket() {
		problems.Add(problem.New("the state folder is inside manifests/, which goes to the cluster", "choose another --state-dir"))
	}
	if s3.IsURL(o.OutputDir) {
		problems.Add(problem.New("--output-dir takes a folder, not a URL", "only the state can be in a bucket, with --state-dir"))
	}
	if o.LockTimeout < 0 || o.S3.Timeout < 0 || o.S3.Backoff < 0 {
		problems.Add(problem.New("LockTimeout, S3.Timeout and S3.Backoff cannot be negative", "leave one at zero for its default"))
	}
	return problems
}

// checkDelivery is for the commands that deliver if they are given a cluster.
func (o Options) checkDelivery() manifests.Problems {
	// With --assume-delivered, --force needs no cluster: it lets a switch leave peers behind.
	forcesCluster := o.Force && !o.AssumeDelivered
	if o.Cluster == nil && (forcesCluster || o.Restart || o.AddCluster) {
		return problem.Usage("--force, --restart and --add-cluster are about a cluster, and none is named", "pass --kubeconfig FILE")
	}
	return nil
}

func (o Options) needCluster(command string) manifests.Problems {
	if o.Cluster == nil {
		return problem.Usage(command+" needs a cluster", "pass --kubeconfig FILE")
	}
	return nil
}

// apiKeyAlphabet is what can go unquoted in ibm-credentials.env, and in the TOML that a CSI operator makes of it.
var apiKeyAlphabet = regexp.MustCompile(`^[A-Za-z0-9_.~+/=-]+$`)

// check never quotes the key.
func (in Input) check(o Options) manifests.Problems {
	switch key := in.PassthroughKey; {
	case key == "":
	case !apiKeyAlphabet.MatchString(key):
		return problem.Usage("the key for --passthrough-key-env holds a space, quote, line break or other character that no API key has",
			"export the bare key")
	case key == o.IAM.APIKey:
		return problem.Usage("the key for --passthrough-key-env is also set as the admin's",
			"the admin's key must never enter the cluster; make a narrower key for it")
	}
	return nil
}

func (r Rotation) check() (problems manifests.Problems) {
	exclude := func(a, b string, both bool) {
		if both {
			problems.Add(problem.New(a+" and "+b+" cannot be used together", "run one after the other"))
		}
	}
	exclude("--all", "--only", r.All && len(r.Only) > 0)
	exclude("--all", "--ca", r.All && r.CA != nil)
	exclude("--ca", "--only", r.CA != nil && len(r.Only) > 0)
	exclude("--only", "--within", r.Within != 0 && len(r.Only) > 0)
	exclude("--ca", "--within", r.Within != 0 && r.CA != nil)
	exclude("--withdraw", "--within", r.Withdraw && r.Within != 0)
	if r.Withdraw && !r.All && len(r.Only) == 0 {
		problems.Add(problem.New("--withdraw needs --all or --only", "name the certificates whose CSRs are to go"))
	}
	if r.Switch && r.CA == nil {
		problems.Add(problem.New("--switch needs --ca", "name the CA that is being rolled"))
	}
	if r.Within < 0 {
		problems.Add(problem.New("--within cannot be negative", ""))
	}
	return problems
}

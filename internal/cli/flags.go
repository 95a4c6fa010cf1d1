package cli

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"time"

	"github.com/spf13/pflag"

	"github.com/credmint/credmint/internal/problem"
	"github.com/credmint/credmint/internal/problem/advice"
	"github.com/credmint/credmint/pkg/manifests"
	"github.com/credmint/credmint/pkg/mint"
)

// globalFlags holds the flags that fill mint.Options. Each command registers the groups that it takes.
type globalFlags struct {
	mint.Options
	json, verbose, stdout       bool
	domain, iamURL, managerURL  string
	recipients, identities      []string
	passphraseFiles             []string
	config, kubeconfig, context string
	// alwaysConnect falls back on kubectl's default cluster. Only apply and sync do.
	alwaysConnect bool
	noCluster     bool
	// restart is nil unless the run says one or the other.
	restart *bool
}

func (g *globalFlags) namesCluster() bool {
	return !g.noCluster && (g.kubeconfig != "" || g.context != "" || g.alwaysConnect)
}

func (g *globalFlags) register(f *pflag.FlagSet) {
	f.StringVar(&g.config, "config", "", "take flags from this YAML `file`; also "+configVariable)
	f.StringVar(&g.OutputDir, "output-dir", "", "`folder` for the manifests and the state (default .)")
	f.StringVar(&g.StateDir, "state-dir", "", "`folder` for the state, or s3://BUCKET/NAME (default credmint-state in the output folder)")
	f.StringVar(&g.S3.Endpoint, "s3-endpoint", "", "`URL` of the bucket's server; the login is AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY or, at IBM, the admin's")
	f.StringVar(&g.Name, "name", "", "the install's `name`, for its service IDs; remembered")
	f.BoolVar(&g.Sandbox, "sandbox", false, "use the built-in IAM simulator, not IBM Cloud")
	f.BoolVar(&g.json, "json", false, "print the result as JSON")
	f.BoolVar(&g.verbose, "verbose", false, "list what is otherwise only counted, and log each IAM call")
	// A bucket's login may need the endpoints, whatever the command.
	f.StringVar(&g.domain, "api-endpoint", "", "IBM Cloud's base `domain` (default cloud.ibm.com)")
	f.StringVar(&g.iamURL, "iam-url", "", "IAM's `URL`; also IBMCLOUD_IAM_API_ENDPOINT")
	f.StringVar(&g.managerURL, "resource-manager-url", "", "the resource manager's `URL`; also IBMCLOUD_RESOURCE_MANAGEMENT_API_ENDPOINT")
}

const defaultConcurrency = 16

// registerAccount is for the commands that may read or change service IDs. All of them open the state's keys.
func (g *globalFlags) registerAccount(f *pflag.FlagSet) {
	f.IntVar(&g.IAM.Concurrency, "concurrency", defaultConcurrency, "IAM calls in flight")
	g.registerKeys(f)
}

// registerKeys is for the commands that open or save the state's keys, or suggest a command that does.
func (g *globalFlags) registerKeys(f *pflag.FlagSet) {
	f.StringArrayVar(&g.identities, "age-identity", nil, "open the state with this age identity `file`; repeatable; also CREDMINT_AGE_IDENTITY")
	f.StringArrayVar(&g.recipients, "age-recipient", nil, "encrypt the state for this age public `key`; repeatable; also CREDMINT_AGE_RECIPIENTS")
}

// registerCluster is for the commands that can do without one.
func (g *globalFlags) registerCluster(f *pflag.FlagSet, purpose string) {
	g.registerKubeconfig(f, purpose)
	f.BoolVar(&g.noCluster, "no-cluster", false, "use no cluster, whatever --kubeconfig or the config file says")
}

func (g *globalFlags) registerKubeconfig(f *pflag.FlagSet, purpose string) {
	f.StringVar(&g.kubeconfig, "kubeconfig", "", "kubeconfig `file` of the cluster "+purpose)
	f.StringVar(&g.context, "context", "", "`name` of the kubeconfig's context")
}

// registerEndpoints is for the commands that may call IAM, and read no requests.
func (g *globalFlags) registerEndpoints(f *pflag.FlagSet) {
	f.StringVar(&g.InstallConfig, "install-config", "", "take IBM Cloud's endpoints from this `file`; flags and variables win")
}

// registerOverrides adds the consents without which some deliveries are refused.
func (g *globalFlags) registerOverrides(f *pflag.FlagSet) {
	f.BoolVar(&g.Force, "force", false, "overwrite objects in the cluster that are someone else's, or newer than the state")
	g.registerAddCluster(f)
}

func (g *globalFlags) registerAddCluster(f *pflag.FlagSet) {
	f.BoolVar(&g.AddCluster, "add-cluster", false, "deliver to a cluster that holds nothing of the install, although that is, or may be, in another")
}

func (g *globalFlags) registerRestart(f *pflag.FlagSet) {
	f.VarPF(optionalBool{&g.restart}, "restart", "", "replace the pods that have a Secret's old value, and wait for that").NoOptDefVal = "true"
	f.Var(durationValue{value: &g.RestartTimeout}, "restart-timeout", "how long a restart waits for each pod (default 5m)")
}

// restartsByDefault corrects the help of a command that revokes keys at once.
func restartsByDefault(f *pflag.FlagSet) {
	f.Lookup("restart").Usage += "; on unless =false"
}

// registerDryRun is for every command that writes.
func (g *globalFlags) registerDryRun(f *pflag.FlagSet) {
	f.Var(timeoutValue{durationValue{value: &g.LockTimeout}}, "lock-timeout", "how long to wait for another run's lease on a bucket (default 2m)")
	f.BoolVar(&g.DryRun, "dry-run", false, "say what would be done, and change nothing")
}

func (g *globalFlags) registerProof(f *pflag.FlagSet) {
	f.BoolVar(&g.AssumeDelivered, "assume-delivered", false, "vouch that every cluster and pod has the last step's Secrets, instead of having it checked")
	g.registerForget(f)
}

func (g *globalFlags) registerForget(f *pflag.FlagSet) {
	f.StringArrayVar(&g.ForgetClusters, "forget-cluster", nil, "the cluster with this `ID` is gone; repeatable")
}

func (g *globalFlags) registerKeyMaxAge(f *pflag.FlagSet) {
	f.Var(durationValue{&g.KeyMaxAge, true}, "key-max-age", "age at which an API key is due (90d at first); remembered")
}

func (g *globalFlags) registerPassphrase(f *pflag.FlagSet) {
	f.StringArrayVar(&g.passphraseFiles, "ca-passphrase-file", nil,
		"`file` whose first line opens an encrypted CA key; repeatable; also CREDMINT_CA_PASSPHRASE")
}

// asLastStep is the cluster's purpose for the commands that only add.
const asLastStep = "to deliver to"

// registerWriting is for the commands that make credentials and write them out.
func (g *globalFlags) registerWriting(f *pflag.FlagSet, clusterPurpose string) {
	g.registerPlanning(f, clusterPurpose)
	g.registerActing(f)
}

// registerPlanning adds those of the flags that decide what such a command does.
func (g *globalFlags) registerPlanning(f *pflag.FlagSet, clusterPurpose string) {
	g.registerCluster(f, clusterPurpose)
	g.registerOverrides(f)
	g.registerIssuing(f)
	f.BoolVar(&g.stdout, "stdout", false, "print the manifests as one stream, and write no manifests/; refuses a terminal")
}

// registerActing adds those that matter only as it is done.
func (g *globalFlags) registerActing(f *pflag.FlagSet) {
	g.registerDryRun(f)
	g.registerRestart(f)
	f.StringVar(&g.ACME.DNSResolver, "acme-dns-resolver", "", "ask only the name server at `HOST:PORT` whether a TXT record has appeared")
}

func (g *globalFlags) registerIssuing(f *pflag.FlagSet) {
	g.registerAccount(f)
	g.registerPassphrase(f)
	g.registerSealing(f)
	f.StringVar(&g.Vault.Address, "vault-addr", "", "have the Vault at this `URL` sign for vault Issuers, with VAULT_TOKEN, VAULT_CACERT and VAULT_NAMESPACE")
	f.StringVar(&g.ACME.Server, "acme-server", "", "serve the acme Issuers that name the directory at this `URL`, and agree to its terms")
	f.StringVar(&g.ACME.DNSCommand, "acme-dns-command", "", "answer DNS-01 by `PROGRAM` present|cleanup FQDN. VALUE, whatever solver the Issuer has")
}

// registerSealing is for the commands that write Secrets' files.
func (g *globalFlags) registerSealing(f *pflag.FlagSet) {
	f.StringVar(&g.SealCert, "seal-cert", "", "write sealed/, SealedSecrets for the controller's certificate in this `file`, in place of manifests/")
	f.VarPF(optionalBool{&g.SOPS}, "sops", "", "write sealed/ through the sops program, in place of manifests/; =false ends either kind of sealing").NoOptDefVal = "true"
}

// optionalBool is a remembered switch: not giving it differs from --flag=false.
type optionalBool struct{ value **bool }

func (o optionalBool) String() string { return strconv.FormatBool(*o.value != nil && **o.value) }
func (optionalBool) Type() string     { return "bool" }
func (optionalBool) IsBoolFlag() bool { return true }
func (o optionalBool) Set(text string) error {
	value, err := strconv.ParseBool(text)
	*o.value = &value
	if err != nil {
		return fmt.Errorf("%q is not true or false", text)
	}
	return nil
}

func optionalBoolVar(f *pflag.FlagSet, value **bool, name, help string) {
	f.VarPF(optionalBool{value}, name, "", help+"; remembered, and undone by =false").NoOptDefVal = "true"
}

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

const (
	day             = 24 * time.Hour
	longestDuration = 36500 * day
)

var dayPrefix = regexp.MustCompile(`^(\d{1,6}(?:\.\d+)?)d(.*)$`)

var errDuration = errors.New("write a duration like 30d, 12h or 1d12h, of at most 100 years")

// parseDuration reads Go's durations, with days allowed in front.
func parseDuration(text string) (time.Duration, error) {
	var days float64
	if match := dayPrefix.FindStringSubmatch(text); match != nil {
		days, _ = strconv.ParseFloat(match[1], 64) // The pattern admits only numbers.
		text = cmp.Or(match[2], "0")
	}
	rest, err := time.ParseDuration(text)
	if err != nil || rest < 0 || days*float64(day)+float64(rest) > float64(longestDuration) {
		return 0, errDuration
	}
	return time.Duration(days*float64(day)) + rest, nil
}

type durationValue struct {
	value    *time.Duration
	positive bool
}

func (durationValue) Type() string { return "duration" }

func (d durationValue) String() string {
	if *d.value == 0 {
		return ""
	}
	return d.value.String()
}

func (d durationValue) Set(text string) (err error) {
	*d.value, err = parseDuration(text)
	if err == nil && d.positive && *d.value == 0 {
		return errors.New("it must be longer than zero; rotate --all renews regardless of age")
	}
	return err
}

// timeoutValue takes 0 for no wait, where the library would take it for its default.
type timeoutValue struct{ durationValue }

func (t timeoutValue) Set(text string) error {
	err := t.durationValue.Set(text)
	*t.value = max(*t.value, time.Nanosecond)
	return err
}

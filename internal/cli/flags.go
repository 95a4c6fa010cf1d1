package cli

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/pflag"

	"github.com/credmint/credmint/pkg/cluster"
	"github.com/credmint/credmint/pkg/ibmcloud"
	"github.com/credmint/credmint/pkg/manifests"
	"github.com/credmint/credmint/pkg/mint"
	"github.com/credmint/credmint/pkg/state"
)

// globalFlags holds the flags that fill mint.Options. Each command registers the groups that it takes.
type globalFlags struct {
	mint.Options
	json, verbose, stdout      bool
	domain, iamURL, managerURL string
	recipients, identities     []string
	passphraseFiles            []string
	kubeconfig, context        string
	// alwaysConnect falls back on kubectl's default cluster. Only apply does.
	alwaysConnect bool
}

func (g *globalFlags) namesCluster() bool {
	return g.kubeconfig != "" || g.context != "" || g.alwaysConnect
}

func (g *globalFlags) register(f *pflag.FlagSet) {
	f.StringVar(&g.OutputDir, "output-dir", ".", "`folder` for manifests/ or sealed/, after-install/, patches/, ca/ and csr/")
	f.StringVar(&g.StateDir, "state-dir", "", "`folder` for the state (default credmint-state in the output folder)")
	f.StringVar(&g.Name, "name", "", "the install's `name`, prefix of its cloud resources; remembered")
	f.BoolVar(&g.Sandbox, "sandbox", false, "use the embedded IAM simulator, not IBM Cloud; remembered")
	f.BoolVar(&g.json, "json", false, "print the result as JSON")
	f.BoolVar(&g.verbose, "verbose", false, "log each IAM call, with IBM's transaction ID, and list every skipped request")
	f.IntVar(&g.IAM.Concurrency, "concurrency", 16, "IAM calls in flight")
	f.StringVar(&g.domain, "api-endpoint", "", "IBM Cloud's base `domain` (default cloud.ibm.com)")
	f.StringVar(&g.iamURL, "iam-url", "", "IAM's `URL`; also IBMCLOUD_IAM_API_ENDPOINT")
	f.StringVar(&g.managerURL, "resource-manager-url", "", "the resource manager's `URL`; also IBMCLOUD_RESOURCE_MANAGEMENT_API_ENDPOINT")
	f.StringArrayVar(&g.recipients, "age-recipient", nil,
		"encrypt the state for this age public `key`; repeatable; also CREDMINT_AGE_RECIPIENTS")
	f.StringArrayVar(&g.identities, "age-identity", nil, "open the state with this age identity `file`; repeatable; also CREDMINT_AGE_IDENTITY")
}

func (g *globalFlags) registerCluster(f *pflag.FlagSet, purpose string) {
	f.StringVar(&g.kubeconfig, "kubeconfig", "", "kubeconfig `file` of the cluster "+purpose)
	f.StringVar(&g.context, "context", "", "`name` of the kubeconfig's context")
}

// registerEndpoints is for the commands that may call IAM, and read no requests.
func (g *globalFlags) registerEndpoints(f *pflag.FlagSet) {
	f.StringVar(&g.InstallConfig, "install-config", "", "take IBM Cloud's endpoints from this `file`; flags and variables win")
}

func (g *globalFlags) registerDelivery(f *pflag.FlagSet) {
	f.BoolVar(&g.Force, "force", false, "overwrite objects in the cluster that are someone else's, or newer than the state")
	g.registerRestart(f)
}

func (g *globalFlags) registerRestart(f *pflag.FlagSet) {
	f.BoolVar(&g.Restart, "restart", false, "restart the pods that have a Secret's old value: roll their workload, or evict them if an operator owns it")
	f.Var(durationValue{value: &g.RestartTimeout}, "restart-timeout", "how long --restart waits for each pod that it evicts (default 5m)")
}

func (g *globalFlags) registerDryRun(f *pflag.FlagSet) {
	f.BoolVar(&g.DryRun, "dry-run", false, "say what would be done, and change nothing")
}

func (g *globalFlags) registerProof(f *pflag.FlagSet) {
	f.BoolVar(&g.AssumeDelivered, "assume-delivered", false, "vouch that every cluster and pod has the last step's Secrets, instead of having it checked")
	f.StringArrayVar(&g.ForgetClusters, "forget-cluster", nil, "the cluster with this `ID` is gone, and needs no proof; repeatable")
}

func (g *globalFlags) registerKeyMaxAge(f *pflag.FlagSet) {
	f.Var(durationValue{&g.KeyMaxAge, true}, "key-max-age", "age at which an API key is due (90d at first); mint and rotate remember it")
}

// registerSigning is for the commands that may issue a certificate.
func (g *globalFlags) registerSigning(f *pflag.FlagSet) {
	g.registerPassphrase(f)
	f.StringVar(&g.Vault.Address, "vault-addr", "", "have the Vault at this `URL` sign for vault Issuers, with VAULT_TOKEN, VAULT_CACERT and VAULT_NAMESPACE")
}

func (g *globalFlags) registerPassphrase(f *pflag.FlagSet) {
	f.StringArrayVar(&g.passphraseFiles, "ca-passphrase-file", nil,
		"`file` whose first line opens an encrypted CA key; repeatable; also CREDMINT_CA_PASSPHRASE")
}

// registerWriting adds what mint and rotate share.
func (g *globalFlags) registerWriting(f *pflag.FlagSet) {
	g.registerCluster(f, "to apply the Secrets to, as the last step")
	g.registerDelivery(f)
	g.registerDryRun(f)
	g.registerKeyMaxAge(f)
	g.registerSigning(f)
	g.registerStream(f)
}

// registerSealing is for the commands that write Secrets' files.
func (g *globalFlags) registerSealing(f *pflag.FlagSet) {
	f.StringVar(&g.SealCert, "seal-cert", "", "write sealed/, SealedSecrets for the controller's certificate in this `file`, in place of manifests/")
	f.VarPF(optionalBool{&g.SOPS}, "sops", "", "write sealed/ through the sops program, in place of manifests/; =false ends either kind of sealing").NoOptDefVal = "true"
}

func (g *globalFlags) registerStream(f *pflag.FlagSet) {
	g.registerSealing(f)
	f.BoolVar(&g.stdout, "stdout", false, "print the manifests as one stream, and write no manifests/; refuses a terminal")
}

var adminKeyVariables = []string{"IC_API_KEY", "IBMCLOUD_API_KEY", "BM_API_KEY", "BLUEMIX_API_KEY"}

func (v *invocation) env(name string) string { return strings.TrimSpace(v.Getenv(name)) }

// options gathers flags and environment, and reports every fault in them at once.
func (v *invocation) options() (mint.Options, error) {
	o := v.global.Options
	o.Now, o.Progress, o.BeforeDiskStep = v.Now, v.progress.reporter(v), v.BeforeDiskStep
	o.Log = func(line string) { v.progress.say(v.Stderr, printable(line)) }
	o.Vault.Token, o.Vault.CACert, o.Vault.Namespace, o.Vault.Backoff = v.env("VAULT_TOKEN"), v.env("VAULT_CACERT"), v.env("VAULT_NAMESPACE"), v.Backoff
	err := errors.Join(v.iamOptions(&o), v.keyOptions(&o), v.passphraseOptions(&o), v.streamOptions(&o))
	if v.global.namesCluster() {
		err = errors.Join(err, v.connect(&o))
	}
	return o, err
}

func (v *invocation) connect(o *mint.Options) (err error) {
	if o.Cluster, err = cluster.Connect(v.global.kubeconfig, v.global.context); err != nil {
		return usage("reading the kubeconfig: "+err.Error(), "check --kubeconfig and --context")
	}
	return nil
}

func (v *invocation) iamOptions(o *mint.Options) error {
	g := v.global
	for _, name := range adminKeyVariables {
		o.IAM.APIKey = cmp.Or(o.IAM.APIKey, v.env(name))
	}
	o.IAM.Token = v.env("IC_IAM_TOKEN")
	o.IAM.TrustedProfile = ibmcloud.TrustedProfile{Profile: v.env("IBMCLOUD_CR_PROFILE"), CRToken: v.env("IBMCLOUD_CR_TOKEN")}
	o.IAM.Backoff, o.IAM.Timeout = v.Backoff, v.Timeout
	if g.verbose {
		o.IAM.Log = func(line string) { v.progress.say(v.Stderr, "iam: "+printable(line)) }
	}
	switch {
	case o.IAM.Concurrency == 0: // The library takes that for its default, and checks the rest of the range.
		return usage("--concurrency must be from 1 to 256", "")
	case g.Sandbox && cmp.Or(g.domain, g.iamURL, g.managerURL) != "":
		return usage("--sandbox has its own IAM, so it takes no endpoint", "drop one of the two")
	case g.domain == "":
		g.iamURL = cmp.Or(g.iamURL, v.env("IBMCLOUD_IAM_API_ENDPOINT"))
		g.managerURL = cmp.Or(g.managerURL, v.env("IBMCLOUD_RESOURCE_MANAGEMENT_API_ENDPOINT"))
	}
	resolved, err := ibmcloud.ResolveEndpoints(g.domain, g.iamURL, g.managerURL)
	if err != nil {
		return usage(err.Error(), "check --iam-url, --resource-manager-url, --api-endpoint and their variables")
	}
	// What the run does not name is left to the install-config.
	o.IAM.Endpoints, o.PublicEndpoints = ibmcloud.Endpoints{IAM: g.iamURL, ResourceManager: g.managerURL}, true
	if g.domain != "" {
		o.IAM.Endpoints = resolved
	}
	return nil
}

const ageSecretPrefix = "AGE-SECRET-KEY-"

func (v *invocation) keyOptions(o *mint.Options) (err error) {
	given, paths := v.global.recipients, v.global.identities
	if len(given) == 0 {
		given = []string{v.env("CREDMINT_AGE_RECIPIENTS")}
	}
	recipients := strings.Fields(strings.ReplaceAll(strings.Join(given, " "), ",", " "))
	if len(recipients) == 0 && len(v.global.recipients) > 0 {
		return usage("--age-recipient is empty, and the state would be written in clear", "give an age public key")
	}
	var identities [][]byte
	if value := v.env("CREDMINT_AGE_IDENTITY"); len(paths) == 0 && strings.Contains(value, ageSecretPrefix) {
		identities = append(identities, []byte(value))
	} else if len(paths) == 0 && value != "" {
		paths = []string{value}
	}
	for _, path := range paths {
		if strings.Contains(strings.ToUpper(path), ageSecretPrefix) {
			return usage("--age-identity takes a file, not the key itself", "put the key in a file, or in CREDMINT_AGE_IDENTITY")
		}
		text, err := manifests.ReadText(path)
		if err != nil {
			return usage("reading the age identity: "+err.Error(), "")
		}
		identities = append(identities, text)
	}
	if o.Keys, err = state.ParseKeys(recipients, identities); err != nil {
		return usage(err.Error(), "")
	}
	return nil
}

func (v *invocation) passphraseOptions(o *mint.Options) error {
	texts := []string{v.Getenv("CREDMINT_CA_PASSPHRASE")}
	for _, path := range v.global.passphraseFiles {
		text, err := manifests.ReadText(path)
		if err != nil {
			return usage("--ca-passphrase-file: "+err.Error(), "")
		}
		texts = append(texts, string(text))
	}
	for _, text := range texts {
		// As with openssl, the first line is the passphrase. Only the key can tell whether the spaces around it count.
		if line, _, _ := strings.Cut(text, "\n"); strings.TrimSpace(line) != "" {
			o.Passphrases = append(o.Passphrases, slices.Compact([]string{strings.TrimSuffix(line, "\r"), strings.TrimSpace(line)})...)
		}
	}
	return nil
}

func (v *invocation) streamOptions(o *mint.Options) error {
	switch {
	case !v.global.stdout:
		return nil
	case v.global.json:
		return usage("--stdout and --json both want standard output", "drop one of the two")
	case isTerminal(v.Stdout):
		return usage("--stdout would show secrets on this terminal", "pipe it to kubectl apply -f -")
	}
	o.Stream, v.streaming = v.Stdout, true
	return nil
}

// optionalBool is a remembered switch: not giving it differs from --flag=false.
type optionalBool struct{ value **bool }

func (o optionalBool) String() string { return strconv.FormatBool(*o.value != nil && **o.value) }
func (optionalBool) Type() string     { return "bool" }
func (optionalBool) IsBoolFlag() bool { return true }
func (o optionalBool) Set(text string) error {
	value, err := strconv.ParseBool(text)
	if *o.value = &value; err != nil {
		return fmt.Errorf("%q is not true or false", text)
	}
	return nil
}

func optionalBoolVar(f *pflag.FlagSet, value **bool, name, help string) {
	f.VarPF(optionalBool{value}, name, "", help+"; remembered, and undone by =false").NoOptDefVal = "true"
}

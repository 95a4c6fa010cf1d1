package cli

import (
	"cmp"
	"errors"
	"slices"
	"strings"

	"github.com/credmint/credmint/internal/problem"
	"github.com/credmint/credmint/internal/problem/words"
	"github.com/credmint/credmint/pkg/cluster"
	"github.com/credmint/credmint/pkg/ibmcloud"
	"github.com/credmint/credmint/pkg/manifests"
	"github.com/credmint/credmint/pkg/mint"
	"github.com/credmint/credmint/pkg/state"
)

// The variables that stand for flags.
const (
	configVariable     = "CREDMINT_CONFIG"
	iamVariable        = "IBMCLOUD_IAM_API_ENDPOINT"
	managerVariable    = "IBMCLOUD_RESOURCE_MANAGEMENT_API_ENDPOINT"
	recipientsVariable = "CREDMINT_AGE_RECIPIENTS"
	identityVariable   = "CREDMINT_AGE_IDENTITY"
)

var adminKeyVariables = []string{"IC_API_KEY", "IBMCLOUD_API_KEY", "BM_API_KEY", "BLUEMIX_API_KEY"}

func (a App) env(name string) string { return strings.TrimSpace(a.Getenv(name)) }

// options gathers flags and environment, and reports every fault in them at once.
func (v *invocation) options() (mint.Options, error) {
	o := v.global.Options
	o.Now, o.BeforeDiskStep = v.Now, v.BeforeDiskStep
	o.Progress = v.console.progress.reporter(v.console)
	o.Log = func(line string) { v.console.progress.say(v.Stderr, words.Printable(line)) }
	o.Warn = func(warning manifests.Problem) { v.console.printWarnings(manifests.Problems{warning}) }
	if restart := v.global.restart; restart != nil {
		// revoke --no-cluster is the way out of a cluster that is down, so the flag must not stand in its way.
		o.Restart, o.KeepPods = *restart && !v.global.noCluster, !*restart
	}
	o.KeepSandboxKeysOut = v.config.applied["sandbox"]
	o.Vault.Token = v.env("VAULT_TOKEN")
	o.Vault.CACert = v.env("VAULT_CACERT")
	o.Vault.Namespace = v.env("VAULT_NAMESPACE")
	o.Vault.Backoff = v.Backoff
	o.ACME.Backoff, o.ACME.Timeout = v.Backoff, v.Timeout
	o.S3.AccessKeyID, o.S3.SecretAccessKey = v.env("AWS_ACCESS_KEY_ID"), v.env("AWS_SECRET_ACCESS_KEY")
	o.S3.SessionToken, o.S3.Region = v.env("AWS_SESSION_TOKEN"), v.env("AWS_REGION")
	o.S3.Backoff, o.S3.Timeout = v.Backoff, v.Timeout
	err := errors.Join(v.iamOptions(&o), v.keyOptions(&o), v.passphraseOptions(&o), v.streamOptions(&o), v.clusterOptions(&o))
	return o, err
}

func (v *invocation) clusterOptions(o *mint.Options) (err error) {
	if !v.global.namesCluster() {
		return nil
	}
	if o.Cluster, err = cluster.Connect(v.global.kubeconfig, v.global.context); err != nil {
		return problem.Usage("reading the kubeconfig: "+err.Error(), "check --kubeconfig and --context")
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
		o.IAM.Log = func(line string) { v.console.progress.say(v.Stderr, "iam: "+words.Printable(line)) }
	}
	switch {
	case o.IAM.Concurrency == 0: // The library takes that for its default, and checks the rest of the range.
		return problem.Usage("--concurrency must be from 1 to 256", "")
	case g.Sandbox && cmp.Or(g.domain, g.iamURL, g.managerURL) != "":
		return problem.Usage("--sandbox has its own IAM, so it takes no endpoint", "drop one of the two")
	case g.domain == "":
		g.iamURL = cmp.Or(g.iamURL, v.env(iamVariable))
		g.managerURL = cmp.Or(g.managerURL, v.env(managerVariable))
	}
	resolved, err := ibmcloud.ResolveEndpoints(g.domain, g.iamURL, g.managerURL)
	if err != nil {
		return problem.Usage(err.Error(), "check --iam-url, --resource-manager-url, --api-endpoint and their variables")
	}
	// What the run does not name is left to the install-config.
	o.IAM.Endpoints = ibmcloud.Endpoints{IAM: g.iamURL, ResourceManager: g.managerURL}
	o.PublicEndpoints = true
	if g.domain != "" {
		o.IAM.Endpoints = resolved
	}
	return nil
}

const ageSecretPrefix = "AGE-SECRET-KEY-"

func (v *invocation) keyOptions(o *mint.Options) (err error) {
	given := v.global.recipients
	if len(given) == 0 {
		given = []string{v.env(recipientsVariable)}
	}
	recipients := strings.Fields(strings.ReplaceAll(strings.Join(given, " "), ",", " "))
	if len(recipients) == 0 && len(v.global.recipients) > 0 {
		return problem.Usage("--age-recipient is empty, and the state would be written in clear", "give an age public key")
	}
	var identities [][]byte
	paths := v.global.identities
	if value := v.env(identityVariable); len(paths) == 0 && strings.Contains(value, ageSecretPrefix) {
		identities = append(identities, []byte(value))
	} else if len(paths) == 0 && value != "" {
		paths = []string{value}
	}
	for _, path := range paths {
		if strings.Contains(strings.ToUpper(path), ageSecretPrefix) {
			return problem.Usage("--age-identity takes a file, not the key itself", "put the key in a file, or in CREDMINT_AGE_IDENTITY")
		}
		text, err := manifests.ReadText(path)
		if err != nil {
			return problem.Usage("reading the age identity: "+err.Error(), "")
		}
		identities = append(identities, text)
	}
	if o.Keys, err = state.ParseKeys(recipients, identities); err != nil {
		return problem.Usage(err.Error(), "")
	}
	return nil
}

func (v *invocation) passphraseOptions(o *mint.Options) error {
	texts := []string{v.Getenv("CREDMINT_CA_PASSPHRASE")}
	for _, path := range v.global.passphraseFiles {
		text, err := manifests.ReadText(path)
		if err != nil {
			return problem.Usage("--ca-passphrase-file: "+err.Error(), "")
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
		return problem.Usage("--stdout and --json both want standard output", "drop one of the two")
	case isTerminal(v.Stdout):
		return problem.Usage("--stdout would show secrets on this terminal", "pipe it to kubectl apply -f -")
	}
	o.Stream = v.Stdout
	v.console.streaming = true
	return nil
}

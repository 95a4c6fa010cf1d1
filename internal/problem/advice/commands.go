package advice

import "slices"

// These are values of Command.Program.
const (
	Credmint    = "credmint"
	IBMCloudCLI = "ibmcloud"
)

func credmint(name string, args []string) Command {
	return Command{Program: Credmint, Args: slices.Concat([]string{name}, args)}
}

// Mint is credmint mint, which needs the input.
func Mint(args ...string) Command {
	command := credmint("mint", args)
	command.NeedsInput = true
	return command
}

// Rotate is credmint rotate.
func Rotate(args ...string) Command { return credmint("rotate", args) }

// Renew is the command that renews these credentials, named by their Secrets.
func Renew(secrets ...string) Command {
	c := Rotate()
	for _, secret := range secrets {
		c = c.With("--only", secret)
	}
	return c
}

// Sync is credmint sync, which falls back on kubectl's current cluster.
func Sync() Command { return credmint("sync", nil) }

// Accept is credmint accept, with a placeholder for the signer's reply.
func Accept() Command { return credmint("accept", []string{"REPLY_FILE"}) }

// Apply is credmint apply, which falls back on kubectl's current cluster.
func Apply(args ...string) Command { return credmint("apply", args) }

// Retire is credmint retire, which needs a cluster for its proof.
func Retire(args ...string) Command { return credmint("retire", args).InCluster() }

// Revoke is credmint revoke for one credential, which delivers its new value.
func Revoke(secret string) Command { return credmint("revoke", []string{secret}).InCluster() }

// PreviewPrune lists what is no longer requested, and needs no cluster.
func PreviewPrune() Command { return credmint("retire", []string{"--prune", "--dry-run"}) }

// Status is credmint status.
func Status() Command { return credmint("status", nil) }

// Verify is credmint verify.
func Verify() Command { return credmint("verify", nil) }

// History is credmint history.
func History() Command { return credmint("history", nil) }

// Rekey is credmint rekey.
func Rekey() Command { return credmint("rekey", nil) }

// Destroy is credmint destroy.
func Destroy(args ...string) Command { return credmint("destroy", args) }

// DestroyByName finds an install's service IDs without its state.
func DestroyByName(name string) Command {
	command := credmint("destroy", []string{"--name", name, "--output-dir", "EMPTY_FOLDER"})
	command.Stateless = true
	return command
}

// Kubectl is a kubectl command.
func Kubectl(args ...string) Command { return Command{Program: "kubectl", Args: args} }

// IBMCloud is a command of IBM's own CLI.
func IBMCloud(args ...string) Command { return Command{Program: IBMCloudCLI, Args: args} }

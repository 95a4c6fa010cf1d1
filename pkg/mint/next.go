package mint

import (
	"path/filepath"
	"slices"

	"github.com/credmint/credmint/internal/assess"
	"github.com/credmint/credmint/internal/input"
	"github.com/credmint/credmint/internal/input/requests"
	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/internal/install/change"
	"github.com/credmint/credmint/internal/known"
	"github.com/credmint/credmint/internal/output"
	"github.com/credmint/credmint/internal/pki"
	"github.com/credmint/credmint/internal/problem/advice"
	"github.com/credmint/credmint/internal/reconcile"
	"github.com/credmint/credmint/pkg/manifests"
)

// nextSteps says what to do with a run's files. The steps that the install needs come from its conditions. It reads nothing but its fields.
type nextSteps struct {
	*result
	Options
	// first means that there was no state before this run, and resumed that the last run was cut short.
	first, resumed bool
	// beginsSealing means that the run has changed how the Secrets are written.
	beginsSealing bool
	beginsGitOps  bool
	// inInstaller means that the output folder is one that openshift-install has made manifests in.
	inInstaller bool
}

func nextStepsOf(s *session, r *result) nextSteps {
	return nextSteps{
		result:        r,
		Options:       s.Options,
		first:         !s.store.Existed(),
		resumed:       s.stored.Unfinished != "",
		beginsSealing: s.saved.Install.Sealing != r.latest.Install.Sealing,
		beginsGitOps:  !s.stored.Settings.GitOps,
		inInstaller:   input.IsInstallerFolder(s.OutputDir),
	}
}

func (r *result) anyChange(matches func(change.Change) bool) bool {
	return slices.ContainsFunc(r.changes, matches) || slices.ContainsFunc(r.described, matches)
}

func (r *result) changedSecrets() bool {
	return r.applied && r.anyChange(func(c change.Change) bool { return c.NewContent })
}

func (r *result) changedPatches() bool {
	return r.applied && r.anyChange(func(c change.Change) bool {
		return c.Subject == change.File && c.Action == change.Update && output.IsPatch(c.Ref.Name)
	})
}

func (r nextSteps) hasSandboxKeys() bool {
	return r.latest.Install.Sandbox && r.latest.Records.Any((*install.Record).HasKey)
}

// isForOpenShift reports whether the input has what only OpenShift asks for: a CredentialsRequest, or a certificate for its own endpoints.
func (r nextSteps) isForOpenShift() bool {
	return r.latest.Records.Any(func(record *install.Record) bool { return record.Kind.IsCloudKey() || record.Placement.Serves != "" })
}

// hasAdopted reports whether the run has taken service IDs over, which shows that their cluster exists.
func (r nextSteps) hasAdopted() bool {
	return r.latest.Records.Any(func(record *install.Record) bool { return record.IBM != nil && record.IBM.Adopted })
}

// adviseToApply does not make it easy to put the simulator's keys in a real cluster.
func (r nextSteps) adviseToApply(text string, flags ...string) {
	if r.hasSandboxKeys() {
		r.advise(text+", if the cluster is only a test:", advice.Apply(flags...).With("--sandbox"))
	} else {
		r.advise(text+":", advice.Apply(flags...))
	}
}

func (r nextSteps) adviseAfterUpdate() {
	if !r.applied {
		if r.changes.HasWork(change.Credential, change.Object, change.State) {
			r.advise("Nothing was changed. To carry this out, use mint in place of plan, or drop --dry-run.")
		}
		return
	}
	r.adviseOfClusterTrust()
	for _, c := range r.changes {
		if c.Kind == string(install.KindGenerated) && c.Action == change.Renew {
			r.advise("Give the new value of " + c.Name() + " to whatever has stored the old one, such as a database.")
		}
	}
	if r.latest.Install.Settings.GitOps {
		r.adviseOfComponent()
	} else {
		r.adviseOfDelivery()
	}
	if r.first && r.inBucket() {
		r.advise("Keep the age identity safe, and turn on the bucket's versioning: " + r.StateDir + " is the only copy of the keys.")
	} else if r.first {
		r.advise("Keep the folder " + r.StateDir + " safe: it is the only copy of the keys, and rotate needs it.")
	}
}

func (r nextSteps) adviseOfComponent() {
	if r.beginsGitOps {
		r.advise("List " + r.OutputDir + " under components in the kustomization that the cluster syncs.")
	}
	if r.beginsGitOps && r.Cluster == nil && len(r.latest.History.Clusters()) == 0 {
		r.advise("If the cluster has any of these Secrets already, do not commit yet. Take them over first:", advice.Mint("--adopt").InCluster())
	}
	if r.changes.HasWork(change.File) {
		r.advise(assess.CommitHint)
	}
}

func (r nextSteps) adviseOfDelivery() {
	folder := filepath.Join(r.OutputDir, output.MainFolder(r.latest.Install))
	switch {
	case r.latest.Install.Sealing != "":
		r.adviseOfSealed(folder)
	case r.Cluster != nil || r.Stream != nil:
	case r.hasSandboxKeys() && r.inInstaller:
		r.advise("The keys in "+folder+" work only in the sandbox, so do not create the cluster yet. Before the real mint, remove them:", advice.Destroy("--sandbox"))
	case r.first && r.hasSandboxKeys():
		r.advise("The keys in " + folder + " work only in the sandbox. For real ones, export IC_API_KEY and mint into a new folder.")
	case r.changes.HasWork(change.File) && r.inInstaller:
		r.advise("Run openshift-install create cluster in " + r.OutputDir + ".")
	case r.changedSecrets() && r.first && r.isForOpenShift() && !r.hasAdopted():
		r.advise("Put the files of "+folder+" in the installer's manifests folder after openshift-install create manifests, or run", advice.Apply())
	case r.changedSecrets() && r.first:
		r.adviseToApply("Deliver the Secrets")
	case r.changedSecrets() || r.changedPatches() || r.changes.HasWork(change.Object):
		r.adviseToApply("Deliver the changes")
	}
	if r.Cluster == nil && r.anyChange(func(c change.Change) bool { return c.Action.IsWork() && known.IsEndpoint(c.Kind) }) {
		r.adviseToApply("Once the cluster is up, have it serve its own certificates")
	}
	if r.Cluster == nil && r.anyChange(func(c change.Change) bool { return c.Action == change.Create && known.CABundleGroup(c.Kind) != "" }) {
		r.adviseToApply("The API server needs the caBundles in patches/. Have --gitops wire them in or, once their objects are in the cluster, set them")
	}
}

func (r nextSteps) adviseOfSealed(folder string) {
	if r.Stream == nil && r.changes.HasWork(change.File) {
		r.advise("Commit the changed files: " + folder + string(filepath.Separator) + " holds no clear Secret.")
	}
	if r.beginsSealing && !r.first && r.Cluster == nil && r.latest.Install.Sealing == install.SealedSecrets {
		r.adviseToApply("A SealedSecret takes over a Secret that is in the cluster already only once that is annotated, so do that first")
	}
}

// adviseOfClusterTrust names each root of OpenShift's own certificates that the run has made, renewed or begun to roll.
func (r nextSteps) adviseOfClusterTrust() {
	for _, record := range known.Serving(r.latest.Records) {
		if record.HasCertificate() && pki.HasPickedChain(record.TLS.Current) {
			continue
		}
		root := pki.PlannedRoot(r.latest.Records, record)
		if slices.ContainsFunc(r.changes, func(c change.Change) bool {
			keepsRoots := slices.Contains([]Action{Switch, Repackage, Request}, c.Action)
			return c.Credential == root.CA.ID && c.Action.IsWork() && !keepsRoots
		}) {
			file := "the root of " + root.CA.ID.String()
			if root.File != "" {
				file = filepath.Join(r.OutputDir, output.CAFolder, root.File)
			}
			r.advise("Add " + file + " to the cluster's trusted CA bundle, the ConfigMap that the Proxy's spec.trustedCA names.")
		}
	}
}

// adviseOfDNS warns when the ingress operator gets its roles in the cluster's group, because the run cannot know where the DNS instance is.
func (r nextSteps) adviseOfDNS() {
	settings := r.latest.Install.Settings
	isGranted := r.anyChange(func(c change.Change) bool { return c.Credential == requests.IngressSecret && c.Action == change.Create })
	if isGranted && settings.DNSInstance.IsZero() && settings.ResourceGroup != "" && !r.latest.Install.Sandbox {
		r.advise("The ingress operator can use a DNS instance only in resource group " + settings.ResourceGroup +
			". If the cluster's is elsewhere, mint again with the installer's folder as --output-dir, or with --kubeconfig.")
	}
}

func (r nextSteps) adviseOfUnrequested() {
	isUnrequested := func(c change.Change) bool {
		isOrphan := c.Action == change.Orphan && c.Subject != change.InCluster
		return isOrphan || slices.ContainsFunc(c.Permissions, func(p change.Permission) bool { return p.Change == change.Unrequested })
	}
	if len(r.missingSources) == 0 && r.anyChange(isUnrequested) {
		r.advise("Once nothing uses what is no longer requested, remove it:", advice.Retire("--prune"))
	}
}

func (r nextSteps) adviseAfterRetire(pruned bool) {
	if !pruned && len(r.latest.History.MissingSources()) == 0 && hasUnrequested(r.latest, reconcile.NewPruning(r.latest)) {
		r.advise("Some things are no longer requested, and stay. To see them:", advice.PreviewPrune())
	}
	if r.latest.Install.Settings.GitOps {
		if r.applied && r.changes.HasWork(change.File) {
			r.advise(assess.CommitHint)
		}
		return
	}
	if r.changedPatches() && r.Cluster == nil {
		r.adviseToApply("Deliver the caBundles in patches/")
	}
	// A retire that was cut short may have repackaged the Secrets that this one hands out.
	hasCertificates := r.latest.Records.Any((*install.Record).IsTLS)
	resumed := r.applied && r.resumed && hasCertificates
	if r.Cluster == nil && (r.changedSecrets() || resumed) {
		r.adviseToApply("Deliver the Secrets that no longer trust the old key", "--restart")
	}
}

// adviseOfSpareKeys names the CAs and ACME accounts whose keys were adopted, and are still in the cluster.
func (r nextSteps) adviseOfSpareKeys(secrets []manifests.Ref) {
	for _, secret := range secrets {
		r.advise("The key of "+string(r.latest.Records[install.IDOf(secret)].Kind)+" "+secret.String()+" is still in the cluster. Once the state is safe, delete any Certificate or Issuer there that would make it again, and then:",
			advice.Kubectl("delete", "secret", secret.Name, "-n", secret.Namespace))
	}
}

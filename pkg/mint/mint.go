package mint

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/credmint/credmint/internal/iam"
	"github.com/credmint/credmint/internal/input"
	"github.com/credmint/credmint/internal/inventory"
	"github.com/credmint/credmint/internal/output"
	"github.com/credmint/credmint/internal/pki"
	"github.com/credmint/credmint/internal/placement"
	"github.com/credmint/credmint/internal/problem"
	"github.com/credmint/credmint/internal/reconcile"
	"github.com/credmint/credmint/internal/words"
	"github.com/credmint/credmint/pkg/manifests"
	"github.com/credmint/credmint/pkg/state"
)

// Mint makes what is missing or no longer matches its request, and writes the
// manifests. With DryRun it is the plan. It takes nothing away.
func Mint(ctx context.Context, o Options, in Input) (*Report, error) {
	c := command{
		line: commandLine{"mint"}.with("--adopt", in.Adopt), access: state.Write, stateOptional: true, problems: slices.Concat(o.checkDelivery(), in.check(o)),
		guards: ofWriters, likeCcoctl: in.CloudOnly,
	}
	if in.PassthroughKey != "" {
		c.guards = append(slices.Clone(c.guards), func(r *run) manifests.Problems { return r.refuseRehearsal("a key to pass through") })
	}
	return c.run(o, func(r *run) error {
		if err := errors.Join(minting{r}.checkStateFolder(), r.checkRecipients()); err != nil {
			return err
		}
		p, err := minting{r}.plan(ctx, in)
		if err != nil {
			return err
		}
		if err := r.finishUpdate(ctx, p); err != nil {
			return err
		}
		r.nextSteps().adviseOfDNS()
		r.nextSteps().adviseOfUnrequested()
		return nil
	})
}

// minting plans a mint.
type minting struct{ *run }

func (r minting) checkStateFolder() error {
	if name := r.store.Stranger(); name != "" {
		return problem.Usage(fmt.Sprintf("the folder %s holds %s and no state, and the state needs a folder of its own", r.StateDir, name),
			"give --state-dir a new or empty folder")
	}
	return nil
}

func (r minting) plan(ctx context.Context, in Input) (plan, error) {
	reading, inv, err := r.read(ctx, in, false)
	if err != nil {
		return plan{}, err
	}
	if len(reading.Problems)+len(reading.Requests)+len(reading.Rules.Bindings)+len(reading.Rules.AfterInstall) == 0 {
		return plan{}, problem.Usage(
			fmt.Sprintf("the input holds nothing to mint (%s read, %d skipped)", words.Count(reading.Count(), "object"), len(reading.Skipped)),
			"check the path, --platform and --feature-set; credmint reads CredentialsRequests, Certificates and some operators' resources")
	}
	options := reconcile.Options{Scope: reconcile.AllCredentials, PassthroughKey: in.PassthroughKey, Passphrases: r.Passphrases, Now: r.now}
	if in.CloudOnly {
		options.Scope = reconcile.CloudKeys
	}
	if in.Adopt {
		options.Outdated = r.saved.History.Outdated(r.saved.Records)
	} else if err := checkNotOutdated(r.saved); err != nil {
		return plan{}, err
	}
	requested, inv, requestProblems := reconcile.NewPlan(inv, reading.Set, options)
	placed, inv, placementProblems, err := r.place(ctx, inv, reading, requested.Origins, in.CloudOnly)
	if err != nil {
		return plan{}, err
	}
	intent := r.certificateIntent()
	intent.Origins, intent.Saved = requested.Origins, r.saved.Records
	certificates, inv, certificateProblems := pki.NewPlan(inv, intent)
	r.warnings.Add(slices.Concat(reading.Findings, requested.Warnings, placed.Warnings, certificates.Warnings)...)
	settingProblems := slices.Concat(
		r.checkKeySettings(reading, inv, requested.Keys, in), r.checkInstallerReads(reading, inv, in), r.checkNotIgnored(r.saved.Records, inv.Records))
	if err := slices.Concat(reading.Problems, requestProblems, placementProblems, certificateProblems, settingProblems).Err(); err != nil {
		return plan{}, err
	}
	contents, err := r.readOutput(ctx, output.ByContent, inv, in.Adopt)
	if err != nil {
		return plan{}, err
	}
	keys, inv, err := iam.NewPlan(ctx, r.iam, inv, iam.Intent{
		Secrets: requested.Keys, Create: true, Grant: true, Adopt: in.Adopt, Offline: r.DryRun, Now: r.now, Origins: requested.Origins,
		MissingGroupHint: reading.NewGroupHint(),
	})
	r.adminAccess = keys.AdminAccess
	if r.warnings.Add(keys.Warnings...); err != nil {
		return plan{}, err
	}
	r.warnings.Add(pki.WarnOfWithheldKeys(inv)...)
	r.warnings.Add(pki.HandoverHazards(inv.Records, requested.Origins)...)
	r.noteSources(reading, inv)
	u := &update{
		run: r.run, kind: state.UnfinishedRun, isMint: true, inventory: inv,
		savedOnly: slices.Concat(requested.Changes, placed.Changes), certificates: certificates, keys: keys,
	}
	return u.planChecked(ctx, contents)
}

// checkKeySettings refuses to grant more than was asked for, or less than the cluster needs. keys names the credentials that need an API key.
func (r minting) checkKeySettings(reading *input.Reading, planned *inventory.Inventory, keys []manifests.Ref, in Input) manifests.Problems {
	if len(planned.Records.Where(isRequestedKey)) == 0 {
		return nil
	}
	settings := planned.Install.Settings
	warnings, problems := reading.CheckForKeys(settings)
	const wide = "these grants are account-wide: they reach every resource group"
	switch {
	case !iam.GrantsAccountWide(planned, keys):
	case !settings.AccountWide:
		problems.Add(problem.New("no resource group is named, so "+wide, reading.GroupHint()+"; or, to grant on the whole account, pass --account-wide"))
	case in.CloudOnly:
		warnings.Add(problem.New(wide, reading.GroupHint()))
	}
	r.warnings.Add(warnings...)
	return problems
}

func isRequestedKey(record *state.Record) bool { return record.Kind.IsCloudKey() && !record.Orphaned }

// checkInstallerReads applies unless the Secrets have another way to the cluster.
func (r minting) checkInstallerReads(reading *input.Reading, planned *inventory.Inventory, in Input) manifests.Problems {
	isSealed := r.sealer != nil || planned.Install.Sealing != ""
	// An install that is in a cluster may go on in the folder where its install-config is kept.
	isInstalled := len(r.saved.History.Clusters()) > 0 && slices.Contains(r.saved.History.OutputFolders(), r.outputFromState())
	if r.Stream != nil || r.Cluster != nil || isSealed || isInstalled && !input.IsInstallerFolder(r.OutputDir) {
		return nil
	}
	firstKeys := !r.store.Existed() && !in.Adopt && len(planned.Records.Where(isRequestedKey)) > 0
	return reading.CheckInstallerReads(r.OutputDir, firstKeys)
}

// noteSources remembers where the requests came from, and warns of a source that is missing.
func (r minting) noteSources(reading *input.Reading, planned *inventory.Inventory) {
	missing, warnings := reading.MissingSources(planned, iam.UnrequestedRoles(planned))
	r.warnings.Add(warnings...)
	r.missingSources = append([]string{}, missing...)
	r.entry.Origins, r.entry.MissingSources = reading.NewOrigins(r.saved.History.Origins()), &r.missingSources
}

// place matches selectors against the cluster's namespaces if there is a cluster, and otherwise against the input's.
func (r minting) place(
	ctx context.Context, inv *inventory.Inventory, reading *input.Reading, origins problem.Origins, cloudOnly bool,
) (_ placement.Plan, _ *inventory.Inventory, _ manifests.Problems, err error) {
	if cloudOnly {
		placed, inv, problems := placement.ForKeys(inv, origins)
		return placed, inv, problems, nil
	}
	in := placement.Input{
		Rules: reading.Rules, Described: reading.Namespaces, Presumed: reading.PresumedNamespaces(),
		Provided: reading.ProvidedNamespaces(r.folder, inv.Install.Settings), Origins: origins,
	}
	if r.Cluster != nil && reading.Selects() {
		if in.Live, err = r.clusters().namespaces(ctx); err != nil {
			return placement.Plan{}, nil, nil, err
		}
	}
	placed, inv, problems := placement.ForInput(inv, in)
	return placed, inv, problems, nil
}

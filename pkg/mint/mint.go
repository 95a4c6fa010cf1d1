package mint

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"

	"github.com/credmint/credmint/internal/assess"
	"github.com/credmint/credmint/internal/iam"
	"github.com/credmint/credmint/internal/input"
	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/internal/output"
	"github.com/credmint/credmint/internal/pki"
	"github.com/credmint/credmint/internal/problem"
	"github.com/credmint/credmint/internal/problem/words"
	"github.com/credmint/credmint/internal/reconcile"
	"github.com/credmint/credmint/pkg/manifests"
)

// Mint makes what is missing or no longer matches its request, and writes the
// manifests. With DryRun it is the plan. It takes nothing away.
func Mint(ctx context.Context, o Options, in Input) (*Report, error) {
	return mintCommand(o, in).run(ctx, o, func(s *session, r *result) error {
		p, err := planMint(ctx, s, in)
		return r.carryOutUpdate(ctx, s, p, err)
	})
}

func planMint(ctx context.Context, s *session, in Input) (p plan, _ error) {
	wanted, err := p.readRequests(ctx, s, in)
	if err != nil {
		return p, err
	}
	u := update{kind: install.UnfinishedRun}
	intent, options := s.certificateIntent(), s.deliveryOptions()
	options.Adopts = in.adopts(s)
	if options.Adopts {
		if err := p.adopt(ctx, s, &wanted, &intent); err != nil {
			return p, err
		}
	}
	inv, err := p.planIssue(ctx, s, &u, wanted, intent, s.clusters.remembered())
	if err != nil {
		return p, err
	}
	u.keys, p.inventory, err = iam.NewPlan(ctx, s.iam, inv, wanted.keyIntent(s))
	p.adminAccess = u.keys.AdminAccess
	if s.ACME.DNSCommand == "" {
		p.adminAccess = append(p.adminAccess, iam.DNSAccess(pki.DNSInstances(inv.Records))...)
	}
	p.addKeys(u.keys)
	if err != nil {
		return p, err
	}
	p.noteSources(s, wanted.reading)
	err = p.addWholeUpdate(ctx, s, u, options)
	return p, err
}

// wanted is the state with the run's requests stored in it.
type wanted struct {
	inventory *install.Inventory
	// problems wait to be reported with those of the certificates.
	problems manifests.Problems
	// The rest is zero for a run without input.
	in      Input
	reading *input.Reading
	origins install.Origins
	keys    []install.ID
}

// readRequests stores the input's requests in the records, and places their Secrets.
func (p *plan) readRequests(ctx context.Context, s *session, in Input) (wanted, error) {
	reading, inv, said, err := s.read(ctx, in, false)
	p.remarks = said
	if err != nil {
		return wanted{}, err
	}
	if err := reading.CheckNotRendered(inv).Err(); err != nil {
		return wanted{}, err
	}
	if len(reading.Problems)+len(reading.Requests)+len(reading.Rules.Bindings)+len(reading.Rules.AfterInstall) == 0 {
		return wanted{}, problem.Usage(
			fmt.Sprintf("the input holds nothing to mint (%s read, %d skipped)", words.Count(reading.Count(), "object"), len(reading.Skipped)),
			"check the path, --platform and --feature-set; credmint reads CredentialsRequests, Certificates and some operators' resources")
	}
	options := reconcile.Options{Scope: reconcile.AllCredentials, PassthroughKey: in.PassthroughKey, Passphrases: s.Passphrases, Now: s.now}
	if in.CloudOnly {
		options.Scope = reconcile.CloudKeys
	}
	if in.Adopt {
		options.Outdated = s.saved.History.Outdated(s.saved.Records)
	}
	if in.adopts(s) {
		if options.Found, err = findValues(ctx, s, reading.Set); err != nil {
			return wanted{}, err
		}
	}
	requested, inv, ofRequests := reconcile.NewPlan(inv, reading.Set, options)
	placed, err := place(ctx, s, inv, reading, requested.Origins, in.CloudOnly)
	p.edits = slices.Concat(requested.Changes, placed.Changes)
	p.warnings = slices.Concat(p.warnings, reading.Findings, requested.Warnings, placed.Warnings)
	return wanted{
		inventory: placed.Inventory, problems: slices.Concat(reading.Problems, ofRequests, placed.Problems),
		in: in, reading: reading, origins: requested.Origins, keys: requested.Keys,
	}, err
}

// planIssue plans the certificates and reads the output folder, for an update. It reports every problem of the input.
func (p *plan) planIssue(ctx context.Context, s *session, u *update, w wanted, intent pki.Intent, observed assess.Observed) (_ *install.Inventory, err error) {
	intent.Origins = w.origins
	certificates, inv, ofCertificates := s.planCertificatesFor(observed, w.inventory, intent)
	p.addCertificates(certificates)
	problems := slices.Concat(w.problems, ofCertificates)
	if w.reading != nil {
		warnings, ofKeys := checkKeySettings(w.reading, inv, w.keys, w.in)
		p.warnings.Add(warnings...)
		problems = slices.Concat(problems, ofKeys, checkInstallerReads(s, w.reading, inv, w.in), checkNotIgnored(s, s.saved.Records, inv.Records))
	}
	if err := problems.Err(); err != nil {
		return nil, err
	}
	u.certificates = certificates
	u.contents, err = s.readOutput(ctx, inv, w.in.Adopt)
	return inv, err
}

func (w wanted) keyIntent(s *session) iam.Intent {
	intent := iam.Intent{Secrets: w.keys, Adopt: w.in.Adopt, Offline: s.DryRun, Now: s.now, Origins: w.origins}
	if w.reading != nil {
		intent.Create, intent.Grant, intent.MissingGroupHint = true, true, w.reading.NewGroupHint()
	}
	return intent
}

// noteSources makes the run's entry in the history that of a mint.
func (p *plan) noteSources(s *session, reading *input.Reading) {
	missing, ofSources := reading.MissingSources(p.inventory, iam.UnrequestedRoles(p.inventory))
	p.warnings = slices.Concat(p.warnings, pki.WarnOfWithheldKeys(p.inventory), ofSources)
	p.missingSources = append([]string{}, missing...)
	p.entry.MissingSources = new(p.missingSources)
	p.entry.Origins = reading.NewOrigins(s.saved.History.Origins())
}

// checkKeySettings refuses to grant more than was asked for, or less than the cluster needs. keys names the credentials that need an API key.
func checkKeySettings(reading *input.Reading, planned *install.Inventory, keys []install.ID, in Input) (warnings, problems manifests.Problems) {
	if !requestsKeys(planned) {
		return nil, nil
	}
	settings := planned.Install.Settings
	warnings, problems = reading.CheckForKeys(settings)
	const wide = "these grants are account-wide: they reach every resource group"
	switch isWide := iam.GrantsAccountWide(planned, keys); {
	case isWide && !settings.AccountWide:
		problems.Add(problem.New("no resource group is named, so "+wide, reading.GroupHint()+"; or, to grant on the whole account, pass --account-wide"))
	case isWide && in.CloudOnly:
		warnings.Add(problem.New(wide, reading.GroupHint()))
	}
	return warnings, problems
}

func requestsKeys(inv *install.Inventory) bool {
	return inv.Records.Any(func(record *install.Record) bool { return record.Kind.IsCloudKey() && !record.Orphaned })
}

// checkInstallerReads makes sure that the installer will find the Secrets, unless they have another way to the cluster.
func checkInstallerReads(s *session, reading *input.Reading, planned *install.Inventory, in Input) manifests.Problems {
	isSealed := s.sealer != nil || planned.Install.Sealing != ""
	// An install that is in a cluster may go on in the folder where its install-config is kept.
	isInstalled := len(s.saved.History.Clusters()) > 0 && slices.Contains(s.saved.History.OutputFolders(), s.outputFromState())
	hasOtherWay := s.Stream != nil || s.Cluster != nil || isSealed
	if hasOtherWay || isInstalled && !input.IsInstallerFolder(s.OutputDir) {
		return nil
	}
	firstKeys := !s.store.Existed() && !in.Adopt && requestsKeys(planned)
	return reading.CheckInstallerReads(s.OutputDir, firstKeys)
}

// place matches selectors against the cluster's namespaces if there is a cluster, and otherwise against the input's.
func place(
	ctx context.Context, s *session, inv *install.Inventory, reading *input.Reading, origins install.Origins, cloudOnly bool,
) (_ reconcile.Placement, err error) {
	if cloudOnly {
		return reconcile.PlaceKeys(inv, origins), nil
	}
	in := reconcile.PlacementInput{
		Rules: reading.Rules, Described: reading.Namespaces, Presumed: reading.PresumedNamespaces(), Origins: origins,
	}
	if defined, builtIn := reading.ProvidedNamespaces(inv.Install.Settings); builtIn != nil {
		in.Provided = &reconcile.Provided{Folder: filepath.Join(s.folder.Dir, output.ManifestsFolder), Defined: defined, BuiltIn: builtIn}
	}
	if s.Cluster != nil && reading.Selects() {
		if in.Live, err = s.clusters.namespaces(ctx); err != nil {
			return reconcile.Placement{}, err
		}
		in.Elsewhere = s.clusters.target.IsSelectedElsewhere
	}
	return reconcile.PlaceForInput(inv, in), nil
}

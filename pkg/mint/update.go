package mint

import (
	"context"
	"slices"
	"strings"

	"github.com/credmint/credmint/internal/assess"
	"github.com/credmint/credmint/internal/delivery"
	"github.com/credmint/credmint/internal/iam"
	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/internal/install/change"
	"github.com/credmint/credmint/internal/lists"
	"github.com/credmint/credmint/internal/output"
	"github.com/credmint/credmint/internal/pki"
	"github.com/credmint/credmint/internal/problem/words"
	"github.com/credmint/credmint/pkg/manifests"
)

// update is the new keys and certificates of mint, rotate or accept, or of the first half of revoke or refresh-keys.
type update struct {
	// kind is what the state says until the run has finished.
	kind install.Unfinished
	// staysUnfinished leaves that in place, for a run that does not finish the one before it.
	staysUnfinished bool
	certificates    pki.Plan
	keys            iam.Plan
	// revocations take superseded API keys away, before anything is made.
	revocations []change.Step
	// leavesMissingFiles writes only the files that exist or change.
	leavesMissingFiles bool
	// contents is nil for a run that writes no file.
	contents *output.Contents
	delivery delivery.Options
}

// addUpdate adds the steps that make the keys and certificates, save them, and only then write the manifests.
// It returns the plans of the files and the cluster. The caller adds the steps of the delivery.
func (p *plan) addUpdate(ctx context.Context, s *session, u update) (files output.Plan, cluster delivery.Plan, err error) {
	p.inventory.Install.Sealing = s.sealing()
	if err := checkGitOps(s, p.inventory).Err(); err != nil {
		return files, cluster, err
	}
	if err := p.fitToCluster(ctx, s, u.delivery.Trims); err != nil {
		return files, cluster, err
	}
	preview := u.preview(p.inventory)
	var sealing output.Sealing
	if u.contents != nil {
		if sealing, files, err = p.planFiles(ctx, s, u.contents, preview, u.fileScope(s)); err != nil {
			return files, cluster, err
		}
	}
	if cluster, err = p.planDelivery(ctx, s.clusters, preview, u.delivery); err != nil {
		return files, cluster, err
	}
	p.blocked = u.keys.Blocked()
	isMint := p.entry.IsMint()
	p.resumes = p.inventory.Install.Unfinished != "" || isMint && s.stored.Minting
	p.encrypts = len(s.store.ToEncrypt())
	restartsPods := s.Cluster != nil && u.delivery.Restart >= delivery.RestartByDefault && !p.inventory.Install.Settings.GitOps
	if !restartsPods {
		p.manualRestarts = install.IDs(preview.Records.Where((*install.Record).HasEarlierKeys))
	}

	issue := change.SideBySide(u.certificates.Step(), u.keys.Step(s.iam))
	hasWork := slices.Concat(p.edits, issue.Changes, change.InOrder(u.revocations...).Changes).HasWork(change.Credential, change.Object)
	if !hasWork && s.store.Existed() {
		p.edits = append(p.edits, p.unlistedEdits(s)...)
		if !sealing.HasWork() {
			u.kind = "" // Every Secret stays as it is.
		}
	}
	save := commit(p.edits)
	if u.kind == "" && !p.edits.HasWork(change.State) && len(p.inventory.Install.Takeovers) == 0 {
		save = change.InOrder() // This spares comparing thousands of records a second time.
	}
	saving := []change.Step{
		change.Note(func(journal *change.Journal) {
			journal.Inventory.Install.Minting = s.stored.Minting || isMint && hasWork
		}),
		begin(u.kind),
		change.InOrder(u.revocations...).Optional(),
		issue,
		sealing.Step(),
		save,
		change.Note(func(journal *change.Journal) { journal.Inventory.Install.Minting = s.stored.Minting && !isMint }),
	}
	if s.Stream != nil {
		// Whatever reads a stream takes it for the whole set, so the failure of one credential stops the run here.
		saving = []change.Step{change.InOrder(saving...)}
	}
	p.add(saving...)
	p.add(files.Step())
	if s.Stream != nil && u.contents != nil {
		p.add(change.Do(func(journal *change.Journal) error { return s.folder.Stream(s.Stream, journal.Inventory) }))
	}
	if !u.staysUnfinished {
		p.add(finish)
	}
	return files, cluster, nil
}

// leaveRollover is for a command that delivers only some Secrets, and so cannot finish a switch or a retire that was cut short.
func (u *update) leaveRollover(saved *install.Inventory) {
	if kind := saved.Install.Unfinished; kind == install.UnfinishedSwitch || kind == install.UnfinishedRetire {
		u.kind, u.staysUnfinished = kind, true
	}
}

func (u update) preview(inv *install.Inventory) *install.Preview {
	mayEdit := u.certificates.MayEdit()
	if inv.Install.Sealing != "" {
		mayEdit = install.AnyRecord
	}
	preview := inv.Preview(mayEdit)
	u.certificates.Preview(preview)
	u.keys.Preview(preview)
	return preview
}

// commit saves what planning has changed. It comes before any Secret is handed out.
func commit(edits change.List) change.Step {
	return change.Step{Apply: func(ctx context.Context, journal *change.Journal) error {
		err := journal.Commit(ctx)
		if err == nil {
			journal.Done(edits...)
		}
		return err
	}}
}

// unlistedEdits describes the edits to the state that no other line of the plan shows.
func (p *plan) unlistedEdits(s *session) change.List {
	var edits []string
	if !install.SavedAlike(p.inventory.Install, s.stored) {
		edits = append(edits, "new settings")
	}
	if edited := p.inventory.Records.EditedSince(s.saved.Records); len(edited) > 0 {
		edits = append(edits, "what is requested for "+words.List(lists.Map(install.IDs(edited), install.ID.String)))
	}
	if !install.SavedAlike(p.inventory.Catalog, s.saved.Catalog) {
		edits = append(edits, "which other objects are requested")
	}
	if p.entry.IsMint() && !slices.Equal(p.missingSources, s.saved.History.MissingSources()) {
		edits = append(edits, "which sources are missing")
	}
	if len(edits) == 0 {
		return nil
	}
	return change.List{change.ToState(s.StateDir, change.Update, "remembers "+strings.Join(edits, "; "))}
}

// addWholeUpdate is addUpdate followed by its delivery. It is for the commands that hand out every Secret,
// so it also checks that the API keys which the plan has not compared with the account still work.
func (p *plan) addWholeUpdate(ctx context.Context, s *session, u update, options delivery.Options) error {
	u.delivery = options
	u.delivery.Rotates = !p.entry.IsMint()
	files, cluster, err := p.addUpdate(ctx, s, u)
	if err != nil {
		return err
	}
	p.add(cluster.Steps())
	p.add(redeliverNewChains(s, u, p.look), pki.FinishACME(s.acme, p.inventory.Records))
	compared := u.keys.Compared()
	delivered := cluster.Credentials()
	warnings, err := s.checkKeysAreLive(ctx, func(id install.ID) bool {
		handsOut := s.Stream != nil || files.Credentials[id] || delivered[id]
		return handsOut && !compared[id] && p.inventory.Records[id].HasKey()
	})
	p.warnings.Add(warnings...)
	return err
}

// redeliverNewChains plans the files and the cluster again if a signer has brought a root that the plan could not know of.
func redeliverNewChains(s *session, u update, look delivery.Look) change.Step {
	return change.Step{Apply: func(ctx context.Context, journal *change.Journal) error {
		if !journal.NewChains {
			return nil
		}
		contents, err := s.folder.Read(ctx)
		if err != nil {
			return err
		}
		p, preview := plan{inventory: journal.Inventory}, journal.Inventory.Preview(install.AnyRecord)
		sealing, files, err := p.planFiles(ctx, s, contents, preview, u.fileScope(s))
		if err != nil {
			return err
		}
		cluster, err := p.planDelivery(ctx, s.clusters, preview, u.delivery)
		if err != nil {
			return err
		}
		write, restart := cluster.Steps()
		steps := change.InOrder(sealing.Step(), change.Do((*change.Journal).Sync), files.Step(), write, restart)
		journal.Unplanned = append(journal.Unplanned, lists.Filter(steps.Changes, func(c change.Change) bool { return c.Action.IsWork() })...)
		defer look.Update(p.look)
		return steps.Apply(ctx, journal)
	}}
}

func (u update) fileScope(s *session) output.Scope {
	switch {
	case s.Stream != nil:
		return output.AllButManifests
	case u.leavesMissingFiles:
		return output.ExistingOrChanged
	}
	return output.AllFiles
}

// carryOutUpdate is carryOut for mint, rotate and accept, which list every credential, and say what comes next.
func (r *result) carryOutUpdate(ctx context.Context, s *session, p plan, planErr error) error {
	if planErr == nil {
		r.describeAll(p.inventory, s.now)
	}
	if err := r.carryOut(ctx, s, p, planErr); err != nil {
		return err
	}
	next := nextStepsOf(s, r)
	next.adviseAfterUpdate()
	if r.applied {
		next.adviseOfSpareKeys(p.spareKeys)
	}
	if p.entry.IsMint() {
		next.adviseOfDNS()
		next.adviseOfUnrequested()
	}
	return r.conclude(ctx, s, p)
}

// addKeys adds an API key plan's warnings and conditions. Only a dry run can leave the account unchecked.
func (r *remarks) addKeys(keys iam.Plan) {
	r.warnings = slices.Concat(r.warnings, keys.Warnings, keys.Unchecked)
	r.leaveToPerson(assess.NotChecked, keys.Unchecked...)
}

// checkKeysAreLive asks IAM about the keys of earlier runs that this one hands out.
func (s *session) checkKeysAreLive(ctx context.Context, handsOut func(install.ID) bool) (warnings manifests.Problems, _ error) {
	return iam.CheckLive(ctx, s.iam, s.saved, s.Force, s.saved.Records.Where(func(record *install.Record) bool {
		return record.HasKeyInSecret() && handsOut(record.ID)
	}))
}

package mint

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/credmint/credmint/pkg/ibmcloud"
	"github.com/credmint/credmint/pkg/manifests"
	"github.com/credmint/credmint/pkg/state"
)

// keyPolicy is what a command may do to service IDs.
type keyPolicy struct {
	intent
	// grant adds missing roles to IDs that exist; create makes IDs that do not.
	grant, create bool
	adopt         bool
	// incomplete, when set, says that an ID must get its roles although grant is not set.
	incomplete func(*state.Record, ibmcloud.ServiceID) bool
}

func (p keyPolicy) grantsTo(task *keyTask) bool {
	if task.id == nil || p.grant {
		return true
	}
	return p.incomplete != nil && p.incomplete(task.record, *task.id)
}

// keyTask is what one IBM credential needs in this run.
type keyTask struct {
	record *state.Record
	survey
	missing []ibmcloud.Grant
	newKey  bool
	// blocked is why it cannot be done. It fails this credential and no other.
	blocked error
}

// keyCeiling leaves room under IAM's limit for the keys that people and emergencies need.
const keyCeiling = ibmcloud.KeyLimit - 4

func (t *keyTask) hasRoomForKey() bool {
	if t.keyWorks {
		return len(t.keys) < keyCeiling
	}
	// A dead key is an emergency: retire will not make room until it is replaced.
	return len(t.keys) < ibmcloud.KeyLimit
}

// hasLeftovers reports whether an earlier run left something to clear up or to finish.
func (t *keyTask) hasLeftovers() bool {
	unmarked := t.remark || t.record.IBM.Adopting
	return unmarked || len(t.twins) > 0 || len(t.strayKeys) > 0 || len(t.record.Private.Data) == 0
}

func (r *run) keyMaxAge() time.Duration {
	if age := r.install.Settings.KeyMaxAge; age != nil {
		return age.Duration
	}
	return defaultKeyMaxAge
}

func (r *run) wantedGrants(record *state.Record) []ibmcloud.Grant {
	return ibmcloud.Scope(record.IBM.Requested, r.install.Settings.ResourceGroupID)
}

// planKeys compares the plan's IBM records with the account. It writes nothing.
func (r *run) planKeys(ctx context.Context, p *plan, policy keyPolicy) error {
	if len(p.cloud) == 0 {
		return nil
	}
	r.nameServiceIDs()
	if r.DryRun && !r.canReachIAM() {
		r.planKeysUnseen(p, policy)
		return nil
	}
	if err := r.recoverPlainNames(ctx, p.cloud); err != nil {
		return err
	}
	if policy.adopt {
		if err := r.recoverDigestNames(ctx, p.cloud); err != nil {
			return err
		}
	}
	named, err := r.lookUp(ctx, p.cloud, policy.create)
	if err != nil {
		return err
	}
	for _, record := range p.cloud {
		p.keys = append(p.keys, &keyTask{record: record})
	}
	err = everyOne(ctx, p.keys, r.iamWorkers(), func(task *keyTask) error {
		task.survey, task.blocked = r.survey(ctx, task.record, named[task.record.IBM.Name], policy)
		return task.blocked
	})
	// One service ID that cannot be read holds up no other, but an adoption is checked whole or not begun.
	anyRead := slices.ContainsFunc(p.keys, func(task *keyTask) bool { return task.blocked == nil })
	if err != nil && (ctx.Err() != nil || policy.adopt || !anyRead) {
		return err
	}
	var problems manifests.Problems
	var refusals []error
	for _, task := range p.keys {
		if task.blocked == nil {
			problems.Add(r.checkOwnership(task, policy)...)
			refusals = append(refusals, r.checkFresh(task, policy))
			r.decideKey(task, policy)
		}
		if task.blocked != nil {
			step := r.step(task.record)
			step.Action, step.Detail, step.Permissions = Failed, "see the error", nil
		}
	}
	if policy.create {
		problems.Add(r.checkScope(p.cloud)...)
	}
	return asError(problems, refusals...)
}

// blockedKeys is what a real run would fail with, for a dry run to report.
func (p *plan) blockedKeys() (err error) {
	for _, task := range p.keys {
		err = errors.Join(err, task.blocked)
	}
	return err
}

// lookUp finds the resource group and the service IDs by name, in one round trip.
func (r *run) lookUp(ctx context.Context, records []*state.Record, withGroup bool) (map[string][]ibmcloud.ServiceID, error) {
	if err := r.connect(ctx); err != nil {
		return nil, err
	}
	group, ctx := errgroup.WithContext(ctx)
	if settings := &r.install.Settings; withGroup && settings.ResourceGroup != "" {
		group.Go(func() (err error) {
			settings.ResourceGroupID, err = r.session.ResourceGroup(ctx, settings.ResourceGroup)
			if errors.Is(err, ibmcloud.ErrNoGroup) {
				return usage(err.Error(),
					"check the name and its case, and that the key has Viewer on the group; credmint never falls back to the whole account")
			}
			return err
		})
	}
	named := map[string][]ibmcloud.ServiceID{}
	group.Go(func() error {
		var names []string
		for _, record := range records {
			names = append(names, record.IBM.Name)
		}
		ids, err := r.session.ServiceIDs(ctx, names...)
		for _, id := range ids {
			named[id.Name] = append(named[id.Name], id)
		}
		return err
	})
	return named, group.Wait()
}

// planKeysUnseen plans from the state alone.
func (r *run) planKeysUnseen(p *plan, policy keyPolicy) {
	r.warn("no API key is set, so credmint did not look at the account; this compares the requests with the state alone", adminKeyHint)
	settings := &r.install.Settings
	settings.ResourceGroupID = cmp.Or(settings.ResourceGroupID, settings.ResourceGroup)
	for _, record := range p.cloud {
		task := &keyTask{record: record, survey: survey{keyWorks: record.IBM.Key != nil}}
		if record.IBM.ID != "" {
			task.id = &ibmcloud.ServiceID{ID: record.IBM.ID}
		}
		for _, grant := range record.IBM.Held {
			task.policies = append(task.policies, ibmcloud.Policy{Grant: grant})
		}
		r.decideKey(task, policy)
	}
	if policy.create {
		// Its refusals compare group IDs, which only the account can tell.
		_ = r.checkScope(p.cloud)
	}
}

// checkScope warns of account-wide grants, and refuses one that names another group than the install's.
func (r *run) checkScope(records []*state.Record) (problems manifests.Problems) {
	settings := r.install.Settings
	var all []ibmcloud.Grant
	for _, record := range records {
		for _, grant := range r.wantedGrants(record) {
			if group := grant.Target.Group(); settings.ResourceGroup != "" && group != settings.ResourceGroupID {
				message := fmt.Sprintf("the policy on %s names resource group %s, and the install is in %s (%s)",
					grant.Target, cmp.Or(group, "by a pattern"), settings.ResourceGroup, settings.ResourceGroupID)
				problems.Add(r.problem(record, "spec.providerSpec.policies", message,
					"remove that attribute, as --resource-group-name scopes every policy"))
			}
			all = append(all, grant)
		}
	}
	if slices.ContainsFunc(all, func(g ibmcloud.Grant) bool { return g.Target.Group() == "" }) {
		r.warn("these grants are account-wide: they reach every resource group", "pass --resource-group-name to limit them to the cluster's")
	}
	r.report.AdminAccess = r.permissions(Needed, ibmcloud.AdminAccess(all))
	return problems
}

// decideKey turns a survey into work, and says so in the report.
func (r *run) decideKey(task *keyTask, policy keyPolicy) {
	record, step := task.record, r.step(task.record)
	wanted, present := r.wantedGrants(record), ibmcloud.Granted(task.policies)
	if policy.grantsTo(task) {
		task.missing = ibmcloud.Subtract(wanted, present)
		step.Permissions = r.compare(task, wanted, present)
	}
	renewal := keyNeed(record, r.keyMaxAge(), policy.intent, r.now)
	task.newKey = !task.keyWorks || renewal.action == Renew
	switch {
	case task.id == nil && !policy.create:
		task.blocked = refusal(fmt.Sprintf("%s: service ID %s is gone", record.Secret, record.IBM.Name), "run credmint mint to make it again")
	case task.id == nil && record.IBM.ID != "":
		step.Action, step.Detail = Create, "its service ID was deleted"
	case task.id == nil || record.IBM.Key == nil && !task.adopt:
		step.Action = Create
	case task.adopt:
		step.Action, step.Detail = Adopt, fmt.Sprintf("%s; leaves its %s alone", task.id.Name, count(len(task.keys), "key"))
	case len(task.unknownKeys) > 0:
		step.Action, step.Detail = Adopt, fmt.Sprintf("carries on from a stale state; leaves %s that it did not know alone",
			count(len(task.unknownKeys), "key"))
	case renewal.action == Renew:
		step.Action, step.Detail = Renew, renewal.reason
	case task.newKey:
		step.Action, step.Detail = Renew, "its key was deleted or disabled"
	case len(task.missing) > 0:
		step.Action, step.Detail = Update, "adds "+r.describeGrants(task.missing)+"; same key"
	case task.hasLeftovers():
		step.Action, step.Detail = Update, "finishes what an earlier run left; same key"
	}
	if task.newKey && record.IBM.Pending == nil && !task.hasRoomForKey() {
		task.blocked = refusal(fmt.Sprintf("%s: service ID %s has %d keys, and IAM allows %d, so credmint adds no more", record.Secret,
			record.IBM.Name, len(task.keys), ibmcloud.KeyLimit),
			"run credmint retire to revoke the superseded ones, and delete any that people added")
	}
}

const defaultKeyMaxAge = 90 * 24 * time.Hour

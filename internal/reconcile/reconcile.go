// Package reconcile decides which Secrets and objects exist, and where. It stores each request in its record, which is why
// rotate needs no input. It then places them in namespaces and files, and finds what is no longer requested.
package reconcile

import (
	"cmp"
	"fmt"
	"maps"
	"time"

	cmapi "github.com/cert-manager/cert-manager/pkg/apis/certmanager/v1"

	"github.com/credmint/credmint/internal/input/requests"
	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/internal/install/change"
	"github.com/credmint/credmint/internal/pki"
	"github.com/credmint/credmint/internal/problem"
	"github.com/credmint/credmint/internal/problem/advice"
	"github.com/credmint/credmint/pkg/manifests"
	"github.com/credmint/credmint/pkg/tls"
)

// Scope is the credentials that the input is complete for. One of them that it does not request is orphaned.
type Scope int

// The scopes.
const (
	AllCredentials Scope = iota
	CloudKeys
	OnlyRequested
)

// Options are what the requests alone do not say.
type Options struct {
	Scope Scope
	// PassthroughKey, when set, goes in every IBM Secret.
	PassthroughKey string
	// Passphrases are tried on an encrypted CA key.
	Passphrases []string
	Now         time.Time
	// Outdated names records of an older copy of the state, from which the user has chosen to carry on.
	Outdated []install.ID
	// Found holds the entries of the cluster's Secrets whose generated values and passwords are to be adopted.
	Found map[install.ID]map[string][]byte
}

// Plan is carried out by saving the inventory that comes with it.
type Plan struct {
	// Changes lists the Secrets that need no key, and so get their content at once.
	Changes  change.List
	Warnings manifests.Problems
	Origins  install.Origins
	// Keys names the credentials that need an API key from the account.
	Keys []install.ID
}

// NewPlan returns the inventory with each request stored in its record.
func NewPlan(from *install.Inventory, set *requests.Set, options Options) (Plan, *install.Inventory, manifests.Problems) {
	p := planner{Options: options, saved: from.Records, inv: from.Clone(), plan: Plan{Origins: install.Origins{}}}
	p.generated = generate(from.Records, set.Passwords, options.Found)
	p.followRenames(set)
	for _, record := range p.inv.Records.Named(options.Outdated) {
		p.restamp(record, "carries on from an older copy of the state")
	}
	for _, request := range set.Sorted() {
		p.plan.Origins[request.ID] = request.Origin
		p.store(request)
	}
	for _, record := range p.inv.Records {
		if p.inScope(record) && set.Requests[record.ID] == nil {
			record.Orphaned = true
		}
	}
	if options.PassthroughKey != "" {
		p.plan.Warnings.Add(problem.New("every component gets the same key, which is not least privilege",
			"when this machine can reach IAM, mint without --passthrough-key-env"))
	}
	if len(p.plan.Keys) > 0 && p.inv.Install.Name == "" {
		p.problems.Add(problem.New("service IDs are named after the install, and it has no name", "pass --name NAME or --install-config FILE, or give the installer's folder as --output-dir"))
	}
	return p.plan, p.inv, p.problems
}

type planner struct {
	Options
	saved     install.Records
	generated generated
	inv       *install.Inventory
	plan      Plan
	problems  manifests.Problems
}

func (p *planner) inScope(record *install.Record) bool {
	return p.Scope == AllCredentials || p.Scope == CloudKeys && record.Kind.IsCloudKey()
}

// restamp gives a Secret a new revision with the same entries.
func (p *planner) restamp(record *install.Record, reason string) {
	p.inv.NextStamp().PutOn(record)
	p.plan.Changes = append(p.plan.Changes, change.To(record, change.Update, reason))
}

// reclaim leaves a trace in the cluster and the account, so that a copy of the state in which the record is still an orphan cannot prune it.
func (p *planner) reclaim(record *install.Record) {
	if record.Generation > 0 {
		p.restamp(record, "requested again")
	}
	if record.IBM != nil && record.IBM.ID != "" {
		record.IBM.Reclaimed = p.inv.Run
	}
}

func (p *planner) store(request *requests.Request) {
	record, ok := p.recordFor(request)
	if !ok {
		p.problems.Add(p.plan.Origins.Problem(record, "", fmt.Sprintf("Secret %s already holds an earlier request's %s", request.ID, record.Kind),
			"choose another name, or first mint without this request and run", advice.Retire("--prune")))
		return
	}
	if record.Orphaned {
		p.reclaim(record)
	}
	served := record.Placement.Serves
	record.Kind = request.Kind
	record.Placement = request.Placement
	record.Trust = request.Trust
	if served != "" && request.Placement.Serves == "" && request.TLS != nil {
		record.Placement.Serves = served
		record.Placement.Withdrawn = true
	}
	record.Orphaned, record.Successor = false, nil
	switch {
	case request.Kind == install.KindAPIKey:
		p.storeKey(record, request)
	case request.TLS != nil:
		p.storeCertificate(record, request)
	case request.Trust != nil:
		record.Private.Passwords = p.generated.passwords[record.ID]
		if record.Private.Passwords.PKCS12 != "" && request.Trust.Bundle.PKCS12Profile == "" {
			record.Trust = withDefaultProfile(*request.Trust, p.saved[record.ID])
		}
	case request.Account != nil:
		p.storeAccount(record, request)
	case request.Kind == install.KindGenerated:
		p.storeGenerated(record, request)
	case request.Kind == install.KindPassword:
		p.storeEntries(record, request.Shape, p.generated.entries[record.ID])
	default:
		p.storeEntries(record, request.Shape, request.Extra)
	}
}

func (p *planner) storeKey(record *install.Record, request *requests.Request) {
	record.IBM.Requested, record.IBM.InGroups, record.IBM.OnInstance = request.Grants, request.InGroups, request.OnInstance
	if p.PassthroughKey == "" {
		p.plan.Keys = append(p.plan.Keys, record.ID)
		return
	}
	record.PassThrough(p.PassthroughKey)
	p.setContent(record, install.APIKey(p.PassthroughKey))
}

// storeAccount keeps the account's key unless the input has one, and each key of a binding or a solver that has left the input.
func (p *planner) storeAccount(record *install.Record, request *requests.Request) {
	private := &record.Private
	before := *private
	private.Key, private.Data = cmp.Or(request.SuppliedKey, private.Key), nil
	if private.Key == "" {
		key, _ := tls.KeyType{Algorithm: "ECDSA", Size: 256}.Generate() // Neither fails for this type.
		private.Key, _ = tls.EncodeKey(key)
	}
	private.Extra = map[string][]byte{}
	maps.Copy(private.Extra, before.Extra)
	maps.Copy(private.Extra, request.Extra)
	switch {
	case record.Account == nil:
		record.Changed = p.Now
		p.plan.Changes = append(p.plan.Changes, change.To(record, change.Create, ""))
	case !install.SavedAlike(request.Account, record.Account) || !install.SavedAlike(*private, before):
		p.plan.Changes = append(p.plan.Changes, change.To(record, change.Update, "its settings or keys changed"))
	}
	record.Account = request.Account
}

func (p *planner) storeEntries(record *install.Record, shape install.Shape, entries map[string][]byte) {
	record.Private.Extra = entries
	p.setContent(record, install.Content{Shape: shape, Data: entries})
}

// recordFor finds or starts a request's record. One that stands for cloud
// resources, an account, a CA or generated values is never replaced by another kind, which would lose track of them.
func (p *planner) recordFor(request *requests.Request) (record *install.Record, ok bool) {
	record = p.inv.Records[request.ID]
	switch {
	case record != nil && (record.Kind == request.Kind || record.TLS != nil && request.TLS != nil):
		return record, true
	case record != nil && (record.Kind.IsCloudKey() || record.Kind == install.KindCA || record.Kind == install.KindGenerated || record.Account != nil):
		return record, false
	case record == nil:
		record = &install.Record{ID: request.ID}
		p.inv.Records[request.ID] = record
	}
	record.TLS = nil
	record.Private = install.Private{Data: record.Private.Data}
	if request.Kind == install.KindAPIKey {
		record.IBM = &install.IBM{}
	} else if request.TLS != nil {
		record.TLS = &install.TLS{}
	}
	return record, true
}

func (p *planner) storeCertificate(record *install.Record, request *requests.Request) {
	supplied := request.TLS.Supplied
	isNewCA := supplied != nil && (!supplied.Equal(record.TLS.Request.Supplied) || request.SuppliedKey != record.Private.SuppliedKey)
	pki.SetRequest(record, *request.TLS, request.SuppliedKey)
	if record.Placement.Serves != "" {
		record.TLS.Request.Packaging.WithRoot = true
		record.TLS.Request.Profile = record.TLS.Request.Profile.ForBrowsers()
	}
	record.Private.Passwords = p.generated.passwords[record.ID]
	record.Private.Extra = p.generated.entries[record.ID]
	if isNewCA {
		p.problems.Add(pki.CheckCorporateCA(record, p.Passphrases, p.Now, p.plan.Origins)...)
	}
}

func (p *planner) setContent(record *install.Record, content install.Content) {
	if content.IsIn(record) {
		return
	}
	warnings, problems := install.CheckSize(record, install.DataSize(content.Data), p.plan.Origins)
	p.plan.Warnings.Add(warnings...)
	p.problems.Add(problems...)
	c := change.To(record, change.Update, "")
	if record.Generation == 0 {
		c.Action = change.Create
	}
	c.NewContent = true
	p.plan.Changes = append(p.plan.Changes, c)
	content.PutIn(record, p.inv.NextStamp(), p.Now)
}

// withDefaultProfile gives a Bundle's PKCS#12 store the profile LegacyDES, which both an old JVM and OpenSSL 3 open.
// Its weak cipher hides only public certificates. A store that was written as Modern2023 stays so, since its readers take that.
func withDefaultProfile(trust install.Trust, saved *install.Record) *install.Trust {
	const modern = string(cmapi.Modern2023PKCS12Profile)
	trust.Bundle = new(*trust.Bundle)
	trust.Bundle.PKCS12Profile = string(cmapi.LegacyDESPKCS12Profile)
	if saved != nil && saved.IsBundle() && saved.Trust.Bundle.PKCS12Profile == modern {
		trust.Bundle.PKCS12Profile = modern
	}
	return &trust
}

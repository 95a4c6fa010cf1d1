package reconcile

import (
	"maps"
	"slices"

	cmapi "github.com/cert-manager/cert-manager/pkg/apis/certmanager/v1"

	"github.com/credmint/credmint/internal/input/requests"
	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/internal/install/change"
	"github.com/credmint/credmint/internal/lists"
	"github.com/credmint/credmint/internal/pki"
)

// followRenames notes the successor of each record whose request now names another Secret. A renamed CA keeps its keys.
func (p *planner) followRenames(set *requests.Set) {
	vanished := p.inv.Records.Where(func(record *install.Record) bool {
		return p.inScope(record) && set.Requests[record.ID] == nil && (!record.Orphaned || record.Successor != nil)
	})
	if len(vanished) == 0 {
		return
	}
	successors := p.pair(vanished, set)
	for _, from := range slices.SortedFunc(maps.Keys(successors), install.ID.Compare) {
		old, request := p.inv.Records[from], successors[from]
		if old.Kind == install.KindCA && !p.moveCA(old, request) {
			continue
		}
		old.Successor = &request.ID
	}
}

// renameRule is one way to recognise a vanished record in a request. Only those with the same key, other than "", are compared.
type renameRule struct {
	among      []*requests.Request
	recordKey  func(*install.Record) string
	requestKey func(*requests.Request) string
	// matches, when set, must hold too.
	matches func(*install.Record, *requests.Request) bool
}

// renameRules lists the rules in the order in which they are tried.
func (p *planner) renameRules(set *requests.Set) []renameRule {
	origins, all := p.inv.History.Origins(), set.Sorted()
	arrived := lists.Filter(all, func(r *requests.Request) bool { return p.inv.Records[r.ID] == nil || p.inv.Records[r.ID].Orphaned })
	sameCertificate := renameRule{
		among: all,
		recordKey: func(old *install.Record) string {
			if !old.IsTLS() {
				return ""
			}
			return certificateName(old.ID, &old.TLS.Request)
		},
		requestKey: func(r *requests.Request) string { return certificateName(r.ID, r.TLS) },
	}
	sameObject := renameRule{
		among:      arrived,
		recordKey:  func(old *install.Record) string { return origins[old.ID.String()].Object },
		requestKey: func(r *requests.Request) string { return r.Origin.Object.String() },
	}
	sameCA := renameRule{
		among:      lists.Filter(arrived, func(r *requests.Request) bool { return r.Kind == install.KindCA }),
		recordKey:  func(old *install.Record) string { return old.ID.Namespace },
		requestKey: func(r *requests.Request) string { return r.ID.Namespace },
		matches:    func(old *install.Record, r *requests.Request) bool { return pki.AsksFor(*r.TLS, old) },
	}
	return []renameRule{sameCertificate, sameObject, sameCA}
}

// pair finds the request that each vanished record has become.
func (p *planner) pair(vanished []*install.Record, set *requests.Set) map[install.ID]*requests.Request {
	pairs := map[install.ID]*requests.Request{}
	for _, old := range vanished {
		if old.Successor != nil && set.Requests[*old.Successor] != nil {
			pairs[old.ID] = set.Requests[*old.Successor] // A run that was cut short may not have saved the other side.
		}
	}
	vanished = lists.Filter(vanished, func(old *install.Record) bool { return !old.Orphaned })
	for _, rule := range p.renameRules(set) {
		rule.addPairs(pairs, vanished)
	}
	return pairs
}

// addPairs pairs a record with a request only if neither matches any other.
func (rule renameRule) addPairs(pairs map[install.ID]*requests.Request, vanished []*install.Record) {
	byKey := lists.Group(lists.Without(rule.among, slices.Collect(maps.Values(pairs))), rule.requestKey)
	delete(byKey, "")
	predecessors := map[*requests.Request][]install.ID{}
	for _, old := range vanished {
		found := lists.Filter(byKey[rule.recordKey(old)], func(r *requests.Request) bool {
			return r.Kind == old.Kind && (rule.matches == nil || rule.matches(old, r))
		})
		if len(found) == 1 && pairs[old.ID] == nil {
			predecessors[found[0]] = append(predecessors[found[0]], old.ID)
		}
	}
	for request, from := range predecessors {
		if len(from) == 1 {
			pairs[from[0]] = request
		}
	}
}

// certificateName is the NAMESPACE/NAME of the Certificate that asks for a Secret, or "" if none does. request may be nil.
func certificateName(secret install.ID, request *install.Request) string {
	if request == nil || request.Shape.Annotations[cmapi.CertificateNameKey] == "" {
		return ""
	}
	return secret.Namespace + "/" + request.Shape.Annotations[cmapi.CertificateNameKey]
}

// moveCA gives a CA's keys to the record of its new name. It returns false if that name has another CA.
func (p *planner) moveCA(old *install.Record, request *requests.Request) bool {
	if existing := p.inv.Records[request.ID]; existing == nil || existing.Kind == install.KindCA && p.leadsTo(existing, old) {
		record, _ := p.recordFor(request)
		pki.CopyCA(old, record)
		record.Kind = install.KindCA
		p.plan.Changes = append(p.plan.Changes, change.To(record, change.Update, "renamed from "+old.ID.String()+"; same key"))
	} else if old.Successor == nil && !pki.HasKeyOf(existing, old) {
		return false
	}
	pki.Repoint(p.inv.Records, old.ID, request.ID)
	return true
}

// leadsTo reports whether one record was renamed to the other, in any number of steps.
func (p *planner) leadsTo(from, to *install.Record) bool {
	for range len(p.inv.Records) {
		if from == nil || from.Successor == nil {
			break
		}
		from = p.inv.Records[*from.Successor]
		if from == to {
			return true
		}
	}
	return false
}

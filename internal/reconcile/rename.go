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

// pair tries each sign of a rename in turn, and takes only a match that is the one of its kind on both sides.
func (p *planner) pair(vanished []*install.Record, set *requests.Set) map[install.ID]*requests.Request {
	origins := p.inv.History.Origins()
	all := set.Sorted()
	isNew := func(r *requests.Request) bool {
		return p.inv.Records[r.ID] == nil || p.inv.Records[r.ID].Orphaned
	}
	arrived := lists.Filter(all, isNew)
	pairs := map[install.ID]*requests.Request{}
	for _, old := range vanished {
		if old.Successor != nil && set.Requests[*old.Successor] != nil {
			pairs[old.ID] = set.Requests[*old.Successor] // A run that was cut short may not have saved the other side.
		}
	}
	vanished = lists.Filter(vanished, func(old *install.Record) bool { return !old.Orphaned })
	for _, sign := range []struct {
		among   []*requests.Request
		matches func(*install.Record, *requests.Request) bool
	}{
		{all, isSameCertificate},
		{arrived, func(old *install.Record, r *requests.Request) bool {
			return origins[old.ID.String()].Object == r.Origin.Object.String()
		}},
		{arrived, func(old *install.Record, r *requests.Request) bool {
			return old.Kind == install.KindCA && old.ID.Namespace == r.ID.Namespace && pki.AsksFor(*r.TLS, old)
		}},
	} {
		taken := lists.Set(slices.Collect(maps.Values(pairs)))
		predecessors := map[*requests.Request][]install.ID{}
		for _, old := range vanished {
			found := lists.Filter(sign.among, func(r *requests.Request) bool { return r.Kind == old.Kind && !taken[r] && sign.matches(old, r) })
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
	return pairs
}

func isSameCertificate(old *install.Record, r *requests.Request) bool {
	if old.TLS == nil || old.ID.Namespace != r.ID.Namespace {
		return false
	}
	name := old.TLS.Request.Shape.Annotations[cmapi.CertificateNameKey]
	return name != "" && name == r.TLS.Shape.Annotations[cmapi.CertificateNameKey]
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

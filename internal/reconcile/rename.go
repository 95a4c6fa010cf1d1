package reconcile

import (
	"maps"
	"slices"

	cmapi "github.com/cert-manager/cert-manager/pkg/apis/certmanager/v1"

	"github.com/credmint/credmint/internal/change"
	"github.com/credmint/credmint/internal/inventory"
	"github.com/credmint/credmint/internal/pki"
	"github.com/credmint/credmint/internal/requests"
	"github.com/credmint/credmint/pkg/manifests"
	"github.com/credmint/credmint/pkg/state"
)

// followRenames notes the successor of each record whose request now names another Secret. A renamed CA keeps its keys.
func (p *planner) followRenames(set *requests.Set) {
	vanished := p.inv.Records.Where(func(record *state.Record) bool {
		return p.inScope(record) && set.Requests[record.Secret] == nil && (!record.Orphaned || record.Successor != nil)
	})
	if len(vanished) == 0 {
		return
	}
	successors := p.pair(vanished, set)
	for _, from := range slices.SortedFunc(maps.Keys(successors), manifests.Ref.Compare) {
		old, request := p.inv.Records[from], successors[from]
		if old.Kind == state.KindCA && !p.moveCA(old, request) {
			continue
		}
		old.Successor = &request.Secret
	}
}

// pair tries each sign of a rename in turn, and takes only a match that is the one of its kind on both sides.
func (p *planner) pair(vanished []*state.Record, set *requests.Set) map[manifests.Ref]*requests.Request {
	origins, all := p.inv.History.Origins(), set.Sorted()
	isNew := func(r *requests.Request) bool {
		return p.inv.Records[r.Secret] == nil || p.inv.Records[r.Secret].Orphaned
	}
	arrived := inventory.Filter(all, isNew)
	pairs := map[manifests.Ref]*requests.Request{}
	for _, old := range vanished {
		if old.Successor != nil && set.Requests[*old.Successor] != nil {
			pairs[old.Secret] = set.Requests[*old.Successor] // A run that was cut short may not have saved the other side.
		}
	}
	vanished = inventory.Filter(vanished, func(old *state.Record) bool { return !old.Orphaned })
	for _, sign := range []struct {
		among   []*requests.Request
		matches func(*state.Record, *requests.Request) bool
	}{
		{all, isSameCertificate},
		{arrived, func(old *state.Record, r *requests.Request) bool {
			return origins[old.Secret.String()].Object == r.Origin.Object.String()
		}},
		{arrived, func(old *state.Record, r *requests.Request) bool {
			return old.Kind == state.KindCA && old.Secret.Namespace == r.Secret.Namespace && pki.AsksFor(*r.TLS, old)
		}},
	} {
		taken, claims := map[*requests.Request]bool{}, map[*requests.Request][]manifests.Ref{}
		for _, request := range pairs {
			taken[request] = true
		}
		for _, old := range vanished {
			found := inventory.Filter(sign.among, func(r *requests.Request) bool { return r.Kind == old.Kind && !taken[r] && sign.matches(old, r) })
			if len(found) == 1 && pairs[old.Secret] == nil {
				claims[found[0]] = append(claims[found[0]], old.Secret)
			}
		}
		for request, from := range claims {
			if len(from) == 1 {
				pairs[from[0]] = request
			}
		}
	}
	return pairs
}

func isSameCertificate(old *state.Record, r *requests.Request) bool {
	if old.TLS == nil || old.Secret.Namespace != r.Secret.Namespace {
		return false
	}
	name := old.TLS.Request.Shape.Annotations[cmapi.CertificateNameKey]
	return name != "" && name == r.TLS.Shape.Annotations[cmapi.CertificateNameKey]
}

// moveCA gives a CA's keys to the record of its new name. It returns false if that name has another CA.
func (p *planner) moveCA(old *state.Record, request *requests.Request) bool {
	if existing := p.inv.Records[request.Secret]; existing == nil || existing.Kind == state.KindCA && p.leadsTo(existing, old) {
		record, _ := p.recordFor(request)
		pki.CopyCA(old, record)
		record.Kind = state.KindCA
		p.plan.Changes = append(p.plan.Changes, change.To(record, change.Update, "renamed from "+old.Secret.String()+"; same key"))
	} else if old.Successor == nil && !pki.HasKeyOf(existing, old) {
		return false
	}
	pki.Repoint(p.inv.Records, old.Secret, request.Secret)
	return true
}

// leadsTo reports whether one record was renamed to the other, in any number of steps.
func (p *planner) leadsTo(from, to *state.Record) bool {
	for range len(p.inv.Records) {
		if from == nil || from.Successor == nil {
			break
		}
		if from = p.inv.Records[*from.Successor]; from == to {
			return true
		}
	}
	return false
}

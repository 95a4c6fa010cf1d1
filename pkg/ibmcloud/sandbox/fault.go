package sandbox

import (
	"cmp"
	"net/http"
	"slices"
	"strconv"
)

// Op names a kind of call.
type Op string

// The calls that the simulator answers.
const (
	OpToken           Op = "token"
	OpListGroups      Op = "list-groups"
	OpCreateServiceID Op = "create-service-id"
	OpListServiceIDs  Op = "list-service-ids"
	OpGetServiceID    Op = "get-service-id"
	OpUpdateServiceID Op = "update-service-id"
	OpDeleteServiceID Op = "delete-service-id"
	OpCreateKey       Op = "create-key"
	OpListKeys        Op = "list-keys"
	OpGetKey          Op = "get-key"
	OpDeleteKey       Op = "delete-key"
	OpCreatePolicy    Op = "create-policy"
	OpListPolicies    Op = "list-policies"
	OpGetPolicy       Op = "get-policy"
	OpReplacePolicy   Op = "replace-policy"
	OpDeletePolicy    Op = "delete-policy"
	OpListZones       Op = "list-zones"
	OpListDNSRecords  Op = "list-dns-records"
	OpCreateDNSRecord Op = "create-dns-record"
	OpDeleteDNSRecord Op = "delete-dns-record"
)

// Writes reports whether such a call can change the account.
func (o Op) Writes() bool {
	return slices.Contains([]Op{
		OpCreateServiceID, OpUpdateServiceID, OpDeleteServiceID,
		OpCreateKey, OpDeleteKey,
		OpCreatePolicy, OpReplacePolicy, OpDeletePolicy,
		OpCreateDNSRecord, OpDeleteDNSRecord,
	}, o)
}

// Call is a request that has just arrived.
type Call struct {
	// N counts calls from 1, since [IAM.Intercept] was last called.
	N  int
	Op Op
}

// Fault says how one call goes wrong. Unless Status, HTML, Hang or Drop is set,
// the call is carried out and answered as usual.
type Fault struct {
	// Status is the answer's status. The body has the route's own error shape.
	Status int

	// CarryOut does the work before failing, as when a reply is lost.
	CarryOut bool

	// RetryAfter, in seconds, is sent as a header with Status or HTML.
	RetryAfter int

	// HTML answers with a proxy's web page, with status 200 unless Status is set.
	HTML bool

	// Hang withholds the answer until the request's context ends.
	Hang bool

	// Drop closes the connection with no answer. It does so by panicking with
	// [http.ErrAbortHandler], and so needs a real server.
	Drop bool

	// Then runs before the answer: after the work if CarryOut is set, and
	// otherwise before any work. It may call the simulator.
	Then func()
}

// Intercept has decide choose the fate of every later call; nil ends that.
// decide may call the simulator, and runs concurrently if the calls do.
func (s *IAM) Intercept(decide func(Call) Fault) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.decide = decide
	s.calls = 0
}

func (s *IAM) faultFor(op Op) Fault {
	s.mu.Lock()
	s.calls++
	call := Call{N: s.calls, Op: op}
	decide := s.decide
	s.mu.Unlock()

	if decide == nil {
		return Fault{}
	}
	return decide(call)
}

const proxyPage = `<!DOCTYPE html>
<html><head><title>Proxy</title></head><body><h1>This request was stopped by a proxy.</h1></body></html>
`

// answer sends the faulty answer, or else the one that work returns.
func (f Fault) answer(w http.ResponseWriter, r *request, work func() reply) {
	var done reply
	if f.CarryOut {
		done = work()
	}
	if f.Then != nil {
		f.Then()
	}

	switch {
	case f.Hang:
		<-r.Context().Done()
		r.abandoned().send(w)
	case f.Drop:
		panic(http.ErrAbortHandler)
	case f.HTML || f.Status != 0:
		if f.RetryAfter > 0 {
			w.Header().Set("Retry-After", strconv.Itoa(f.RetryAfter))
		}
		f.reply(r).send(w)
	case f.CarryOut:
		done.send(w)
	default:
		work().send(w)
	}
}

func (f Fault) reply(r *request) reply {
	switch {
	case f.HTML:
		return reply{status: cmp.Or(f.Status, http.StatusOK), contentType: "text/html", body: []byte(proxyPage)}
	case f.Status == http.StatusTooManyRequests && r.route.op == OpListServiceIDs:
		// This call has a limit of its own, whose refusal is not JSON.
		return reply{status: f.Status, contentType: "text/plain", body: []byte(http.StatusText(f.Status))}
	default:
		return r.refusal(refuse(f.Status, "%s (a simulated fault).", http.StatusText(f.Status)))
	}
}

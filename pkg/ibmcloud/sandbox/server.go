package sandbox

import (
	"cmp"
	"encoding/json"
	"io"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"
)

// A handler does one call's work, with the lock held.
type handler func(*request) (reply, *problem)

// on gives a handler the object or the body that a request is about, unless reading that ends in a refusal.
func on[T any](read func(*request) (T, *problem), handle func(*request, T) (reply, *problem)) handler {
	return func(r *request) (reply, *problem) {
		subject, refusal := read(r)
		if refusal != nil {
			return reply{}, refusal
		}
		return handle(r, subject)
	}
}

// requested finds the visible object that the request's path names.
func requested[T any](s *IAM, r *request, what string, list []T, idOf func(*T) string) (*T, *problem) {
	wanted := r.PathValue("id")
	found := find(list, func(item *T) bool { return idOf(item) == wanted })
	if found == nil || !s.visible(wanted) {
		return nil, refuse(http.StatusNotFound, "%s %s was not found.", what, wanted)
	}
	return found, nil
}

type route struct {
	pattern string
	op      Op
	shape   errorShape
	handle  handler
}

func (s *IAM) newMux() *http.ServeMux {
	routes := []route{
		{"POST /identity/token", OpToken, tokenError, s.issueToken},
		{"GET /v2/resource_groups", OpListGroups, identityError, s.listGroups},

		{"POST /v1/serviceids/{$}", OpCreateServiceID, identityError, on(decode[serviceIDRequest], s.createServiceID)},
		{"GET /v1/serviceids/{$}", OpListServiceIDs, identityError, s.listServiceIDs},
		{"GET /v1/serviceids/{id}", OpGetServiceID, identityError, on(s.requestedServiceID, s.getServiceID)},
		{"PUT /v1/serviceids/{id}", OpUpdateServiceID, identityError, on(s.unlockedServiceID, s.updateServiceID)},
		{"DELETE /v1/serviceids/{id}", OpDeleteServiceID, identityError, on(s.unlockedServiceID, s.deleteServiceID)},

		{"POST /v1/apikeys", OpCreateKey, identityError, on(decode[ownedKeyRequest], s.createKey)},
		{"GET /v1/apikeys", OpListKeys, identityError, s.listKeys},
		{"GET /v1/apikeys/{id}", OpGetKey, identityError, on(s.requestedKey, s.getKey)},
		{"DELETE /v1/apikeys/{id}", OpDeleteKey, identityError, on(s.requestedKey, s.deleteKey)},

		{"POST /v1/policies", OpCreatePolicy, policyError, s.createPolicy},
		{"GET /v1/policies", OpListPolicies, policyError, s.listPolicies},
		{"GET /v1/policies/{id}", OpGetPolicy, policyError, on(s.requestedPolicy, s.getPolicy)},
		{"PUT /v1/policies/{id}", OpReplacePolicy, policyError, on(s.changeablePolicy, s.replacePolicy)},
		{"DELETE /v1/policies/{id}", OpDeletePolicy, policyError, on(s.changeablePolicy, s.deletePolicy)},
		{"GET /v1/{crn}/zones", OpListZones, dnsError, s.listZones},
		{"GET /v1/{crn}/zones/{zone}/dns_records", OpListDNSRecords, dnsError, on(s.requestedZone, s.listDNSRecords)},
		{"POST /v1/{crn}/zones/{zone}/dns_records", OpCreateDNSRecord, dnsError, on(s.requestedZone, s.createDNSRecord)},
		{"DELETE /v1/{crn}/zones/{zone}/dns_records/{id}", OpDeleteDNSRecord, dnsError, on(s.requestedZone, s.deleteDNSRecord)},
	}
	// Internet Services have a host of their own, and so paths that would clash with IAM's.
	mux, dns := http.NewServeMux(), http.NewServeMux()
	for _, rt := range routes {
		host := mux
		if strings.Contains(rt.pattern, "{crn}") {
			host = dns
		}
		host.HandleFunc(rt.pattern, func(w http.ResponseWriter, r *http.Request) { s.serve(w, r, rt) })
	}
	mux.Handle("/", dns)
	dns.HandleFunc("/", unknownRoute)
	// Left alone, the mux would forgive a missing slash with a redirect.
	mux.HandleFunc("/v1/serviceids", unknownRoute)
	return mux
}

const transactionHeader = "Transaction-Id"

// ServeHTTP answers a call to IAM, the resource controller or Internet Services.
func (s *IAM) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set(transactionHeader, randomHex())
	s.mux.ServeHTTP(w, r)
}

func unknownRoute(w http.ResponseWriter, r *http.Request) {
	refusal := refuse(http.StatusNotFound, "The sandbox does not simulate %s %s.", r.Method, r.URL.Path)
	identityError(refusal, w.Header().Get(transactionHeader)).send(w)
}

func (s *IAM) serve(w http.ResponseWriter, raw *http.Request, rt route) {
	r := &request{Request: raw, route: rt, trace: w.Header().Get(transactionHeader)}
	// net/http notices that a client has left only once the body is read, so
	// that comes before any waiting.
	if refusal := r.readBody(w); refusal != nil {
		r.refusal(refusal).send(w)
		return
	}

	fault := s.faultFor(rt.op)
	if s.opts.Latency > 0 {
		select {
		case <-time.After(s.opts.Latency):
		case <-r.Context().Done():
			r.abandoned().send(w)
			return
		}
	}
	fault.answer(w, r, func() reply {
		answer, refusal := s.carryOut(r)
		if refusal != nil {
			return r.refusal(refusal)
		}
		return answer
	})
}

func (s *IAM) carryOut(r *request) (reply, *problem) {
	if s.opts.Save != nil && r.route.op.Writes() {
		return s.durably(r)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.handle(r)
}

func (s *IAM) handle(r *request) (reply, *problem) {
	if r.route.op != OpToken {
		if refusal := s.requireAdmin(r); refusal != nil {
			return reply{}, refusal
		}
	}
	return r.route.handle(r)
}

const maxBodyBytes = 1 << 20

type request struct {
	*http.Request
	route route
	trace string // the answer's Transaction-Id
	body  []byte
}

func (r *request) readBody(w http.ResponseWriter) *problem {
	// A client's request has no Body at all when it is handed over in process.
	if r.Body == nil {
		return nil
	}
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxBodyBytes))
	if err != nil {
		return invalid("The body could not be read: %v.", err)
	}
	r.body = body
	return nil
}

func decode[T any](r *request) (T, *problem) {
	var body T
	if err := json.Unmarshal(r.body, &body); err != nil {
		return body, invalid("The body is not the JSON that this call takes: %v.", err)
	}
	return body, nil
}

// listQuery returns the parameters of a list, whose account_id defaults to implied. It refuses any but
// the supported ones, since an ignored filter or sort order would be a wrong answer.
func (a *Account) listQuery(r *request, implied string, supported ...string) (url.Values, *problem) {
	query := r.URL.Query()
	for _, name := range slices.Sorted(maps.Keys(query)) {
		if name != "account_id" && !slices.Contains(supported, name) {
			return nil, invalid("The sandbox does not simulate the query parameter %s.", name)
		}
	}
	return query, a.require(cmp.Or(query.Get("account_id"), implied))
}

// ifMatch refuses a change that was based on another version than etag.
func (r *request) ifMatch(etag string, staleStatus int) *problem {
	switch r.Header.Get("If-Match") {
	case etag, "*":
		return nil
	case "":
		return invalid("The If-Match header is required.")
	default:
		return refuse(staleStatus, "The object has changed since the version in If-Match.")
	}
}

// link returns an absolute URL on the host that the client called.
func (r *request) link(path string, query url.Values) string {
	link := url.URL{Scheme: "http", Host: r.Host, Path: path, RawQuery: query.Encode()}
	if r.TLS != nil {
		link.Scheme = "https"
	}
	return link.String()
}

func (r *request) refusal(p *problem) reply {
	return r.route.shape(p, r.trace)
}

// abandoned answers a call whose context ended, so that whoever is still
// listening does not take silence for an empty success.
func (r *request) abandoned() reply {
	return r.refusal(refuse(http.StatusGatewayTimeout, "The request ended before it was answered."))
}

// require refuses a call that names no account, or another one.
func (a *Account) require(accountID string) *problem {
	switch accountID {
	case a.ID:
		return nil
	case "":
		p := invalid("account_id is required.")
		p.policyCode = "missing_required_query_parameter"
		return p
	default:
		return refuse(http.StatusForbidden, "You have no access to account %s.", accountID)
	}
}

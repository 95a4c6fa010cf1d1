package sandbox

import (
	"context"
	"net/http"
	"time"
)

// A handler does one call's work, with the lock held.
type handler func(*request) (reply, *problem)

type route struct {
	pattern string
	op      Op
	shape   errorShape
	handle  handler
}

func (s *IAM) routes() []route {
	ids, keys, policies := serviceIDAPI{s}, keyAPI{s}, policyAPI{s}
	return []route{
		{"POST /identity/token", OpToken, tokenError, s.issueToken},
		{"GET /v2/resource_groups", OpListGroups, identityError, s.listGroups},

		{"POST /v1/serviceids/{$}", OpCreateServiceID, identityError, ids.createServiceID},
		{"GET /v1/serviceids/{$}", OpListServiceIDs, identityError, ids.listServiceIDs},
		{"GET /v1/serviceids/{id}", OpGetServiceID, identityError, ids.getServiceID},
		{"PUT /v1/serviceids/{id}", OpUpdateServiceID, identityError, ids.updateServiceID},
		{"DELETE /v1/serviceids/{id}", OpDeleteServiceID, identityError, ids.deleteServiceID},

		{"POST /v1/apikeys", OpCreateKey, identityError, keys.createKey},
		{"GET /v1/apikeys", OpListKeys, identityError, keys.listKeys},
		{"GET /v1/apikeys/{id}", OpGetKey, identityError, keys.getKey},
		{"DELETE /v1/apikeys/{id}", OpDeleteKey, identityError, keys.deleteKey},

		{"POST /v1/policies", OpCreatePolicy, policyError, policies.createPolicy},
		{"GET /v1/policies", OpListPolicies, policyError, policies.listPolicies},
		{"GET /v1/policies/{id}", OpGetPolicy, policyError, policies.getPolicy},
		{"PUT /v1/policies/{id}", OpReplacePolicy, policyError, policies.replacePolicy},
		{"DELETE /v1/policies/{id}", OpDeletePolicy, policyError, policies.deletePolicy},
	}
}

func (s *IAM) newMux() *http.ServeMux {
	mux := http.NewServeMux()
	for _, rt := range s.routes() {
		mux.HandleFunc(rt.pattern, func(w http.ResponseWriter, r *http.Request) { s.serve(w, r, rt) })
	}
	mux.HandleFunc("/", unknownRoute)
	// Left alone, the mux would forgive a missing slash with a redirect.
	mux.HandleFunc("/v1/serviceids", unknownRoute)
	return mux
}

const transactionHeader = "Transaction-Id"

// ServeHTTP answers a call to IAM or to the resource controller.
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
	if !wait(r.Context(), s.opts.Latency) {
		r.abandoned().send(w)
		return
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

// wait reports whether the delay passed before the context ended.
func wait(ctx context.Context, delay time.Duration) bool {
	if delay <= 0 {
		return true
	}
	select {
	case <-time.After(delay):
		return true
	case <-ctx.Done():
		return false
	}
}

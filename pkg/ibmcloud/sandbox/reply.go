package sandbox

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"strconv"
)

// A reply is encoded while the lock is held and sent after it is released, so a
// slow client holds up nobody else.
type reply struct {
	status      int
	etag        string
	contentType string
	body        []byte
}

func jsonReply[T any](status int, body T) reply {
	data, err := json.Marshal(body)
	if err != nil {
		return reply{status: http.StatusInternalServerError, contentType: "text/plain", body: []byte(err.Error())}
	}
	return reply{status: status, contentType: "application/json", body: data}
}

func (r reply) tagged(etag string) reply {
	r.etag = etag
	return r
}

func (r reply) send(w http.ResponseWriter) {
	if r.etag != "" {
		w.Header().Set("ETag", r.etag)
	}
	if r.contentType != "" {
		w.Header().Set("Content-Type", r.contentType)
	}
	w.WriteHeader(r.status)
	// A failed write means that the client has left, and there is nobody to tell.
	_, _ = w.Write(r.body)
}

// A problem is a refusal, before it takes the shape of one API's errors.
type problem struct {
	status  int
	message string

	tokenCode  string // overrides the code that the status implies
	policyCode string // likewise
	conflict   *conflictDetails
}

func refuse(status int, format string, args ...any) *problem {
	return &problem{status: status, message: fmt.Sprintf(format, args...)}
}

func invalid(format string, args ...any) *problem {
	return refuse(http.StatusBadRequest, format, args...)
}

// An errorShape words a problem as one of IAM's three APIs would.
type errorShape func(p *problem, trace string) reply

// unknownMessageCode stands in where IBM does not document its BXNIM code.
const unknownMessageCode = "BXNIM0000E"

func tokenError(p *problem, trace string) reply {
	type context struct {
		RequestID string `json:"requestId"`
	}
	return jsonReply(p.status, struct {
		Code    string  `json:"errorCode"`
		Message string  `json:"errorMessage"`
		Context context `json:"context"`
	}{cmp.Or(p.tokenCode, unknownMessageCode), p.message, context{trace}})
}

var identityCodes = map[int]string{
	http.StatusBadRequest:      "bad_request",
	http.StatusUnauthorized:    "invalid_token",
	http.StatusForbidden:       "forbidden",
	http.StatusNotFound:        "not_found",
	http.StatusConflict:        "conflict",
	http.StatusTooManyRequests: "too_many_requests",
}

func identityError(p *problem, trace string) reply {
	type item struct {
		Code        string `json:"code"`
		MessageCode string `json:"message_code"`
		Message     string `json:"message"`
		Details     string `json:"details"`
	}
	only := item{cmp.Or(identityCodes[p.status], "internal_error"), unknownMessageCode, p.message, http.StatusText(p.status)}
	if p.status == http.StatusNotFound {
		only.MessageCode = "BXNIM0102E"
	}
	return jsonReply(p.status, struct {
		Errors []item `json:"errors"`
		Status string `json:"status_code"`
		Trace  string `json:"trace"`
	}{[]item{only}, strconv.Itoa(p.status), trace})
}

var policyCodes = map[int]string{
	http.StatusBadRequest:          "invalid_body",
	http.StatusUnauthorized:        "invalid_token",
	http.StatusForbidden:           "insufficent_permissions", //nolint:misspell // IBM's spelling
	http.StatusNotFound:            "policy_not_found",
	http.StatusConflict:            "policy_conflict_error",
	http.StatusUnprocessableEntity: "unable_to_process",
	http.StatusTooManyRequests:     "too_many_requests",
}

func policyError(p *problem, trace string) reply {
	type item struct {
		Code    string           `json:"code"`
		Message string           `json:"message"`
		Details *conflictDetails `json:"details,omitempty"`
	}
	only := item{cmp.Or(p.policyCode, policyCodes[p.status], "request_not_processed"), p.message, p.conflict}
	return jsonReply(p.status, struct {
		Errors []item `json:"errors"`
		Status int    `json:"status_code"`
		Trace  string `json:"trace"`
	}{[]item{only}, p.status, trace})
}

package sandbox

import (
	"encoding/json"
	"io"
	"maps"
	"net/http"
	"net/url"
	"slices"
)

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

// query returns the query parameters. It refuses any but the supported ones,
// since an ignored filter or sort order would be a wrong answer.
func (r *request) query(supported ...string) (url.Values, *problem) {
	query := r.URL.Query()
	for _, name := range slices.Sorted(maps.Keys(query)) {
		if !slices.Contains(supported, name) {
			return nil, invalid("The sandbox does not simulate the query parameter %s.", name)
		}
	}
	return query, nil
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

// requireAccount refuses a call that names no account, or another one.
func (s *IAM) requireAccount(accountID string) *problem {
	switch accountID {
	case s.account.ID:
		return nil
	case "":
		p := invalid("account_id is required.")
		p.policyCode = "missing_required_query_parameter"
		return p
	default:
		return refuse(http.StatusForbidden, "You have no access to account %s.", accountID)
	}
}

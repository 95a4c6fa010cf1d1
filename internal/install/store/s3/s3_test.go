package s3

import (
	"context"
	"errors"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/credmint/credmint/internal/problem"
)

const ibm = "https://s3.us-south.cloud-object-storage.appdomain.cloud"

func someTokens(_ context.Context, refused string) (string, error) { return refused + "token-", nil }

func TestOpenChecksWhereALoginGoes(t *testing.T) {
	keyed := func(endpoint string) Config {
		return Config{Endpoint: endpoint, AccessKeyID: "id", SecretAccessKey: "hunter2"}
	}
	for _, c := range []struct {
		url    string
		config Config
		tokens Tokens
		want   string
	}{
		{"s3://team/prod", keyed("https://s3.example.test:9000/"), nil, ""},
		{"s3://team/a/b.c_d-e", keyed("http://127.0.0.1:1"), nil, ""},
		{"s3://team", keyed(ibm), nil, "s3://BUCKET/NAME"},
		{"s3://team/prod/", keyed(ibm), nil, "s3://BUCKET/NAME"},
		{"s3://team/a/../b", keyed(ibm), nil, "s3://BUCKET/NAME"},
		{"s3://team/prod?region=x", keyed(ibm), nil, "s3://BUCKET/NAME"},
		{"s3://id:hunter2@team/prod", keyed(ibm), nil, "s3://BUCKET/NAME"},
		{"s3://Team/prod", keyed(ibm), nil, "s3://BUCKET/NAME"},
		{"gs://team/prod", keyed(ibm), nil, "s3://BUCKET/NAME"},
		{"s3://team/prod", keyed(""), nil, "names no server"},
		{"s3://team/prod", keyed("s3.example.test"), nil, "must be a URL"},
		{"s3://team/prod", keyed("https://id:hunter2@s3.example.test"), nil, "no login, path or query"},
		{"s3://team/prod", keyed("https://s3.example.test/team"), nil, "no login, path or query"},
		{"s3://team/prod", keyed("http://s3.example.test"), nil, "anyone on the network"},
		{"s3://team/prod", Config{Endpoint: ibm, SecretAccessKey: "hunter2"}, someTokens, "one half"},
		{"s3://team/prod", Config{Endpoint: ibm}, nil, "there is no login"},
		{"s3://team/prod", Config{Endpoint: ibm}, someTokens, ""},
		{"s3://team/prod", Config{Endpoint: "https://s3.direct.eu-de.cloud-object-storage.appdomain.cloud"}, someTokens, ""},
		{"s3://team/prod", Config{Endpoint: "https://s3.private.us.cloud-object-storage.appdomain.cloud"}, someTokens, ""},
		{"s3://team/prod", Config{Endpoint: ibm + ".example.test"}, someTokens, "only to IBM"},
		{"s3://team/prod", Config{Endpoint: "https://s3.app.us-south.codeengine.appdomain.cloud"}, someTokens, "only to IBM"},
		{"s3://team/prod", Config{Endpoint: "http://127.0.0.1:1"}, someTokens, "only to IBM"},
	} {
		_, err := Open(c.url, c.config, c.tokens)
		if (err == nil) != (c.want == "") || err != nil && (!strings.Contains(err.Error(), c.want) || strings.Contains(err.Error(), "hunter2")) {
			t.Errorf("%s at %s: got %v, want %q", c.url, c.config.Endpoint, err, c.want)
		}
	}
}

// stub answers in place of the network, with these statuses in turn. It notes each request's login, and repeats it in an error.
type stub struct {
	statuses []int
	logins   []string
}

func (s *stub) RoundTrip(r *http.Request) (*http.Response, error) {
	login := r.Header.Get("Authorization")
	status := s.statuses[min(len(s.logins), len(s.statuses)-1)]
	s.logins = append(s.logins, login)
	return &http.Response{
		StatusCode: status, Request: r, Header: http.Header{"Etag": {`"new"`}, "Location": {"https://elsewhere.example.test/"}},
		Body: io.NopCloser(strings.NewReader("<Error><Code>Stub</Code><Message>no to " + login + "</Message></Error>")),
	}, nil
}

func TestAWriteIsRepeatedOnlyWhileThatMayHelp(t *testing.T) {
	const first, second = "Bearer token-", "Bearer token-token-"
	for name, c := range map[string]struct {
		statuses []int
		logins   []string
		hint     string
	}{
		"stored":           {[]int{200}, []string{first}, ""},
		"expired token":    {[]int{401, 200}, []string{first, second}, ""},
		"no right":         {[]int{403}, []string{first, second}, "role Writer"},
		"busy":             {[]int{503, 429, 409, 200}, []string{first, first, first, first}, ""},
		"down":             {[]int{500}, []string{first, first, first, first, first, first}, "run the same command again"},
		"condition failed": {[]int{412}, []string{first}, "run the same command again"},
		"no conditions":    {[]int{501}, []string{first}, "enforces conditional writes"},
		"redirect":         {[]int{307}, []string{first}, "check --s3-endpoint"},
	} {
		object, err := Open("s3://team/prod", Config{Endpoint: ibm, Backoff: time.Microsecond}, someTokens)
		if err != nil {
			t.Fatal(err)
		}
		server := &stub{statuses: c.statuses}
		object.transport = server
		etag, err := object.Put(t.Context(), []byte("data"), "old")
		if diff := cmp.Diff(c.logins, server.logins); diff != "" {
			t.Errorf("%s: requests (-want +got):\n%s", name, diff)
		}
		refusal, refused := errors.AsType[*problem.Refusal](err)
		switch {
		case c.hint == "" && (err != nil || etag != "new"):
			t.Errorf("%s: got %q, %v", name, etag, err)
		case c.hint != "" && (!refused || !strings.Contains(refusal.Hint, c.hint) || strings.Contains(refusal.Message, "token-")):
			t.Errorf("%s: got %+v", name, refusal)
		}
	}
}

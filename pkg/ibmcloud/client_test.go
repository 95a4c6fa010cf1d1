package ibmcloud

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/credmint/credmint/pkg/ibmcloud/sandbox"
)

// connectTo signs in with the simulator, and lets the handler answer every other call.
func connectTo(t *testing.T, handler http.HandlerFunc) *Client {
	t.Helper()
	iam, mux := sandbox.New(sandbox.Options{}), http.NewServeMux()
	mux.Handle("/identity/token", iam)
	mux.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		handler(w, r)
	})
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	client, err := Connect(t.Context(), Config{Endpoints: Endpoints{server.URL, server.URL}, APIKey: iam.AdminKey(), Backoff: time.Microsecond})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(client.Close)
	return client
}

func answer(status int, body string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(status)
		fmt.Fprint(w, body)
	}
}

func TestOddRepliesAreErrors(t *testing.T) {
	for name, handler := range map[string]http.HandlerFunc{
		"no errors":      answer(400, `{"errors":[]}`),
		"no body":        answer(200, ``),
		"cut short":      answer(200, `{"serviceids":[`),
		"another shape":  answer(200, `[]`),
		"no list":        answer(200, `{}`),
		"circular pages": answer(200, `{"serviceids":[],"apikeys":[],"policies":[],"next":"/?pagetoken=again"}`),
	} {
		t.Run(name, func(t *testing.T) {
			c, ctx := connectTo(t, handler), t.Context()
			var errs [7]error
			_, errs[0] = c.ServiceIDs(ctx)
			_, errs[1] = c.Keys(ctx, "iam-x")
			_, errs[2] = c.ResourceGroup(ctx, "prod")
			_, _, errs[3] = c.AddServiceID(ctx, "x", Mark{}, NewKey{}, false)
			_, errs[4] = c.AddKey(ctx, "iam-x", NewKey{}, false)
			_, errs[5] = c.Grant(ctx, ServiceID{ID: "x"}, Grant{target("serviceName", "is"), []string{"role"}}, nil)
			_, _, errs[6] = c.ServiceID(ctx, "x")
			for i, err := range errs {
				if err == nil {
					t.Errorf("call %d took the reply for a success", i)
				}
			}
		})
	}
}

func TestSecretsThatAServerEchoesAreRemoved(t *testing.T) {
	key := NewKey{Value: NewKeyValue()}
	c := connectTo(t, func(w http.ResponseWriter, r *http.Request) {
		answer(400, fmt.Sprintf(`{"message":"%s with %s"}`, key.Value, r.Header.Get("Authorization")))(w, r)
	})
	if _, err := c.AddKey(t.Context(), "iam-x", key, false); err == nil || !strings.HasSuffix(err.Error(), "[secret] with Bearer [secret]") {
		t.Errorf("got %v", err)
	}
}

func TestKeysShowWhatMayStopThemWorking(t *testing.T) {
	c := connectTo(t, answer(200, `{"apikeys":[{"id":"a","disabled":true},{"id":"b","expires_at":"2020-01-02T03:04+0000"}]}`))
	keys, err := c.Keys(t.Context(), "iam-x")
	if err != nil || len(keys) != 2 || keys[0] != (Key{ID: "a", Disabled: true}) || keys[1] != (Key{ID: "b", Expires: time.Date(2020, 1, 2, 3, 4, 0, 0, time.UTC)}) {
		t.Errorf("got %v, %v", keys, err)
	}
}

func TestRetryAfterIsBounded(t *testing.T) {
	for header, want := range map[string]time.Duration{
		"": 0, "soon": 0, "-5": 0, "7": 7 * time.Second, "86400": time.Minute, "99999999999999999999": time.Minute,
		"Sun, 06 Nov 1994 08:49:37 GMT": 0, "Fri, 31 Dec 2100 23:59:59 GMT": time.Minute,
	} {
		if got := retryAfter(&http.Response{StatusCode: 429, Header: http.Header{"Retry-After": {header}}}); got != want {
			t.Errorf("%q: got %s, want %s", header, got, want)
		}
	}
}

func TestMarkKeepsWhatPeopleWrote(t *testing.T) {
	old, mark := Mark{"demo", "one", "n1", "", "run"}, Mark{"demo", "two", "n2", "4e84717d75", "later"}
	description := mark.addedTo(old.addedTo("Ask the shop team."))
	if want := "Ask the shop team. " + mark.description(); description != want || parseMark(&description) != mark {
		t.Errorf("got %q, want %q", description, want)
	}
	if got := parseMark(new("name=demo install=one nonce=n1")); got != (Mark{}) {
		t.Errorf("took other text for the mark %v", got)
	}
}

package mint

import (
	"net/http/httptest"
	"sync/atomic"
	"testing"

	"github.com/credmint/credmint/internal/install/store"
	"github.com/credmint/credmint/pkg/ibmcloud"
	"github.com/credmint/credmint/pkg/ibmcloud/sandbox"
)

func TestABucketGetsTheAdminsTokenOnlyWhenItAsks(t *testing.T) {
	account := sandbox.New(sandbox.Options{})
	var logins atomic.Int64
	account.Intercept(func(sandbox.Call) sandbox.Fault {
		logins.Add(1)
		return sandbox.Fault{}
	})
	server := httptest.NewServer(account)
	defer server.Close()

	if options, _ := (Options{}).storeOptions(store.Read, false); options.IAMTokens != nil {
		t.Error("a run with no login offers a token")
	}
	o := Options{IAM: ibmcloud.Config{APIKey: account.AdminKey(), Endpoints: ibmcloud.Endpoints{IAM: server.URL}}}
	options, login := o.storeOptions(store.Read, false)
	defer login.Close()
	// The second call is as after the bucket has refused the first token.
	token := ""
	for calls := range int64(2) {
		before := logins.Load()
		var err error
		if token, err = options.IAMTokens(t.Context(), token); err != nil || token == "" || before != calls || logins.Load() != calls+1 {
			t.Fatalf("call %d: %v, with %d logins before it and %d after", calls, err, before, logins.Load())
		}
	}
}

package main

import (
	"context"
	"fmt"
	"net/http/httptest"
	"sync"
	"time"

	"github.com/credmint/credmint/internal/testkit/clitest"
	"github.com/credmint/credmint/pkg/ibmcloud"
	"github.com/credmint/credmint/pkg/ibmcloud/sandbox"
)

const latency = 100 * time.Millisecond

func (b *bench) iam() {
	var times []time.Duration
	for range rounds {
		times = append(times, b.mintKeys(5, "", nil))
	}
	b.faster("5 requests, 10 policies", median(times), "28 calls in series", inSeries(5), 5.5)

	idle := idleSync(b)
	b.row("An idle `sync` of those 5, with no cluster", idle, "", "", "under 1 s", idle < time.Second)

	plain, baseline := b.mintKeys(200, "", nil), inSeries(200)
	b.faster("200 requests, 400 policies", plain, "1,003 calls in series", baseline, 12)

	limit := &throttle{at: 400}
	throttled := b.mintKeys(200, "", limit.decide)
	b.faster(fmt.Sprintf("The same, with a second of 429s (%d calls refused)", limit.refused), throttled, "1,003 calls in series", baseline, 12)

	keys := certificates(100, rsaKey)
	apart := plain + b.mint(b.folder(keys)).time
	b.atMost("The 200 requests with 100 RSA certificates", b.mintKeys(200, keys, nil), "one after the other", apart, 0.85)
}

// throttle refuses every call for one second, starting with call number at.
type throttle struct {
	mu          sync.Mutex
	at, refused int
	until       time.Time
}

func (t *throttle) decide(call sandbox.Call) sandbox.Fault {
	t.mu.Lock()
	defer t.mu.Unlock()
	if call.N == t.at {
		t.until = time.Now().Add(time.Second)
	}
	if time.Now().After(t.until) {
		return sandbox.Fault{}
	}
	t.refused++
	return sandbox.Fault{Status: 429, RetryAfter: 1}
}

func serveIAM() (*sandbox.IAM, *httptest.Server) {
	iam := sandbox.New(sandbox.Options{Latency: latency, AnyGroup: true})
	return iam, httptest.NewServer(iam)
}

func (b *bench) mintKeys(requests int, more string, faults func(sandbox.Call) sandbox.Fault) time.Duration {
	iam, server := serveIAM()
	defer server.Close()
	iam.Intercept(faults)
	took := b.in(b.folder(keyRequests(requests)+more), []string{"IC_API_KEY=" + iam.AdminKey()},
		"mint", "-f", "input.yaml", "--name", "bench", "--resource-group-name", "bench", "--iam-url", server.URL, "--resource-manager-url", server.URL)
	if account := iam.Account(); len(account.ServiceIDs) != requests || len(account.Keys) != requests || len(account.Policies) != 2*requests {
		check(fmt.Errorf("%d requests made %d service IDs, %d keys and %d policies", requests, len(account.ServiceIDs), len(account.Keys), len(account.Policies)))
	}
	return took.time
}

func idleSync(b *bench) time.Duration {
	iam, server := serveIAM()
	defer server.Close()
	dir := b.folder(keyRequests(5))
	var times []time.Duration
	for range rounds + 1 {
		times = append(times, b.in(dir, []string{"IC_API_KEY=" + iam.AdminKey()}, "sync", "--no-cluster",
			"-f", "input.yaml", "--name", "bench", "--resource-group-name", "bench", "--iam-url", server.URL, "--resource-manager-url", server.URL).time)
	}
	return median(times[1:])
}

// inSeries makes as many calls as ccoctl does, one at a time as it does: three
// to begin with, then a lookup, a service ID, two policies and a key for each request.
func inSeries(requests int) time.Duration {
	iam, server := serveIAM()
	defer server.Close()
	ctx := context.Background()
	return timed(func() {
		client := must(ibmcloud.Connect(ctx, ibmcloud.Config{APIKey: iam.AdminKey(), Endpoints: ibmcloud.Endpoints{IAM: server.URL, ResourceManager: server.URL}}))
		defer client.Close()
		must(client.ServiceIDs(ctx, "stands for the lookup of the account"))
		group := must(client.ResourceGroup(ctx, "bench"))
		for i := range requests {
			name := fmt.Sprintf("bench-%d-credentials", i)
			must(client.ServiceIDs(ctx, name))
			id, _, err := client.AddServiceID(ctx, name, ibmcloud.Mark{}, ibmcloud.NewKey{Value: ibmcloud.NewKeyValue()}, false)
			check(err)
			for _, target := range []ibmcloud.Target{{{Name: "serviceName", Value: "is"}}, {{Name: "resourceType", Value: "resource-group"}}} {
				must(client.Grant(ctx, id, ibmcloud.Grant{Target: target.In(group), Roles: []string{clitest.Role("Viewer")}}, nil))
			}
			must(client.AddKey(ctx, id.IAMID, ibmcloud.NewKey{Value: ibmcloud.NewKeyValue()}, false))
		}
	})
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

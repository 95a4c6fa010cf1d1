// Package sandbox simulates the part of IBM Cloud IAM that credmint uses:
// tokens, service IDs, API keys, v1 policies, the list of resource groups,
// and the DNS records of Internet Services.
// An [IAM] is an [http.Handler] for IBM's own SDKs to talk to, standing in for
// all of those hosts.
//
// It was written from IBM's documentation and SDKs, not from observing the
// service. Where those are silent it prefers the answer that a careless client
// would trip over. It records policies but does not enforce them: the admin may
// do everything, and a service ID may only fetch a token.
package sandbox

import (
	"crypto/rand"
	"net/http"
	"sync"
	"sync/atomic"
	"time"
)

// adminIAMID is the user who owns [IAM.AdminKey].
const adminIAMID = "IBMid-sandbox-admin"

// Options shape a simulator. The zero value is a prompt, consistent IAM that
// lives in memory.
type Options struct {
	// PageSize caps every page of every list. Zero leaves IAM's own limits.
	PageSize int

	// Latency is added to every call. Calls wait concurrently.
	Latency time.Duration

	// Lag is how long, by the real clock, a fresh service ID, key or policy
	// seems not to exist. Conflicts and quotas count it all the same.
	Lag time.Duration

	// AnyGroup makes every resource group name exist, with an ID derived from
	// the name. Such groups are not part of the [Account].
	AnyGroup bool

	// OwnKeyValues gives each key a value of IAM's choosing, whatever was supplied.
	OwnKeyValues bool

	// NoInlineKeys refuses to create a service ID together with a key.
	NoInlineKeys bool

	// Profile, when set, is a trusted profile that has the admin's rights.
	Profile *Profile

	// Now drives token expiry and creation times. It defaults to [time.Now].
	Now func() time.Time

	// Save receives the account, in the form that [Load] reads, after each
	// change and before the reply. Changes that arrive together share one call. If it
	// fails, they are undone and the callers get a 500. It must not call the simulator.
	Save func(account []byte) error
}

// Profile is a trusted profile, with the token of the one compute resource that it trusts.
type Profile struct{ ID, Name, CRToken string }

// IAM is one simulated account. It is safe for concurrent use.
type IAM struct {
	opts     Options
	adminKey string
	mux      *http.ServeMux

	mu        sync.Mutex
	account   Account
	visibleAt map[string]time.Time    // by object ID; absent means visible
	activity  map[string]activityJSON // by key ID
	tokenKey  string                  // signs access tokens
	decide    func(Call) Fault
	calls     int
	// saved is the account as Options.Save last took it, and encoded holds the text of each object in it.
	saved   []byte
	encoded map[version][]byte

	// queue holds the writes that wait for mu.
	queueMu  sync.Mutex
	queue    []*write
	saveTook atomic.Int64
}

// New returns a simulator with an empty account, whose ID is random. Nothing is
// saved until the first change or [IAM.Edit].
func New(opts Options) *IAM {
	return start(Account{ID: randomHex()}, opts)
}

func start(account Account, opts Options) *IAM {
	if opts.Now == nil {
		opts.Now = time.Now
	}
	s := &IAM{
		opts:      opts,
		adminKey:  newKeyValue(),
		account:   account,
		activity:  map[string]activityJSON{},
		visibleAt: map[string]time.Time{},
		encoded:   map[version][]byte{},
		tokenKey:  rand.Text(),
	}
	s.mux = s.newMux()
	s.saved = s.encode()
	return s
}

// AdminKey returns the API key of the account's administrator. Each IAM value
// has its own, and it is never saved.
func (s *IAM) AdminKey() string {
	return s.adminKey
}

// Account returns a deep copy of the account, including what [Options.Lag]
// still hides.
func (s *IAM) Account() Account {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.account.clone()
}

// timestamp is the current time in a form that survives saving unchanged.
func (s *IAM) timestamp() time.Time {
	return s.opts.Now().UTC().Truncate(time.Second)
}

// startLag hides a fresh object for as long as [Options.Lag] says.
func (s *IAM) startLag(id string) {
	if s.opts.Lag > 0 {
		s.visibleAt[id] = time.Now().Add(s.opts.Lag)
	}
}

func (s *IAM) visible(id string) bool {
	at, lagged := s.visibleAt[id]
	return !lagged || time.Until(at) <= 0
}

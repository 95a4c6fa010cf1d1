package install

import (
	"time"

	"github.com/credmint/credmint/pkg/ibmcloud"
	"github.com/credmint/credmint/pkg/tls"
)

// Account is an account at an ACME server. Its key is the record's Private.Key, and the keys that its Issuers name are in Private.Extra.
type Account struct {
	Email string `json:"email,omitempty"`
	// BindingID is the key ID of its External Account Binding, whose key is the entry [BindingEntry].
	BindingID string `json:"bindingID,omitempty"`
	// CABundle takes the place of the system's roots for the server's own certificate.
	CABundle tls.Certificates `json:"caBundle,omitempty"`
	// KeyEntry is where cert-manager keeps the key in the account's Secret.
	KeyEntry string `json:"keyEntry"`
}

// BindingEntry holds the key of an External Account Binding.
const BindingEntry = "binding"

// ACMERequest is how a certificate is ordered. A change to it reissues nothing.
type ACMERequest struct {
	Account ID `json:"account"`
	// Solvers has one for each of the certificate's names.
	Solvers        map[string]Solver `json:"solvers"`
	PreferredChain string            `json:"preferredChain,omitempty"`
	// AsksForLife puts the requested duration in the order.
	AsksForLife bool `json:"asksForLife,omitempty"`
}

// Solver publishes the TXT records of DNS-01. With neither field, it is the user's command.
type Solver struct {
	// CIS lists the instances of IBM Cloud Internet Services, one of which has the zone.
	CIS     []ibmcloud.Instance `json:"cis,omitempty"`
	RFC2136 *RFC2136            `json:"rfc2136,omitempty"`
}

// IsCommand reports whether only --acme-dns-command can stand in for it.
func (s Solver) IsCommand() bool { return s.CIS == nil && s.RFC2136 == nil }

// RFC2136 is a name server that takes dynamic updates.
type RFC2136 struct {
	Server string `json:"server"`
	// KeyName is empty for updates that are not signed. KeyEntry names the TSIG key in the account's record.
	KeyName   string `json:"keyName,omitempty"`
	Algorithm string `json:"algorithm,omitempty"`
	KeyEntry  string `json:"keyEntry,omitempty"`
	TCP       bool   `json:"tcp,omitempty"`
}

// ACME is what a certificate has under way with its ACME server. Each part is saved before the server or the DNS hears of it.
type ACME struct {
	// Order is placed, and its certificate is not yet saved. Its key is Private.OrderKey.
	Order *Order `json:"order,omitempty"`
	// TXT lists the records that may be in the DNS.
	TXT   []TXT     `json:"txt,omitempty"`
	Limit RateLimit `json:"limit,omitzero"`
	// Earlier lists the unexpired certificates that it has had from the server, and Leaked those that the server has yet to revoke.
	Earlier tls.Certificates `json:"earlier,omitempty"`
	Leaked  tls.Certificates `json:"leaked,omitempty"`
}

// Order is an order at an ACME server.
type Order struct {
	URL     string      `json:"url"`
	Signer  Signer      `json:"signer"`
	Profile tls.Profile `json:"profile"`
}

// IsFor reports whether the order gives the version that is wanted. The order may be nil.
func (o *Order) IsFor(want *Version) bool {
	return o != nil && o.Signer == want.Signer && len(o.Profile.Differences(*want.Profile)) == 0
}

// TXT is one value of a TXT record, with what it takes to remove it.
type TXT struct {
	// Name ends in a dot.
	Name    string    `json:"name"`
	Value   string    `json:"value"`
	Solver  Solver    `json:"solver,omitzero"`
	Account ID        `json:"account"`
	Since   time.Time `json:"since"`
}

// RateLimit is a server's refusal to take orders for some names until a time.
type RateLimit struct {
	Until  time.Time `json:"until"`
	Server string    `json:"server"`
	Names  []string  `json:"names"`
}

// Accounts names the ACME accounts that a certificate cannot do without.
func (t *TLS) Accounts() (accounts []ID) {
	if t.Request.ACME != nil {
		accounts = append(accounts, t.Request.ACME.Account)
	}
	for _, txt := range t.ACME.TXT {
		accounts = append(accounts, txt.Account)
	}
	return accounts
}

package mint

import (
	"github.com/credmint/credmint/pkg/state"
)

// The entries of an IBM Secret. Components read one or the other.
const (
	apiKeyEntry = "ibmcloud_api_key"
	envEntry    = "ibm-credentials.env"
)

func apiKeyData(key string) map[string][]byte {
	return map[string][]byte{apiKeyEntry: []byte(key), envEntry: []byte("IBMCLOUD_AUTHTYPE=iam\nIBMCLOUD_APIKEY=" + key + "\n")}
}

func (r *run) passThrough(record *state.Record, key string) {
	ibm := record.IBM
	switch {
	case ibm.Key != nil && record.Private.APIKey == key:
		// The user has made this key their own, so retire must never revoke it.
		ibm.Inherited = append(ibm.Inherited, ibm.Key.ID)
	case ibm.Key != nil:
		ibm.Superseded = append(ibm.Superseded, *ibm.Key)
	}
	ibm.Key, ibm.Passthrough, record.Private.APIKey = nil, true, key
	r.setWholeSecret(record, opaque, apiKeyData(key))
}

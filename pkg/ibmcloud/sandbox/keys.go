package sandbox

import (
	"cmp"
	"net/http"
	"slices"
	"time"
	"unicode/utf8"
)

const (
	maxKeysPerIdentity = 20
	minKeyLength       = 32
)

type keyJSON struct {
	entityJSON
	Disabled  bool          `json:"disabled"`
	CreatedBy string        `json:"created_by"`
	Value     string        `json:"apikey,omitempty"`
	ExpiresAt time.Time     `json:"expires_at,omitzero"`
	Activity  *activityJSON `json:"activity,omitempty"`
}

// activityJSON is a key's use since the simulator started.
type activityJSON struct {
	Last  time.Time `json:"last_authn,omitzero"`
	Count int       `json:"authn_count"`
}

func (a *Account) showKey(k *Key) keyJSON {
	return keyJSON{
		entityJSON: entityJSON{
			ID: k.ID, IAMID: k.IAMID, AccountID: a.ID, EntityTag: k.ETag, CRN: a.identityCRN("apikey", k.ID),
			Name: k.Name, Description: k.Description, Locked: k.Locked, CreatedAt: k.CreatedAt, ModifiedAt: k.CreatedAt,
		},
		Disabled:  k.Disabled,
		ExpiresAt: k.ExpiresAt,
		CreatedBy: adminIAMID,
	}
}

// keyRequest asks for a key, alone or inside a new service ID.
type keyRequest struct {
	Name        string  `json:"name"`
	Description string  `json:"description"`
	Value       *string `json:"apikey"`
	StoreValue  bool    `json:"store_value"`
	ExpiresAt   string  `json:"expires_at"`
}

func (s *IAM) checkKey(body keyRequest) *problem {
	switch {
	case body.Name == "":
		return invalid("An API key needs a name.")
	case body.StoreValue || body.ExpiresAt != "":
		return invalid("The sandbox does not simulate store_value or expires_at.")
	case body.Value == nil:
		return nil
	case utf8.RuneCountInString(*body.Value) < minKeyLength:
		return invalid("The value of an API key needs at least %d characters.", minKeyLength)
	case *body.Value == s.adminKey || s.account.keyWithValue(*body.Value) != nil:
		return refuse(http.StatusConflict, "An API key with this value already exists.")
	}
	return nil
}

// addKey stores key with the details of a checked request, and returns the only
// view of it that holds the value.
func (s *IAM) addKey(body keyRequest, key Key) keyJSON {
	value := newKeyValue()
	if body.Value != nil && !s.opts.OwnKeyValues {
		value = *body.Value
	}
	key.Name, key.Description = body.Name, body.Description
	key.Hash = HashKey(value)
	key.complete(s.timestamp())
	s.account.Keys = append(s.account.Keys, key)
	s.startLag(key.ID)

	created := s.account.showKey(&key)
	created.Value = value
	return created
}

type ownedKeyRequest struct {
	keyRequest
	IAMID     string `json:"iam_id"`
	AccountID string `json:"account_id"`
}

func (s *IAM) createKey(r *request, body ownedKeyRequest) (reply, *problem) {
	if refusal := s.account.require(cmp.Or(body.AccountID, s.account.ID)); refusal != nil {
		return reply{}, refusal
	}
	if body.IAMID == "" {
		return reply{}, invalid("An API key needs an iam_id.")
	}
	if refusal := s.checkKey(body.keyRequest); refusal != nil {
		return reply{}, refusal
	}
	if owner := s.account.identity(body.IAMID); owner == nil || !s.visible(owner.ID) {
		return reply{}, refuse(http.StatusNotFound, "Identity %s was not found.", body.IAMID)
	}
	if len(s.account.keysOf(body.IAMID)) >= maxKeysPerIdentity {
		return reply{}, invalid("%s has reached its limit of %d API keys.", body.IAMID, maxKeysPerIdentity)
	}
	created := s.addKey(body.keyRequest, Key{
		IAMID:    body.IAMID,
		Locked:   r.Header.Get("Entity-Lock") == "true",
		Disabled: r.Header.Get("Entity-Disable") == "true",
	})
	return jsonReply(http.StatusCreated, created).tagged(created.EntityTag), nil
}

func (s *IAM) listKeys(r *request) (reply, *problem) {
	query, refusal := s.account.listQuery(r, s.account.ID, "iam_id", "scope", "type", "pagesize", "pagetoken")
	if refusal != nil {
		return reply{}, refusal
	}

	// Without an iam_id, IAM lists the caller's own keys unless the scope is the
	// account. Only service IDs have listed keys here.
	owner := query.Get("iam_id")
	everyone := owner == "" && query.Get("scope") == "account"
	usersOnly := query.Get("type") == "user"
	found := filter(s.account.Keys, func(k *Key) bool {
		return !usersOnly && (everyone || k.IAMID == owner) && s.visible(k.ID)
	})
	p, refusal := s.pageOf(r, identityPaging, len(found))
	if refusal != nil {
		return reply{}, refusal
	}
	return jsonReply(http.StatusOK, struct {
		identityLinks
		Keys []keyJSON `json:"apikeys"`
	}{p.identityLinks(), render(p, found, s.account.showKey)}), nil
}

func (s *IAM) requestedKey(r *request) (*Key, *problem) {
	return requested(s, r, "API key", s.account.Keys, func(k *Key) string { return k.ID })
}

func (s *IAM) getKey(r *request, key *Key) (reply, *problem) {
	shown := s.account.showKey(key)
	if r.URL.Query().Get("include_activity") == "true" {
		shown.Activity = new(s.activity[key.ID])
	}
	return jsonReply(http.StatusOK, shown).tagged(key.ETag), nil
}

func (s *IAM) deleteKey(_ *request, key *Key) (reply, *problem) {
	if key.Locked {
		return reply{}, locked(key.ID)
	}
	id := key.ID
	s.account.Keys = slices.DeleteFunc(s.account.Keys, func(k Key) bool { return k.ID == id })
	return reply{status: http.StatusNoContent}, nil
}

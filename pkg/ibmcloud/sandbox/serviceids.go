package sandbox

import (
	"net/http"
	"slices"
	"strings"
	"time"
)

const maxServiceIDs = 2000

// entityJSON is what service IDs and API keys have in common on the wire.
type entityJSON struct {
	ID          string    `json:"id"`
	IAMID       string    `json:"iam_id"`
	AccountID   string    `json:"account_id"`
	EntityTag   string    `json:"entity_tag"`
	CRN         string    `json:"crn"`
	Name        string    `json:"name"`
	Description string    `json:"description,omitempty"`
	Locked      bool      `json:"locked"`
	CreatedAt   time.Time `json:"created_at"`
	// ModifiedAt repeats CreatedAt: clients require it, but credmint never reads it.
	ModifiedAt time.Time `json:"modified_at"`
}

type serviceIDJSON struct {
	entityJSON
	Key *keyJSON `json:"apikey,omitempty"`
}

func (a *Account) identityCRN(kind, id string) string {
	return "crn:v1:bluemix:public:iam-identity::a/" + a.ID + "::" + kind + ":" + id
}

func (a *Account) showServiceID(id *ServiceID) serviceIDJSON {
	return serviceIDJSON{entityJSON: entityJSON{
		ID: id.ID, IAMID: id.IAMID, AccountID: a.ID, EntityTag: id.ETag, CRN: a.identityCRN("serviceid", id.ID),
		Name: id.Name, Description: id.Description, Locked: id.Locked, CreatedAt: id.CreatedAt, ModifiedAt: id.CreatedAt,
	}}
}

type serviceIDRequest struct {
	AccountID   string      `json:"account_id"`
	Name        string      `json:"name"`
	Description string      `json:"description"`
	Key         *keyRequest `json:"apikey"`
}

func (s *IAM) createServiceID(r *request, body serviceIDRequest) (reply, *problem) {
	if refusal := s.account.require(body.AccountID); refusal != nil {
		return reply{}, refusal
	}
	switch {
	case body.Name == "":
		return reply{}, invalid("A service ID needs a name.")
	case body.Key != nil && s.opts.NoInlineKeys:
		return reply{}, invalid("A service ID cannot be created together with an API key.")
	case body.Key != nil:
		if refusal := s.checkKey(*body.Key); refusal != nil {
			return reply{}, refusal
		}
	}
	if len(s.account.ServiceIDs) >= maxServiceIDs {
		return reply{}, invalid("The account has reached its limit of %d service IDs.", maxServiceIDs)
	}

	id := ServiceID{Name: body.Name, Description: body.Description, Locked: r.Header.Get("Entity-Lock") == "true"}
	id.complete(s.timestamp())
	s.account.ServiceIDs = append(s.account.ServiceIDs, id)
	s.startLag(id.ID)

	created := s.account.showServiceID(&id)
	if body.Key != nil {
		created.Key = new(s.addKey(*body.Key, Key{IAMID: id.IAMID}))
	}
	return jsonReply(http.StatusCreated, created).tagged(id.ETag), nil
}

func (s *IAM) listServiceIDs(r *request) (reply, *problem) {
	query, refusal := s.account.listQuery(r, "", "name", "pagesize", "pagetoken")
	if refusal != nil {
		return reply{}, refusal
	}

	// IBM does not promise an exact match, so clients must compare names again.
	name := query.Get("name")
	found := filter(s.account.ServiceIDs, func(id *ServiceID) bool {
		return strings.Contains(id.Name, name) && s.visible(id.ID)
	})
	p, refusal := s.pageOf(r, identityPaging, len(found))
	if refusal != nil {
		return reply{}, refusal
	}
	return jsonReply(http.StatusOK, struct {
		identityLinks
		ServiceIDs []serviceIDJSON `json:"serviceids"`
	}{p.identityLinks(), render(p, found, s.account.showServiceID)}), nil
}

func (s *IAM) requestedServiceID(r *request) (*ServiceID, *problem) {
	return requested(s, r, "Service ID", s.account.ServiceIDs, func(id *ServiceID) string { return id.ID })
}

func (s *IAM) unlockedServiceID(r *request) (*ServiceID, *problem) {
	id, refusal := s.requestedServiceID(r)
	if refusal == nil && id.Locked {
		return nil, locked(id.ID)
	}
	return id, refusal
}

// locked is not a 409, which on a delete would invite the client to try again.
func locked(id string) *problem {
	return invalid("%s is locked.", id)
}

func (s *IAM) getServiceID(_ *request, id *ServiceID) (reply, *problem) {
	return jsonReply(http.StatusOK, s.account.showServiceID(id)).tagged(id.ETag), nil
}

// serviceIDUpdate leaves alone whatever is nil.
type serviceIDUpdate struct {
	Name        *string `json:"name"`
	Description *string `json:"description"`
}

func (s *IAM) updateServiceID(r *request, id *ServiceID) (reply, *problem) {
	if refusal := r.ifMatch(id.ETag, http.StatusConflict); refusal != nil {
		return reply{}, refusal
	}
	body, refusal := decode[serviceIDUpdate](r)
	if refusal != nil {
		return reply{}, refusal
	}

	if body.Name != nil {
		if *body.Name == "" {
			return reply{}, invalid("A service ID needs a name.")
		}
		id.Name = *body.Name
	}
	if body.Description != nil {
		id.Description = *body.Description
	}
	id.ETag = nextETag(id.ETag)
	return jsonReply(http.StatusOK, s.account.showServiceID(id)).tagged(id.ETag), nil
}

func (s *IAM) deleteServiceID(_ *request, id *ServiceID) (reply, *problem) {
	// IAM deletes the keys first, and keeps the ID if any of them is left.
	s.account.Keys = slices.DeleteFunc(s.account.Keys, func(k Key) bool { return k.IAMID == id.IAMID && !k.Locked })
	if left := s.account.keysOf(id.IAMID); len(left) > 0 {
		return reply{}, refuse(http.StatusConflict, "Not every API key of %s could be deleted: %s is locked.", id.ID, left[0].ID)
	}
	s.account.removeIdentity(id.IAMID)
	return reply{status: http.StatusNoContent}, nil
}

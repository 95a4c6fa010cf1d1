package sandbox

import (
	"encoding/json"
	"net/http"
	"strings"
	"time"

	"github.com/credmint/credmint/internal/lists"
)

const (
	accessType  = "access"
	activeState = "active"
)

// policyBody is the part of a v1 policy that the client writes.
type policyBody struct {
	Type        string          `json:"type"`
	Description string          `json:"description,omitempty"`
	Subjects    []attributeList `json:"subjects"`
	Roles       []roleJSON      `json:"roles"`
	Resources   []attributeList `json:"resources"`
}

type attributeList struct {
	Attributes []Attribute `json:"attributes"`
}

type roleJSON struct {
	ID          string `json:"role_id"`
	DisplayName string `json:"display_name,omitempty"`
	Description string `json:"description,omitempty"`
}

// policyRecord is the part of a policy, of either version, that IAM writes.
type policyRecord struct {
	ID        string    `json:"id"`
	Href      string    `json:"href"`
	State     string    `json:"state"`
	CreatedAt time.Time `json:"created_at"`
	CreatedBy string    `json:"created_by_id"`
}

type policyJSON struct {
	policyRecord
	policyBody
}

func recordOf(r *request, p *Policy) policyRecord {
	path := "/v1/policies/"
	if p.V2 {
		path = "/v2/policies/"
	}
	return policyRecord{ID: p.ID, Href: r.link(path+p.ID, nil), State: activeState, CreatedAt: p.CreatedAt, CreatedBy: adminIAMID}
}

// showPolicy returns a policy as the v1 API shows it, which for a v2 policy is
// a stub that hides who is granted what.
func (a *Account) showPolicy(r *request, p *Policy) policyJSON {
	subject, roles, attributes := p.IAMID, p.Roles, p.Attributes
	if p.V2 {
		subject = "unsupported version"
		roles = []string{platformRole + "UnsupportedVersion"}
		attributes = []Attribute{{Name: accountAttribute, Value: a.ID, Operator: stringEquals}}
	}
	return policyJSON{recordOf(r, p), policyBody{
		Type:        accessType,
		Description: p.Description,
		Subjects:    []attributeList{{[]Attribute{{Name: subjectAttribute, Value: subject}}}},
		Roles:       showRoles(roles),
		Resources:   []attributeList{{attributes}},
	}}
}

func showRoles(crns []string) []roleJSON {
	roles := make([]roleJSON, len(crns))
	for i, crn := range crns {
		name := crn[strings.LastIndex(crn, ":")+1:]
		roles[i] = roleJSON{ID: crn, DisplayName: name, Description: "The " + name + " role."}
	}
	return roles
}

type v2PolicyJSON struct {
	policyRecord
	Type        string          `json:"type"`
	Description string          `json:"description,omitempty"`
	Subject     v2AttributeList `json:"subject"`
	Resource    v2AttributeList `json:"resource"`
	Control     struct {
		Grant struct {
			Roles []roleJSON `json:"roles"`
		} `json:"grant"`
	} `json:"control"`
}

type v2AttributeList struct {
	Attributes []v2Attribute `json:"attributes"`
}

// v2Attribute is an [Attribute] as the v2 API spells it.
type v2Attribute struct {
	Name     string `json:"key"`
	Value    string `json:"value"`
	Operator string `json:"operator"`
}

func showV2Policy(r *request, p *Policy) v2PolicyJSON {
	shown := v2PolicyJSON{policyRecord: recordOf(r, p), Type: accessType, Description: p.Description}
	shown.Subject.Attributes = []v2Attribute{{Name: subjectAttribute, Value: p.IAMID, Operator: stringEquals}}
	shown.Resource.Attributes = lists.Map(p.Attributes, func(a Attribute) v2Attribute { return v2Attribute(a) })
	shown.Control.Grant.Roles = showRoles(p.Roles)
	return shown
}

type conflictDetails struct {
	With struct {
		ETag string `json:"etag"`
		// Policy is a whole object in the shape of its own API version, although
		// IBM's SDK declares it a string.
		Policy json.RawMessage `json:"policy"`
	} `json:"conflicts_with"`
}

func (a *Account) conflictWith(r *request, existing *Policy) *problem {
	details := &conflictDetails{}
	details.With.ETag = existing.ETag

	var err error
	if existing.V2 {
		details.With.Policy, err = json.Marshal(showV2Policy(r, existing))
	} else {
		details.With.Policy, err = json.Marshal(a.showPolicy(r, existing))
	}
	if err != nil {
		return refuse(http.StatusInternalServerError, "Policy %s could not be encoded: %v.", existing.ID, err)
	}

	p := refuse(http.StatusConflict, "Policy %s already has these attributes. Update its roles instead.", existing.ID)
	p.conflict = details
	return p
}

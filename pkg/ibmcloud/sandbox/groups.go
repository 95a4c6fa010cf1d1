package sandbox

import "net/http"

type groupJSON struct {
	ID        string `json:"id"`
	Name      string `json:"name"`
	AccountID string `json:"account_id"`
	CRN       string `json:"crn"`
	State     string `json:"state"`
	Default   bool   `json:"default"`
}

func (s *IAM) listGroups(r *request) (reply, *problem) {
	query, refusal := s.account.listQuery(r, "", "name")
	if refusal != nil {
		return reply{}, refusal
	}

	groups := []groupJSON{}
	for _, g := range s.groupsNamed(query.Get("name")) {
		groups = append(groups, groupJSON{
			ID: g.ID, Name: g.Name, AccountID: s.account.ID, State: "ACTIVE",
			CRN: "crn:v1:bluemix:public:resource-controller::a/" + s.account.ID + "::resource-group:" + g.ID,
		})
	}
	return jsonReply(http.StatusOK, struct {
		Groups []groupJSON `json:"resources"`
	}{groups}), nil
}

// groupsNamed returns every stored group if name is empty.
func (s *IAM) groupsNamed(name string) []*Group {
	found := filter(s.account.Groups, func(g *Group) bool { return name == "" || g.Name == name })
	if len(found) == 0 && name != "" && s.opts.AnyGroup {
		// Saved policies hold this ID, so its derivation is part of the format.
		return []*Group{{ID: HashKey("resource-group:" + name)[:32], Name: name}}
	}
	return found
}

package change

import (
	"fmt"
	"strings"

	"github.com/credmint/credmint/internal/lists"
	"github.com/credmint/credmint/pkg/ibmcloud"
)

// Standing is how a permission compares with the account. Its values are printed by --json.
type Standing string

// The standings.
const (
	Added       Standing = "add"
	Kept        Standing = "keep"
	Unrequested Standing = "unrequested"
	Removed     Standing = "remove"
	Foreign     Standing = "foreign"
	Needed      Standing = "need"
)

// Permission is some roles on one target.
type Permission struct {
	Change     Standing        `json:"change"`
	Target     string          `json:"target"`
	Attributes ibmcloud.Target `json:"attributes"`
	Roles      []string        `json:"roles"`
	// ResourceGroup is a name where it is known, else an ID. It is empty for a grant that is account-wide, or on one instance.
	ResourceGroup string `json:"resourceGroup,omitempty"`
}

// String is the permission as a person reads it: "is: Editor, Viewer (group prod)".
func (p Permission) String() string {
	scope := "account-wide"
	if p.ResourceGroup != "" {
		scope = "group " + p.ResourceGroup
	} else if p.Attributes.Instance() != "" {
		scope = "one instance"
	}
	return fmt.Sprintf("%s: %s (%s)", p.Target, strings.Join(lists.Map(p.Roles, ibmcloud.RoleName), ", "), scope)
}

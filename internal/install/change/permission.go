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
	Standing Standing
	ibmcloud.Grant
	// ResourceGroup is a name where it is known, else an ID. It is empty for a grant that no group limits.
	ResourceGroup string
}

// String is the permission as a person reads it: "is: Editor, Viewer (group prod)".
func (p Permission) String() string {
	return DescribeRoles(p.Target.String(), p.Roles, p.ResourceGroup, p.Target.Instance())
}

// DescribeRoles writes a permission from its parts. target names the instance, if there is one.
func DescribeRoles(target string, roles []string, group, instance string) string {
	names := lists.Map(roles, ibmcloud.RoleName)
	scope := "account-wide"
	if group != "" {
		scope = "group " + group
	} else if instance != "" {
		scope = "one instance"
	}
	return fmt.Sprintf("%s: %s (%s)", target, strings.Join(names, ", "), scope)
}

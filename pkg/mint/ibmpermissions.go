package mint

import (
	"fmt"
	"slices"
	"strings"

	"github.com/credmint/credmint/pkg/ibmcloud"
)

func (r *run) compare(task *keyTask, wanted, present []ibmcloud.Grant) []Permission {
	surplus := ibmcloud.Subtract(present, wanted)
	foreign := ibmcloud.Subtract(surplus, task.record.IBM.Held)
	if task.adopt {
		foreign = nil
	}
	return slices.Concat(
		r.permissions(Added, task.missing), r.permissions(Kept, ibmcloud.Subtract(wanted, task.missing)),
		r.permissions(Unrequested, ibmcloud.Subtract(surplus, foreign)), r.permissions(Foreign, foreign),
	)
}

func (r *run) describeGrants(grants []ibmcloud.Grant) string {
	var parts []string
	for _, permission := range r.permissions(Kept, grants) {
		parts = append(parts, permission.String())
	}
	return strings.Join(parts, "; ")
}

// String is the permission as a person reads it: "is: Editor, Viewer (group prod)".
func (p Permission) String() string {
	names := make([]string, len(p.Roles))
	for i, role := range p.Roles {
		names[i] = ibmcloud.RoleName(role)
	}
	scope := "account-wide"
	if p.ResourceGroup != "" {
		scope = "group " + p.ResourceGroup
	}
	return fmt.Sprintf("%s: %s (%s)", p.Target, strings.Join(names, ", "), scope)
}

func (r *run) permissions(change Change, grants []ibmcloud.Grant) []Permission {
	var permissions []Permission
	for _, grant := range grants {
		group := grant.Target.Group()
		if settings := r.install.Settings; group != "" && group == settings.ResourceGroupID {
			group = settings.ResourceGroup
		}
		permissions = append(permissions, Permission{
			Change: change, Target: grant.Target.String(), Attributes: grant.Target, Roles: grant.Roles, ResourceGroup: group,
		})
	}
	return permissions
}

package iam

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/internal/install/change"
	"github.com/credmint/credmint/internal/lists"
	"github.com/credmint/credmint/internal/problem"
	"github.com/credmint/credmint/pkg/ibmcloud"
	"github.com/credmint/credmint/pkg/manifests"
)

// wantedGrants is what a record requests, each grant limited to its resource group or instance.
func (o owner) wantedGrants(record *install.Record) []ibmcloud.Grant {
	grants := slices.Concat(ibmcloud.Scope(record.IBM.Requested, o.install.Settings.ResourceGroupID), record.IBM.OnInstance)
	for _, name := range slices.Sorted(maps.Keys(record.IBM.InGroups)) {
		grants = ibmcloud.Merge(slices.Concat(grants, ibmcloud.Scope(record.IBM.InGroups[name], o.groupID(name)))...)
	}
	return grants
}

// groupID is the name itself for a group that no run has looked up, which is only ever compared.
func (o owner) groupID(name string) string {
	if settings := o.install.Settings; name == settings.ScopedGroup {
		return settings.ResourceGroupID
	}
	return cmp.Or(o.install.Groups[name], name)
}

// groupName is the ID itself for a group that the state does not know.
func (o owner) groupName(id string) string {
	if settings := o.install.Settings; id == settings.ResourceGroupID && settings.ScopedGroup != "" {
		return settings.ScopedGroup
	}
	for _, name := range slices.Sorted(maps.Keys(o.install.Groups)) {
		if o.install.Groups[name] == id {
			return name
		}
	}
	return id
}

// setGroup notes a group's ID. The install's earlier group stays known, so that what is left in it is shown by name.
func (o owner) setGroup(name, id string) {
	settings, others := &o.install.Settings, map[string]string{}
	maps.Copy(others, o.install.Groups)
	others[name] = id
	if name == settings.ResourceGroup {
		if settings.ScopedGroup != "" {
			others[settings.ScopedGroup] = settings.ResourceGroupID
		}
		delete(others, name)
		settings.ResourceGroupID, settings.ScopedGroup = id, name
	}
	o.install.Groups = others
}

// leaveGroup moves an install that has asked for account-wide grants out of its resource group.
func (o owner) leaveGroup() {
	if settings := o.install.Settings; settings.AccountWide && settings.ResourceGroupID != "" {
		o.setGroup("", "")
	}
}

// requestedGroups names the groups that the plan's grants are limited to.
func (p *planner) requestedGroups() []string {
	names := []string{p.install.Settings.ResourceGroup}
	for _, record := range p.records {
		names = slices.AppendSeq(names, maps.Keys(record.IBM.InGroups))
	}
	return lists.Without(lists.Distinct(names), []string{""})
}

// findGroup returns a usage error for a name that matches no group, or several.
func (p *planner) findGroup(ctx context.Context, a account, name string) (string, error) {
	id, err := a.client.ResourceGroup(ctx, name)
	if !errors.Is(err, ibmcloud.ErrNoGroup) {
		return id, err
	}
	hint := "check the name and its case, and that the key has Viewer on the group; credmint never falls back to the whole account"
	switch settings := p.install.Settings; name {
	case settings.ResourceGroup:
		return "", problem.Usage(err.Error(), cmp.Or(p.MissingGroupHint, hint))
	case settings.NetworkResourceGroup:
		return "", problem.Usage("the network's group: "+err.Error(), hint)
	}
	i := slices.IndexFunc(p.records, func(record *install.Record) bool { return record.IBM.InGroups[name] != nil })
	return "", manifests.Problems{p.Origins[p.records[i].ID].GroupProblem(name, err.Error(), hint)}
}

// nameGroups asks IAM for the names that the state does not have: those of the groups in others' grants. An ID stays if IAM will not say.
func (a account) nameGroups(ctx context.Context, permissions []change.Permission) {
	for i, p := range permissions {
		if id := p.Attributes.Group(); id != "" && p.ResourceGroup == id {
			a.groupNames.Do(func() { a.groups, _ = a.client.GroupNames(ctx) })
			permissions[i].ResourceGroup = cmp.Or(a.groups[id], id)
		}
	}
}

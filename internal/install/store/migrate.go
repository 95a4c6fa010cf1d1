package store

import (
	"slices"

	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/internal/lists"
	"github.com/credmint/credmint/pkg/ibmcloud"
	"github.com/credmint/credmint/pkg/tls"
)

// migrate brings state of an earlier format up to date, in memory only. The folder
// stays as it is until something is saved: see raiseFormat. Each file carries its own
// version and is replaced atomically, so a folder with both formats opens like any other.
func (s *Store) migrate(inv *install.Inventory) error {
	known := s.stored[installFile]
	if known.version < 2 {
		migrateScope(inv)
	}
	if known.version < 3 {
		migrateAccountWide(inv)
	}
	for id, record := range inv.Records {
		migrateRecord(record, s.stored[recordName(id)].version, inv.Install.Settings)
	}
	if known.version == formatVersion {
		return nil
	}
	// The migrated install counts as unchanged, so that a run with nothing to do writes nothing.
	var err error
	s.migrated, known.sum, err = file{Install: &inv.Install}.encode()
	s.stored[installFile] = known
	return err
}

// migrateRecord brings a record up to date from the format that its file has.
func migrateRecord(r *install.Record, format int, settings install.Settings) {
	switch {
	case format >= 2:
	case r.IBM != nil:
		migrateAdoption(r.IBM, settings.ResourceGroupID)
	case r.Kind == install.KindCertificate && r.Generation > 1: // The first run's certificates are the first.
		r.TLS.UnlistedUntil = r.TLS.Current.Certificates[0].NotAfter
	}
	if format < 3 && r.TLS != nil && r.Placement.Serves != "" {
		migrateServerAuth(r.TLS)
	}
	if format < 3 && r.TLS != nil && r.TLS.Request.KeepsCRL {
		migrateCRLSign(&r.TLS.Request.Profile)
	}
}

// migrateCRLSign sets apart the usage that format 2 appended to the request's own, or to the default ones.
func migrateCRLSign(p *tls.Profile) {
	own := lists.Without(p.Usages, []string{tls.CRLSign})
	if slices.Equal(own, []string{"digital signature", "key encipherment"}) {
		own = nil
	}
	if len(p.Usages) > 1 && p.Usages[len(p.Usages)-1] == tls.CRLSign {
		p.Usages, p.ExtraUsages = own, []string{tls.CRLSign}
	}
}

// migrateServerAuth asks for the usage that OpenShift's own certificates now get by default. The certificates that exist
// count as issued with it, so that it comes with their next renewal. A CSR that waits is written again, for the same key.
func migrateServerAuth(t *install.TLS) {
	t.Request.Profile = t.Request.Profile.ForBrowsers()
	for _, v := range t.Versions() {
		if v.Profile != nil {
			v.Profile = new(v.Profile.ForBrowsers())
		}
	}
}

// migrateAccountWide keeps the meaning of an install that made service IDs when no resource group meant the whole account.
func migrateAccountWide(inv *install.Inventory) {
	settings := &inv.Install.Settings
	for _, record := range inv.Records {
		if settings.ResourceGroup == "" && record.IBM != nil && record.IBM.Nonce != "" {
			settings.AccountWide = true
		}
	}
}

// migrateScope fills in Settings.ScopedGroup. Format 1 had one name for both the
// requested group and the granted one, and lost the ID when a mint with no key
// requests changed that name. The grants that the keys hold still show it.
func migrateScope(inv *install.Inventory) {
	settings := &inv.Install.Settings
	if settings.ResourceGroupID != "" || settings.ResourceGroup == "" {
		settings.ScopedGroup = settings.ResourceGroup
		return
	}
	for _, record := range inv.Records.Sorted() {
		if record.IBM != nil && settings.ResourceGroupID == "" {
			settings.ResourceGroupID = grantedGroup(record.IBM)
		}
	}
}

// grantedGroup is the ID of the latest resource group in which the service ID was given all that it requests, or "".
func grantedGroup(ibm *install.IBM) string {
	groups := slices.Concat(
		lists.Map(ibm.Held, func(grant ibmcloud.Grant) string { return grant.Target.Group() }),
		// These are in the order in which they were granted.
		lists.Map(ibm.PolicyIDs, func(policy install.PolicyID) string { return policy.Target.Group() }))
	for _, group := range slices.Backward(groups) {
		if group != "" && len(ibmcloud.Subtract(ibmcloud.Scope(ibm.Requested, group), ibm.Held)) == 0 {
			return group
		}
	}
	return ""
}

// migrateAdoption gives up the roles that a person may have added. Format 1 held all that an adopted service ID had, and did not
// keep what was requested then. So only what is requested now stays held, in the install's group or one where credmint granted it.
func migrateAdoption(ibm *install.IBM, group string) {
	ibm.Ccoctl = slices.Clone(ibm.Inherited)
	granted := func(grant ibmcloud.Grant) bool {
		return slices.ContainsFunc(ibm.PolicyIDs, func(p install.PolicyID) bool { return p.Target.Equal(grant.Target) })
	}
	// A service ID that came with no key shows its adoption by a policy that credmint never wrote to.
	if len(ibm.Inherited) == 0 && !slices.ContainsFunc(ibm.Held, func(grant ibmcloud.Grant) bool { return !granted(grant) }) {
		return
	}
	listed := ibmcloud.Scope(ibm.Requested, group)
	for _, policy := range ibm.PolicyIDs {
		listed = append(listed, lists.Filter(ibmcloud.Scope(ibm.Requested, policy.Target.Group()), granted)...)
	}
	ibm.Held = ibmcloud.Intersect(ibm.Held, listed)
}

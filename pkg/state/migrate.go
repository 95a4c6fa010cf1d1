package state

import (
	"cmp"
	"slices"

	"github.com/credmint/credmint/pkg/ibmcloud"
)

// migrate brings state of an earlier format up to date, in memory only. The folder
// stays as it is until something is saved: see raiseFormat. Each file carries its own
// version and is replaced atomically, so a folder with both formats opens like any other.
func (l *loader) migrate() error {
	known := l.stored[installFile]
	if known.version < 2 {
		l.migrateScope()
	}
	if known.version < 3 {
		l.migrateAccountWide()
	}
	for ref, record := range l.Records {
		record.migrate(l.stored[recordName(ref)].version, l.Install.Settings)
	}
	if known.version == formatVersion {
		return nil
	}
	// The migrated install counts as unchanged, so that a run with nothing to do writes nothing.
	data, sum, err := file{Install: &l.Install}.encode()
	known.sum, l.migrated = sum, data
	l.stored[installFile] = known
	return err
}

// migrate brings a record up to date from the format that its file has.
func (r *Record) migrate(format int, settings Settings) {
	switch {
	case format >= 2:
	case r.IBM != nil:
		r.IBM.migrateAdoption(settings.ResourceGroupID)
	case r.Kind == KindCertificate && r.Generation > 1: // The first run's certificates are the first.
		r.TLS.UnlistedUntil = r.TLS.Current.Certificates[0].NotAfter
	}
	if format < 3 && r.TLS != nil && r.Placement.Serves != "" {
		r.TLS.migrateServerAuth()
	}
}

// migrateServerAuth asks for the usage that OpenShift's own certificates now get by default. The certificates that exist
// count as issued with it, so that it comes with their next renewal. A CSR that waits is written again, for the same key.
func (t *TLS) migrateServerAuth() {
	t.Request.Profile = t.Request.Profile.ForBrowsers()
	for _, v := range []*Version{t.Current, t.Next, t.Previous} {
		if v != nil && v.Profile != nil {
			v.Profile = new(v.Profile.ForBrowsers())
		}
	}
}

// migrateAccountWide keeps the meaning of an install that made service IDs when no resource group meant the whole account.
func (l *loader) migrateAccountWide() {
	settings := &l.Install.Settings
	for _, record := range l.Records {
		if settings.ResourceGroup == "" && record.IBM != nil && record.IBM.Nonce != "" {
			settings.AccountWide = true
		}
	}
}

// migrateScope fills in Settings.ScopedGroup. Format 1 had one name for both the
// requested group and the granted one, and lost the ID when a mint with no key
// requests changed that name. The grants that the keys hold still show it.
func (l *loader) migrateScope() {
	settings := &l.Install.Settings
	if settings.ResourceGroupID != "" || settings.ResourceGroup == "" {
		settings.ScopedGroup = settings.ResourceGroup
		return
	}
	for _, record := range l.Sorted() {
		if record.IBM != nil && settings.ResourceGroupID == "" {
			settings.ResourceGroupID = record.IBM.grantedGroup()
		}
	}
}

// grantedGroup is the ID of the latest resource group in which the service ID was given all that it requests, or "".
func (ibm *IBM) grantedGroup() string {
	var groups []string
	for _, grant := range ibm.Held {
		groups = append(groups, grant.Target.Group())
	}
	for _, policy := range ibm.PolicyIDs { // These are in the order in which they were granted.
		groups = append(groups, policy.Target.Group())
	}
	for _, group := range slices.Backward(groups) {
		if group != "" && len(ibmcloud.Subtract(ibmcloud.Scope(ibm.Requested, group), ibm.Held)) == 0 {
			return group
		}
	}
	return ""
}

// migrateAdoption gives up the roles that a person may have added. Format 1 held all that an adopted service ID had, and did not
// keep what was requested then. So only what is requested now stays held, in the install's group or one where credmint granted it.
func (ibm *IBM) migrateAdoption(group string) {
	ibm.Ccoctl = slices.Clone(ibm.Inherited)
	granted := func(grant ibmcloud.Grant) bool {
		return slices.ContainsFunc(ibm.PolicyIDs, func(p PolicyID) bool { return p.Target.Equal(grant.Target) })
	}
	// A service ID that came with no key shows its adoption by a policy that credmint never wrote to.
	if len(ibm.Inherited) == 0 && !slices.ContainsFunc(ibm.Held, func(grant ibmcloud.Grant) bool { return !granted(grant) }) {
		return
	}
	listed := ibmcloud.Scope(ibm.Requested, group)
	for _, policy := range ibm.PolicyIDs {
		listed = append(listed, slices.DeleteFunc(ibmcloud.Scope(ibm.Requested, policy.Target.Group()), func(grant ibmcloud.Grant) bool { return !granted(grant) })...)
	}
	ibm.Held = ibmcloud.Intersect(ibm.Held, listed)
}

// HasOldFormat reports whether the folder is still in an earlier format, which the release that wrote it can read.
func (s *Store) HasOldFormat() bool { return s.migrated != nil }

// raiseFormat runs before any file is saved. The first time, it saves install.json in the current
// format, durably. An older release reads that file first, so from then on it refuses the folder, and cannot
// rewrite a record without the fields that it does not know. The records' files then get their current
// names. Their content is raised when it next changes.
func (s *Store) raiseFormat() error {
	s.raising.Lock()
	defer s.raising.Unlock()
	if s.migrated != nil {
		if err := s.write(installFile, s.migrated); err != nil {
			return err
		}
		s.migrated = nil
		if err := s.syncFolder(); err != nil {
			return err
		}
	}
	if s.lock == nil {
		return nil // A run that only adds to the history leaves the records to the next one.
	}
	return s.renameRecords()
}

// lockToRaiseFormat lets a run that has read the state without the lock raise its format.
func (s *Store) lockToRaiseFormat() error {
	if s.migrated == nil || s.lock != nil {
		return nil
	}
	err := s.takeLock()
	if f, _, readErr := readFile(s.path(installFile)); err == nil && (readErr != nil || f.Install.Generation != s.savedGeneration) {
		err = cmp.Or(readErr, errLocked)
	} else if err == nil && f.version == formatVersion {
		s.migrated = nil // Another run has raised it meanwhile.
	}
	if err != nil {
		s.Close()
		s.lock = nil
	}
	return err
}

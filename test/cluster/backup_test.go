package cluster_test

import (
	"testing"

	"github.com/credmint/credmint/internal/assess"
)

func TestAnOldBackupNeverOutranksTheCluster(t *testing.T) {
	s := newSite(t)
	s.mint(root+web, s.admin)
	backup := s.copyOfState()
	s.rollAndSwitch()
	s.Must("retire", "--yes", s.admin)
	for range 6 {
		backup.Must("rotate", "--all")
	}
	backup.untouched(func() {
		backup.Run("status", s.admin, "--json").Needs(assess.Stale).NamesNone("credmint apply")
		backup.apply().Exits(2).Blames(s.ns+"/web", "credmint apply --force")
		backup.Run("rotate", "--all", s.admin).Exits(2).Blames(s.ns+"/web", "credmint apply --force")
	})
}

func TestABackupDoesNotPruneWhatWasRequestedAgain(t *testing.T) {
	s := newSite(t)
	s.mint(uploader+root+web+db, s.admin)
	s.mint(root + web)
	backup := s.copyOfState()
	s.mint(uploader+root+web+db, s.admin)
	backup.untouched(func() {
		backup.Run("retire", "--prune", "--yes", "--assume-delivered").Exits(1).Says("/uploader.*stale")
		backup.Run("retire", "--prune", "--yes", "--only", s.ns+"/db", s.admin).Exits(1).Says("/db.*stale")
	})
}

func TestABackupDeliversNoRevokedKey(t *testing.T) {
	s := newSite(t)
	s.mint(uploader)
	backup := s.copyOfState()
	s.Must("rotate", "--all")
	s.Must("retire", "--yes", "--assume-delivered")
	backup.untouched(func() {
		backup.apply().Exits(1).Says("stale")
		backup.apply("--force").Exits(1).Says("stale")
		backup.Run("rotate").Exits(1).Says("stale")
		backup.Run("rotate", "--stdout").Exits(1).Says("stale").NamesNone("ibmcloud_api_key")
	})
	delete(backup.Env, "IC_API_KEY")
	backup.Run("rotate", "--stdout").Exits(1).NamesNone("ibmcloud_api_key")
	// With no endpoint, the run cannot reach the install's IAM.
	delete(backup.Env, "IBMCLOUD_IAM_API_ENDPOINT")
	backup.Must("rotate", "--stdout").Warns("credmint verify")
}

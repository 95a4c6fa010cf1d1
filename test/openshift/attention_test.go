package openshift_test

import (
	"testing"
	"time"

	"github.com/credmint/credmint/internal/assess"
)

func TestAClusterBundleThatLacksTheRenewedRootNeedsAPerson(t *testing.T) {
	s := newSite(t)
	s.mint(root + apps).Exits(0)
	s.trust()
	s.Must("apply", s.admin)
	s.Ahead = 9 * 365 * 24 * time.Hour
	commands := []string{"rotate", "rotate", "apply", "status", "verify"}
	for _, command := range commands {
		s.Run(command, s.admin, "--json").Needs(assess.Faulty)
	}
	s.consoleWorks()

	s.trust()
	for _, command := range commands {
		s.Must(command, s.admin)
	}
	s.Ahead += 2 * 365 * 24 * time.Hour
	s.Must("rotate", s.admin)
	s.consoleWorks()
}

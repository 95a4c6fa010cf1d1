package iam

import (
	"testing"

	"github.com/credmint/credmint/pkg/ibmcloud"
)

func TestJudgeHeldKeys(t *testing.T) {
	t.Parallel()
	id := &ibmcloud.ServiceID{IAMID: "ours"}
	own, foreign := heldKey{serviceID: id, owner: "ours", atStake: true}, heldKey{serviceID: id, owner: "theirs"}
	dead, deadWithNothingToLose := heldKey{serviceID: id, atStake: true}, heldKey{serviceID: id}
	for name, c := range map[string]struct {
		keys    []heldKey
		refused int
	}{
		"the service ID's own":           {[]heldKey{own}, 0},
		"another's":                      {[]heldKey{own, foreign}, 1},
		"dead ones":                      {[]heldKey{dead, dead}, 2},
		"a dead one beside a proof":      {[]heldKey{dead, own}, 0},
		"a dead one, and no key to lose": {[]heldKey{deadWithNothingToLose}, 0},
	} {
		if got := judgeHeldKeys(c.keys); len(got) != c.refused {
			t.Errorf("%s: got %v", name, got)
		}
	}
}

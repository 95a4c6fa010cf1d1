package iam

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/internal/install/change"
	"github.com/credmint/credmint/internal/lists"
	"github.com/credmint/credmint/pkg/manifests"
)

func keysWithIDs(ids []string) []change.Key {
	return lists.Map(ids, func(id string) change.Key { return change.Key{ID: id} })
}

// usage is what IAM has recorded of the use of some keys.
type usage struct {
	keys []change.Key
	// asked is false if IAM was not asked, or would not say.
	asked    bool
	warnings manifests.Problems
}

// readUsage never fails: the last use is only a hint, since IAM records it late or not at all.
func (s *Session) readUsage(ctx context.Context, record *install.Record, ids []string) usage {
	u := usage{keys: keysWithIDs(ids), asked: s.client != nil}
	for i := 0; i < len(ids) && u.asked; i++ {
		var err error
		if u.keys[i].LastUsed, err = s.client.LastUse(ctx, ids[i]); err != nil {
			u.asked = false
			u.warnings.Add(record.Problem("the last use of its keys is unknown: "+err.Error(), ""))
		}
	}
	return u
}

const useLayout = "2006-01-02 15:04 MST"

// String lists every key, each with its last use.
func (u usage) String() string {
	var parts []string
	for _, key := range u.keys {
		switch {
		case !key.LastUsed.IsZero():
			parts = append(parts, key.ID+" (last used "+key.LastUsed.Format(useLayout)+")")
		case u.asked:
			parts = append(parts, key.ID+" (no use recorded, which proves nothing)")
		default:
			parts = append(parts, key.ID)
		}
	}
	return strings.Join(parts, ", ")
}

// useLapses is how long a key must go unused to count as abandoned. A program that has it gets a token every hour.
const useLapses = 3 * 24 * time.Hour

// lateUses names the old keys that something has used since the pods got the new one, and may still be using.
func (u usage) lateUses(record *install.Record, settled, now time.Time) (uses manifests.Problems) {
	for _, key := range u.keys {
		if key.LastUsed.After(settled) && now.Sub(key.LastUsed) < useLapses {
			uses.Add(record.Problem(
				fmt.Sprintf("its old key %s was used at %s, after the new one was in place at %s", key.ID, key.LastUsed.Format(useLayout), settled.Format(useLayout)),
				"give the new key to whatever has that one; retire goes on once the old key has gone unused for three days, or with --force"))
		}
	}
	return uses
}

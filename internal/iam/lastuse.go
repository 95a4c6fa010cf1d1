package iam

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/internal/install/change"
	"github.com/credmint/credmint/internal/lists"
	"github.com/credmint/credmint/internal/problem/advice"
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

// warnOfUseAfter names the keys that something has used since they were replaced.
func (u usage) warnOfUseAfter(record *install.Record, rotated time.Time) manifests.Problems {
	warnings := u.warnings
	for _, key := range u.keys {
		if key.LastUsed.After(rotated) {
			warnings.Add(record.Problem(fmt.Sprintf("its old key %s was used at %s, after the rotation at %s", key.ID, key.LastUsed.Format(useLayout), rotated.Format(useLayout)),
				"if that was after the pods were restarted, something else has the key, and fails once it is revoked; the rotation is listed by", advice.History()))
		}
	}
	return warnings
}

package iam

import (
	"context"
	"slices"
	"time"

	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/internal/parallel"
	"github.com/credmint/credmint/internal/problem"
	"github.com/credmint/credmint/pkg/ibmcloud"
	"github.com/credmint/credmint/pkg/manifests"
)

// ReadExpiries returns the inventory with the dates that people have given its current keys in IAM. No renewal depends on it, so a
// failure is only a warning.
func ReadExpiries(ctx context.Context, session *Session, from *install.Inventory) (*install.Inventory, manifests.Problems) {
	records := from.Records.Where((*install.Record).HasKeyInSecret)
	if len(records) == 0 || !session.config.HasLogin() || from.Install.Sandbox {
		return from, nil
	}
	limited, cancel := context.WithTimeout(ctx, signInPatience)
	defer cancel()
	var dates []time.Time
	err := session.signIn(limited)
	if err == nil {
		dates, err = parallel.Collect(limited, records, session.workers(), func(record *install.Record) ([]time.Time, error) {
			keys, err := session.client.Keys(limited, record.IBM.IAMID)
			return []time.Time{expiryOf(record, keys)}, err
		})
	}
	if err != nil {
		return from, manifests.Problems{problem.New("credmint did not look for expiry dates on the API keys: "+problem.Causes(err)[0].Error(), "")}
	}
	inv := from
	for i, record := range records {
		if !dates[i].Equal(record.IBM.Key.Expires) {
			if inv == from {
				inv = from.Clone()
			}
			inv.Records[record.ID].IBM.Key.Expires = dates[i]
		}
	}
	return inv, nil
}

// expiryOf is that of the record's current key, or zero.
func expiryOf(record *install.Record, listed []ibmcloud.Key) time.Time {
	if i := slices.IndexFunc(listed, func(key ibmcloud.Key) bool { return key.ID == record.IBM.Key.ID }); i >= 0 {
		return listed[i].Expires
	}
	return time.Time{}
}

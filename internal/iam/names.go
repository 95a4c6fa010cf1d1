package iam

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/internal/lists"
	"github.com/credmint/credmint/pkg/ibmcloud"
)

// plainName is the name that ccoctl gives a service ID.
func (o owner) plainName(secret install.ID) string {
	return o.install.Name + "-" + secret.Namespace + "-" + secret.Name
}

// digestName tells apart Secrets such as a-b/c and a/b-c, which have the same plain name.
func (o owner) digestName(secret install.ID) string {
	return o.plainName(secret) + "-" + secretDigest(secret)
}

// nameServiceIDs names each record's service ID that has no name yet.
func (o owner) nameServiceIDs(records install.Records) {
	users := map[string]int{}
	for _, record := range records {
		if record.IBM != nil {
			users[cmp.Or(record.IBM.Name, o.plainName(record.ID))]++
		}
	}
	for _, record := range records {
		if ibm := record.IBM; ibm != nil && ibm.Name == "" {
			ibm.Name = o.plainName(record.ID)
			if users[ibm.Name] > 1 {
				ibm.Name = o.digestName(record.ID)
			}
		}
	}
}

// recoverPlainNames is for a run without the install's state. Of clashing requests, one that was minted
// before the others came has the plain name. It is the only one whose digest name is not in the account.
func (a account) recoverPlainNames(ctx context.Context, records []*install.Record) error {
	clashes := map[string][]*install.IBM{}
	for _, record := range records {
		if plain := a.plainName(record.ID); !record.MayHaveServiceID() && record.IBM.Name != plain {
			clashes[plain] = append(clashes[plain], record.IBM)
		}
	}
	for plain, clashing := range clashes {
		if len(clashing) < 2 {
			continue
		}
		names := lists.Map(clashing, func(ibm *install.IBM) string { return ibm.Name })
		ids, err := a.client.ServiceIDs(ctx, append(names, plain)...)
		if err != nil {
			return err
		}
		exists := func(name string) bool {
			return slices.ContainsFunc(ids, func(id ibmcloud.ServiceID) bool { return id.Name == name })
		}
		if absent := slices.DeleteFunc(clashing, func(ibm *install.IBM) bool { return exists(ibm.Name) }); len(absent) == 1 && exists(plain) {
			absent[0].Name = plain
		}
	}
	return nil
}

// recoverDigestNames is for an adoption. A request whose digest name is in the
// account once clashed with another, and the plain name may be that other one's.
func (a account) recoverDigestNames(ctx context.Context, records []*install.Record) error {
	unminted := map[string]*install.IBM{}
	for _, record := range records {
		if !record.MayHaveServiceID() {
			unminted[a.digestName(record.ID)] = record.IBM
		}
	}
	if len(unminted) == 0 {
		return nil
	}
	ids, err := a.client.ServiceIDs(ctx, slices.Sorted(maps.Keys(unminted))...)
	for _, id := range ids {
		unminted[id.Name].Name = id.Name
	}
	return err
}

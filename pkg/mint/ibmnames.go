package mint

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/credmint/credmint/internal/disk"
	"github.com/credmint/credmint/pkg/ibmcloud"
	"github.com/credmint/credmint/pkg/manifests"
	"github.com/credmint/credmint/pkg/state"
)

func (r *run) serviceIDName(secret manifests.Ref) string {
	return r.install.Name + "-" + secret.Namespace + "-" + secret.Name
}

func secretDigest(secret manifests.Ref) string { return disk.Digest(secret.String()) }

// mayServe rules out a service ID that is marked as another Secret's.
func mayServe(id ibmcloud.ServiceID, secret manifests.Ref) bool {
	return id.Mark.Secret == "" || id.Mark.Secret == secretDigest(secret)
}

func (r *run) digestName(secret manifests.Ref) string {
	return r.serviceIDName(secret) + "-" + secretDigest(secret)
}

// nameServiceIDs gives ccoctl's name, with a digest where a-b/c and a/b-c would share it.
func (r *run) nameServiceIDs() {
	wanted := map[string]int{}
	for _, record := range r.records {
		if record.IBM != nil {
			wanted[cmp.Or(record.IBM.Name, r.serviceIDName(record.Secret))]++
		}
	}
	for _, record := range r.records {
		if ibm := record.IBM; ibm != nil && ibm.Name == "" && r.install.Name != "" {
			ibm.Name = r.serviceIDName(record.Secret)
			if wanted[ibm.Name] > 1 {
				ibm.Name = r.digestName(record.Secret)
			}
		}
	}
}

// recoverPlainNames is for a run without the install's state. Of clashing
// requests, one that was minted before the others came has no digest in its
// name: it is the only one whose name with a digest is not in the account.
func (r *run) recoverPlainNames(ctx context.Context, records []*state.Record) error {
	clashes := map[string][]*state.IBM{}
	for _, record := range records {
		if plain := r.serviceIDName(record.Secret); record.IBM.Nonce == "" && record.IBM.Name != plain {
			clashes[plain] = append(clashes[plain], record.IBM)
		}
	}
	for plain, clashing := range clashes {
		if len(clashing) < 2 {
			continue
		}
		if err := r.connect(ctx); err != nil {
			return err
		}
		names := []string{plain}
		for _, ibm := range clashing {
			names = append(names, ibm.Name)
		}
		ids, err := r.session.ServiceIDs(ctx, names...)
		if err != nil {
			return err
		}
		exists := func(name string) bool {
			return slices.ContainsFunc(ids, func(id ibmcloud.ServiceID) bool { return id.Name == name })
		}
		if absent := slices.DeleteFunc(clashing, func(ibm *state.IBM) bool { return exists(ibm.Name) }); len(absent) == 1 && exists(plain) {
			absent[0].Name = plain
		}
	}
	return nil
}

// recoverDigestNames is for an adoption. A request whose name with a digest is in
// the account once clashed with another, and the plain name may be that one's.
func (r *run) recoverDigestNames(ctx context.Context, records []*state.Record) error {
	unminted := map[string]*state.IBM{}
	for _, record := range records {
		if !mayHaveServiceID(record) {
			unminted[r.digestName(record.Secret)] = record.IBM
		}
	}
	if len(unminted) == 0 {
		return nil
	}
	if err := r.connect(ctx); err != nil {
		return err
	}
	ids, err := r.session.ServiceIDs(ctx, slices.Sorted(maps.Keys(unminted))...)
	for _, id := range ids {
		unminted[id.Name].Name = id.Name
	}
	return err
}

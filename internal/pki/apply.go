package pki

import (
	"context"
	"crypto"
	"slices"

	"github.com/credmint/credmint/internal/change"
	"github.com/credmint/credmint/internal/inventory"
	"github.com/credmint/credmint/internal/parallel"
	"github.com/credmint/credmint/internal/problem"
	"github.com/credmint/credmint/pkg/manifests"
	"github.com/credmint/credmint/pkg/state"
	"github.com/credmint/credmint/pkg/tls"
)

// Apply issues and packages what the plan lists. It saves every CA durably before anything that depends on it.
func (p Plan) Apply(ctx context.Context, signer Signer, journal *change.Journal) error {
	i := issuer{hierarchy(journal.Inventory.Records), signer, journal}
	if err := i.applyAuthorities(ctx, inventory.Filter(p.tasks, func(t *task) bool { return t.isAuthority })); err != nil {
		return err
	}
	leaves := inventory.Filter(p.tasks, func(t *task) bool { return !t.isAuthority && t.change.Action.IsWork() })
	if err := parallel.UntilError(ctx, leaves, func(t *task) error {
		key, err := i.issueCurrent(ctx, t)
		if err != nil {
			return err
		}
		return i.save(t, key)
	}); err != nil {
		return err
	}
	return parallel.UntilError(ctx, p.trust, func(c change.Change) error {
		record := i.hierarchy[c.Ref]
		journal.SetSecret(record, i.trustContent(record))
		return journal.Record(c, journal.Save(record))
	})
}

// issuer carries out tasks on the journal's records.
type issuer struct {
	hierarchy
	signer  Signer
	journal *change.Journal
}

// applyAuthorities issues them all before it packages any, since one may trust another at any depth.
func (i issuer) applyAuthorities(ctx context.Context, tasks []*task) error {
	var levels [][]*task
	for _, t := range tasks {
		for len(levels) <= t.depth {
			levels = append(levels, nil)
		}
		levels[t.depth] = append(levels[t.depth], t)
	}
	for _, level := range levels {
		if err := parallel.UntilError(ctx, level, func(t *task) error {
			_, err := i.issueCurrent(ctx, t)
			return err
		}); err != nil {
			return err
		}
	}
	for _, t := range tasks {
		if err := i.issueNext(ctx, t); err != nil {
			return err
		}
	}
	for _, level := range levels {
		if err := parallel.UntilError(ctx, level, func(t *task) error { return i.save(t, nil) }); err != nil {
			return err
		}
		if err := i.journal.Sync(); err != nil {
			return err
		}
	}
	return listAuthorities(i.journal, nil)
}

// issueCurrent gives a record its new current version, in memory. It returns the key if it has opened or made one.
func (i issuer) issueCurrent(ctx context.Context, t *task) (key crypto.Signer, err error) {
	record := i.hierarchy[t.change.Ref]
	if t.archive != nil {
		if err := i.journal.Archive(record.Secret, t.archive.version, t.archive.key); err != nil {
			return nil, i.journal.Record(t.change, err)
		}
	}
	if t.current == notIssued {
		return nil, nil
	}
	issued, key, err := i.issue(ctx, t.current, wanted(record.TLS), record.Private.Key)
	if err != nil {
		return nil, i.fail(t, err)
	}
	record.TLS.Current, record.Private.Key = issued.version, issued.key
	return key, nil
}

// issueNext makes or renews the version that is trusted first, and signs later.
func (i issuer) issueNext(ctx context.Context, t *task) error {
	if t.next == notIssued {
		return nil
	}
	record := i.hierarchy[t.change.Ref]
	key := record.Private.NextKey
	if t.next == takenFromInput {
		key = record.Private.SuppliedKey
	}
	issued, _, err := i.issue(ctx, t.next, requested(record.TLS), key)
	if err != nil {
		return i.fail(t, err)
	}
	record.TLS.Next, record.Private.NextKey = issued.version, issued.key
	return nil
}

// issue makes a version for the given key or, if the plan says so, a new one.
func (i issuer) issue(ctx context.Context, how issuance, want spec, keyPEM string) (_ keyedVersion, key crypto.Signer, err error) {
	switch how {
	case takenFromInput:
		return keyedVersion{&state.Version{Certificates: want.chain}, keyPEM}, nil, nil
	case signedForNewKey:
		key, keyPEM, err = newKey(want.profile.Key)
	default:
		key, err = tls.ParseKey(keyPEM)
	}
	if err != nil {
		return keyedVersion{}, nil, err
	}
	order := Order{Profile: *want.profile, Key: key, Issuer: i.certificate(want.issuer), Now: i.journal.Now}
	if order.Issuer != nil {
		order.IssuerChain = i.chain(order.Issuer.TLS.Current)
	}
	certificates, err := i.signer.Sign(ctx, order)
	version := &state.Version{Profile: new(*want.profile), Issuer: want.issuer, Certificates: certificates, Lineage: i.lineage(want.issuer)}
	return keyedVersion{version, keyPEM}, key, err
}

func newKey(keyType tls.KeyType) (crypto.Signer, string, error) {
	key, err := keyType.Generate()
	if err != nil {
		return nil, "", err
	}
	text, err := tls.EncodeKey(key)
	return key, text, err
}

// save packages the Secret if the plan says so, and saves the record. key may be nil.
func (i issuer) save(t *task, key crypto.Signer) error {
	record := i.hierarchy[t.change.Ref]
	if t.change.NewContent {
		if err := i.pack(record, key); err != nil {
			return i.fail(t, err)
		}
	}
	if err := i.journal.Save(record); err != nil {
		return i.journal.Record(t.change, err)
	}
	i.journal.Done(t.change)
	return nil
}

func (i issuer) pack(record *state.Record, key crypto.Signer) (err error) {
	if key == nil {
		if key, err = tls.ParseKey(record.Private.Key); err != nil {
			return err
		}
	}
	content, err := i.content(record, key)
	if err != nil {
		return err
	}
	i.journal.SetSecret(record, content)
	record.TLS.Packed = i.packedDigest(record)
	return nil
}

func (i issuer) fail(t *task, err error) error {
	return i.journal.Record(t.change, problem.About(t.change.Ref, err))
}

// listAuthorities saves the list of CAs by which the loss of one's record is noticed.
func listAuthorities(journal *change.Journal, except []manifests.Ref) error {
	journal.Inventory.Install.Authorities = nil
	for _, record := range journal.Inventory.Records.Where(func(record *state.Record) bool { return record.Kind == state.KindCA }) {
		if !slices.Contains(except, record.Secret) {
			journal.Inventory.Install.Authorities = append(journal.Inventory.Install.Authorities, record.Secret)
		}
	}
	return journal.SaveInstall()
}

// ArchiveCAs lets records be deleted: it archives the keys of the CAs among them, and takes those off the list of CAs.
func ArchiveCAs(journal *change.Journal, secrets []manifests.Ref) error {
	for _, record := range journal.Inventory.Records.Named(secrets) {
		if record.Kind != state.KindCA {
			continue
		}
		t, private := record.TLS, record.Private
		for _, kept := range []keyedVersion{{t.Current, private.Key}, {t.Next, private.NextKey}, {t.Previous, private.PreviousKey}} {
			if kept.version == nil {
				continue
			}
			if err := journal.Archive(record.Secret, kept.version, kept.key); err != nil {
				return err
			}
		}
	}
	return listAuthorities(journal, secrets)
}

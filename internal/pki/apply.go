package pki

import (
	"context"
	"crypto"
	"crypto/x509"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/internal/install/change"
	"github.com/credmint/credmint/internal/lists"
	"github.com/credmint/credmint/internal/parallel"
	"github.com/credmint/credmint/internal/problem"
	"github.com/credmint/credmint/pkg/manifests"
	"github.com/credmint/credmint/pkg/tls"
)

// Step issues and packages what the plan lists. It saves every CA durably before anything that depends on it.
// A certificate that an external signer refuses holds up no other.
func (p Plan) Step() change.Step {
	return change.Step{Changes: p.Changes(), Apply: func(ctx context.Context, journal *change.Journal) error {
		i := &issuer{hierarchy: hierarchyOf(journal.Inventory.Records).without(p.pruned), plan: p, journal: journal, began: time.Now(), caKeys: map[string]crypto.Signer{}}
		err := i.apply(ctx)
		journal.Warnings.Add(i.warnings...)
		if err != nil {
			return errors.Join(i.refused, err)
		}
		return change.Partial(i.refused)
	}}
}

// issuer carries out tasks on the journal's records.
type issuer struct {
	hierarchy
	plan        Plan
	journal     *change.Journal
	began       time.Time
	truststores tls.TruststoreCache

	mu sync.Mutex
	// caKeys holds each key that has been opened, by its PEM text.
	caKeys        map[string]crypto.Signer
	warnings      manifests.Problems
	savedAccounts []install.ID
	// refused is why some certificates were not signed. The others are saved all the same.
	refused error
	// newChain means that a server has signed under other CAs than before.
	newChain bool
	// displaced holds the roots of the staged certificates that such a server has replaced. Some peer may still serve under one.
	displaced tls.Certificates
}

func (i *issuer) apply(ctx context.Context) error {
	if err := i.applyAuthorities(ctx, lists.Filter(i.plan.tasks, func(t *task) bool { return t.isAuthority })); err != nil {
		return err
	}
	leaves := lists.Filter(i.plan.tasks, func(t *task) bool { return !t.isAuthority && t.change.Action.IsWork() })
	if err := i.each(ctx, leaves, func(t *task) error {
		key, err := i.issueCurrent(ctx, t)
		if err == nil {
			_, err = i.obtain(ctx, t, t.next)
		}
		if err != nil {
			return err
		}
		return i.save(t, key)
	}); err != nil {
		return err
	}
	if err := parallel.UntilError(ctx, i.plan.trust, func(c change.Change) error {
		record := i.records[c.Credential]
		if len(i.trustedCAs(record)) == 0 {
			return nil // Its signer has refused it.
		}
		i.packTrust(record)
		return i.journal.Record(c, i.journal.Save(record))
	}); err != nil {
		return err
	}
	return i.repackNewChains()
}

// repackNewChains packages again each Secret that is out of step, after a server has signed under another chain than the plan expected.
func (i *issuer) repackNewChains() error {
	if !i.newChain {
		return nil
	}
	i.journal.NewChains = true
	// The API keys' records are being written meanwhile.
	holders := i.records.Where((*install.Record).IsTLSOrTrust)
	for _, record := range holders {
		if saved := i.plan.before.h.records[record.ID]; saved != nil && len(i.displaced) > 0 {
			had, has := i.plan.before.h.trustedCAs(saved), i.trustedCAs(record)
			record.Kept = record.Kept.With(lists.Filter(i.displaced, func(root *x509.Certificate) bool {
				return slices.ContainsFunc(had, root.Equal) && !slices.ContainsFunc(has, root.Equal)
			})...)
		}
	}
	for _, record := range lists.Filter(holders, i.secretLags) {
		i.plan.before.backfillEditions(record)
		if record.Trust != nil {
			i.packTrust(record)
		} else if err := i.pack(record, nil); err != nil {
			return problem.About(record.ID, err)
		}
		c := change.To(record, change.Repackage, "the trusted CAs changed")
		c.NewContent = true
		i.journal.Unplanned = append(i.journal.Unplanned, c)
		if err := i.journal.Record(c, i.journal.Save(record)); err != nil {
			return err
		}
	}
	return nil
}

func (i *issuer) packTrust(record *install.Record) {
	record.AddEdition(i.edition(record))
	i.journal.SetSecret(record, i.trustContent(record))
	record.PackedCAs = i.caDigest(record)
}

// each runs the tasks that wait for a server first, as many at once as that server allows, and then those that only use the CPU.
func (i *issuer) each(ctx context.Context, tasks []*task, work func(*task) error) error {
	byLimit := map[int][]*task{}
	for _, t := range tasks {
		atOnce := signerOf(i.record(t).TLS.Requested()).about().atOnce
		byLimit[atOnce] = append(byLimit[atOnce], t)
	}
	local := byLimit[0]
	delete(byLimit, 0)
	for atOnce, remote := range byLimit {
		if err := parallel.All(ctx, remote, atOnce, work); err != nil {
			return err
		}
	}
	return parallel.UntilError(ctx, local, work)
}

// applyAuthorities issues them all before it packages any, since one may trust another at any depth.
func (i *issuer) applyAuthorities(ctx context.Context, tasks []*task) error {
	var levels [][]*task
	for _, t := range tasks {
		for len(levels) <= t.depth {
			levels = append(levels, nil)
		}
		levels[t.depth] = append(levels[t.depth], t)
	}
	for _, level := range levels {
		if err := i.each(ctx, level, func(t *task) error {
			_, err := i.issueCurrent(ctx, t)
			return err
		}); err != nil {
			return err
		}
	}
	for _, t := range tasks {
		if _, err := i.obtain(ctx, t, t.next); err != nil {
			return err
		}
		if err := signLists(i.record(t), i.journal.Now); err != nil {
			return i.fail(t, err)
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

// issueCurrent gives a record its new CSR and current version, in memory. It returns the key if it has opened or made one.
func (i *issuer) issueCurrent(ctx context.Context, t *task) (crypto.Signer, error) {
	if t.archive.Version != nil {
		if err := i.journal.Archive(t.change.Credential, t.archive.Version, t.archive.Key); err != nil {
			return nil, i.journal.Record(t.change, err)
		}
	}
	if _, err := i.obtain(ctx, t, t.csr); err != nil {
		return nil, err
	}
	return i.obtain(ctx, t, t.current)
}

// obtain hands an order, which may be nil, to its signer. It returns the record's current key if that is the one that it opened.
func (i *issuer) obtain(ctx context.Context, t *task, o *order) (crypto.Signer, error) {
	if o == nil {
		return nil, nil
	}
	record := i.record(t)
	j := job{order: *o, record: record, want: o.wanted(record)}
	err := j.openKey()
	if err == nil {
		err = signerOf(j.want).obtain(ctx, i, j)
	}
	switch refused, isRefused := errors.AsType[refusedError](err); {
	case isRefused && ctx.Err() != nil:
		return nil, context.Cause(ctx)
	case isRefused:
		err = i.fail(t, refused.error)
		i.mu.Lock()
		defer i.mu.Unlock()
		i.refused = errors.Join(i.refused, err)
	case err != nil:
		return nil, i.fail(t, err)
	case j.key == record.Private.Key:
		return j.opened, nil
	}
	return nil, nil
}

// put stores a version that needs no rollover.
func (i *issuer) put(j job, v *install.Version) {
	if j.stage == install.Current {
		j.record.TLS.Earlier = i.unrevoked(j.record, i.journal.Now)
	}
	i.fill(j.record, j.order, v, i.journal.Now)
}

// save packages the Secret if the plan says so, and saves the record. key may be nil.
func (i *issuer) save(t *task, key crypto.Signer) error {
	record := i.record(t)
	if i.journal.HasFailed(record.ID) {
		return i.journal.Save(record)
	}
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

func (i *issuer) pack(record *install.Record, key crypto.Signer) (err error) {
	if key == nil {
		if key, err = tls.ParseKey(record.Private.Key); err != nil {
			return err
		}
	}
	contents := i.contents(record, key)
	contents.Cache = &i.truststores
	data, err := packagingOf(record.TLS).Package(contents)
	if err != nil {
		return err
	}
	maps.Copy(data, record.Private.Extra)
	record.AddEdition(i.edition(record))
	i.journal.SetSecret(record, install.Content{Shape: shapeOf(record.TLS.Request, contents.Chain[0]), Data: data})
	record.TLS.Packed, record.PackedCAs = i.packedDigest(record), i.caDigest(record)
	return nil
}

func (i *issuer) fail(t *task, err error) error {
	return i.journal.Record(t.change, problem.About(t.change.Credential, err))
}

// listAuthorities saves the list of CAs by which the loss of one's record is noticed.
func listAuthorities(journal *change.Journal, except []install.ID) error {
	journal.Inventory.Install.Authorities = lists.Without(install.IDs(journal.Inventory.Records.Where(isCA)), except)
	return journal.SaveInstall()
}

// ArchiveCAs lets records be deleted: it archives the keys of the CAs among them, and takes those off the list of CAs.
func ArchiveCAs(journal *change.Journal, secrets []install.ID) error {
	for _, ca := range lists.Filter(journal.Inventory.Records.Named(secrets), isCA) {
		for _, slot := range lists.Map(ca.Stages(), ca.Slot) {
			if err := journal.Archive(ca.ID, slot.Version, slot.Key); err != nil {
				return err
			}
		}
	}
	return listAuthorities(journal, secrets)
}

func (i *issuer) warn(warnings ...manifests.Problem) {
	i.mu.Lock()
	defer i.mu.Unlock()
	i.warnings.Add(warnings...)
}

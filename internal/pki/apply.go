package pki

import (
	"context"
	"crypto"
	"errors"
	"fmt"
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

// vaultCalls is how many certificates are with Vault at once.
const vaultCalls = 16

// Step issues and packages what the plan lists. It saves every CA durably before anything that depends on it.
// A certificate that an outside signer refuses holds up no other.
func (p Plan) Step(signers Signers) change.Step {
	return change.Step{Changes: p.Changes(), Apply: func(ctx context.Context, journal *change.Journal) error {
		i := &issuer{hierarchy: hierarchyOf(journal.Inventory.Records), signers: signers, journal: journal, began: time.Now()}
		err := i.apply(ctx, p)
		journal.Warnings.Add(i.result.Warnings...)
		for _, record := range i.moved {
			journal.Warnings.Add(i.warnOfPeersLeftBehind(record)...)
		}
		journal.Waits = i.result.Waits || p.Waits()
		if err != nil {
			return errors.Join(i.result.Refused, err)
		}
		return change.Partial(i.result.Refused)
	}}
}

// Result is what only Vault's answers could show.
type Result struct {
	Warnings manifests.Problems
	// Refused is why some certificates were not signed. The others are saved all the same.
	Refused error
	// Waits means that a new certificate is under another root, and is not in use until a switch.
	Waits bool
}

// issuer carries out tasks on the journal's records.
type issuer struct {
	hierarchy
	signers Signers
	journal *change.Journal
	began   time.Time

	truststores tls.TruststoreCache

	mu     sync.Mutex
	result Result
	// moved lists the records that Vault has signed under another root.
	moved []*install.Record
}

func (i *issuer) apply(ctx context.Context, p Plan) error {
	if err := i.applyAuthorities(ctx, lists.Filter(p.tasks, func(t *task) bool { return t.isAuthority })); err != nil {
		return err
	}
	leaves := lists.Filter(p.tasks, func(t *task) bool { return !t.isAuthority && t.change.Action.IsWork() })
	if err := i.each(ctx, leaves, func(t *task) error {
		key, err := i.issueCurrent(ctx, t)
		if err == nil {
			err = i.issueNext(ctx, t)
		}
		if err != nil {
			return err
		}
		return i.save(t, key)
	}); err != nil {
		return err
	}
	return parallel.UntilError(ctx, p.trust, func(c change.Change) error {
		record := i.records[c.Credential]
		if i.unsignedSource(record) != nil {
			return nil // Vault has refused it.
		}
		i.journal.SetSecret(record, i.trustContent(record))
		return i.journal.Record(c, i.journal.Save(record))
	})
}

// each takes the tasks that use the CPU apart from those that wait for Vault, of which more can run at once.
func (i *issuer) each(ctx context.Context, tasks []*task, work func(*task) error) error {
	isVaults := func(t *task) bool { return requested(i.records[t.change.Credential].TLS).isVaults() }
	if err := parallel.All(ctx, lists.Filter(tasks, isVaults), vaultCalls, work); err != nil {
		return err
	}
	return parallel.UntilError(ctx, slices.DeleteFunc(slices.Clone(tasks), isVaults), work)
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
		if err := i.issueNext(ctx, t); err != nil {
			return err
		}
		if err := signLists(i.records[t.change.Credential], i.journal.Now); err != nil {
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

// issueCurrent gives a record its new current version, in memory. It returns the key if it has opened or made one.
func (i *issuer) issueCurrent(ctx context.Context, t *task) (key crypto.Signer, err error) {
	record := i.records[t.change.Credential]
	if t.archive != nil {
		if err := i.journal.Archive(record.ID, t.archive.version, t.archive.key); err != nil {
			return nil, i.journal.Record(t.change, err)
		}
	}
	if t.csr != nil {
		if err := t.csr.write(record, i.journal.Now); err != nil {
			return nil, i.fail(t, err)
		}
	}
	if t.current == notIssued {
		return nil, nil
	}
	return i.issue(ctx, t, t.current, false, record.Private.Key)
}

// issueNext makes or renews the version that is trusted first, and signs later.
func (i *issuer) issueNext(ctx context.Context, t *task) error {
	if t.next == notIssued {
		return nil
	}
	private := i.records[t.change.Credential].Private
	key := private.NextKey
	if t.next == takenFromInput {
		key = private.SuppliedKey
	}
	_, err := i.issue(ctx, t, t.next, true, key)
	return err
}

// issue makes a version for the given key or, if the plan says so, a new one. It returns that key if credmint has signed for it.
func (i *issuer) issue(ctx context.Context, t *task, how issuance, forNext bool, keyPEM string) (key crypto.Signer, err error) {
	record := i.records[t.change.Credential]
	want := wantedFor(record.TLS, forNext)
	switch how {
	case takenFromInput:
		i.put(t, keyedVersion{&install.Version{Certificates: want.chain}, keyPEM}, forNext)
		return nil, nil
	case signedForNewKey:
		key, keyPEM, err = newKey(want.profile.Key)
	default:
		key, err = tls.ParseKey(keyPEM)
	}
	if err != nil {
		return nil, i.fail(t, err)
	}
	order := Order{Profile: *want.profile, Key: key, Issuer: i.certificate(want.issuer), Outside: want.signer, Now: i.journal.Now}
	switch {
	case want.isVaults():
		return nil, i.refuse(ctx, t, i.askVault(ctx, record, order, keyPEM, forNext))
	case order.Issuer != nil && !order.Issuer.HasCertificate():
		return nil, i.refuse(ctx, t, fmt.Errorf("its CA %s was not signed", order.Issuer.ID))
	case order.Issuer != nil:
		order.IssuerChain = i.chain(order.Issuer.TLS.Current)
	}
	sent, err := i.signers.State.Sign(ctx, order)
	if err != nil {
		return nil, i.fail(t, err)
	}
	version := &install.Version{Profile: new(*want.profile), Issuer: want.issuer, Certificates: sent.Certificates, Lineage: i.lineage(want.issuer)}
	i.put(t, keyedVersion{version, keyPEM}, forNext)
	return key, nil
}

func (i *issuer) put(t *task, issued keyedVersion, forNext bool) {
	if record := i.records[t.change.Credential]; forNext {
		record.TLS.Next, record.Private.NextKey = issued.version, issued.key
	} else {
		record.TLS.Earlier, record.Private.Key = i.unrevoked(record, i.journal.Now), issued.key
		i.replaceCurrent(record, issued.version, t.keepsRoot, i.journal.Now)
	}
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
func (i *issuer) save(t *task, key crypto.Signer) error {
	record := i.records[t.change.Credential]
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
	content, err := i.content(record, key, &i.truststores)
	if err != nil {
		return err
	}
	i.journal.SetSecret(record, content)
	record.TLS.Packed = i.packedDigest(record)
	return nil
}

func (i *issuer) fail(t *task, err error) error {
	return i.journal.Record(t.change, problem.About(t.change.Credential, err))
}

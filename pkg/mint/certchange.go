package mint

import (
	"context"
	"crypto"
	"crypto/x509"
	"fmt"
	"maps"
	"slices"

	"github.com/credmint/credmint/pkg/manifests"
	"github.com/credmint/credmint/pkg/state"
	"github.com/credmint/credmint/pkg/tls"
)

// signers finds a CA's task, which holds its key.
type signers map[manifests.Ref]*certificateTask

// changeCertificates saves every CA durably before anything that depends on it.
func (r *run) changeCertificates(ctx context.Context, tasks []*certificateTask) error {
	trusted := map[manifests.Ref]bool{}
	for _, task := range tasks {
		for _, ref := range task.record.TLS.Request.ExtraTrust.Of {
			trusted[ref] = true
		}
	}
	var levels [][]*certificateTask
	var leaves []*certificateTask
	cas := signers{}
	for _, task := range tasks {
		if ref := task.record.Secret; task.record.Kind == state.KindCA || trusted[ref] {
			for len(levels) <= task.depth {
				levels = append(levels, nil)
			}
			levels[task.depth] = append(levels[task.depth], task)
			cas[ref] = task
		} else if task.issues() || task.repackage {
			leaves = append(leaves, task)
		}
	}
	if err := r.changeAuthorities(ctx, levels, cas); err != nil {
		return err
	}
	return inParallel(ctx, leaves, func(task *certificateTask) error {
		key, err := r.issue(task, cas)
		if err != nil {
			return err
		}
		return r.pack(task, key)
	})
}

func (r *run) changeAuthorities(ctx context.Context, levels [][]*certificateTask, cas signers) error {
	for _, level := range levels {
		if err := inParallel(ctx, level, func(task *certificateTask) error {
			_, err := r.issue(task, cas)
			return err
		}); err != nil {
			return err
		}
	}
	for _, task := range cas {
		if err := r.issueNext(task, cas); err != nil {
			return err
		}
	}
	for _, level := range levels {
		if err := inParallel(ctx, level, func(task *certificateTask) error { return r.pack(task, nil) }); err != nil {
			return err
		}
		if err := r.store.Sync(); err != nil {
			return err
		}
	}
	return r.listAuthorities()
}

func (r *run) listAuthorities(leaving ...*state.Record) error {
	r.install.Authorities = nil
	for _, record := range r.store.Sorted() {
		if record.Kind == state.KindCA && !slices.Contains(leaving, record) {
			r.install.Authorities = append(r.install.Authorities, record.Secret)
		}
	}
	return r.store.SaveInstall()
}

// issue gives a record its new current version, in memory, and returns the key if it was needed.
func (r *run) issue(task *certificateTask, cas signers) (key crypto.Signer, err error) {
	record, t := task.record, task.record.TLS
	if !task.issues() {
		return nil, nil
	}
	want := wanted(t)
	if want.Profile == nil {
		t.Current = &want
		return nil, nil
	}
	if replacesRoot(t) {
		if err := r.store.Archive(record.Secret, t.Current, record.Private.Key); err != nil {
			return nil, err
		}
	}
	if keepsKey(t) {
		key, err = task.key()
	} else {
		key, record.Private.Key, err = newKey(want.Profile.Key)
	}
	if err == nil {
		t.Current, err = r.sign(want, key, cas)
	}
	return key, about(record, err)
}

// issueNext makes or renews the version that is trusted first, and signs later.
func (r *run) issueNext(task *certificateTask, cas signers) (err error) {
	if !task.issuesNext() {
		return nil
	}
	record, private := task.record, &task.record.Private
	next := requested(record.TLS.Request)
	if next.Profile == nil {
		record.TLS.Next, private.NextKey = &next, private.SuppliedKey
		return nil
	}
	var key crypto.Signer
	if task.next.action == Roll {
		key, private.NextKey, err = newKey(next.Profile.Key)
	} else {
		key, err = tls.ParseKey(private.NextKey)
	}
	if err == nil {
		record.TLS.Next, err = r.sign(next, key, cas)
	}
	return about(record, err)
}

func newKey(keyType tls.KeyType) (crypto.Signer, string, error) {
	key, err := keyType.Generate()
	if err != nil {
		return nil, "", err
	}
	text, err := tls.EncodeKey(key)
	return key, text, err
}

func (r *run) sign(want state.Version, key crypto.Signer, cas signers) (*state.Version, error) {
	var authority *tls.Authority
	if want.Issuer != nil {
		ca := cas[*want.Issuer]
		signer, err := ca.key()
		if err != nil {
			return nil, fmt.Errorf("opening the key of CA %s: %w", want.Issuer, err)
		}
		authority = &tls.Authority{Chain: r.records.chain(ca.record.TLS.Current), Key: signer}
	}
	certificate, err := tls.Issue(*want.Profile, key, authority, r.now)
	return &state.Version{
		Profile: new(*want.Profile), Issuer: want.Issuer,
		Certificates: tls.Certificates{certificate}, Lineage: r.records.lineage(want.Issuer),
	}, err
}

// pack fills the Secret if what it is made from has changed, and saves the record.
func (r *run) pack(task *certificateTask, key crypto.Signer) (err error) {
	record, t := task.record, task.record.TLS
	step := r.step(record)
	if step.Action.changes() {
		defer r.tick()
	}
	if record.Placement.Withheld {
		record.Private.Data, t.Packed = nil, ""
		return r.save(record)
	}
	digest := r.packedDigest(record)
	if digest == t.Packed {
		if step.Action == Repackage {
			step.Action, step.Detail = Keep, ""
		}
		return r.save(record)
	}
	if key == nil {
		if key, err = task.key(); err != nil {
			return about(record, err)
		}
	}
	data, err := t.Request.Packaging.Package(tls.Contents{
		Key: key, Chain: r.records.chain(t.Current), Trusted: r.records.trusted(record), Passwords: record.Private.Passwords,
	})
	if err != nil {
		return about(record, err)
	}
	maps.Copy(data, record.Private.Extra)
	r.setSecret(record, shapeOf(t.Request, t.Current.Certificates[0]), data)
	t.Packed = digest
	return r.save(record)
}

// shapeOf adds to the requested metadata the annotations that describe the certificate.
func shapeOf(request state.Request, certificate *x509.Certificate) state.Shape {
	shape := request.Shape
	shape.Annotations = tls.Annotations(certificate)
	maps.Copy(shape.Annotations, request.Shape.Annotations)
	return shape
}

func (r *run) trustData(record *state.Record) map[string][]byte {
	of := r.records.certificate(&record.Trust.Of)
	if of == nil {
		return record.Private.Data
	}
	data := map[string][]byte{record.Trust.Entry: r.records.trusted(of).PEM()}
	if record.Trust.KeyEntry != "" && !of.Placement.Withheld {
		data[record.Trust.KeyEntry] = of.Private.Data[tls.KeyEntry]
	}
	return data
}

func (r *run) fillTrust(record *state.Record) {
	changed := r.setSecret(record, opaque, r.trustData(record))
	if step := r.step(record); !changed && step.Action == Repackage {
		step.Action, step.Detail = Keep, ""
	}
}

package mint

import (
	"cmp"
	"crypto"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/credmint/credmint/internal/requests"
	"github.com/credmint/credmint/pkg/manifests"
	"github.com/credmint/credmint/pkg/state"
	"github.com/credmint/credmint/pkg/tls"
)

// certificateTask is what one certificate needs in this run.
type certificateTask struct {
	record *state.Record
	need
	roll, repackage bool
	depth           int
	// expiry is its chain's, once the task is done.
	expiry time.Time
	// key opens the current key, once; limits reads what it allows beneath it, once.
	key    func() (crypto.Signer, error)
	limits func() ([]tls.Limits, error)
}

func (t *certificateTask) issues() bool { return t.action != Keep }

func (r *run) acceptCertificate(record *state.Record, request *requests.Request) (problems manifests.Problems) {
	t, private := record.TLS, &record.Private
	supplied := request.TLS.Supplied
	if supplied != nil && (!supplied.Equal(t.Request.Supplied) || request.SuppliedKey != private.SuppliedKey) {
		key, err := tls.ParseKey(request.SuppliedKey, r.Passphrases...)
		switch {
		case err != nil:
			problems.Add(r.keyProblem(record, err))
		case !tls.Matches(key, supplied[0]):
			problems.Add(r.problem(record, "", "the key and the certificate do not match", "give the key of the first certificate, which is the one that signs"))
		}
	}
	t.Request, private.SuppliedKey = *request.TLS, request.SuppliedKey
	private.Passwords, private.Extra = request.Passwords, request.Extra
	if supplied != nil && !awaitsRollover(t) {
		private.Key = request.SuppliedKey
	}
	return problems
}

func (r *run) keyProblem(ca *state.Record, err error) manifests.Problem {
	hint := "give the CA's private key as PEM"
	if errors.Is(err, tls.ErrEncrypted) || errors.Is(err, tls.ErrPassphrase) {
		hint = "pass --ca-passphrase-file FILE, or set CREDMINT_CA_PASSPHRASE"
	}
	return r.problem(ca, "", err.Error(), hint)
}

// planCertificates works out each certificate's need, and whether it can be met.
func (r *run) planCertificates(p *plan, i intent) (problems manifests.Problems) {
	tasks := r.certificateTasks(i)
	byRecord := map[*state.Record]*certificateTask{}
	for _, task := range tasks {
		byRecord[task.record] = task
	}
	for _, task := range tasks {
		task.repackage = !task.record.Placement.Withheld && (task.issues() || r.willBeStale(task.record, byRecord))
		step := r.step(task.record)
		switch {
		case task.issues():
			step.Action, step.Detail = task.action, task.reason
		case task.repackage && step.Action == Keep:
			step.Action, step.Detail = Repackage, "same certificate"
		}
		problems.Add(r.checkCertificate(task, byRecord)...)
	}
	for _, record := range r.records {
		if record.Trust != nil {
			r.planTrust(record, byRecord)
		}
	}
	p.certificates = tasks
	return problems
}

// certificateTasks needs no secret, so status uses it too.
func (r *run) certificateTasks(i intent) []*certificateTask {
	var tasks []*certificateTask
	for _, record := range r.store.Sorted() {
		if record.TLS != nil {
			tasks = append(tasks, r.newCertificateTask(record, i))
		}
	}
	slices.SortStableFunc(tasks, func(a, b *certificateTask) int { return cmp.Compare(a.depth, b.depth) })
	outlooks := map[manifests.Ref]issuerOutlook{}
	for _, task := range tasks {
		want := wanted(task.record.TLS)
		var issuer issuerOutlook
		if want.Issuer != nil {
			issuer = outlooks[*want.Issuer]
		}
		task.need = certificateNeed(task.record, issuer, i, r.now)
		switch {
		case want.Profile == nil:
			task.expiry = want.Certificates.Expiry()
		case task.issues():
			task.expiry = r.now.Add(want.Profile.Duration.Duration)
		default:
			task.expiry = task.record.TLS.Current.Certificates.Expiry()
		}
		if !issuer.expiry.IsZero() && issuer.expiry.Before(task.expiry) {
			task.expiry = issuer.expiry
		}
		if task.record.Kind == state.KindCA {
			outlooks[task.record.Secret] = issuerOutlook{r.records.lineage(&task.record.Secret), task.expiry}
		}
	}
	return tasks
}

func (r *run) newCertificateTask(record *state.Record, i intent) *certificateTask {
	task := &certificateTask{record: record, roll: record == i.roll, depth: len(r.records.ancestors(record))}
	task.key = sync.OnceValues(func() (crypto.Signer, error) { return tls.ParseKey(record.Private.Key, r.Passphrases...) })
	task.limits = sync.OnceValues(func() ([]tls.Limits, error) {
		want := wanted(record.TLS)
		if want.Profile != nil {
			limits, err := want.Profile.Limits()
			return []tls.Limits{limits}, err
		}
		all, errs := make([]tls.Limits, len(want.Certificates)), make([]error, len(want.Certificates))
		for i, ca := range want.Certificates {
			all[i], errs[i] = tls.LimitsOf(ca)
		}
		return all, errors.Join(errs...)
	})
	return task
}

// willBeStale reports whether the Secret is, or after the other tasks will be, made from something older.
func (r *run) willBeStale(record *state.Record, tasks map[*state.Record]*certificateTask) bool {
	return slices.ContainsFunc(r.records.ancestors(record), func(ca *state.Record) bool { return tasks[ca].issues() }) ||
		r.rootsWillChange(record, tasks) || r.packedDigest(record) != record.TLS.Packed
}

func (r *run) rootsWillChange(record *state.Record, tasks map[*state.Record]*certificateTask) bool {
	return slices.ContainsFunc(r.records.trustSources(record), func(source *state.Record) bool {
		t, task := source.TLS, tasks[source]
		// A new certificate beneath the same issuer leads to the same root.
		moves := func(issuer *manifests.Ref) bool {
			return issuer == nil || t.Current == nil || !sameRef(issuer, t.Current.Issuer)
		}
		return task.issues() && moves(wanted(t).Issuer) || task.roll && moves(t.Request.Issuer)
	})
}

// packedDigest covers all that a Secret is made from. The key is in it, so it gives no password away.
func (r *run) packedDigest(record *state.Record) string {
	request, hash := record.TLS.Request, sha256.New()
	encoder := json.NewEncoder(hash)
	// Neither these values nor a hash can fail.
	_ = encoder.Encode(state.Private{Key: record.Private.Key, Passwords: record.Private.Passwords, Extra: record.Private.Extra})
	_, _ = encoder.Encode(request.Packaging), encoder.Encode(request.Shape)
	for _, certificates := range []tls.Certificates{r.records.chain(record.TLS.Current), r.records.trusted(record)} {
		for _, certificate := range certificates {
			hash.Write(certificate.Raw)
		}
		hash.Write([]byte{0})
	}
	return fmt.Sprintf("%.16x", hash.Sum(nil))
}

func (r *run) planTrust(record *state.Record, tasks map[*state.Record]*certificateTask) {
	of, step := r.records.certificate(&record.Trust.Of), r.step(record)
	switch {
	case of == nil:
	case record.Generation == 0:
		step.Action, step.Detail = Create, "the CAs that "+of.Secret.String()+" trusts"
	case r.rootsWillChange(of, tasks) || !sameData(record.Private.Data, r.trustData(record)):
		step.Action, step.Detail = Repackage, "the trusted CAs changed"
	}
}

package mint

import (
	"cmp"
	"crypto"
	"crypto/sha256"
	"encoding/json"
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
	// need is that of the certificate in use, and next that of the one that a rollover brings in.
	need
	next      need
	repackage bool
	depth     int
	// expiry is its chain's, once the task is done.
	expiry time.Time
	// Each of these is worked out once: the current key, a stand-in for the
	// wanted certificate, and what that allows beneath it.
	key       func() (crypto.Signer, error)
	rehearsal func() (tls.Certificates, error)
	limits    func() ([]tls.Limits, error)
}

func (t *certificateTask) issues() bool     { return t.action != Keep }
func (t *certificateTask) issuesNext() bool { return t.next.action != Keep }

// headline is the need that the report shows.
func (t *certificateTask) headline() need {
	if t.next.action == Roll || !t.issues() {
		return t.next
	}
	return t.need
}

func (r *run) acceptCertificate(record *state.Record, request *requests.Request) (problems manifests.Problems) {
	t, private := record.TLS, &record.Private
	supplied := request.TLS.Supplied
	if supplied != nil && (!supplied.Equal(t.Request.Supplied) || request.SuppliedKey != private.SuppliedKey) {
		key, err := tls.ParseKey(request.SuppliedKey, r.Passphrases...)
		problems = r.checkSupplied(record, supplied, key, err)
	}
	t.Request, private.SuppliedKey = *request.TLS, request.SuppliedKey
	private.Passwords, private.Extra = request.Passwords, request.Extra
	if supplied != nil && !awaitsRollover(t) {
		private.Key = request.SuppliedKey
	}
	// A corporate key still signs until the rollover away from it, and is never ours to hand over.
	if t.Current != nil && t.Current.Profile == nil {
		record.Placement.Withheld = true
	}
	if record.Kind != state.KindCA {
		t.Next, private.NextKey = nil, ""
	}
	return problems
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
		switch step, n := r.step(task.record), task.headline(); {
		case step.Action.changes():
			// The command has said what happens to it.
		case n.action != Keep:
			step.Action, step.Detail = n.action, n.reason
		case task.repackage:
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
			tasks = append(tasks, r.newCertificateTask(record))
		}
	}
	slices.SortStableFunc(tasks, func(a, b *certificateTask) int { return cmp.Compare(a.depth, b.depth) })
	outlooks := map[manifests.Ref]issuerOutlook{}
	outlookOf := func(issuer *manifests.Ref) issuerOutlook { return outlooks[*cmp.Or(issuer, &manifests.Ref{})] }
	for _, task := range tasks {
		want := wanted(task.record.TLS)
		issuer := outlookOf(want.Issuer)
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
	// A next key may have another issuer, at any depth.
	for _, task := range tasks {
		task.next = nextNeed(task.record, outlookOf(task.record.TLS.Request.Issuer), i, r.now)
	}
	return tasks
}

func (r *run) newCertificateTask(record *state.Record) *certificateTask {
	task := &certificateTask{record: record, depth: len(r.records.ancestors(record))}
	task.key = sync.OnceValues(func() (crypto.Signer, error) { return tls.ParseKey(record.Private.Key, r.Passphrases...) })
	task.rehearsal = sync.OnceValues(func() (tls.Certificates, error) { return rehearse(wanted(record.TLS)) })
	task.limits = sync.OnceValues(func() ([]tls.Limits, error) {
		cas, err := task.rehearsal()
		all := make([]tls.Limits, len(cas))
		for i := 0; i < len(cas) && err == nil; i++ {
			all[i], err = tls.LimitsOf(cas[i])
		}
		return all, err
	})
	return task
}

// rehearse returns certificates that hold what a version's will, without making a key.
func rehearse(want state.Version) (tls.Certificates, error) {
	if want.Profile == nil {
		return want.Certificates, nil
	}
	certificate, err := want.Profile.Rehearse()
	if err != nil {
		return nil, err
	}
	return tls.Certificates{certificate}, nil
}

// willBeStale reports whether the Secret is, or after the other tasks will be, made from something older.
func (r *run) willBeStale(record *state.Record, tasks map[*state.Record]*certificateTask) bool {
	newChain := slices.ContainsFunc(r.records.intermediates(record), func(ca *state.Record) bool { return tasks[ca].issues() })
	newRoots := record.TLS.Request.Packaging.HoldsTrust() && r.rootsWillChange(record, tasks)
	return newChain || newRoots || r.packedDigest(record) != record.TLS.Packed
}

// lagsBehindItsCAs reports whether a run that was cut short has left the record to be reissued or repackaged.
func (r *run) lagsBehindItsCAs(record *state.Record) bool {
	switch t := record.TLS; {
	case record.Trust != nil:
		return !sameData(record.Private.Data, r.trustData(record))
	case t == nil:
		return false
	case !slices.Equal(t.Current.Lineage, r.records.lineage(t.Current.Issuer)):
		return true
	default:
		return !record.Placement.Withheld && r.packedDigest(record) != t.Packed
	}
}

// rootsWillChange reports whether a task will give the record a root that it does not trust yet.
func (r *run) rootsWillChange(record *state.Record, tasks map[*state.Record]*certificateTask) bool {
	brings := func(v state.Version) bool {
		var roots tls.Certificates
		switch issuer := r.records.certificate(v.Issuer); {
		case issuer != nil:
			roots = rootsOf(r.records.sources(issuer))
		case v.Profile == nil:
			roots = tls.Certificates{v.Certificates.Top()}
		default:
			return true
		}
		trusted := r.records.trusted(record)
		return len(trusted.With(roots...)) > len(trusted)
	}
	return slices.ContainsFunc(r.records.trustSources(record), func(source *state.Record) bool {
		task := tasks[source]
		return task.issues() && brings(wanted(source.TLS)) || task.issuesNext() && brings(requested(source.TLS.Request))
	})
}

// packedDigest covers all that a Secret is made from. The key is in it, so it gives no password away.
func (r *run) packedDigest(record *state.Record) string {
	request, hash := record.TLS.Request, sha256.New()
	encoder := json.NewEncoder(hash)
	// Neither these values nor a hash can fail.
	_ = encoder.Encode(state.Private{Key: record.Private.Key, Passwords: record.Private.Passwords, Extra: record.Private.Extra})
	_ = encoder.Encode(request.Packaging)
	_ = encoder.Encode(request.Shape)
	chain, trusted := r.records.chain(record.TLS.Current), r.records.trusted(record)
	if !request.Packaging.HoldsTrust() {
		chain, trusted = chain.Served(), nil
	}
	for _, certificates := range []tls.Certificates{chain, trusted} {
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

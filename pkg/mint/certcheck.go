package mint

import (
	"fmt"
	"slices"
	"time"

	"github.com/credmint/credmint/pkg/manifests"
	"github.com/credmint/credmint/pkg/state"
	"github.com/credmint/credmint/pkg/tls"
)

// checkCertificate finds, before any key is made, all that would stop a task.
func (r *run) checkCertificate(task *certificateTask, tasks map[*state.Record]*certificateTask) (problems manifests.Problems) {
	record, t := task.record, task.record.TLS
	want := wanted(t)
	_, inInput := r.origins[record.Secret]
	if inInput && awaitsRollover(t) && (t.Next == nil || !fulfils(t.Next, t.Request)) {
		r.addWarning(r.problem(record, "spec", "asks for a CA with a new key, subject or issuer; that is recorded, but it takes a rollover, so nothing changes yet",
			"start it with credmint rotate --ca "+record.Secret.String()))
	}
	if want.Profile != nil && (task.issues() || inInput) {
		problems.Add(r.checkLimits(record, want, tasks)...)
	}
	if want.Profile != nil && task.issues() {
		problems.Add(r.checkSigning(record, want, tasks)...)
		problems.Add(r.checkReplacement(task)...)
	}
	if next := requested(t.Request); task.roll && next.Profile != nil {
		problems.Add(slices.Concat(r.checkLimits(record, next, tasks), r.checkSigning(record, next, tasks))...)
	}
	if task.repackage {
		// Each certificate of the chain is taken to be as large as a 4096-bit one with these names.
		own := (task.depth + 1) * 1500
		for _, name := range slices.Concat(t.Request.Profile.DNSNames, t.Request.Profile.URIs, t.Request.Profile.EmailAddresses) {
			own += len(name) + 4
		}
		problems.Add(r.checkSize(record, t.Request.Packaging.Size(t.Request.Profile.Key, own, r.records.trusted(record))+dataSize(record.Private.Extra))...)
	}
	return problems
}

func (r *run) checkLimits(record *state.Record, want state.Version, tasks map[*state.Record]*certificateTask) (problems manifests.Problems) {
	between := 0
	for _, ca := range r.records.above(want.Issuer) {
		// A CA whose limits cannot be read is reported by its own check.
		limits, err := tasks[ca].limits()
		if err != nil {
			return problems
		}
		for _, limit := range limits {
			for _, violation := range limit.Check(*want.Profile, between) {
				problems.Add(r.problem(record, "spec."+violation.Field, violation.Message, "change the request, or use a CA that allows it"))
			}
			between++
		}
	}
	return problems
}

func (r *run) checkSigning(record *state.Record, want state.Version, tasks map[*state.Record]*certificateTask) manifests.Problems {
	if err := want.Profile.Rehearse(); err != nil {
		return manifests.Problems{r.problem(record, "spec", "cannot be made into a certificate: "+err.Error(), "check its names, subject and name constraints")}
	}
	if want.Issuer == nil {
		return nil
	}
	above := r.records.above(want.Issuer)
	if len(above) == 0 || slices.Contains(above, record) {
		return manifests.Problems{r.problem(record, "spec.issuerRef", fmt.Sprintf("its issuer %s is not minted, or is still signed by it", want.Issuer),
			"run credmint mint, and roll that CA first")}
	}
	top, issuer := above[len(above)-1], tasks[above[0]]
	if supplied := wanted(top.TLS); supplied.Profile == nil {
		if err := supplied.Certificates.Verify(tls.Certificates{supplied.Certificates.Top()}, r.now); err != nil {
			return manifests.Problems{r.problem(top, "", "the CA cannot sign: "+err.Error(), "put a valid certificate and chain in the CA's Secret, and run credmint mint")}
		}
	}
	if wanted(issuer.record.TLS).Profile == nil {
		if _, err := issuer.key(); err != nil {
			return manifests.Problems{r.keyProblem(issuer.record, err)}
		}
	}
	// The CA and its leaves often ask for the same life, and are made moments apart.
	if r.now.Add(want.Profile.Duration.Duration).Sub(issuer.expiry) > time.Minute {
		r.addWarning(r.problem(record, "spec.duration", fmt.Sprintf("is cut to %s, as its chain expires on %s", Span(issuer.expiry.Sub(r.now)), issuer.expiry.Format(time.DateOnly)),
			"give the CA a longer duration than what it signs"))
	}
	return nil
}

// checkReplacement covers a request that the current key cannot serve.
func (r *run) checkReplacement(task *certificateTask) manifests.Problems {
	t := task.record.TLS
	if t.Current == nil || t.Request.Signs {
		return nil
	}
	if t.Request.Renewal.RotationPolicy == tls.RotateNever && t.Current.Profile.Key != t.Request.Profile.Key {
		return manifests.Problems{r.problem(task.record, "spec.privateKey", fmt.Sprintf("asks for %s, but rotationPolicy: Never keeps the %s key", t.Request.Profile.Key, t.Current.Profile.Key),
			"set rotationPolicy: Always for one run")}
	}
	if replacesRoot(t) {
		r.addWarning(r.problem(task.record, "spec", "replaces a root CA that a workload signs with, so what it signed will no longer verify", "the old key is archived in the state"))
	}
	return nil
}

func replacesRoot(t *state.TLS) bool {
	current := t.Current
	return current != nil && !t.Request.Signs && current.Issuer == nil && current.Certificates[0].IsCA && !fulfils(current, t.Request)
}

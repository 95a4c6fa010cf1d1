package mint

import (
	"crypto"
	"errors"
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
	if inInput {
		r.warnOfWhatMintLeaves(task)
	}
	if want.Profile != nil && (task.issues() || inInput) {
		problems.Add(r.checkLimits(record, want, tasks)...)
	}
	if want.Profile != nil && task.issues() {
		_, err := task.rehearsal()
		problems.Add(slices.Concat(r.checkSigning(record, want, err, tasks), r.checkReplacement(task))...)
	}
	if next := requested(t.Request); task.issuesNext() && next.Profile != nil {
		_, err := rehearse(next)
		problems.Add(slices.Concat(r.checkLimits(record, next, tasks), r.checkSigning(record, next, err, tasks))...)
	}
	if task.repackage {
		problems.Add(r.checkCertificateSize(task, tasks)...)
	}
	return problems
}

func (r *run) warnOfWhatMintLeaves(task *certificateTask) {
	record, t := task.record, task.record.TLS
	if awaitsRollover(t) && t.Next == nil || nextIsOutdated(t) {
		field, hint := "spec", "start it with credmint rotate --ca "+record.Secret.String()
		if t.Request.Supplied != nil {
			field = ""
		}
		if t.Previous != nil {
			hint = "finish the last one with credmint retire, then " + hint
		}
		r.addWarning(r.problem(record, field,
			"asks for a CA with a new key, subject or issuer; that is recorded, but it takes a rollover, so nothing changes yet", hint))
	}
	switch {
	case task.issues() || task.expiry.After(r.now):
	case t.Current.Profile == nil:
		r.addWarning(r.problem(record, "", "has expired, and so has all that it signed", suppliedNext(record)))
	case t.Request.Renewal.Disabled:
		r.addWarning(r.problem(record, "spec.renewal.policy", "is Disabled, and the certificate has expired",
			"renew it with credmint rotate --only "+record.Secret.String()))
	}
}

// checkSupplied takes the outcome of opening a corporate CA's key.
func (r *run) checkSupplied(ca *state.Record, chain tls.Certificates, key crypto.Signer, err error) manifests.Problems {
	switch {
	case errors.Is(err, tls.ErrPassphrase):
		return manifests.Problems{r.problem(ca, "", err.Error(), "check the first line of --ca-passphrase-file, or CREDMINT_CA_PASSPHRASE")}
	case errors.Is(err, tls.ErrEncrypted):
		return manifests.Problems{r.problem(ca, "", err.Error(), "pass --ca-passphrase-file FILE, or set CREDMINT_CA_PASSPHRASE")}
	case err != nil:
		return manifests.Problems{r.problem(ca, "", err.Error(), "give the CA's private key as PEM")}
	case !tls.Matches(key, chain[0]):
		return manifests.Problems{r.problem(ca, "", "the key and the certificate do not match",
			"give the key of the first certificate, which is the one that signs")}
	}
	if err := (&tls.Authority{Chain: chain, Key: key}).Check(r.now); err != nil {
		return r.cannotSign(ca, err, false)
	}
	return nil
}

func (r *run) cannotSign(ca *state.Record, err error, hasSuccessor bool) manifests.Problems {
	hint := "put a valid CA and its chain in the Secret, and run credmint mint"
	if hasSuccessor {
		hint = "roll over to its successor first: mint with no certificate added or changed, then run " + continuation(ca)
	}
	return manifests.Problems{r.problem(ca, "", "the CA cannot sign: "+err.Error(), hint)}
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
			if usages := limit.UnusableFor(*want.Profile); len(usages) > 0 {
				r.addWarning(r.problem(record, "spec.usages",
					fmt.Sprintf("CA %s has usages of its own without %s, so peers will refuse it for that", ca.Secret, listOf(usages)),
					"add that to the CA's usages, or give the CA no extended usage at all"))
			}
			between++
		}
	}
	return problems
}

func (r *run) checkSigning(record *state.Record, want state.Version, rehearsal error, tasks map[*state.Record]*certificateTask) manifests.Problems {
	if rehearsal != nil {
		return manifests.Problems{r.problem(record, "spec", "cannot be made into a certificate: "+rehearsal.Error(),
			"check its names, subject and name constraints")}
	}
	if want.Issuer == nil {
		return nil
	}
	above := r.records.above(want.Issuer)
	if len(above) == 0 || slices.Contains(above, record) {
		return manifests.Problems{r.problem(record, "spec.issuerRef",
			fmt.Sprintf("its issuer %s is not minted, or is still signed by it", want.Issuer),
			"run credmint mint, and roll that CA first")}
	}
	top, issuer := above[len(above)-1], tasks[above[0]]
	if supplied := wanted(top.TLS); supplied.Profile == nil {
		if err := supplied.Certificates.Verify(tls.Certificates{supplied.Certificates.Top()}, r.now); err != nil {
			return r.cannotSign(top, err, awaitsRollover(top.TLS))
		}
	}
	if supplied := wanted(issuer.record.TLS); supplied.Profile == nil {
		if key, err := issuer.key(); err != nil || !tls.Matches(key, supplied.Certificates[0]) {
			return r.checkSupplied(issuer.record, supplied.Certificates, key, err)
		}
	}
	// The CA and its leaves often ask for the same life, and are made moments apart.
	if r.now.Add(want.Profile.Duration.Duration).Sub(issuer.expiry) > time.Minute {
		r.addWarning(r.problem(record, "spec.duration",
			fmt.Sprintf("is cut to %s, as its chain expires on %s", Span(issuer.expiry.Sub(r.now)), issuer.expiry.Format(time.DateOnly)),
			"give the CA a longer duration than what it signs, or renew it first"))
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
		return manifests.Problems{r.problem(task.record, "spec.privateKey",
			fmt.Sprintf("asks for %s, but rotationPolicy: Never keeps the %s key", t.Request.Profile.Key, t.Current.Profile.Key),
			"set rotationPolicy: Always for one run")}
	}
	if replacesRoot(t) {
		r.addWarning(r.problem(task.record, "spec", "replaces a root CA that a workload signs with, so what it signed will no longer verify",
			"the old key is archived in the state"))
	}
	return nil
}

func replacesRoot(t *state.TLS) bool {
	current := t.Current
	return current != nil && !t.Request.Signs && current.Issuer == nil && current.Certificates[0].IsCA && !fulfils(current, t.Request)
}

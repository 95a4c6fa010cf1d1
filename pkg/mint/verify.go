package mint

import (
	"context"
	"errors"
	"slices"

	"github.com/credmint/credmint/internal/assess"
	"github.com/credmint/credmint/internal/delivery"
	"github.com/credmint/credmint/internal/iam"
	"github.com/credmint/credmint/internal/input"
	"github.com/credmint/credmint/internal/input/requests"
	"github.com/credmint/credmint/internal/lint"
	"github.com/credmint/credmint/internal/lists"
	"github.com/credmint/credmint/internal/pki"
	"github.com/credmint/credmint/internal/problem"
	"github.com/credmint/credmint/pkg/manifests"
)

// Verify checks what was minted and, given input or a cluster, what consumes it. It changes nothing.
func Verify(ctx context.Context, o Options, in Input) (*Report, error) {
	return verifyCommand(in).run(ctx, o.withEndpointsOf(in), func(s *session, r *result) error {
		if in.isGiven() {
			ofInput, err := verifyConsumers(ctx, s, in)
			r.add(ofInput)
			if err != nil {
				return err
			}
		}
		records := s.saved.Records
		r.describeAll(s.saved, s.now)
		ofCertificates, certificatesErr := pki.Verify(ctx, records, s.Passphrases, s.now)
		ofFiles, filesErr := s.folder.Verify(ctx)
		var ofKeys iam.Verdict
		var keysErr error
		if !s.NoCloud {
			ofKeys, keysErr = iam.Verify(ctx, s.iam, s.saved)
		}
		ofCluster, clusterErr := verifyCluster(ctx, s)
		ofDNS := iam.VerifyDNS(s.saved, requests.IngressSecret, input.FolderDNSInstance(s.OutputDir))
		r.add(ofCluster)
		r.findings = slices.Concat(r.findings, ofCertificates, ofFiles, ofKeys.Findings, ofDNS, checkNotIgnored(s, nil, records))
		r.leaveToPerson(assess.NotChecked, ofKeys.Unchecked...)
		if clusterErr == nil {
			_, clusterErr = r.survey(ctx, s, 0)
		}
		r.joinFindings()
		return errors.Join(certificatesErr, filesErr, keysErr, clusterErr)
	})
}

// joinFindings makes a condition of each finding, and a finding of each overdue condition, unless the other list covers it already.
func (r *result) joinFindings() {
	overdue := lists.Filter(r.conditions, assess.Condition.IsOverdue)
	hasFinding := objectsOf(r.findings)
	hasCondition := objectsOf(lists.Map(overdue, func(c assess.Condition) manifests.Problem { return c.Problem }))

	faults := lists.Filter(r.findings, func(p manifests.Problem) bool { return !hasCondition[p.Object] })
	r.conditions = append(r.conditions, assess.ForPerson(assess.Faulty, faults...)...).Sorted()
	for _, c := range overdue {
		// The finding about an object says as much as a condition that it is due, waits or is undelivered.
		saysMore := c.NeedsPerson() && c.Reason != assess.Due && c.Reason != assess.WaitsForSigner
		if saysMore || !hasFinding[c.Problem.Object] {
			r.findings.Add(c.Problem)
		}
	}
	r.attention = len(r.findings) > 0

	// Each finding is printed with its fix, so the next steps need not repeat that.
	isFix := lists.Set(lists.Map(r.findings, func(p manifests.Problem) string { return p.Hint }))
	r.next = lists.Filter(r.next, func(next Advice) bool { return !isFix[next.String()] })
}

// objectsOf returns the set of objects that the problems name.
func objectsOf(problems manifests.Problems) map[string]bool {
	objects := lists.Set(lists.Map(problems, func(p manifests.Problem) string { return p.Object }))
	delete(objects, "")
	return objects
}

// verifyConsumers uses the input's settings only to choose what to read. The account is still compared with what was minted.
func verifyConsumers(ctx context.Context, s *session, in Input) (remarks, error) {
	reading, _, said, err := s.read(ctx, in, false)
	said.partialInput = reading != nil && !reading.Covers(s.saved)
	if err == nil && s.saved.Install.Settings.GitOps && len(reading.Output) > 0 {
		said.findings, reading.Problems = lint.Unserved(reading.Problems)
	}
	switch {
	case err != nil:
		return said, err
	case len(reading.Problems) > 0:
		return said, reading.Problems.Err()
	case reading.Count()+len(reading.Output) == 0:
		return said, problem.Usage("the input holds no object", "check the path")
	}
	linted := lint.Input{Objects: reading.Objects, Set: reading.Set, Saved: s.saved, HasState: s.store.Existed()}
	if linted.HasState {
		said.findings.Add(lint.Unminted(linted)...)
	} else if len(reading.Requests) > 0 && s.defaults != (defaults{outputDir: true, stateDir: true}) {
		return said, problem.Usage("there is no state in "+s.StateDir, "check --output-dir and --state-dir; to check only the input, give neither")
	}
	said.findings = slices.Concat(said.findings, reading.Findings, lint.OwnTLS(linted, s.now), lint.Undone(linted))
	if s.saved.Install.Sealing != "" && reading.IsRendered(s.saved) {
		said.findings.Add(lint.Wiring(linted, reading.Output, s.OutputDir)...)
	}
	if s.Cluster != nil {
		if _, err := s.clusters.reach(ctx); err != nil {
			return said, err
		}
		asked := map[manifests.Ref]bool{}
		linted.InCluster = func(secret manifests.Ref) bool {
			if _, known := asked[secret]; !known && err == nil {
				asked[secret], err = delivery.HasSecret(ctx, s.clusters.client, secret)
			}
			return asked[secret]
		}
	}
	findings := lint.Consumers(linted)
	if err == nil {
		said.findings.Add(findings...)
	}
	return said, err
}

func verifyCluster(ctx context.Context, s *session) (said remarks, _ error) {
	client := s.clusters.client
	if client == nil {
		return said, nil
	}
	target, err := s.clusters.reach(ctx)
	if err != nil {
		return said, err
	}
	placed, err := s.clusters.followSelectors(ctx, s.saved)
	if err != nil {
		return said, err
	}
	findings, err := delivery.Verify(ctx, target, &s.saved.Snapshot, &placed.Inventory.Snapshot)
	said.add(remarks{warnings: placed.Warnings, findings: slices.Concat(placed.Problems, findings)})
	if err != nil {
		return said, err
	}
	instance, err := delivery.DNSInstance(ctx, client)
	if err != nil {
		return said, err
	}
	said.findings.Add(iam.VerifyDNS(s.saved, requests.IngressSecret, instance)...)
	return said, nil
}

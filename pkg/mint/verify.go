package mint

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/credmint/credmint/internal/advice"
	"github.com/credmint/credmint/internal/delivery"
	"github.com/credmint/credmint/internal/iam"
	"github.com/credmint/credmint/internal/input"
	"github.com/credmint/credmint/internal/pki"
	"github.com/credmint/credmint/internal/problem"
	"github.com/credmint/credmint/internal/requests"
	"github.com/credmint/credmint/pkg/manifests"
	"github.com/credmint/credmint/pkg/state"
)

// Verify checks what was minted and, given input or a cluster, what consumes it. It changes nothing.
func Verify(ctx context.Context, o Options, in Input) (*Report, error) {
	if !in.isGiven() {
		o.InstallConfig = cmp.Or(in.InstallConfig, o.InstallConfig)
	}
	return command{access: state.Read, stateOptional: in.isGiven(), guards: []guard{notARehearsal}}.run(o, func(r *run) error {
		if in.isGiven() {
			if err := (verifying{r}).verifyConsumers(ctx, in); err != nil {
				return err
			}
		}
		r.describeAll(r.saved)
		if r.saved.Install.Minting {
			r.findings.Add(mintCutShort)
		} else if r.saved.Install.Unfinished != "" {
			r.findings.Add(problem.New("the last run was cut short", "run it again"))
		}
		r.findings.Add(slices.Concat(outdatedRecords(r.saved), pki.HandoverHazards(r.saved.Records, nil))...)
		ofCertificates, certificatesErr := pki.Verify(ctx, r.saved.Records, r.Passphrases, r.now)
		ofFiles, fileWarnings, filesErr := r.folder.Verify(ctx)
		ofKeys, keysErr := iam.Verify(ctx, r.iam, r.saved)
		ofCluster, clusterErr := verifying{r}.verifyCluster(ctx)
		ofDNS := iam.VerifyDNS(r.saved, requests.IngressSecret, input.FolderDNSInstance(r.OutputDir))
		r.findings.Add(slices.Concat(ofCertificates, ofFiles, ofKeys.Findings, ofCluster, ofDNS, r.checkNotIgnored(nil, r.saved.Records))...)
		r.warnings.Add(slices.Concat(fileWarnings, ofKeys.Warnings)...)
		r.attention, r.notes = len(r.findings) > 0, ofKeys.Notes
		return errors.Join(certificatesErr, filesErr, keysErr, clusterErr)
	})
}

// verifying makes the checks that need more than the state.
type verifying struct{ *run }

// verifyConsumers uses the input's settings only to choose what to read. The account is still compared with what was minted.
func (r verifying) verifyConsumers(ctx context.Context, in Input) error {
	reading, _, err := r.read(ctx, in, false)
	r.partialInput = reading != nil && !reading.Covers(r.saved)
	switch {
	case err != nil:
		return err
	case len(reading.Problems) > 0:
		return reading.Problems.Err()
	case reading.Count() == 0:
		return problem.Usage("the input holds no object", "check the path")
	case r.store.Existed():
		r.findings.Add(reading.Unminted(r.saved)...)
	case len(reading.Requests) > 0:
		r.warn("there is no state in "+r.StateDir+", so only the input was checked", "give the install's --output-dir or --state-dir, or run", advice.Mint())
	}
	r.findings.Add(slices.Concat(reading.Findings, reading.CheckOwnTLS(r.now))...)
	var inCluster func(manifests.Ref) bool
	if r.Cluster != nil {
		if _, err := r.clusters().reach(ctx); err != nil {
			return err
		}
		asked := map[manifests.Ref]bool{}
		inCluster = func(secret manifests.Ref) bool {
			if _, known := asked[secret]; !known && err == nil {
				asked[secret], err = delivery.HasSecret(ctx, r.Cluster, secret)
			}
			return asked[secret]
		}
	}
	if findings := reading.CheckConsumers(r.saved, r.store.Existed(), inCluster); err == nil {
		r.findings.Add(findings...)
	}
	return err
}

func (r verifying) verifyCluster(ctx context.Context) (manifests.Problems, error) {
	if r.Cluster == nil {
		return nil, nil
	}
	if _, err := r.clusters().reach(ctx); err != nil {
		return nil, err
	}
	placed, inv, problems, err := r.followSelectors(ctx)
	if err != nil {
		return nil, err
	}
	r.warnings.Add(placed.Warnings...)
	findings, err := delivery.Verify(ctx, r.Cluster, r.saved, inv)
	if err != nil {
		return slices.Concat(problems, findings), err
	}
	instance, err := delivery.DNSInstance(ctx, r.Cluster)
	if err != nil {
		return slices.Concat(problems, findings), err
	}
	findings.Add(iam.VerifyDNS(r.saved, requests.IngressSecret, instance)...)
	ofServed, warnings, err := delivery.VerifyServed(ctx, r.Cluster, r.saved, r.OutputDir)
	r.warnings.Add(warnings...)
	return slices.Concat(problems, findings, ofServed), err
}

package mint

import (
	"context"

	"github.com/credmint/credmint/internal/delivery"
	"github.com/credmint/credmint/internal/input"
	"github.com/credmint/credmint/internal/input/requests"
	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/internal/lint"
	"github.com/credmint/credmint/internal/output"
	"github.com/credmint/credmint/internal/problem"
	"github.com/credmint/credmint/internal/reconcile"
)

// read reads the input. It returns the inventory with the input's settings, and what the input skips and warns of.
func (s *session) read(ctx context.Context, in Input, unfiltered bool) (_ *input.Reading, _ *install.Inventory, said remarks, err error) {
	sources := input.Sources{
		Paths: in.Paths, Stdin: in.Stdin, Release: in.Release, InstallConfig: in.InstallConfig, RegistryAuth: in.RegistryAuth,
		AlsoReads: lint.Reads,
		Options: requests.Options{
			CloudOnly: in.CloudOnly, Unfiltered: unfiltered, Passphrases: s.Passphrases, Now: s.now, VaultAddress: s.Vault.Address,
			ACMEServer: s.ACME.Server, HasDNSCommand: s.ACME.DNSCommand != "", Sandbox: s.saved.Install.Sandbox,
			Earlier: reconcile.Earlier(s.saved.Records), Sealing: s.sealing(),
		},
		Choices: input.Choices{
			Name: s.Name, Platform: in.Platform, FeatureSet: in.FeatureSet,
			ResourceGroup: in.ResourceGroup, NetworkResourceGroup: in.NetworkResourceGroup, AccountWide: in.AccountWide,
			Namespace: in.Namespace, ClusterResourceNamespace: in.ClusterResourceNamespace,
			IncludeCAKeys: in.IncludeCAKeys, CreateNamespaces: in.CreateNamespaces, RBAC: in.RBAC, GitOps: in.GitOps,
		},
	}
	if s.Cluster != nil && !in.CloudOnly {
		if sources.DNSInstance, err = delivery.DNSInstance(ctx, s.clusters.client); err != nil {
			return nil, nil, said, err
		}
	}
	if s.Progress != nil {
		sources.Progress = func(done, total int64) { s.Progress("release image", done, total) }
	}
	reading, inv, err := input.Read(ctx, sources, s.saved, input.OwnFiles{
		OutputDir: s.folder.Dir, StateDir: s.StateDir, ManifestFolders: s.folder.ManifestFolders(), Owns: s.folder.Owns,
	})
	configured := reading.Endpoints()
	s.iam.Endpoints.Configure(configured.Endpoints, configured.Field)
	said.partialInput = in.CloudOnly && !reading.Covers(s.saved)
	said.warnings = reading.Warnings
	for _, skip := range reading.Skipped {
		said.skipped = append(said.skipped, Skipped{Object: skip.Object.String(), Source: skip.Object.Position(), Reason: skip.Reason, OtherCloud: skip.OtherCloud})
	}
	return reading, inv, said, err
}

// readCloudRequests reads the CredentialsRequests alone, and wants at least one.
func (s *session) readCloudRequests(ctx context.Context, in Input, unfiltered bool) (*input.Reading, *install.Inventory, remarks, error) {
	in.CloudOnly = true
	reading, inv, said, err := s.read(ctx, in, unfiltered)
	if err == nil {
		err = reading.Problems.Err()
	}
	if err == nil && len(reading.Requests) == 0 {
		err = problem.Usage("the input holds no CredentialsRequest for IBM Cloud", "check --credentials-requests-dir")
	}
	return reading, inv, said, err
}

// readOutput reads the output folder, and checks it against the state as it is planned to be.
func (s *session) readOutput(ctx context.Context, planned *install.Inventory, adopt bool) (*output.Contents, error) {
	contents, err := s.folder.Read(ctx)
	if err != nil {
		return nil, err
	}
	expected := planned.Snapshot
	expected.Install.Sealing = s.sealing()
	if err := contents.Check(&expected, adopt); err != nil || s.SOPS != nil {
		return contents, err
	}
	return contents, contents.CheckNotSealed(&expected)
}

package delivery

import (
	"bytes"
	"context"
	"path/filepath"

	"github.com/credmint/credmint/internal/delivery/kube"
	"github.com/credmint/credmint/internal/delivery/serving"
	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/internal/known"
	"github.com/credmint/credmint/internal/lists"
	"github.com/credmint/credmint/internal/output"
	"github.com/credmint/credmint/internal/pki"
	"github.com/credmint/credmint/pkg/ibmcloud"
	"github.com/credmint/credmint/pkg/manifests"
	"github.com/credmint/credmint/pkg/tls"
)

// served describes a certificate of OpenShift's own, given its root. outputDir is for messages.
func served(record *install.Record, root pki.Root, outputDir string) serving.Certificate {
	c := serving.Certificate{Record: record, Root: root.Certificate, RootFile: "ROOT_CA_FILE"}
	c.IsPublic = record.HasCertificate() && pki.HasPickedChain(record.TLS.Current)
	if root.File != "" {
		c.RootFile = filepath.Join(outputDir, output.CAFolder, root.File)
	}
	return c
}

// CheckServed says what keeps the cluster from serving and trusting OpenShift's own certificates, and what the user may not check.
func CheckServed(ctx context.Context, client *kube.Client, inv *install.Snapshot, outputDir string) (faults, unchecked manifests.Problems, err error) {
	var certificates []serving.Certificate
	for _, record := range lists.Filter(known.MaybeServing(inv.Records), (*install.Record).HasCertificate) {
		certificates = append(certificates, served(record, pki.RootOf(inv.Records, record), outputDir))
	}
	faults, unchecked, err = serving.Check(ctx, client, certificates)
	for i, fault := range faults {
		// The Component leaves OpenShift's configuration alone, since the cluster must trust the root first.
		if a := fault.Advice; inv.Install.Settings.GitOps && a != nil && a.Text == "" {
			faults[i].Advice, faults[i].Hint = nil, "once the cluster trusts its root, commit that object as "+filepath.Join(outputDir, "patches")+" shows it"
		}
	}
	return faults, unchecked, explain(client, err)
}

// DNSInstance is [serving.DNSInstance], with the way out of an error.
func DNSInstance(ctx context.Context, client *kube.Client) (ibmcloud.Instance, error) {
	instance, err := serving.DNSInstance(ctx, client)
	return instance, explain(client, err)
}

// planServing looks at OpenShift's configuration for those of the items that serve it.
func (p *Plan) planServing(ctx context.Context, before *install.Snapshot, items []*item) (err error) {
	var certificates []serving.Certificate
	for _, it := range lists.Filter(items, (*item).serves) {
		c := served(it.record, pki.PlannedRoot(before.Records, it.record), p.options.OutputDir)
		c.Arriving = it.changesEntries()
		c.KeepsRoot = it.leadsTo(c)
		if c.IsPublic && pki.IsPlaceholder(it.record.TLS.Current) {
			c.Root = nil // It is yet to be ordered, and checkOrdered looks at it then.
		}
		// One that is no longer requested is not put in service, but may still be in it.
		if known.IsToServe(it.record) || c.Arriving && !c.KeepsRoot {
			certificates = append(certificates, c)
		}
	}
	p.serving, err = serving.NewPlan(ctx, p.target.Client, certificates, func(secret manifests.Ref) bool {
		return p.options.Force || before.Records[install.IDOf(secret)] != nil
	})
	p.Warnings.Add(p.serving.Warnings...)
	return err
}

// leadsTo reports whether the Secret in the cluster has the same root as a certificate.
func (it *item) leadsTo(c serving.Certificate) bool {
	if it.live == nil || c.Root == nil {
		return false
	}
	chain, err := tls.ParseCertificates(it.liveSecret.Data[tls.CertificateEntry])
	if err != nil {
		return false
	}
	top := chain.Top()
	hasSameSigner := bytes.Equal(top.RawIssuer, c.Root.RawIssuer) && bytes.Equal(top.AuthorityKeyId, c.Root.AuthorityKeyId)
	return tls.Identity(top) == tls.Identity(c.Root) || c.IsPublic && hasSameSigner
}

// checkOrdered refuses to deliver a chain that the plan could not know of, and that the cluster or the run's kubeconfig does not trust.
func (p Plan) checkOrdered(ctx context.Context, items []*item, records install.Records) error {
	var ordered []serving.Certificate
	for _, it := range lists.Filter(items, (*item).serves) {
		if !it.record.HasCertificate() {
			continue
		}
		if c := served(it.record, pki.RootOf(records, it.record), p.options.OutputDir); it.record.TLS.Current.IsExternal() && !it.leadsTo(c) {
			ordered = append(ordered, c)
		}
	}
	return explain(p.target.Client, serving.CheckTrust(ctx, p.target.Client, ordered))
}

func (it *item) serves() bool {
	return it.record != nil && it.record.Placement.Serves != "" && it.isOriginal() && !it.leftAlone()
}

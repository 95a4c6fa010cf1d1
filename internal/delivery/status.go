package delivery

import (
	"bytes"
	"context"

	"github.com/credmint/credmint/internal/delivery/kube"
	"github.com/credmint/credmint/internal/disk"
	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/internal/install/change"
	"github.com/credmint/credmint/internal/lists"
	"github.com/credmint/credmint/pkg/tls"
)

// Status lists what apply would do to each Secret. It needs none of the state's secrets: it goes by the annotations, a certificate and a key's digest.
// stale means that a later copy of the state has written one of them.
func Status(ctx context.Context, client *kube.Client, inv *install.Snapshot) (changes change.List, stale bool, _ error) {
	items := secretItems(inv, lists.Filter(inv.Secrets(), func(s install.Secret) bool { return s.Record.Generation > 0 }))
	if err := fetch(ctx, client, items); err != nil {
		return nil, false, err
	}
	for _, it := range items {
		action, detail := it.status()
		changes = append(changes, change.ToCluster(it.id, action, detail))
		stale = stale || action.IsWork() && it.isNewerThanState()
	}
	injections, err := fetchInjections(ctx, client, inv, nil)
	for _, in := range injections {
		if fault := in.fault(); fault != "" {
			changes = append(changes, change.ToCluster(in.id, change.Update, fault))
		}
	}
	return changes, stale, err
}

func (it *item) isNewerThanState() bool {
	mark := it.writtenBy()
	isLater := it.inv.History.IsUnknown(mark, it.record) || mark.Generation > it.inv.Install.Generation
	return it.isOurs() && (isLater || guard{before: it.inv}.keyWasRevoked(it))
}

func (it *item) status() (_ change.Action, detail string) {
	switch {
	case it.leftAlone() || it.isTrustManagers():
		return change.Keep, ""
	case it.live == nil:
		return change.Create, "is missing"
	case !it.isOurs():
		return change.Update, "is not this install's"
	case it.isNewerThanState():
		return change.Update, "is newer than this state"
	case it.writtenBy() != it.inv.MarkOf(it.record):
		return change.Update, "is an earlier one"
	case !it.hasCertificate():
		return change.Update, "holds another certificate"
	case !it.hasKey():
		return change.Update, "holds another API key"
	}
	return change.Keep, ""
}

// hasCertificate is true of a Secret that is not meant to hold one.
func (it *item) hasCertificate() bool {
	t := it.record.TLS
	return t == nil || t.Current == nil || bytes.HasPrefix(it.liveSecret.Data[t.Request.Packaging.Name(tls.CertificateEntry)], t.Current.Certificates[:1].PEM())
}

// hasKey is true of a Secret whose key has no digest.
func (it *item) hasKey() bool {
	ibm := it.record.IBM
	return ibm == nil || ibm.Key == nil || ibm.Key.Digest == "" || ibm.Key.Digest == disk.Digest(string(it.liveSecret.Data[install.APIKeyEntry]))
}

package delivery

import (
	"bytes"

	"github.com/credmint/credmint/internal/assess"
	"github.com/credmint/credmint/internal/disk"
	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/pkg/tls"
)

// hasEntries is false where the state was opened without its secrets.
func (it *item) hasEntries() bool { return len(it.record.Private.Data) > 0 }

// isCurrent reports whether the cluster has a Secret's entries as the state has them.
// Without the state's secrets, it goes by the annotations, a certificate and a key's digest.
func (it *item) isCurrent() bool {
	switch {
	case it.live == nil:
		return false
	case it.hasEntries():
		return len(it.staleEntries(it.record)) == 0
	}
	return it.isFilledByTrustManager() || it.writtenBy() == it.inv.MarkOf(it.record) && it.hasCertificate() && it.hasKey()
}

// hasCertificate reports whether the live Secret has the state's certificate. It is true if the state has none.
func (it *item) hasCertificate() bool {
	t := it.record.TLS
	return t == nil || t.Current == nil || bytes.HasPrefix(it.liveSecret.Data[t.Request.Packaging.Name(tls.CertificateEntry)], t.Current.Certificates[:1].PEM())
}

// hasKey reports whether the live Secret has the state's API key. It is true if the state has no digest to compare with.
func (it *item) hasKey() bool {
	ibm := it.record.IBM
	return ibm == nil || ibm.Key == nil || ibm.Key.Digest == "" || ibm.Key.Digest == disk.Digest(string(it.liveSecret.Data[install.APIKeyEntry]))
}

// version is that of the record whose entries the live Secret has, or "" if nothing shows that.
func (it *item) version() string {
	switch written := it.writtenBy().Version(); {
	case it.isCurrent() && it.sealedLags():
		return it.sealedVersion()
	case it.isCurrent():
		return it.record.Version()
	case it.isOurs() && written != it.record.Version():
		return written
	}
	return ""
}

func (it *item) isNewerThanState() bool {
	mark := it.writtenBy()
	isLater := it.inv.History.IsUnknown(mark, it.record) || mark.Generation > max(it.inv.Install.Generation, it.record.Generation)
	return it.isOurs() && (isLater || guard{before: it.inv}.keyWasRevoked(it))
}

// lag compares the Secret alone.
func (it *item) lag() (_ assess.Lag, detail string) {
	switch {
	case it.live == nil:
		return assess.Missing, "is missing"
	case it.isNewerThanState():
		return assess.Newer, "is newer than this state"
	case it.isCurrent():
		return assess.Current, ""
	case !it.isOurs():
		return assess.Outdated, "is not this install's"
	case it.writtenBy() != it.inv.MarkOf(it.record):
		return assess.Outdated, "in the cluster is an earlier one"
	case !it.hasCertificate():
		return assess.Outdated, "holds another certificate"
	case !it.hasKey():
		return assess.Outdated, "holds another API key"
	}
	return assess.Outdated, "was edited"
}

package delivery

import (
	"context"

	"github.com/credmint/credmint/internal/delivery/kube"
	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/pkg/manifests"
	"github.com/credmint/credmint/pkg/tls"
)

// Found is a Secret that a cluster has in the place of one of the install's.
type Found struct {
	install.Secret
	UID     string
	Entries map[string][]byte
	// Mark is zero unless credmint wrote it, with this state or another.
	Mark manifests.Mark
}

// Find reads the cluster's Secrets of these names. It leaves out those that are not there.
func Find(ctx context.Context, client *kube.Client, inv *install.Snapshot, secrets []install.Secret) (found []Found, _ error) {
	items := secretItems(inv, secrets)
	if err := fetch(ctx, client, items); err != nil {
		return nil, err
	}
	for i, it := range items {
		if it.live != nil {
			found = append(found, Found{secrets[i], string(it.live.GetUID()), it.liveSecret.Data, it.writtenBy()})
		}
	}
	return found, nil
}

// FindCAs lists the CAs that the cluster's caBundles trust, each once.
func FindCAs(ctx context.Context, client *kube.Client, inv *install.Snapshot) (tls.Certificates, error) {
	var cas tls.Certificates
	for _, patch := range inv.Catalog.CABundlePatches() {
		in := &injection{id: patch.ID()}
		if err := in.fetch(ctx, client); err != nil {
			return nil, explain(client, err)
		}
		cas = append(cas, in.held()...)
	}
	return cas.Without(nil), nil
}

package reconcile

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/credmint/credmint/internal/input/requests"
	"github.com/credmint/credmint/internal/install"
)

// Earlier tells the reader of the input what the records have settled.
func Earlier(records install.Records) map[install.ID]requests.Earlier {
	all := make(map[install.ID]requests.Earlier, len(records))
	for id, record := range records {
		earlier := requests.Earlier{
			Exists:           true,
			Orphaned:         record.Orphaned,
			HasTLSType:       record.Shape.Type == corev1.SecretTypeTLS,
			HasWideDNSGrants: record.IBM != nil && slices.ContainsFunc(record.IBM.Held, requests.IsDNSGrant),
			HoldsPasswords:   record.Kind == install.KindPassword,
			DockerConfig:     record.Private.Data[corev1.DockerConfigJsonKey],
		}
		if record.Account != nil {
			earlier.AccountKeys = slices.Collect(maps.Keys(record.Private.Extra))
		}
		if record.TLS != nil {
			request := record.TLS.Request
			earlier.Signs = request.Signs
			earlier.Signer = request.Signer
			earlier.NeedsDNSCommand = request.ACME != nil && slices.ContainsFunc(slices.Collect(maps.Values(request.ACME.Solvers)), install.Solver.IsCommand)
			earlier.PasswordSecrets = passwordSecrets(record)
			if request.Supplied != nil {
				earlier.CorporateCA = &requests.CorporateCA{Chain: request.Supplied, Key: record.Private.SuppliedKey}
			}
		}
		all[id] = earlier
	}
	return all
}

// passwordSecrets leaves out a store that has no password to keep.
func passwordSecrets(record *install.Record) map[requests.Store][]string {
	byStore := map[requests.Store][]string{}
	for _, store := range []requests.Store{requests.JKS, requests.PKCS12} {
		if names := record.TLS.Request.PasswordSecrets; len(names) > 0 && *passwordOf(store, &record.Private.Passwords) != "" {
			byStore[store] = names
		}
	}
	return byStore
}

package requests_test

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/credmint/credmint/internal/input/requests"
	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/pkg/manifests"
)

func TestWhatEarlierRunsSettledIsKept(t *testing.T) {
	t.Parallel()
	id := install.ID{Namespace: "shop", Name: "it"}
	certificate := func(issuer, spec string) string {
		return "{apiVersion: cert-manager.io/v1, kind: Issuer, metadata: {name: signer}, spec: {" + issuer + "}}\n---\n" +
			"{apiVersion: cert-manager.io/v1, kind: Certificate, metadata: {name: it}, spec: {secretName: it, commonName: it, issuerRef: {name: signer}, " + spec + "}}\n"
	}
	exists := func(set *requests.Set) bool { return set.Requests[id] != nil }
	for name, c := range map[string]struct {
		input   string
		earlier requests.Earlier
		// holds must be false on a first run, and true after the earlier one.
		holds func(*requests.Set) bool
	}{
		"a CA that has signed stays outside the cluster": {
			certificate("selfSigned: {}", "isCA: true"), requests.Earlier{Signs: true},
			func(set *requests.Set) bool { return set.Requests[id].Placement.Withheld },
		},
		"a certificate from Vault stays requested without the flag": {
			certificate("vault: {server: 'https://vault.example', path: pki/sign/web}", ""), requests.Earlier{Exists: true, Signer: install.Signer{VaultPath: "pki/sign/web"}}, exists,
		},
		"a Secret keeps its type": {
			certificate("selfSigned: {}", "") + "---\n{apiVersion: v1, kind: Secret, metadata: {name: it}, type: Opaque}", requests.Earlier{HasTLSType: true},
			func(set *requests.Set) bool { return set.Requests[id].TLS.Shape.Type == corev1.SecretTypeTLS },
		},
		"a pull secret keeps its logins": {
			"{apiVersion: v1, kind: Secret, metadata: {name: it, annotations: {credmint.io/registries: registry.example}}}",
			requests.Earlier{DockerConfig: []byte(`{"auths": {"registry.example": {"username": "u", "password": "p"}}}`)}, exists,
		},
		"no password is generated in the place of the user's": {
			certificate("selfSigned: {}", "keystores: {jks: {create: true, passwordSecretRef: {name: own, key: password}}}"),
			requests.Earlier{PasswordSecrets: map[requests.Store][]string{requests.JKS: {"own"}}},
			func(set *requests.Set) bool { return set.Passwords[0].KeepLast && set.Passwords[0].Holder == nil },
		},
	} {
		t.Run(name, func(t *testing.T) {
			in := manifests.Input{Namespace: id.Namespace}
			in.Add("input.yaml", strings.NewReader(c.input))
			if c.holds(requests.Build(in.Objects, requests.Options{})) {
				t.Error("it holds on a first run too")
			}
			set := requests.Build(in.Objects, requests.Options{Earlier: map[install.ID]requests.Earlier{id: c.earlier}})
			if len(set.Problems) > 0 || !c.holds(set) {
				t.Errorf("it does not hold; problems: %v", set.Problems)
			}
		})
	}
}

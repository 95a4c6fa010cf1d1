package requests_test

import (
	"fmt"
	"strconv"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/credmint/credmint/internal/input/requests"
	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/pkg/manifests"
)

// annotatable has a request of each kind, with room for one annotation.
var annotatable = []string{`
apiVersion: cert-manager.io/v1
kind: Certificate
metadata: {name: web, annotations: {%s}}
spec: {secretName: web, commonName: web, issuerRef: {name: self}, privateKey: {algorithm: ECDSA}, keystores: {jks: {create: true, password: changeit}}}
---
{apiVersion: cert-manager.io/v1, kind: Issuer, metadata: {name: self}, spec: {selfSigned: {}}}
`, `
apiVersion: cloudcredential.openshift.io/v1
kind: CredentialsRequest
metadata: {name: key, annotations: {%s}}
spec:
  secretRef: {namespace: shop, name: key}
  providerSpec: {kind: IBMCloudProviderSpec, policies: [{attributes: [{name: serviceName, value: is}], roles: ["crn:v1:bluemix:public:iam::::role:Viewer"]}]}
`, `
{apiVersion: v1, kind: Secret, type: kubernetes.io/dockerconfigjson, metadata: {name: pull, annotations: {%s}}, stringData: {.dockerconfigjson: "{}"}}
`}

func FuzzAnnotations(f *testing.F) {
	for key, value := range map[string]string{
		"credmint.io/ca-crt": "false", "credmint.io/include-ca-key": "true", "credmint.io/extra-trust": "secret/web/ca.crt,configmap/a/b",
		"credmint.io/rename-keys": "keystore.jks=keystore, ca.crt=../x", "credmint.io/issuer": "Issuer/self", "credmint.io/registries": "a.example.org:5000",
		"credmint.io/service-accounts": "default, app", "credmint.io/namespace-selector": "a in (b,c),!d", "credmint/ca-crt": "]",
		"release.openshift.io/feature-gate": "-A, B,", "release.openshift.io/feature-set": "Default,OKD", "capability.openshift.io/name": "Storage+",
	} {
		f.Add(key, value)
	}
	f.Fuzz(func(t *testing.T, key, value string) {
		for _, form := range annotatable {
			var in manifests.Input
			in.Add("file", strings.NewReader(fmt.Sprintf(form, strconv.Quote(key)+": "+strconv.Quote(value))))
			set := requests.Build(in.Objects, requests.Options{Settings: install.Settings{SelfManaged: true, Capabilities: &[]string{"Storage"}}})
			if len(in.Problems)+len(set.Problems) > 0 {
				continue
			}
			if len(set.Requests)+len(set.Skipped) == 0 && !strings.Contains(form, "kind: Secret") {
				t.Errorf("the request vanished: %s", form)
			}
			for _, request := range set.Requests {
				checkUsable(t, request)
			}
		}
	})
}

func checkUsable(t *testing.T, request *requests.Request) {
	t.Helper()
	if _, err := labels.Parse(request.Placement.Selector); err != nil {
		t.Errorf("accepted the selector %q", request.Placement.Selector)
	}
	for _, name := range request.Placement.ServiceAccounts {
		if len(validation.IsDNS1123Subdomain(name)) > 0 {
			t.Errorf("accepted the ServiceAccount %q", name)
		}
	}
	if request.TLS == nil {
		return
	}
	names := map[string]bool{}
	for _, entry := range request.TLS.Packaging.Entries() {
		name := request.TLS.Packaging.Name(entry)
		if len(validation.IsConfigMapKey(name)) > 0 || names[name] {
			t.Errorf("accepted the entry %q", name)
		}
		names[name] = true
	}
}

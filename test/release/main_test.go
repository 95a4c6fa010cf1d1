// Package release_test holds the promises about release images and install-configs.
package release_test

import (
	"encoding/base64"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/credmint/credmint/internal/testkit/clitest"
	"github.com/credmint/credmint/internal/testkit/releasetest"
)

func TestMain(m *testing.M) { clitest.Main(m) }

const (
	profile    = `include.release.openshift.io/self-managed-high-availability: "true"`
	capability = "capability.openshift.io/name: "
	featureSet = "release.openshift.io/feature-set: "
	gate       = "release.openshift.io/feature-gate: "

	installConfig = "apiVersion: v1\nmetadata: {name: demo}\ncredentialsMode: Manual\nplatform: {ibmcloud: {region: eu-de, resourceGroupName: prod}}\n"
)

var onPowerVS = strings.NewReplacer("IBMCloudProviderSpec", "IBMCloudPowerVSProviderSpec", "ibmcloud:", "powervs:", "resourceGroupName", "powervsResourceGroup").Replace

// request asks for the Secret ns/NAME.
func request(name string, annotations ...string) string {
	return strings.Replace(clitest.Request("ns/"+name, "is:Viewer"), "metadata: {", "metadata: {annotations: {"+strings.Join(annotations, ", ")+"}, ", 1)
}

// gates is the payload's list of the gates that a feature set turns on. majors may be empty.
func gates(set, majors, enabled string) string {
	if majors != "" {
		majors = fmt.Sprintf("release.openshift.io/major-version: %q", majors)
	}
	return fmt.Sprintf(`---
apiVersion: config.openshift.io/v1
kind: FeatureGate
metadata:
  name: cluster
  annotations:
    include.release.openshift.io/self-managed-high-availability: false-except-for-the-config-operator
    release.openshift.io/feature-set: %s
    %s
status: {featureGates: [{enabled: [{name: %s}]}]}
`, set, majors, enabled)
}

// image holds each text in a file of its own.
func image(t *testing.T, version string, texts ...string) v1.Image {
	files := map[string][]byte{}
	for i, text := range texts {
		files[fmt.Sprintf("0000_%02d.yaml", i)] = []byte(text)
	}
	return releasetest.Build(t, version, files)
}

func served(t *testing.T, version string, texts ...string) string {
	return releasetest.Serve(t, image(t, version, texts...), "", "")
}

func login(ref, user, password string) string {
	host, _, _ := strings.Cut(ref, "/")
	return fmt.Sprintf(`{"auths":{%q:{"auth":%q}}}`, host, base64.StdEncoding.EncodeToString([]byte(user+":"+password)))
}

// wantSecrets takes the names of Secrets in ns, in order.
func wantSecrets(w *clitest.World, want string) {
	w.T.Helper()
	got := strings.ReplaceAll(strings.Join(slices.Sorted(maps.Keys(w.Secrets())), " "), "ns/", "")
	if diff := cmp.Diff(want, got); diff != "" {
		w.T.Errorf("Secrets (-want +got):\n%s", diff)
	}
}

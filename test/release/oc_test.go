package release_test

import (
	"maps"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/credmint/credmint/internal/testkit"
	"github.com/credmint/credmint/internal/testkit/clitest"
	"github.com/credmint/credmint/pkg/manifests"
)

// alike are the requests on which credmint and oc must agree, by their annotations.
var alike = map[string][]string{
	"bare":          nil,
	"profile":       {profile},
	"profile-false": {strings.Replace(profile, "true", "false", 1)},
	"other-profile": {`include.release.openshift.io/ibm-cloud-managed: "true"`},
	"excluded":      {profile, `exclude.release.openshift.io/internal-openshift-hosted: "true"`},
	"default":       {profile, featureSet + "Default"},
	"preview":       {profile, featureSet + `"CustomNoUpgrade,TechPreviewNoUpgrade"`},
	"spaced-set":    {profile, featureSet + `"Default, TechPreviewNoUpgrade"`},
	"unknown-set":   {profile, featureSet + `"Default,Later"`},
	"empty-set":     {profile, featureSet + `""`},
	"gate-on":       {profile, gate + "Fast"},
	"machines":      {profile, capability + "MachineAPI"},
	"storage":       {profile, capability + "Storage"},
	"registry":      {profile, capability + "ImageRegistry+CloudCredential"},
	"ingress":       {profile, capability + "Ingress"},
	"no-capability": {profile, capability + `""`},
}

// differences lists every deliberate one, as docs/reference/input.md does. selectedIn names
// the install-configs under which only credmint, or only oc, takes the request.
var differences = map[string]struct {
	annotations []string
	only        string
	selectedIn  []string
}{
	"no-profile":       {[]string{"example.org/note: x"}, "credmint", nil},
	"deleted":          {[]string{profile, `release.openshift.io/delete: "true"`}, "oc", nil},
	"later-capability": {[]string{profile, capability + "Later"}, "credmint", []string{"current"}},
	// oc judges these three from 4.22 on.
	"gate-off":      {[]string{profile, gate + "Slow"}, "oc", nil},
	"gate-and-set":  {[]string{profile, gate + "Fast", featureSet + `"Default,TechPreviewNoUpgrade,CustomNoUpgrade"`}, "oc", nil},
	"major-version": {[]string{profile, `release.openshift.io/major-version: "4"`}, "oc", nil},
	// Releases before 4.12 name the feature set as a gate.
	"old-preview": {[]string{profile, gate + "TechPreviewNoUpgrade"}, "oc", []string{"plain", "powervs", "none", "v4.11", "v4.15", "additional", "current"}},
}

func TestSelectionAgreesWithOC(t *testing.T) {
	t.Parallel()
	oc := testkit.Program(t, "oc")
	payload := []string{gates("Default", "", "Fast"), gates("TechPreviewNoUpgrade", "", "Fast"), strings.Replace(request("aws", profile), "IBMCloud", "AWS", 1)}
	all := maps.Clone(alike)
	for name, difference := range differences {
		all[name] = difference.annotations
	}
	for name, annotations := range all {
		text := strings.Replace(request(name, annotations...), "annotations: {}, ", "", 1)
		payload = append(payload, text+onPowerVS(strings.Replace(text, "name: ns.", "name: power.", 1)))
	}
	ref := served(t, "4.20.1", append(payload, request("only-vpc", profile), onPowerVS(request("only-power", profile)))...)

	for name, config := range map[string]string{
		"plain":      installConfig,
		"powervs":    onPowerVS(installConfig),
		"preview":    installConfig + "featureSet: TechPreviewNoUpgrade",
		"none":       installConfig + "capabilities: {baselineCapabilitySet: None}",
		"v4.11":      installConfig + "capabilities: {baselineCapabilitySet: v4.11}",
		"v4.15":      installConfig + "capabilities: {baselineCapabilitySet: v4.15}",
		"additional": installConfig + "capabilities: {baselineCapabilitySet: v4.14, additionalEnabledCapabilities: [Ingress]}",
		"current":    installConfig + "capabilities: {baselineCapabilitySet: vCurrent}",
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := clitest.New(t)
			path := w.Write("config.yaml", config)
			ours := map[string]bool{}
			for _, step := range w.Must("plan", "--release", ref, "--install-config", path, "--json").Report().Credentials {
				ours[strings.TrimPrefix(step.Name, "ns/")] = true
			}
			theirs, got, want := extract(w, oc, ref, path), map[string]string{}, map[string]string{}
			for secret := range ours {
				if !theirs[secret] {
					got[secret] = "credmint"
				}
			}
			for secret := range theirs {
				if !ours[secret] {
					got[secret] = "oc"
				}
			}
			for secret, difference := range differences {
				if difference.selectedIn == nil || slices.Contains(difference.selectedIn, name) {
					want[secret] = difference.only
				}
			}
			if diff := cmp.Diff(want, got); diff != "" {
				t.Errorf("requests that only one selects (-listed +found):\n%s", diff)
			}
		})
	}
}

// extract returns the Secrets of the requests that oc selects.
func extract(w *clitest.World, oc, ref, config string) map[string]bool {
	w.T.Helper()
	folder := filepath.Join(w.Dir, "extracted")
	cmd := exec.Command(oc, "adm", "release", "extract", "--credentials-requests", "--included", "--insecure", "--install-config", config, "--from", ref, "--to", folder)
	cmd.Env = []string{"HOME=" + w.Dir}
	if output, err := cmd.CombinedOutput(); err != nil {
		w.T.Fatalf("oc: %v\n%s", err, output)
	}
	var in manifests.Input
	in.AddPath(folder)
	w.Check(in.Problems.Err())
	secrets := map[string]bool{}
	for _, o := range in.Objects {
		secrets[o.Text("spec.secretRef.name")] = true
	}
	return secrets
}

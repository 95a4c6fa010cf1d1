package iam

import (
	"testing"

	"github.com/credmint/credmint/pkg/ibmcloud"
)

// Choosing makes no call.
func TestChooseEndpoints(t *testing.T) {
	t.Parallel()
	private := ibmcloud.Endpoints{IAM: "https://private.iam.cloud.test", ResourceManager: "https://groups.cloud.test"}
	named := ibmcloud.Endpoints{IAM: "https://iam.other.test", ResourceManager: "https://resource-controller.other.test"}
	public, _ := ibmcloud.ResolveEndpoints("", "", "")
	for name, c := range map[string]struct {
		given    Endpoints
		recorded string
		want     ibmcloud.Endpoints
		warns    bool
	}{
		"a new install takes the install-config's": {given: Endpoints{Configured: private, Public: true}, want: private},
		"a flag wins, for both":                    {given: Endpoints{Named: ibmcloud.Endpoints{IAM: named.IAM}, Configured: private}, want: named},
		"a flag may repeat the install-config":     {given: Endpoints{Named: ibmcloud.Endpoints{IAM: private.IAM + "/"}, Configured: private}, want: private},
		"an install on the public one stays":       {given: Endpoints{Configured: private, Public: true}, recorded: publicIAM, want: public, warns: true},
		"a named one moves it":                     {given: Endpoints{Named: named, Public: true}, recorded: publicIAM, want: named},
		"a forgotten flag is refused":              {given: Endpoints{Public: true}, recorded: private.IAM},
		"a program must name one":                  {},
	} {
		got, warnings, err := c.given.choose(c.recorded)
		if got != c.want || (err != nil) != (c.want == ibmcloud.Endpoints{}) || (len(warnings) > 0) != c.warns {
			t.Errorf("%s: got %v, %v, %v", name, got, warnings, err)
		}
	}
}

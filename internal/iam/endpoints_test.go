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
	ibms := ibmcloud.Endpoints{IAM: "https://private.iam.cloud.ibm.com", ResourceManager: "https://private.resource-controller.cloud.ibm.com"}
	halfIBMs := ibmcloud.Endpoints{IAM: ibms.IAM, ResourceManager: private.ResourceManager}
	for name, c := range map[string]struct {
		given    Endpoints
		recorded string
		want     ibmcloud.Endpoints
	}{
		"a new install takes the install-config's":  {given: Endpoints{Configured: private, Public: true}, want: private},
		"a flag wins, for both":                     {given: Endpoints{Named: ibmcloud.Endpoints{IAM: named.IAM}, Configured: private}, want: named},
		"a flag may repeat the install-config":      {given: Endpoints{Named: ibmcloud.Endpoints{IAM: private.IAM + "/"}, Configured: private}, want: private},
		"an install on the public one must choose":  {given: Endpoints{Configured: private, Public: true}, recorded: publicIAM},
		"a flag keeps it there":                     {given: Endpoints{Named: ibmcloud.Endpoints{IAM: publicIAM}, Configured: private}, recorded: publicIAM, want: public},
		"a named one moves it":                      {given: Endpoints{Named: named, Public: true}, recorded: publicIAM, want: named},
		"a forgotten flag is refused":               {given: Endpoints{Public: true}, recorded: private.IAM},
		"a program must name one":                   {},
		"a folder may name IBM's own":               {given: Endpoints{Configured: ibms, Found: true}, want: ibms},
		"a folder may name no other host":           {given: Endpoints{Configured: private, Found: true}},
		"a folder may not redirect the token":       {given: Endpoints{Configured: halfIBMs, Found: true}},
		"even if a flag names its IAM":              {given: Endpoints{Named: ibmcloud.Endpoints{IAM: ibms.IAM}, Configured: halfIBMs, Found: true}},
		"a folder may not name a lookalike":         {given: Endpoints{Configured: ibmcloud.Endpoints{IAM: "https://iam.cloud.ibm.com.example.test"}, Found: true}},
		"a flag vouches for the host in the folder": {given: Endpoints{Named: named, Configured: named, Found: true}, want: named},
	} {
		got, err := c.given.choose(c.recorded)
		if got != c.want || (err != nil) != (c.want == ibmcloud.Endpoints{}) {
			t.Errorf("%s: got %v, %v", name, got, err)
		}
	}
}

package ibmcloud

import "testing"

func TestTheAdminsTokenStaysOnTheNetworkOfItsIAM(t *testing.T) {
	for iam, want := range map[string]string{
		"https://iam.cloud.ibm.com":               "https://api.cis.cloud.ibm.com",
		"https://private.iam.cloud.ibm.com":       "https://api.private.cis.cloud.ibm.com",
		"https://private.eu-de.iam.cloud.ibm.com": "https://api.private.cis.cloud.ibm.com",
		"https://iam.test.cloud.ibm.com":          "https://iam.test.cloud.ibm.com",
		"http://127.0.0.1:8080":                   "http://127.0.0.1:8080",
	} {
		if got := dnsEndpoint(iam); got != want {
			t.Errorf("%s: got %s, want %s", iam, got, want)
		}
	}
}

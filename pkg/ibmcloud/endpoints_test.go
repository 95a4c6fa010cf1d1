package ibmcloud

import (
	"strings"
	"testing"
)

func TestResolveEndpoints(t *testing.T) {
	for given, want := range map[[3]string]Endpoints{
		{}:                      {"https://iam.cloud.ibm.com", "https://resource-controller.cloud.ibm.com"},
		{"https://Cloud.test/"}: {"https://iam.cloud.test", "https://resource-controller.cloud.test"},
		{"", "https://private.eu-de.iam.cloud.test/"}:  {"https://private.eu-de.iam.cloud.test", "https://private.resource-controller.cloud.test"},
		{"", "https://private.us-east.iam.cloud.test"}: {"https://private.us-east.iam.cloud.test", "https://private.us-east.resource-controller.cloud.test"},
		{"", "http://127.0.0.1:8080"}:                  {"http://127.0.0.1:8080", "http://127.0.0.1:8080"},
		{"cloud.test", "", "https://groups.test"}:      {"https://iam.cloud.test", "https://groups.test"},
	} {
		if got, err := ResolveEndpoints(given[0], given[1], given[2]); got != want || err != nil {
			t.Errorf("%q: got %v, %v; want %v", given, got, err, want)
		}
	}
}

func TestResolveEndpointsRefuses(t *testing.T) {
	for _, given := range [][3]string{
		{"http://127.0.0.1:8080"}, {"me:hunter2@cloud.test"},
		{"", "iam.cloud.test"}, {"", "http://iam.cloud.test"}, {"", "http://localhost.cloud.test"}, {"", "https://:443"},
		{"", "https://me:hunter2@iam.cloud.test"}, {"", "https://iam.cloud.test?key=hunter2"}, {"", "https://iam.cloud.test#x"},
		{"", "https://iam.cloud.test", "http://groups.test"},
	} {
		if got, err := ResolveEndpoints(given[0], given[1], given[2]); err == nil || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q: got %v, %v", given, got, err)
		}
	}
}

package ibmcloud

import "testing"

func TestParseInstance(t *testing.T) {
	t.Parallel()
	const prefix = "crn:v1:bluemix:public:dns-svcs:global:a/77aa:"
	for crn, want := range map[string]string{
		prefix + "3f1c-9a52::":          "3f1c-9a52",
		prefix + "::":                   "",
		prefix + "*::":                  "",
		prefix + "3f1c-9a52:zone:abc":   "",
		prefix + "3f1c-9a52::\nanother": "",
		"3f1c-9a52":                     "",
	} {
		if got, err := ParseInstance(crn); got.ID != want || (err != nil) != (want == "") || err == nil && got.Service != "dns-svcs" {
			t.Errorf("%q: got %+v, %v", crn, got, err)
		}
	}
}

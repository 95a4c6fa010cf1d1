package ibmcloud

import (
	"testing"

	"github.com/google/go-cmp/cmp"
)

func target(pairs ...string) (t Target) {
	for i := 0; i < len(pairs); i += 2 {
		t = append(t, Attribute{Name: pairs[i], Value: pairs[i+1]})
	}
	return t
}

func TestTargetIn(t *testing.T) {
	for _, c := range []struct{ target, want Target }{
		{target("serviceName", "is"), target("serviceName", "is", "resourceGroupId", "g")},
		{target("resourceType", "resource-group"), target("resourceType", "resource-group", "resource", "g")},
		{target("resourceType", "bucket", "resource", "b"), target("resourceType", "bucket", "resource", "b", "resourceGroupId", "g")},
		{target("resourceGroupId", "other"), target("resourceGroupId", "other")},
		{target("resourceGroupId", "*"), target("resourceGroupId", "*")},
	} {
		if got := c.target.In("g"); !got.Equal(c.want) {
			t.Errorf("got %#v, want %#v", got, c.want)
		}
	}
}

func TestTargetEqual(t *testing.T) {
	requested := target("serviceName", "is", "region", "eu")
	if stored := (Target{{"accountId", "a", Equals}, {"region", "eu", Equals}, {"serviceName", "is", Equals}}); !requested.Equal(stored) {
		t.Error("order, the account and the default operator must not count")
	}
	if requested.Equal(Target{{"serviceName", "is", ""}, {"region", "eu", Matches}}) || requested.Equal(requested[:1]) {
		t.Error("an operator or a further attribute makes another target")
	}
}

func TestTargetStringHidesOnlyTheGroup(t *testing.T) {
	for want, target := range map[string]Target{
		"is":             target("serviceName", "is", "resourceGroupId", "g"),
		"resource-group": target("resourceType", "resource-group", "resource", "g"),
		"all services serviceType=platform_service": target("serviceType", "platform_service"),
		"kms resource=resource-group":               target("serviceName", "kms", "resource", "resource-group"),
		"is resourceGroupId~*":                      {{"serviceName", "is", ""}, {"resourceGroupId", "*", Matches}},
	} {
		if got := target.String(); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestMergeAndSubtract(t *testing.T) {
	is, kms := Target{{"serviceName", "is", Equals}}, Target{{"serviceName", "kms", Equals}}
	merged := Merge(Grant{is, []string{"b"}}, Grant{kms, []string{"a"}}, Grant{target("serviceName", "is"), []string{"b", "a"}})
	if diff := cmp.Diff([]Grant{{is, []string{"a", "b"}}, {kms, []string{"a"}}}, merged); diff != "" {
		t.Error(diff)
	}
	if diff := cmp.Diff([]Grant{{is, []string{"a"}}}, Subtract(merged, []Grant{{is, []string{"b"}}, {kms, []string{"a", "b"}}})); diff != "" {
		t.Error(diff)
	}
}

package pods

import (
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"
)

func TestAClusterHoldsASecretUntilItsStatusShowsIt(t *testing.T) {
	const (
		unused, behind, current = "unused", "behind", "current"

		both      = "certificates: {serverTLSSecret: s, serverCASecret: s}"
		roles     = "managed: {roles: [{name: a}, {passwordSecret: {name: other}}, {passwordSecret: {name: s}}]}"
		superuser = "superuserSecret: {name: s}"
	)
	for name, c := range map[string]struct{ spec, status, want string }{
		"another Secret":             {"certificates: {serverTLSSecret: other}", "serverSecretVersion: '7'", unused},
		"no status yet":              {both, "", behind},
		"both fields":                {both, "serverSecretVersion: '7', serverCaSecretVersion: '7'", current},
		"one of two":                 {both, "serverSecretVersion: '7', serverCaSecretVersion: '6'", behind},
		"a role":                     {roles, "managedRoleSecretVersion: {s: '7', other: '1'}", current},
		"another role":               {roles, "managedRoleSecretVersion: {s: '1', other: '7'}", behind},
		"the application's":          {"bootstrap: {initdb: {secret: {name: s}}}", "applicationSecretVersion: '7'", current},
		"the superuser's":            {superuser + ", enableSuperuserAccess: true", "", behind},
		"one that is switched off":   {superuser, "", unused},
		"one that is never reported": {"imagePullSecrets: [{name: s}]", "", unused},
	} {
		var cluster unstructured.Unstructured
		if err := yaml.Unmarshal([]byte("{spec: {"+c.spec+"}, status: {secretsResourceVersion: {"+c.status+"}}}"), &cluster.Object); err != nil {
			t.Fatal(err)
		}
		versions, err := reportedVersions(&cluster)
		r := Readers{Secret: Secret{ResourceVersion: "7"}}
		r.addResource("db", versions["s"])
		if got := []string{unused, current, behind}[len(r.Resources)+len(r.Behind)]; err != nil || got != c.want {
			t.Errorf("%s: it is %s, want %s (%v)", name, got, c.want, err)
		}
	}
}

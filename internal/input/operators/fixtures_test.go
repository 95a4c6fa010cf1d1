package operators

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/credmint/credmint/internal/testkit/fixture"
)

func same[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

type deriveCase struct {
	name               string
	input              []string
	requests           []string
	problems, warnings []string
}

func runDerivations(t *testing.T, cases []deriveCase) {
	t.Helper()
	for _, test := range cases {
		t.Run(test.name, func(t *testing.T) {
			derived := Derive(NewInput(fixture.Parse(t, test.input...)))
			fixture.Expect(t, "problem", derived.Problems, test.problems...)
			fixture.Expect(t, "warning", derived.Warnings, test.warnings...)
			if test.requests != nil {
				same(t, "requests", summarize(derived), slices.Sorted(slices.Values(test.requests)))
			}
		})
	}
}

// summarize is a sorted line for each request and skip.
func summarize(derived Derived) (lines []string) {
	for _, issuer := range derived.Issuers {
		line := fmt.Sprintf("%s %s", issuer.Kind, issuer.Ref)
		if issuer.CA != nil {
			line += fmt.Sprintf(" with %s %s %s", issuer.CA, issuer.CertificateEntry, issuer.KeyEntry)
		}
		lines = append(lines, strings.TrimSpace(line))
	}
	for _, c := range derived.Certificates {
		lines = append(lines, describe(c))
	}
	for _, skip := range derived.Skipped {
		lines = append(lines, "skip "+skip.Object.String())
	}
	slices.Sort(lines)
	return lines
}

func describe(c Certificate) string {
	line := fmt.Sprintf("%s by %s/%s", c.Ref, c.Spec.IssuerRef.Kind, c.Spec.IssuerRef.Name)
	if c.Publish != nil && c.Publish.IssuerRef != c.Spec.IssuerRef {
		line += ", published as by " + c.Publish.IssuerRef.Name
	}
	if c.OmitCA {
		line += ", no ca.crt"
	}
	for _, entry := range slices.Sorted(maps.Keys(c.Rename)) {
		line += ", " + entry + "=" + c.Rename[entry]
	}
	if c.CASecret != "" {
		line += fmt.Sprintf(", CA in %s %s %s", c.CASecret, c.CAEntry, c.CAKeyEntry)
	}
	return strings.TrimSpace(line)
}

func certificateFor(t *testing.T, derived Derived, secret string) Certificate {
	t.Helper()
	i := slices.IndexFunc(derived.Certificates, func(c Certificate) bool { return c.Spec.SecretName == secret })
	if i < 0 {
		t.Fatalf("no Certificate for Secret %s among %q; problems: %v", secret, summarize(derived), derived.Problems)
	}
	return derived.Certificates[i]
}

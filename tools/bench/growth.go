package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/credmint/credmint/internal/testkit/clitest"
)

// growth compares the CPU time for an input with that for one four times its size.
func (b *bench) growth() {
	for _, c := range []struct {
		what    string
		size    int
		input   func(n int) string
		command string
	}{
		{"requests in the sandbox", 150, keyRequests, "mint"},
		{"policies in one request, in the sandbox", 250, manyPolicies, "mint"},
		{"policies in one request, planned", 250, manyPolicies, "plan"},
		{"namespaces, each with a selector", 1000, selectors("team=t%d"), "plan"},
		{"namespaces, each with a selector of two labels", 1000, selectors("stage=prod,team in (t%d)"), "plan"},
		{"namespaces, each selected by a label's presence", 1000, selectors("only-%d"), "plan"},
		{"roots, each with a revocation list and a leaf", 250, listedRoots, "mint"},
	} {
		b.grows(c.what, c.size, func(n int) cost {
			return b.in(b.folder(c.input(n)), nil, c.command, "-f", "input.yaml", "--name", "bench", "--resource-group-name", "bench", "--sandbox", "--rbac")
		})
	}
}

func keyRequests(n int) string {
	var input strings.Builder
	for i := range n {
		input.WriteString(clitest.Request(fmt.Sprintf("component-%d/credentials", i), "is:Viewer,Operator,Editor", "resource-group:Viewer"))
	}
	return input.String()
}

func manyPolicies(n int) string {
	grants := make([]string, n)
	for i := range grants {
		grants[i] = fmt.Sprintf("service-%d:Viewer,Editor", i)
	}
	return clitest.Request("bench/credentials", grants...)
}

func listedRoots(n int) string {
	var input strings.Builder
	for i := range n {
		input.WriteString(clitest.Annotated(clitest.CA(fmt.Sprintf("team-%d/root", i), "", ecdsaKey), `credmint.io/crl: "true"`))
		input.WriteString(clitest.Certificate(fmt.Sprintf("team-%d/web", i), "root", ecdsaKey, "dnsNames: [web]"))
	}
	return input.String()
}

// selectors gives each namespace a copied Secret and a role binding, which select it alone.
func selectors(format string) func(n int) string {
	return func(n int) string {
		var input strings.Builder
		for i := range n {
			fmt.Fprintf(&input, `---
{apiVersion: v1, kind: Namespace, metadata: {name: ns-%[1]d, labels: {stage: prod, team: t%[1]d, only-%[1]d: x}}}
---
{apiVersion: v1, kind: Secret, metadata: {name: s-%[1]d, namespace: bench, annotations: {credmint.io/namespace-selector: %[2]q}}, stringData: {a: b}}
---
{apiVersion: rbacmanager.reactiveops.io/v1beta1, kind: RBACDefinition, metadata: {name: d-%[1]d}, rbacBindings: [
  {name: b, subjects: [{kind: Group, name: g}], roleBindings: [{clusterRole: view, namespaceSelector: {matchLabels: {stage: prod, team: t%[1]d}}}]}]}
`, i, fmt.Sprintf(format, i))
		}
		return input.String()
	}
}

func (b *bench) crds() {
	const count, size = 600, 170_000_000
	dir := b.folder(certificates(1, ecdsaKey))
	for i := range count {
		var crd strings.Builder
		fmt.Fprintf(&crd, `apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: things%d.example.com}
spec:
  versions:
    - name: v1
      schema:
        openAPIV3Schema:
          properties:
`, i)
		for field := 0; crd.Len() < size/count; field++ {
			fmt.Fprintf(&crd, "            field%d:\n              type: string\n              description: Says, for this thing, what it is.\n", field)
		}
		check(os.WriteFile(filepath.Join(dir, fmt.Sprintf("crd-%d.yaml", i)), []byte(crd.String()), 0o600))
	}
	b.fits("600 CRDs (170 MB) and one certificate", b.in(dir, nil, "mint", "-f", "."), 256)
}

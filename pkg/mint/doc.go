// Package mint is credmint as a library. Each function is one of its commands,
// and docs/reference/library.md shows how to use them.
//
// A command first makes a plan, which reads and changes nothing. It then applies
// exactly that plan, unless Options.DryRun is set. It returns a [Report] either way,
// and also with an error. An error of type manifests.Problems means bad input,
// and that nothing changed. A [Refusal] is any other failure that has a way out.
//
// This package orders the steps, and reports them. docs/reference/architecture.md lists the packages that take them.
package mint

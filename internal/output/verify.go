package output

import (
	"context"
	"slices"

	"github.com/credmint/credmint/internal/problem"
	"github.com/credmint/credmint/internal/problem/advice"
	"github.com/credmint/credmint/pkg/manifests"
)

// Verify compares the folder with the saved state.
func (f *Folder) Verify(ctx context.Context) (findings manifests.Problems, _ error) {
	c, err := f.Read(ctx)
	if err != nil {
		return nil, err
	}
	files := f.filesOf(&f.saved.Snapshot)
	// The installer deletes them all, and --stdout writes none.
	noManifests := !slices.ContainsFunc(files, func(owned file) bool { return owned.isMain() && c.has(owned.path) })
	for _, owned := range files {
		if owned.render == nil || noManifests && owned.isMain() {
			continue
		}
		differs, err := c.differs(owned)
		if err != nil {
			return findings, err
		}
		if differs {
			findings.Add(c.finding(owned))
		}
	}
	return findings, nil
}

func (c *Contents) finding(f file) manifests.Problem {
	finding := manifests.Problem{File: c.path(f.path), Message: "differs from the state"}
	switch found, exists := c.found[f.path]; {
	case !exists:
		finding.Message = "is missing"
	case found.encrypted:
		finding.Message = "was encrypted in place, so credmint cannot keep it current"
		return problem.WithAdvice(finding, "have credmint encrypt it, with --seal-cert FILE or with", advice.Rotate("--sops"))
	case found.Generation > c.saved.Install.Generation || c.saved.History.IsUnknown(found.Mark, f.record) || c.isLaterCA(f):
		finding.Message = "is newer than the state"
		return problem.WithAdvice(finding, "use the latest copy of the state")
	}
	return problem.WithAdvice(finding, "", advice.Rotate())
}

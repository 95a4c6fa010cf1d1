package mint

import (
	"cmp"
	"context"
	"errors"
	"path/filepath"
	"slices"
	"time"

	"github.com/credmint/credmint/pkg/manifests"
	"github.com/credmint/credmint/pkg/state"
	"github.com/credmint/credmint/pkg/tls"
)

// Verify checks what was minted and, given input or a cluster, what consumes it. It changes nothing.
func Verify(ctx context.Context, o Options, in Input) (*Report, error) {
	return command(o, state.Read, func(r *run) error {
		r.readOnly = true
		hasInput := len(in.Paths) > 0 || in.Release != ""
		if err := r.needsState(); err != nil && !hasInput {
			return err
		}
		if hasInput {
			if err := r.verifyConsumers(ctx, in); err != nil {
				return err
			}
		}
		r.describe()
		err := errors.Join(r.verifyCertificates(ctx), r.verifyFiles(ctx), r.verifyKeys(ctx))
		if r.Cluster != nil {
			err = errors.Join(err, r.verifyCluster(ctx))
		}
		r.report.Findings = append([]manifests.Problem{}, manifests.Problems(r.report.Findings).Sorted()...)
		r.report.Attention = len(r.report.Findings) > 0
		return err
	})
}

func (r *run) find(findings ...manifests.Problem) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.report.Findings = append(r.report.Findings, findings...)
}

func (r *run) findIn(record *state.Record, message, fix string) {
	r.find(r.problem(record, "", message, fix))
}

func (r *run) verifyCertificates(ctx context.Context) error {
	if r.install.Minting {
		r.find(mintCutShort)
	} else if r.install.Unfinished != "" {
		r.find(manifests.Problem{Message: "the last run was cut short", Hint: "run it again"})
	}
	return inParallel(ctx, r.store.Sorted(), func(record *state.Record) error {
		if record.TLS == nil {
			return nil
		}
		message, fix := r.certificateFault(record)
		if record.TLS.Current.Profile == nil {
			fix = suppliedAdvice
		}
		if message != "" {
			r.findIn(record, message, fix)
		}
		return nil
	})
}

func (r *run) certificateFault(record *state.Record) (message, fix string) {
	t, private := record.TLS, record.Private
	chain, trusted := r.records.chain(t.Current), r.records.trusted(record)
	renew := "credmint rotate --only " + record.Secret.String()
	if expiry := chain[0].NotAfter; r.now.After(expiry) {
		return "expired on " + expiry.Format(time.DateOnly), renew
	}
	if err := chain.Verify(trusted, r.now); err != nil {
		return "its chain does not verify: " + err.Error(), renew
	}
	if record.Kind == state.KindCA {
		// An encrypted key is checked only when its passphrase is given.
		key, err := tls.ParseKey(private.Key, r.Passphrases...)
		if !errors.Is(err, tls.ErrEncrypted) && (err != nil || !tls.Matches(key, chain[0])) {
			return cmp.Or(err,
				errors.New("its key and certificate do not match")).Error(), "restore the state from a copy: a renewal keeps a CA's key"
		}
	}
	if len(private.Data) > 0 && !record.Placement.Withheld {
		if err := t.Request.Packaging.Check(private.Data, trusted, private.Passwords, r.now); err != nil {
			return err.Error(), renew
		}
	}
	return "", ""
}

func (r *run) verifyFiles(ctx context.Context) error {
	if err := r.scanOutput(ctx); err != nil {
		return err
	}
	outputs := r.outputs()
	// The installer deletes them all, and --stdout writes none.
	consumed := !slices.ContainsFunc(outputs, func(o output) bool { return r.wasFound(o) && o.folder() == manifestsFolder })
	if consumed && len(r.secretCopies()) > 0 {
		r.warn("none of the manifests is in "+r.OutputDir+", so they were not compared", "credmint rotate writes them again")
	}
	return inParallel(ctx, outputs, func(o output) error {
		_, differs, err := r.differs(o)
		found, exists := r.found[o.path]
		finding := manifests.Problem{
			File: filepath.Join(r.OutputDir, o.path), Message: "differs from the state",
			Hint: "credmint mint or credmint rotate writes it again",
		}
		switch {
		case !differs || !exists && consumed && o.folder() == manifestsFolder:
			return err
		case !exists:
			finding.Message = "is missing"
		case found.mark.Generation > r.install.Generation, o.folder() == caFolder && r.caOvertaken(o.record):
			finding.Message, finding.Hint = "is newer than the state", "use the latest copy of the state"
		}
		r.find(finding)
		return err
	})
}

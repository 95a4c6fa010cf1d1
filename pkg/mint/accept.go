package mint

import (
	"cmp"
	"context"
	"slices"

	"github.com/credmint/credmint/internal/change"
	"github.com/credmint/credmint/internal/input"
	"github.com/credmint/credmint/internal/output"
	"github.com/credmint/credmint/internal/pki"
	"github.com/credmint/credmint/internal/problem"
	"github.com/credmint/credmint/pkg/state"
)

// AcceptReplies takes the files that a signer has sent for credmint's CSRs, and then issues what has waited
// for them or is due, from the state alone. It leaves the API keys as they are.
func AcceptReplies(ctx context.Context, o Options, files ...string) (*Report, error) {
	replies, problems := input.ReadReplies(files)
	if len(files) == 0 {
		problems.Add(problem.New("accept needs the files that the signer has sent", "name the certificate, and the CAs above it if they are apart"))
	}
	return command{line: commandLine{"accept"}, access: state.Write, guards: ofWriters, problems: slices.Concat(o.checkDelivery(), problems)}.run(o, func(r *run) error {
		if err := cmp.Or(r.checkRecipients(), checkNotOutdated(r.saved)); err != nil {
			return err
		}
		p, err := accepting{r}.plan(ctx, replies)
		if err != nil {
			return err
		}
		return r.finishUpdate(ctx, p)
	})
}

// accepting plans an accept.
type accepting struct{ *run }

func (r accepting) plan(ctx context.Context, replies []pki.Reply) (plan, error) {
	contents, err := r.readOutput(ctx, output.ByContent, r.saved, false)
	if err != nil {
		return plan{}, err
	}
	intent := r.certificateIntent()
	intent.Replies, intent.Renew, intent.Saved = replies, change.Selection{DueBy: r.now}, r.saved.Records
	certificates, inv, problems := pki.NewPlan(r.saved, intent)
	if r.warnings.Add(certificates.Warnings...); len(problems) > 0 {
		return plan{}, problems.Err()
	}
	return (&update{run: r.run, kind: state.UnfinishedRun, inventory: inv, certificates: certificates}).planChecked(ctx, contents)
}

package mint

import (
	"context"

	"github.com/credmint/credmint/internal/input"
	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/internal/install/change"
	"github.com/credmint/credmint/internal/pki"
	"github.com/credmint/credmint/internal/problem"
	"github.com/credmint/credmint/pkg/manifests"
)

// AcceptReplies takes the files that a signer has sent for credmint's CSRs, and then issues what has waited
// for them or is due, from the state alone. It leaves the API keys as they are.
func AcceptReplies(ctx context.Context, o Options, files ...string) (*Report, error) {
	replies, problems := input.ReadReplies(files)
	if len(files) == 0 {
		problems.Add(problem.New("accept needs the files that the signer has sent", "name the certificate, and the CAs above it if they are apart"))
	}
	return acceptCommand(o, problems).run(ctx, o, func(s *session, r *result) error {
		p, err := planAccept(ctx, s, replies)
		return r.carryOutUpdate(ctx, s, p, err)
	})
}

func planAccept(ctx context.Context, s *session, replies []pki.Reply) (p plan, err error) {
	u := update{kind: install.UnfinishedRun}
	if u.contents, err = s.readOutput(ctx, s.saved, false); err != nil {
		return p, err
	}
	intent := s.certificateIntent()
	intent.Operation = pki.Accept{Replies: replies}
	intent.Renew = change.Selection{DueBy: s.now}
	var problems manifests.Problems
	u.certificates, p.inventory, problems = s.planCertificates(s.saved, intent)
	p.addCertificates(u.certificates)
	if len(problems) > 0 {
		return p, problems.Err()
	}
	err = p.addWholeUpdate(ctx, s, u, s.deliveryOptions())
	return p, err
}

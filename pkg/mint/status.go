package mint

import (
	"cmp"
	"context"
	"time"

	cmapi "github.com/cert-manager/cert-manager/pkg/apis/certmanager/v1"

	"github.com/credmint/credmint/internal/assess"
	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/internal/install/change"
)

// Status lists each credential with its dates and next step. It needs no identity, and no network unless o.Cluster is set.
// It then also calls for attention when that cluster, or a pod there, lacks what it needs.
func Status(o Options, within time.Duration) (*Report, error) {
	return StatusContext(context.Background(), o, within)
}

// StatusContext is [Status] with a context.
func StatusContext(ctx context.Context, o Options, within time.Duration) (*Report, error) {
	return lookCommand(Rotation{Within: within}.check()).run(ctx, o, func(s *session, r *result) error {
		r.reminders = assess.Reminders(s.saved, within, s.now)
		for _, record := range s.saved.Records.Sorted() {
			if reminder, isDue := r.reminders[record.ID]; isDue {
				r.changes = append(r.changes, change.To(record, reminder.Action, reminder.Reason))
			}
		}
		r.describeAll(s.saved, s.now)
		look, err := r.survey(ctx, s, within)
		r.changes = append(r.changes, look.Changes()...)
		return err
	})
}

func certificateOf(record *install.Record) *Certificate {
	annotations := record.TLS.Request.Shape.Annotations
	c := &Certificate{
		Name:       cmp.Or(annotations[cmapi.CertificateNameKey], record.ID.Name),
		IssuerName: annotations[cmapi.IssuerNameAnnotationKey], IssuerKind: annotations[cmapi.IssuerKindAnnotationKey], IssuerGroup: annotations[cmapi.IssuerGroupAnnotationKey],
	}
	if current := record.TLS.Current; current != nil {
		c.NotBefore, c.NotAfter = current.Certificates[0].NotBefore, current.Certificates[0].NotAfter
	}
	return c
}

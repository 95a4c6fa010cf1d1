package mint

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strconv"
	"time"

	cmapi "github.com/cert-manager/cert-manager/pkg/apis/certmanager/v1"

	"github.com/credmint/credmint/internal/assess"
	"github.com/credmint/credmint/internal/delivery"
	"github.com/credmint/credmint/internal/iam"
	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/internal/install/change"
	"github.com/credmint/credmint/internal/pki"
	"github.com/credmint/credmint/internal/problem/advice"
)

// Status lists each credential with its dates and next step. It needs no identity, and no network unless o.Cluster is set.
// It then also calls for attention when that cluster lacks a current Secret.
func Status(o Options, within time.Duration) (*Report, error) {
	return StatusContext(context.Background(), o, within)
}

// StatusContext is [Status] with a context.
func StatusContext(ctx context.Context, o Options, within time.Duration) (*Report, error) {
	return lookCommand(Rotation{Within: within}.check()).run(o, func(s *session, r *result) error {
		r.listDue(s.saved, s.now, within)
		r.describeAll(s.saved, s.now)
		problems := assess.Install(s.saved)
		r.warnings.Add(problems...)
		r.attention = r.attention || len(problems) > 0
		if s.Cluster == nil {
			return nil
		}
		return r.compareCluster(ctx, s.clusters)
	})
}

// listDue lists the changes that rotate would make.
func (r *result) listDue(saved *install.Inventory, now time.Time, within time.Duration) {
	selection := change.Selection{DueBy: now.Add(within)}
	rotate := advice.Rotate()
	if within > 0 {
		rotate = rotate.With("--within", flagDuration(within))
	}
	r.reminders = pki.Reminders(saved.Records, selection, now, rotate)
	maps.Copy(r.reminders, iam.Reminders(saved, selection, now, rotate))
	for _, record := range saved.Records.Sorted() {
		reminder, isDue := r.reminders[record.ID]
		if isDue {
			r.changes = append(r.changes, change.To(record, reminder.Action, reminder.Reason))
		}
		if fix := reminder.Fix; fix != nil {
			r.attention = true
			r.advise(fix.Text, fix.Commands...)
		}
		if next := nextStep(record); next != nil {
			r.advise("", *next)
		}
	}
}

func (r *result) compareCluster(ctx context.Context, c *clusters) error {
	if _, err := c.reach(ctx); err != nil {
		return err
	}
	changes, stale, err := delivery.Status(ctx, c.client, c.saved)
	lags := changes.HasWork(change.InCluster)
	r.changes = append(r.changes, changes...)
	r.attention = r.attention || lags
	if stale {
		r.next = nil
		r.advise("This state is a stale copy. Use the latest, or merge it into this checkout.")
	} else if lags {
		// It comes before any retire.
		r.next = slices.Insert(r.next, 0, advice.New("Deliver the current Secrets:", advice.Apply("--restart")))
	}
	return err
}

func flagDuration(d time.Duration) string {
	if day := 24 * time.Hour; d%day == 0 {
		return strconv.Itoa(int(d/day)) + "d"
	}
	return d.String()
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

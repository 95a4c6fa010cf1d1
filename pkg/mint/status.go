package mint

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strconv"
	"time"

	cmapi "github.com/cert-manager/cert-manager/pkg/apis/certmanager/v1"

	"github.com/credmint/credmint/internal/advice"
	"github.com/credmint/credmint/internal/change"
	"github.com/credmint/credmint/internal/delivery"
	"github.com/credmint/credmint/internal/iam"
	"github.com/credmint/credmint/internal/pki"
	"github.com/credmint/credmint/internal/problem"
	"github.com/credmint/credmint/pkg/state"
)

// Status lists each credential with its dates and next step. It needs neither network nor identity.
func Status(o Options, within time.Duration) (*Report, error) {
	o.Cluster = nil
	return StatusContext(context.Background(), o, within)
}

// StatusContext is [Status] and, if o.Cluster is set, also calls for attention when that lacks a current Secret.
func StatusContext(ctx context.Context, o Options, within time.Duration) (*Report, error) {
	return command{access: state.Peek, problems: Rotation{Within: within}.check()}.run(o, func(r *run) error {
		s := status{r}
		s.listDue(within)
		r.describeAll(r.saved)
		s.warnOfState()
		if r.Cluster == nil {
			return nil
		}
		return s.compareCluster(ctx)
	})
}

// status finds what needs attention.
type status struct{ *run }

// listDue lists the changes that rotate would make.
func (r status) listDue(within time.Duration) {
	selection, rotate := change.Selection{DueBy: r.now.Add(within)}, advice.Rotate()
	if within > 0 {
		rotate = rotate.With("--within", flagDuration(within))
	}
	r.reminders = pki.Reminders(r.saved.Records, selection, r.now, rotate)
	maps.Copy(r.reminders, iam.Reminders(r.saved, selection, r.now, rotate))
	for _, record := range r.saved.Records.Sorted() {
		reminder, isDue := r.reminders[record.Secret]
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

func (r status) warnOfState() {
	problems := outdatedRecords(r.saved)
	if r.saved.Install.Minting {
		problems.Add(mintCutShort)
	} else if r.saved.Install.Unfinished != "" {
		problems.Add(problem.New("the last run was cut short, or is still going", "run it again"))
	}
	r.warnings.Add(problems...)
	r.attention = r.attention || len(problems) > 0
}

func (r status) compareCluster(ctx context.Context) error {
	if _, err := r.clusters().reach(ctx); err != nil {
		return err
	}
	changes, stale, err := delivery.Status(ctx, r.Cluster, r.saved)
	r.changes, r.attention = append(r.changes, changes...), r.attention || changes.HasWork(change.InCluster)
	if stale {
		r.next = nil
		r.advise("This state is a stale copy. Use the latest, or merge it into this checkout.")
	} else if changes.HasWork(change.InCluster) {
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

func certificateOf(record *state.Record) *Certificate {
	annotations := record.TLS.Request.Shape.Annotations
	c := &Certificate{
		Name:       cmp.Or(annotations[cmapi.CertificateNameKey], record.Secret.Name),
		IssuerName: annotations[cmapi.IssuerNameAnnotationKey], IssuerKind: annotations[cmapi.IssuerKindAnnotationKey], IssuerGroup: annotations[cmapi.IssuerGroupAnnotationKey],
	}
	if current := record.TLS.Current; current != nil {
		c.NotBefore, c.NotAfter = current.Certificates[0].NotBefore, current.Certificates[0].NotAfter
	}
	return c
}

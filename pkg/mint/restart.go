package mint

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/credmint/credmint/pkg/cluster"
	"github.com/credmint/credmint/pkg/manifests"
)

// readOnce lists the OpenShift workloads that read their key only when they
// start. The other components notice a new one by themselves.
var readOnce = map[string][]string{
	"openshift-cluster-csi-drivers/ibm-cloud-credentials": {
		"deployment/ibm-vpc-block-csi-controller", "daemonset/ibm-vpc-block-csi-node",
	},
	"openshift-cluster-csi-drivers/ibm-powervs-cloud-credentials": {
		"deployment/ibm-powervs-block-csi-driver-controller", "daemonset/ibm-powervs-block-csi-driver-node",
	},
}

// noteRestarts names, as kubectl's arguments, the workloads that would keep the Secret's old key.
func (r *run) noteRestarts(secret manifests.Ref) {
	for _, workload := range readOnce[secret.String()] {
		if arguments := "-n " + secret.Namespace + " " + workload; !slices.Contains(r.report.Restarts, arguments) {
			r.report.Restarts = append(r.report.Restarts, arguments)
		}
	}
}

// restart rolls the workloads that use a changed Secret or, without --restart, names the known ones.
func (r *run) restart(ctx context.Context, deliveries []*delivery) error {
	changed := map[string][]*delivery{}
	for _, d := range deliveries {
		switch pending := !d.restartAt.IsZero() && !r.leftAlone(d); {
		case pending && r.Restart:
			changed[d.id.Namespace] = append(changed[d.id.Namespace], d)
		case pending:
			r.warn("an earlier run did not finish restarting the workloads that use "+d.id.String(), "run credmint apply --restart")
		case d.live != nil && r.changesEntries(d):
			r.noteRestarts(d.ref())
		}
	}
	var errs []error
	for _, namespace := range slices.Sorted(maps.Keys(changed)) {
		errs = append(errs, r.restartUsers(ctx, namespace, changed[namespace]))
	}
	return errors.Join(errs...)
}

// restartUsers gives each workload the time of its Secrets' latest change, so that a second try rolls none again.
func (r *run) restartUsers(ctx context.Context, namespace string, secrets []*delivery) error {
	workloads, err := r.Cluster.Workloads(ctx, namespace)
	if err != nil {
		return err
	}
	slices.SortStableFunc(secrets, func(a, b *delivery) int { return b.restartAt.Compare(a.restartAt) })
	for _, workload := range workloads {
		if i := slices.IndexFunc(secrets, func(d *delivery) bool { return slices.Contains(workload.Secrets, d.id.Name) }); i >= 0 {
			err = errors.Join(err, r.roll(ctx, workload, secrets[i]))
		}
	}
	if err != nil || r.DryRun {
		return err
	}
	for _, d := range slices.Backward(secrets) {
		if err := r.Cluster.RemoveAnnotation(ctx, d.id, manifests.RestartAnnotation); err != nil {
			return err
		}
	}
	return nil
}

func (r *run) roll(ctx context.Context, workload cluster.Workload, secret *delivery) (err error) {
	step := &Step{Name: workload.Namespace + "/" + workload.Name, Kind: workload.Kind, Action: Restart, Detail: "uses " + secret.id.Name}
	r.report.Cluster = append(r.report.Cluster, step)
	if workload.Manual {
		r.warn(workload.String()+" is paused or updates OnDelete, so its pods keep the old Secret",
			"resume it, or delete its pods, before you run credmint retire")
	}
	if !r.DryRun {
		if err = r.Cluster.Restart(ctx, workload.ID, secret.restartAt); err != nil {
			step.Action = Failed
		}
	}
	return err
}

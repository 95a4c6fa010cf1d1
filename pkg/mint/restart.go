package mint

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/credmint/credmint/pkg/manifests"
)

// readOnce lists the OpenShift workloads that read their key only when they
// start. The other components notice a new one by themselves.
var readOnce = map[string][]string{
	"openshift-cluster-csi-drivers/ibm-cloud-credentials":         {"deployment/ibm-vpc-block-csi-controller", "daemonset/ibm-vpc-block-csi-node"},
	"openshift-cluster-csi-drivers/ibm-powervs-cloud-credentials": {"deployment/ibm-powervs-block-csi-driver-controller", "daemonset/ibm-powervs-block-csi-driver-node"},
}

// noteRestarts names, as kubectl's arguments, the workloads that would keep the Secret's old key.
func (r *run) noteRestarts(secret manifests.Ref) {
	for _, workload := range readOnce[secret.String()] {
		if arguments := "-n " + secret.Namespace + " " + workload; !slices.Contains(r.report.Restarts, arguments) {
			r.report.Restarts = append(r.report.Restarts, arguments)
		}
	}
}

func needsRestart(d *delivery) bool {
	return d.secret != nil && d.live != nil && !(d.orphaned && !d.step.Action.changes()) &&
		(len(staleEntries(d)) > 0 || d.live.GetAnnotations()[manifests.RestartAnnotation] != "")
}

// restart rolls the workloads that use a changed Secret or, without --restart, names the known ones.
func (r *run) restart(ctx context.Context, deliveries []*delivery) error {
	changed := map[string][]*delivery{}
	for _, d := range deliveries {
		if needsRestart(d) && r.Restart {
			changed[d.id.Namespace] = append(changed[d.id.Namespace], d)
		} else if needsRestart(d) {
			r.noteRestarts(d.ref())
		}
	}
	for _, namespace := range slices.Sorted(maps.Keys(changed)) {
		if err := r.restartUsers(ctx, namespace, changed[namespace]); err != nil {
			return err
		}
	}
	return nil
}

func (r *run) restartUsers(ctx context.Context, namespace string, secrets []*delivery) error {
	workloads, err := r.Cluster.Workloads(ctx, namespace)
	if err != nil {
		return err
	}
	for _, workload := range workloads {
		i := slices.IndexFunc(secrets, func(d *delivery) bool { return slices.Contains(workload.Secrets, d.id.Name) })
		if i < 0 {
			continue
		}
		if !r.DryRun {
			if err := r.Cluster.Restart(ctx, workload.ID, time.Now()); err != nil {
				return err
			}
		}
		r.report.Cluster = append(r.report.Cluster, &Step{Name: namespace + "/" + workload.Name, Kind: workload.Kind, Action: Restart, Detail: "uses " + secrets[i].id.Name})
	}
	for _, d := range secrets {
		// Applying it without the annotation takes that off.
		object, err := r.desired(d)
		if err == nil && !r.DryRun {
			err = r.Cluster.Apply(ctx, object)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

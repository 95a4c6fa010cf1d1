package mint

import (
	"fmt"
	"path/filepath"
	"slices"

	"github.com/credmint/credmint/internal/disk"
)

const onceDelivered = "Once the workloads have picked the Secrets up, continue: "

// advise ends a report with what to do next.
func (r *run) advise() {
	changed := slices.ContainsFunc(r.report.Credentials, func(s *Step) bool { return s.SecretChanged })
	folder := filepath.Join(r.OutputDir, manifestsFolder)
	switch {
	case r.DryRun && r.plansChanges():
		r.next("Nothing was changed. To carry this out, use mint in place of plan, or drop --dry-run.")
	case r.DryRun || r.Cluster != nil || r.Stream != nil:
	case r.install.Sandbox && r.generation == 1 && r.holdsKeys():
		r.next("The keys in " + folder + " work only in the sandbox. For real ones, export IC_API_KEY and mint into a new folder.")
	case changed && disk.Exists(filepath.Join(folder, clusterConfigFile)):
		r.next("Run openshift-install create cluster in " + r.OutputDir + ".")
	case changed && r.generation == 1:
		r.next("Put the files of " + folder + " in the installer's manifests folder after openshift-install create manifests, or run credmint apply.")
	case changed || anyChanges(r.report.Objects):
		r.next("Deliver the changes: credmint apply")
	}
	if !r.DryRun && !r.store.Existed() && !r.stateless {
		r.next("Keep the folder " + r.StateDir + " safe: it is the only copy of the keys, and rotate needs it.")
	}
	adopted := slices.ContainsFunc(r.report.Credentials, func(s *Step) bool { return s.Action == Adopt })
	if adopted && !r.DryRun && r.Cluster == nil {
		r.next("Where the cluster has Secrets from a state that was lost, apply needs --force once.")
	}
	for _, step := range r.report.Credentials {
		if step.Next != "" && !r.DryRun {
			r.next(onceDelivered + step.Next)
		}
	}
}

func (r *run) adviseAfterMint(p *plan) {
	var withheld []string
	isNew := false
	for _, task := range p.certificates {
		if record := task.record; record.Placement.Withheld && !record.Orphaned && record.TLS.Request.Supplied == nil {
			withheld = append(withheld, record.Secret.String())
			isNew = isNew || task.action == Create
		}
	}
	if len(withheld) > 0 && (isNew || len(r.secretCopies()) == 0) {
		r.warn(fmt.Sprintf("no Secret is written for %s: a CA that an Issuer signs with keeps its key outside the cluster", listOf(withheld)),
			"a cert-manager that finds such a CA's Certificate without its Secret silently makes a second CA; "+
				"to hand the CA over to it, pass --include-ca-keys")
	}
	if slices.ContainsFunc(slices.Concat(r.report.Credentials, r.report.Objects), func(s *Step) bool {
		return s.Action == Orphan || slices.ContainsFunc(s.Permissions, func(p Permission) bool { return p.Change == Unrequested })
	}) {
		r.next("Once nothing uses what is no longer requested, remove it: credmint retire --prune")
	}
}

func (r *run) adviseAfterDelivery() {
	for _, record := range r.store.Sorted() {
		if next := continuation(record); next != "" && !r.DryRun {
			r.next(onceDelivered + next)
		}
	}
}

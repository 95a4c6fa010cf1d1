package mint

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/credmint/credmint/pkg/ibmcloud"
	"github.com/credmint/credmint/pkg/state"
)

const serviceIDKind = "service ID"

// findInstall lists the service IDs that carry this install's ID or, with no state, its exact name.
func (r *run) findInstall(ctx context.Context) ([]ibmcloud.ServiceID, error) {
	if r.store.Existed() && r.install.Account == "" && !r.install.Sandbox {
		return nil, nil // It never signed in.
	}
	if err := r.connect(ctx); err != nil {
		return nil, err
	}
	all, err := r.session.ServiceIDs(ctx)
	if err != nil {
		return nil, err
	}
	byInstall := map[string][]ibmcloud.ServiceID{}
	for _, id := range all {
		switch namesake := id.Mark.Install != "" && id.Mark.Name == r.install.Name; {
		case id.Mark.Install == r.install.ID || namesake && !r.store.Existed():
			byInstall[id.Mark.Install] = append(byInstall[id.Mark.Install], id)
		case namesake:
			r.warn(fmt.Sprintf("service ID %s stays: it %s", id.Name, r.whose(id.Mark)),
				"if its state is lost, run credmint destroy --name "+r.install.Name+" in an empty folder")
		}
	}
	installs := slices.Sorted(maps.Keys(byInstall))
	switch {
	case r.store.Existed():
		return r.addUnlisted(ctx, byInstall[r.install.ID], r.store.Sorted())
	case len(installs) > 1:
		return nil, usage(fmt.Sprintf("%d installs are named %s (IDs %s), and there is no state to say which is meant", len(installs),
			r.install.Name, strings.Join(installs, ", ")),
			"give its --state-dir, or delete its service IDs by the ID in their descriptions")
	case len(installs) == 1:
		r.install.ID = installs[0]
		return byInstall[r.install.ID], r.checkOutputIsTheirs()
	}
	return nil, nil
}

// checkOutputIsTheirs stops a destroy without state in the folder of a namesake, such as a trial in the sandbox.
func (r *run) checkOutputIsTheirs() error {
	other := ""
	for _, found := range r.found {
		if found.mark.Install == r.install.ID {
			return nil
		}
		other = max(other, found.mark.Install)
	}
	if other == "" {
		return nil
	}
	return usage(fmt.Sprintf("the install named %s in the account has ID %s, and the manifests in %s are from another (ID %s)",
		r.install.Name, r.install.ID, r.OutputDir, other),
		"if you mean the one in the account, give its --output-dir, or an empty one")
}

// addUnlisted adds the recorded IDs that are too fresh to be listed, or whose description was edited.
func (r *run) addUnlisted(ctx context.Context, ids []ibmcloud.ServiceID, records []*state.Record) ([]ibmcloud.ServiceID, error) {
	listed := func(ibm *state.IBM) bool {
		return slices.ContainsFunc(ids, func(id ibmcloud.ServiceID) bool { return id.ID == ibm.ID || id.Mark.Nonce == ibm.Nonce })
	}
	unlisted := where(records, func(record *state.Record) bool {
		// A service ID that is being adopted is ours only once it is marked, and is then listed.
		return mayHaveServiceID(record) && !record.IBM.Adopting && !listed(record.IBM)
	})
	err := everyOne(ctx, unlisted, r.iamWorkers(), func(record *state.Record) error {
		s, err := r.identify(ctx, record.IBM, nil)
		switch {
		case s.id != nil:
			r.mu.Lock()
			defer r.mu.Unlock()
			ids = append(ids, *s.id)
		case err == nil && record.IBM.ID != "" && len(s.strangers) == 0:
			r.warn("service ID "+record.IBM.Name+" is already gone, or the admin's key cannot see it",
				"if someone else made the install, run credmint destroy --name "+r.install.Name+" with a key that has Operator on iam-identity")
		}
		return err
	})
	return ids, err
}

func (r *run) noteServiceIDs(ids []ibmcloud.ServiceID) {
	slices.SortFunc(ids, func(a, b ibmcloud.ServiceID) int { return strings.Compare(a.Name, b.Name) })
	for _, id := range ids {
		r.report.Objects = append(r.report.Objects, &Step{
			Name: id.Name, Kind: serviceIDKind, Action: Delete, Detail: id.ID + ", with all its keys and policies",
		})
	}
}

func (r *run) deleteServiceIDs(ctx context.Context, ids []ibmcloud.ServiceID) error {
	return everyOne(ctx, ids, r.iamWorkers(), func(id ibmcloud.ServiceID) error {
		if err := r.session.DeleteServiceID(ctx, id.ID); err != nil {
			r.report.Objects[slices.Index(ids, id)].Action = Failed
			return fmt.Errorf("%s: %w", id.Name, err)
		}
		return nil
	})
}

package iam

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/internal/install/change"
	"github.com/credmint/credmint/internal/lists"
	"github.com/credmint/credmint/internal/parallel"
	"github.com/credmint/credmint/internal/problem"
	"github.com/credmint/credmint/internal/problem/advice"
	"github.com/credmint/credmint/pkg/ibmcloud"
	"github.com/credmint/credmint/pkg/manifests"
)

// Deletion is the service IDs to delete whole, with all their keys and policies.
type Deletion struct {
	Warnings manifests.Problems
	ids      []ibmcloud.ServiceID
}

// DeletionOfInstall finds the service IDs that carry the install's ID.
func DeletionOfInstall(ctx context.Context, session *Session, inv *install.Inventory) (d Deletion, err error) {
	if inv.Install.Account == "" && !inv.Install.Sandbox {
		return d, nil // It never signed in.
	}
	a, all, err := listAll(ctx, session, inv)
	if err != nil {
		return d, err
	}
	for _, id := range all {
		if id.Mark.Install == inv.Install.ID {
			d.ids = append(d.ids, id)
		} else if id.Mark.Install != "" && id.Mark.Name == inv.Install.Name {
			d.Warnings.Add(a.suggestDestroyByName(fmt.Sprintf("service ID %s stays: it %s", id.Name, a.describeOwner(id.Mark)), "if its state is lost, run"))
		}
	}
	err = d.addUnlisted(ctx, a, inv.Records.Sorted())
	return d, err
}

// DeletionByName finds the service IDs of the one install that has the name of an install without state, and returns its ID too, or "" if there is none.
func DeletionByName(ctx context.Context, session *Session, inv *install.Inventory) (d Deletion, installID string, err error) {
	name := inv.Install.Name
	_, all, err := listAll(ctx, session, inv)
	if err != nil {
		return d, "", err
	}
	installs := map[string]bool{}
	for _, id := range all {
		if id.Mark.Install != "" && id.Mark.Name == name {
			d.ids = append(d.ids, id)
			installID = id.Mark.Install
			installs[id.Mark.Install] = true
		}
	}
	if len(installs) > 1 {
		return Deletion{}, "", problem.Usage(fmt.Sprintf("%d installs are named %s (IDs %s), and there is no state to say which is meant",
			len(installs), name, strings.Join(slices.Sorted(maps.Keys(installs)), ", ")),
			"give its --state-dir, or delete its service IDs by the ID in their descriptions")
	}
	return d, installID, nil
}

func listAll(ctx context.Context, session *Session, inv *install.Inventory) (account, []ibmcloud.ServiceID, error) {
	a, err := session.signInFor(ctx, inv)
	if err != nil {
		return a, nil, err
	}
	all, err := a.client.ServiceIDs(ctx)
	return a, all, err
}

// DeletionOfRequests finds the service IDs for these Secrets, whoever made them. Several of one name need force.
func DeletionOfRequests(ctx context.Context, session *Session, inv *install.Inventory, secrets []install.ID, force bool) (d Deletion, err error) {
	a, err := session.signInFor(ctx, inv)
	if err != nil {
		return d, err
	}
	var names []string
	for _, secret := range secrets {
		names = append(names, a.plainName(secret), a.digestName(secret))
	}
	if d.ids, err = a.client.ServiceIDs(ctx, lists.Distinct(names)...); err != nil {
		return d, err
	}
	// Secrets such as a-b/c and a/b-c give the same name, so records and marks decide where there are any.
	var named []*install.Record
	othersIDs := map[string]bool{}
	for _, record := range inv.Records.Where(func(record *install.Record) bool { return record.IBM != nil }) {
		if slices.Contains(secrets, record.ID) {
			named = append(named, record)
		} else {
			othersIDs[record.IBM.ID] = true
		}
	}
	d.ids = lists.Filter(d.ids, func(id ibmcloud.ServiceID) bool {
		return !othersIDs[id.ID] && a.mayAdopt(id) && slices.ContainsFunc(secrets, func(secret install.ID) bool { return isForSecret(id, secret) })
	})
	if err := d.addUnlisted(ctx, a, named); err != nil {
		return d, err
	}
	if len(d.ids) == 0 {
		d.Warnings.Add(problem.New("found no service ID of an install named "+inv.Install.Name, ""))
	}
	sharing := map[string]int{}
	for _, id := range d.ids {
		sharing[id.Name]++
		if sharing[id.Name] == 2 && !force {
			err = errors.Join(err, problem.Usage("several service IDs are named "+id.Name, "pass --force to delete them all"))
		}
	}
	return d, err
}

// addUnlisted adds the recorded service IDs that are too new to be listed, or whose description was edited.
func (d *Deletion) addUnlisted(ctx context.Context, a account, records []*install.Record) error {
	unlisted := lists.Filter(records, func(record *install.Record) bool {
		// A service ID that is being adopted is ours only once it has our mark, and is then listed.
		return record.MayHaveServiceID() && !record.IBM.Adopting && !slices.ContainsFunc(d.ids, func(id ibmcloud.ServiceID) bool {
			return id.ID == record.IBM.ID || id.Mark.Nonce == record.IBM.Nonce
		})
	})
	var mu sync.Mutex
	return parallel.All(ctx, unlisted, a.workers(), func(record *install.Record) error {
		s, err := a.identify(ctx, record.IBM, nil)
		if err == nil && s.id == nil && len(s.notOwned) == 0 {
			err = a.checkKeysAreDead(ctx, record)
		}
		mu.Lock()
		defer mu.Unlock()
		switch {
		case s.id != nil:
			d.ids = append(d.ids, *s.id)
		case err == nil && record.IBM.ID == "":
			err = a.checkCreateIsSettled(record)
		case err == nil && len(s.notOwned) == 0:
			d.Warnings.Add(a.suggestDestroyByName("service ID "+record.IBM.Name+" is already gone, or the admin's key cannot see it",
				"if someone else made the install, use a key that has Operator on iam-identity, and run"))
		}
		return err
	})
}

// checkKeysAreDead is for a record whose service ID IAM does not show. IAM answers in the same way
// for one that the admin may not see, and the state is then all that knows of its keys.
func (a account) checkKeysAreDead(ctx context.Context, record *install.Record) error {
	ibm, private := record.IBM, record.Private
	if ibm.Key != nil && private.APIKey == "" {
		return problem.Refuse(fmt.Sprintf("%s: IAM does not show service ID %s, and credmint cannot read its key to check that it is gone", record.ID, ibm.Name),
			"pass --age-identity FILE; if the identity is lost, check in IAM that the service ID is gone, and delete the state folder yourself")
	}
	for key, value := range map[*install.Key]string{ibm.Key: private.APIKey, ibm.Pending: private.PendingKey} {
		if key == nil || value == "" {
			continue
		}
		if _, err := a.client.KeyOwner(ctx, value); err == nil {
			return refuseHidden(record)
		} else if !errors.Is(err, ibmcloud.ErrKeyRefused) {
			return problem.About(record.ID, err)
		}
	}
	return nil
}

// checkCreateIsSettled is for a record whose create call may have been sent, and whose service ID cannot be found. It may yet turn up, with a key.
func (a account) checkCreateIsSettled(record *install.Record) error {
	if pending := record.IBM.Pending; pending != nil && a.isFresh(pending.Created) && !a.install.Sandbox {
		return problem.About(record.ID, unresolved("the last run may have created service ID "+record.IBM.Name+", and IAM does not show it yet"))
	}
	return nil
}

// suggestDestroyByName gives no advice for a sandbox: without its state, that command would go to the real account.
func (o owner) suggestDestroyByName(message, hint string) manifests.Problem {
	if o.install.Sandbox {
		return problem.New(message, "")
	}
	return problem.New(message, hint, advice.DestroyByName(o.install.Name))
}

// Step deletes the service IDs, which it lists by name. One's failure holds up no other.
func (d Deletion) Step(session *Session) change.Step {
	var changes change.List
	ids := map[change.ID]string{}
	for _, id := range slices.SortedFunc(slices.Values(d.ids), func(a, b ibmcloud.ServiceID) int { return strings.Compare(a.Name+" "+a.ID, b.Name+" "+b.ID) }) {
		c := change.ToObject(install.ObjectID{Kind: "service ID", Name: id.Name}, change.Delete, id.ID+", with all its keys and policies")
		changes = append(changes, c)
		ids[c.ID] = id.ID
	}
	return change.Step{Changes: changes, Apply: func(ctx context.Context, journal *change.Journal) error {
		records := map[string]*install.Record{}
		for _, record := range journal.Inventory.Records.Where((*install.Record).MayHaveServiceID) {
			records[record.IBM.ID] = record
		}
		return parallel.All(ctx, changes, session.workers(), func(c change.Change) error {
			err := session.client.DeleteServiceID(ctx, ids[c.ID])
			if record := records[ids[c.ID]]; record != nil && err == nil {
				journal.Revoked(record.ID, slices.Concat(install.KeyIDs(record.IBM.Keys()), record.IBM.Inherited)...)
				journal.AskedForRoles(record.ID, change.Removed, nil, record.IBM.Held...)
			}
			return journal.Record(c, problem.About(c.Ref, err))
		})
	}}
}

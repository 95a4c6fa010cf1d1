package iam

import (
	"strings"
	"time"

	"github.com/credmint/credmint/internal/disk"
	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/internal/install/change"
	"github.com/credmint/credmint/internal/lists"
	"github.com/credmint/credmint/pkg/ibmcloud"
)

// noInstall stands in a mark for the install's ID, if a run without state has made the service ID or key.
const noInstall = "stateless"

// owner is the install whose service IDs are worked on. It decides their names, their marks and the scope of their grants.
// A mark is the text in the description of a service ID or key that says which install made it.
type owner struct {
	install   *install.Install
	stateless bool
}

func ownerOf(inv *install.Inventory) owner { return owner{&inv.Install, inv.Stateless} }

// markedID is what the owner's marks have for its ID.
func (o owner) markedID() string {
	if o.stateless {
		return noInstall
	}
	return o.install.ID
}

func (o owner) keyMark(nonce string) ibmcloud.Mark {
	return ibmcloud.Mark{Name: o.install.Name, Install: o.markedID(), Nonce: nonce}
}

func (o owner) serviceIDMark(record *install.Record, nonce string) ibmcloud.Mark {
	mark := o.keyMark(nonce)
	mark.Secret = secretDigest(record.ID)
	mark.Reclaimed = record.IBM.Reclaimed
	return mark
}

func secretDigest(secret install.ID) string { return disk.Digest(secret.String()) }

// isForSecret rules out a service ID whose mark names another Secret.
func isForSecret(id ibmcloud.ServiceID, secret install.ID) bool {
	return id.Mark.Secret == "" || id.Mark.Secret == secretDigest(secret)
}

// mayAdopt rules out a service ID of another install, whose name only happens to give the same service ID name.
func (o owner) mayAdopt(id ibmcloud.ServiceID) bool {
	return id.Mark.Name == "" || id.Mark.Name == o.install.Name
}

// describeOwner ends a sentence about a service ID that this state does not own.
func (o owner) describeOwner(mark ibmcloud.Mark) string {
	switch mark.Install {
	case "":
		return "credmint did not make it"
	case o.markedID():
		return "is this install's, but this state does not know it, so it is a stale copy"
	}
	return "belongs to another install of this name (ID " + mark.Install + ")"
}

const defaultKeyMaxAge = 90 * 24 * time.Hour

func (o owner) keyMaxAge() time.Duration {
	if age := o.install.Settings.KeyMaxAge; age != nil {
		return age.Duration
	}
	return defaultKeyMaxAge
}

// unrequestedGrants is what credmint has granted, and the record no longer requests.
func (o owner) unrequestedGrants(record *install.Record) []ibmcloud.Grant {
	return ibmcloud.Subtract(record.IBM.Held, o.wantedGrants(record))
}

func (o owner) permissions(standing change.Standing, grants []ibmcloud.Grant) []change.Permission {
	return lists.Map(grants, func(grant ibmcloud.Grant) change.Permission { return o.permission(standing, grant) })
}

func (o owner) permission(standing change.Standing, grant ibmcloud.Grant) change.Permission {
	return change.Permission{
		Change: standing, Target: grant.Target.String(), Attributes: grant.Target, Roles: grant.Roles, ResourceGroup: o.groupName(grant.Target.Group()),
	}
}

func (o owner) describeGrants(grants []ibmcloud.Grant) string {
	return strings.Join(lists.Map(o.permissions(change.Kept, grants), change.Permission.String), "; ")
}

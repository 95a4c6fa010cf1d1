package iam

import (
	"regexp"
	"slices"

	"github.com/credmint/credmint/internal/disk"
	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/internal/lists"
	"github.com/credmint/credmint/internal/problem"
	"github.com/credmint/credmint/internal/problem/advice"
	"github.com/credmint/credmint/internal/problem/words"
	"github.com/credmint/credmint/pkg/manifests"
)

// Find returns the credential that IAM shows by this name: the ID of an API key, or the name or ID of a service ID.
// It reads only the state, and also finds a credential that was pruned.
func Find(inv *install.Inventory, name string) (install.ID, manifests.Problems) {
	records := inv.Records.Where(func(record *install.Record) bool { return record.IBM != nil })
	for _, record := range records {
		ibm := record.IBM
		names := slices.Concat([]string{ibm.Name, ibm.ID, ibm.IAMID}, install.KeyIDs(ibm.Keys()), ibm.Inherited)
		if name != "" && slices.Contains(names, name) {
			return record.ID, nil
		}
	}
	for _, run := range slices.Backward(inv.History.Runs) {
		for _, event := range run.Events {
			if slices.Contains(ownerOf(inv).namesIn(event), name) {
				return event.Credential, nil
			}
		}
	}
	return install.ID{}, manifests.Problems{unknownName(records, name)}
}

// namesIn lists what IAM has shown for an event's keys and service ID.
func (o owner) namesIn(event install.Event) []string {
	names := slices.Concat(event.KeysMade, event.KeysRevoked)
	if event.ServiceID != "" {
		names = append(names, event.ServiceID, "iam-"+event.ServiceID, o.plainName(event.Credential), o.digestName(event.Credential))
	}
	return names
}

var idInIAM = regexp.MustCompile(`^(ApiKey|(iam-)?ServiceId)-[0-9a-f-]{36}$`)

// unknownName quotes the name only if it has the form of an ID. Anything else may be a key's value.
func unknownName(records []*install.Record, name string) manifests.Problem {
	if idInIAM.MatchString(name) {
		return problem.New("the state has no record of "+name, "if it is this install's, name its service ID by name, or its Secret as it is listed by", advice.Status())
	}
	for _, record := range records {
		if slices.ContainsFunc(record.IBM.Keys(), func(key install.Key) bool { return key.Digest == disk.Digest(name) }) {
			return problem.New("an argument is the value of a key of "+record.ID.String()+", and a command line is no place for that",
				"the key is now in your shell's history too, so run", advice.Revoke(record.ID.String()))
		}
	}
	const message = "an argument is not a Secret's NAMESPACE/NAME, a key's ID or the name of one of this install's service IDs; it is not repeated, as it may be a key"
	if meant := words.Closest(name, lists.Map(records, func(record *install.Record) string { return record.IBM.Name })); meant != "" {
		return problem.New(message, "did you mean "+meant+"?")
	}
	return problem.New(message, "name the Secret, as it is listed by", advice.Status())
}

package install

import (
	"fmt"
	"slices"

	"github.com/credmint/credmint/internal/disk"
	"github.com/credmint/credmint/internal/lists"
)

// Wiring is what the kustomize Component of a GitOps install changes in the input.
type Wiring struct {
	Replaced  []Replaced `json:"replaced,omitempty"`
	Workloads []Workload `json:"workloads,omitempty"`
}

// InputObject names an object of the input.
type InputObject struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	Namespace  string `json:"namespace,omitempty"`
	Name       string `json:"name"`
	// Unplaced means that its manifest names no namespace, so kustomize may not know that yet.
	Unplaced bool `json:"unplaced,omitempty"`
}

// ID names it among the objects of a cluster.
func (o InputObject) ID() ObjectID { return ObjectID{o.APIVersion, o.Kind, o.Namespace, o.Name} }

// Replaced is an object that asks a controller for what credmint has served.
type Replaced struct {
	InputObject
	// By names the credentials that serve it.
	By []ID `json:"by,omitempty"`
	// Annotations, when set, are all that goes, and the object stays.
	Annotations []string `json:"annotations,omitempty"`
}

// Workload is one whose pods read credmint's Secrets, and do not reload them.
type Workload struct {
	InputObject
	// Secrets and ConfigMaps are in its own namespace.
	Secrets    []string `json:"secrets,omitempty"`
	ConfigMaps []string `json:"configMaps,omitempty"`
}

// Replaced lists the objects that the Component takes out. One stays while a credential that is to serve it waits for its signer.
func (inv *Snapshot) Replaced() []Replaced {
	return lists.Filter(inv.Catalog.Rules.Wiring.Replaced, func(r Replaced) bool {
		return !slices.ContainsFunc(inv.Records.Named(r.By), isUnserved)
	})
}

func isUnserved(record *Record) bool {
	return record == nil || record.Generation == 0 && !record.HasCertificate()
}

// PodStamp is the annotation of a workload's pod template. It changes with each Secret that the pods read.
type PodStamp struct {
	InputObject
	Value string
}

// PodStamps lists one for each workload that reads a Secret which has content.
func (inv *Snapshot) PodStamps() (stamps []PodStamp) {
	if len(inv.Catalog.Rules.Wiring.Workloads) == 0 {
		return nil
	}
	versions := map[ObjectID]string{}
	for _, record := range inv.Records.Where(func(record *Record) bool { return record.Generation > 0 }) {
		versions[record.ID.In(record.ID.Namespace)] = record.Version() // The original of a copy is the user's, and changes with it.
		for _, c := range record.Copies {
			versions[record.ID.In(c.Namespace)] = record.Version()
		}
	}
	for _, w := range inv.Catalog.Rules.Wiring.Workloads {
		var read []string
		for _, id := range w.Reads() {
			if version := versions[id]; version != "" {
				read = append(read, id.String(), version)
			}
		}
		if len(read) > 0 {
			stamps = append(stamps, PodStamp{w.InputObject, disk.Digest(fmt.Sprint(read, inv.Catalog.Restarts[w.ID().String()]))})
		}
	}
	return stamps
}

// Reads names its Secrets and ConfigMaps.
func (w Workload) Reads() (ids []ObjectID) {
	for _, name := range w.Secrets {
		ids = append(ids, ObjectID{"v1", SecretKind, w.Namespace, name})
	}
	for _, name := range w.ConfigMaps {
		ids = append(ids, ObjectID{"v1", ConfigMapKind, w.Namespace, name})
	}
	return ids
}

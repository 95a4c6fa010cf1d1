package workloads

import (
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/credmint/credmint/pkg/manifests"
)

// handler is what credmint knows about one kind of resource. Any part may be nil.
type handler struct {
	// derive adds the requests that the resource implies.
	derive func(*deriver, *manifests.Object)
}

// handlers is where a further operator goes: a row here, and a file of its own.
var handlers = map[schema.GroupKind]handler{
	nifiClusterKind: {derive: deriveNifiCluster},
	nifiUserKind:    {derive: deriveNifiUser},
	postgresKind:    {derive: derivePostgres},
}

// Derive turns the operators' resources into the requests that they imply.
func Derive(objects []*manifests.Object) Derived {
	d := newDeriver(newInput(objects))
	for _, o := range d.objects {
		if derive := handlers[kindOf(o)].derive; derive != nil {
			derive(d, o)
		}
	}
	d.Warnings, d.Problems = d.Warnings.Sorted(), d.Problems.Sorted()
	return d.Derived
}

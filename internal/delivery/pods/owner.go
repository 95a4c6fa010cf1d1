package pods

import "github.com/credmint/credmint/internal/install"

// Owner names the workload or other resource that makes the pod again.
func (p OldPod) Owner() install.ObjectID { return ownerOf(p.Pod) }

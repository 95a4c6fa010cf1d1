package install

import (
	"encoding/base64"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"

	"github.com/credmint/credmint/internal/problem/advice"
	"github.com/credmint/credmint/pkg/manifests"
)

// DataSize is the size of some entries, as the API server counts it.
func DataSize(data map[string][]byte) (size int) {
	for _, value := range data {
		size += len(value)
	}
	return size
}

// CheckSize refuses a Secret that is larger than the API server accepts, and warns of one that kubectl cannot copy into an annotation.
func CheckSize(record *Record, size int, origins Origins) (warnings, problems manifests.Problems) {
	const metadata = 2 << 10
	name := record.ID.In(record.ID.Namespace)
	encoded := base64.StdEncoding.EncodedLen(size)
	switch {
	case size > corev1.MaxSecretSize:
		problems.Add(origins.Problem(record, "", fmt.Sprintf("%s would hold about %d KiB, and Kubernetes allows 1 MiB", name, size>>10),
			"trust fewer CAs, write fewer stores, or split the data"))
	case encoded+metadata > apivalidation.TotalAnnotationSizeLimitB:
		warnings.Add(origins.Problem(record, "", fmt.Sprintf("the manifest of %s has up to %d KiB, and client-side kubectl apply fails above 256 KiB", name, encoded>>10),
			"deliver it with kubectl apply --server-side, or with", advice.Apply()))
	}
	return warnings, problems
}

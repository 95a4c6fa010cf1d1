// Package seal encrypts a Secret's manifest so that it can be committed: as a SealedSecret, or with sops.
package seal

import (
	"context"

	corev1 "k8s.io/api/core/v1"

	"github.com/credmint/credmint/internal/install"
)

// Sealer is one way to do that. path is where the file will be. It is called from several goroutines.
type Sealer interface {
	Method() install.Sealing
	// Key stands for whatever will open the file. Another one calls for sealing it again.
	Key(ctx context.Context, path string) (string, error)
	Seal(ctx context.Context, path string, secret *corev1.Secret) ([]byte, error)
}

package seal

import (
	"context"
	"crypto/fips140"
	"crypto/rand"
	"crypto/rsa"
	"maps"
	"strings"
	"time"

	sealing "github.com/bitnami/sealed-secrets/pkg/crypto"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/internal/problem"
	"github.com/credmint/credmint/pkg/manifests"
	"github.com/credmint/credmint/pkg/tls"
)

type controller struct{ key *rsa.PublicKey }

// ForController seals for the sealed-secrets controller whose certificate is in this file. It refuses what kubeseal does.
func ForController(file string, now time.Time) (Sealer, manifests.Problems) {
	refuse := func(message string) (Sealer, manifests.Problems) {
		return nil, manifests.Problems{{File: file, Message: "--seal-cert: " + message, Hint: "give the file that kubeseal --fetch-cert prints"}}
	}
	if fips140.Enforced() {
		return nil, problem.Usage("--seal-cert: the SealedSecret format "+tls.ErrFIPS.Error(), "seal with --sops, or run with GODEBUG=fips140=on")
	}
	text, err := manifests.ReadText(file)
	if err != nil {
		return refuse(err.Error())
	}
	bundle, err := tls.ReadBundle(text)
	if err != nil || len(bundle.Certificates) == 0 {
		return refuse("holds no certificate that credmint can read")
	}
	certificate := bundle.Certificates[0]
	key, isRSA := certificate.PublicKey.(*rsa.PublicKey)
	switch {
	case !isRSA:
		return refuse("its key is not RSA")
	case now.After(certificate.NotAfter):
		return refuse("expired on " + certificate.NotAfter.Format(time.DateOnly))
	}
	return controller{key}, nil
}

func (controller) Method() install.Sealing { return install.SealedSecrets }

func (c controller) Key(context.Context, string) (string, error) {
	return sealing.PublicKeyFingerprint(c.key)
}

type sealedSecret struct {
	metav1.TypeMeta `json:",inline"`
	Metadata        metav1.ObjectMeta `json:"metadata"`
	Spec            struct {
		EncryptedData map[string][]byte `json:"encryptedData"`
		Template      struct {
			Metadata metav1.ObjectMeta `json:"metadata"`
			Type     corev1.SecretType `json:"type"`
		} `json:"template"`
	} `json:"spec"`
}

// Seal uses the strict scope, in which an entry opens only under the Secret's own namespace and name.
func (c controller) Seal(_ context.Context, _ string, secret *corev1.Secret) (_ []byte, err error) {
	sealed := sealedSecret{
		TypeMeta: metav1.TypeMeta{APIVersion: "bitnami.com/v1alpha1", Kind: "SealedSecret"},
		Metadata: metav1.ObjectMeta{Namespace: secret.Namespace, Name: secret.Name, Annotations: maps.Clone(secret.Annotations)},
	}
	// credmint's own say who wrote the file. The others are for the Secret alone.
	maps.DeleteFunc(sealed.Metadata.Annotations, func(key, _ string) bool { return !strings.HasPrefix(key, manifests.AnnotationPrefix) })
	sealed.Spec.Template.Metadata = secret.ObjectMeta
	sealed.Spec.Template.Type = secret.Type
	sealed.Spec.EncryptedData = map[string][]byte{}
	for entry, value := range secret.Data {
		if sealed.Spec.EncryptedData[entry], err = sealing.HybridEncrypt(rand.Reader, c.key, value, []byte(secret.Namespace+"/"+secret.Name)); err != nil {
			return nil, err
		}
	}
	return yaml.Marshal(sealed)
}

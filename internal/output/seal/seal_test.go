package seal

import (
	"crypto/rand"
	"crypto/rsa"
	"testing"

	sealing "github.com/bitnami/sealed-secrets/pkg/crypto"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"
)

func TestASealedEntryOpensOnlyUnderItsOwnName(t *testing.T) {
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	if err != nil {
		t.Fatal(err)
	}
	secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "web"}, Data: map[string][]byte{"a": []byte("value")}}
	text, err := controller{&key.PublicKey}.Seal(t.Context(), "", secret)
	var sealed sealedSecret
	if err != nil || yaml.UnmarshalStrict(text, &sealed) != nil {
		t.Fatalf("%v\n%s", err, text)
	}
	for name, want := range map[string]string{"shop/web": "value", "other/web": ""} {
		if got, _ := sealing.HybridDecrypt(rand.Reader, map[string]*rsa.PrivateKey{"": key}, sealed.Spec.EncryptedData["a"], []byte(name)); string(got) != want {
			t.Errorf("as %s it opens to %q", name, got)
		}
	}
}

func TestOnlyItsRecipientsTellTwoSOPSFilesApart(t *testing.T) {
	steady := func(recipient, varying string) string {
		return volatileFields.ReplaceAllString(`{"age":[{"enc":"`+varying+`","recipient":"`+recipient+`"}],"lastmodified":"`+varying+`","mac":"`+varying+`"}`, "")
	}
	if steady("a", "1") != steady("a", "2") || steady("a", "1") == steady("b", "1") {
		t.Errorf("what is compared is %s", steady("a", "1"))
	}
}

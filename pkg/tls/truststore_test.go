package tls

import (
	"testing"

	"software.sslmate.com/src/go-pkcs12"
)

func TestTheCacheKeepsEachCAAndPasswordApart(t *testing.T) {
	t.Parallel()
	cache, packaging := &TruststoreCache{}, Packaging{PKCS12Profile: "Modern2023"}
	for _, root := range []*Authority{issue(profile("one", true, day), nil), issue(profile("two", true, day), nil)} {
		for _, password := range []string{"first-password", "other-password", "first-password"} {
			leaf := issue(profile("web", false, day), root)
			data := must(packaging.Package(Contents{Key: leaf.Key, Chain: leaf.Chain, Trusted: root.Chain, Passwords: Passwords{PKCS12: password}, Cache: cache}))
			if trusted, err := pkcs12.DecodeTrustStore(data[pkcs12TruststoreEntry], password); err != nil || len(trusted) != 1 || !trusted[0].Equal(root.Chain[0]) {
				t.Errorf("the truststore of %s with %s has %d CAs: %v", root.Chain[0].Subject, password, len(trusted), err)
			}
		}
	}
}

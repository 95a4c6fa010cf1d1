package seal

import (
	"fmt"
	"testing"
)

func digestOf(t *testing.T, keys, varying string) string {
	t.Helper()
	digest, err := keysOf(fmt.Appendf(nil, "sops: {%s, lastmodified: %[2]q, mac: %[2]q, encrypted_regex: x, version: %[2]q}", keys, varying))
	if err != nil {
		t.Fatal(err)
	}
	return digest
}

func TestANewVersionOfAnAzureKeyIsAnotherKey(t *testing.T) {
	azure := func(version, varying string) string {
		return digestOf(t, fmt.Sprintf("azure_kv: [{vault_url: v, name: k, version: %q, created_at: %[2]q, enc: %[2]q}]", version, varying), varying)
	}
	if azure("a", "1") != azure("a", "2") {
		t.Error("the same key would be sealed for again")
	}
	if azure("a", "1") == azure("b", "1") {
		t.Error("a new version of the key would seal nothing again")
	}
}

// The digest is the one that the states of earlier releases hold.
func TestAnUpgradeKeepsTheDigestOfAnAgeKey(t *testing.T) {
	if got := digestOf(t, "age: [{recipient: age1example, enc: text}]", "3.13.1"); got != "2e18d4ce2af311a1297780ba5ab679af" {
		t.Errorf("it is %s, so every file would be sealed again", got)
	}
}

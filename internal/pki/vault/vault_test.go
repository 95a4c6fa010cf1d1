package vault

import (
	"strings"
	"testing"
)

func TestATokenGoesOnlyToASafeAddress(t *testing.T) {
	t.Parallel()
	for address, safe := range map[string]bool{
		"https://vault.example.com:8200/": true, "http://127.0.0.1:8200": true, "http://[::1]:8200": true, "http://localhost": true,
		"http://vault.example.com": false, "http://127.0.0.1.example.com": false, "vault.example.com:8200": false, "unix:///run/vault": false,
		"https://ann:hunter2@vault.example.com": false, "https://vault.example.com/v1": false, "https://vault.example.com?a=b": false,
	} {
		if err := (Config{Address: address}).Check(); (err == nil) != safe || err != nil && strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: got error %v", address, err)
		}
	}
}

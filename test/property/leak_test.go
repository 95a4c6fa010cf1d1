package property_test

import (
	"maps"
	"slices"

	"pgregory.net/rapid"
)

// revoke answers the leak of any Secret that has been handed out, whatever else is under way.
func (m *model) revoke(t *rapid.T) {
	secrets := m.Secrets()
	if len(secrets) == 0 {
		return
	}
	name := rapid.SampledFrom(slices.Sorted(maps.Keys(secrets))).Draw(t, "leaked")
	leaked := secrets[name].Data
	argument, key := name, string(leaked["ibmcloud_api_key"])
	if id := m.Run("status", "--json").Report().Step(name).KeyID; key != "" && id != "" {
		argument = rapid.SampledFrom([]string{name, id, "--all"}).Draw(t, "named by")
	}
	result, undisturbed := m.run(t, "revoke", argument, "--yes")
	if key != "" {
		goes := func(holder string) bool { return holder == name || argument == "--all" }
		// Its earlier keys go with it.
		m.handedOut = slices.DeleteFunc(m.handedOut, func(other string) bool { return goes(m.holders[other]) })
		for holder, secret := range secrets {
			if goes(holder) && isDone(result) && m.Works(string(secret.Data["ibmcloud_api_key"])) {
				t.Fatalf("the leaked key of %s works", holder)
			}
		}
	} else if result.Code == 0 && name != outside && slices.Equal(m.Secret(name)["tls.key"], leaked["tls.key"]) {
		t.Fatalf("%s still has its leaked key", name)
	}
	if undisturbed && !isDone(result) && name != outside {
		t.Fatalf("the leak was not answered: %s", result)
	}
}

// checkStatusIsTrue wants each leaf to trust exactly the published roots, unless status says that a run is unfinished.
func (m *model) checkStatusIsTrue(t *rapid.T) {
	published := m.Certificates([]byte(m.Files()["ca/shop-root.crt"]))
	for name, leaf := range m.seen {
		trusted := m.Certificates(leaf.roots)
		if inStep := trusted.HasAll(published) && published.HasAll(trusted); !inStep && !m.Run("status", "--json").Report().Install.Unfinished {
			t.Fatalf("%s trusts %d roots, and not the %d in ca/", name, len(trusted), len(published))
		}
	}
}

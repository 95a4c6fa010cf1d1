package workloads_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/credmint/credmint/internal/testkit/clitest"
)

func verifyComparesSecrets(t *testing.T, c cluster) {
	w, flags := clitest.New(t), []string{c.flag}
	c.apply(namespace("compare", ""))
	mintShop(w, "compare")
	finds(w, flags, "compare/key: is missing from the cluster => credmint apply", "compare/web: is missing from the cluster")
	w.Must("apply", c.flag)
	finds(w, flags)
	w.Must("rotate", "--all")
	finds(w, flags, "compare/key: .*stale: .*ibmcloud_api_key", "compare/web: .*stale: .*tls.crt, tls.key")
	w.Must("apply", c.flag)
	finds(w, flags)

	c.kubectl("delete -n compare secret/key")
	c.apply(secret("compare/key", "", "stringData: {theirs: value}"))
	finds(w, flags, "compare/key: .*did not make it.*--force")
}

func verifyKnowsOurCAs(t *testing.T, c cluster) {
	w, flags := clitest.New(t), []string{c.flag}
	input := func(issuer string) string {
		return clitest.CA("cas/root", "") + clitest.CA("cas/second", "") + clitest.Certificate("cas/web", issuer, "dnsNames: [web]")
	}
	c.apply(namespace("cas", ""))
	mint(w, input("root"), c.flag).Exits(0)
	mint(w, input("second")).Exits(0)
	finds(w, flags, "cas/web: in the cluster is stale")
	w.Must("apply", c.flag)

	// It has our CA's subject, as one that cert-manager made from the same Certificate would.
	certificate, key := outsideCA(t, "second")
	c.apply(secret("cas/second", "", fmt.Sprintf("stringData: {tls.crt: %q, tls.key: %q}", certificate, key)))
	finds(w, flags, `cas/second: .*not ours: "CN=second".*--include-ca-keys`)
	c.apply(secret("cas/web", "", fmt.Sprintf("type: kubernetes.io/tls\nstringData: {ca.crt: %q}", certificate)))
	finds(w, flags, "cas/second: .*not ours", "cas/web: .*not ours")
}

func verifyAcceptsARotation(t *testing.T, c cluster) {
	w := clitest.New(t)
	c.apply(namespace("rotation", ""))
	mintShop(w, "rotation", c.flag)
	for _, line := range []string{"rotate --all", "rotate --ca rotation/root", "rotate --ca rotation/root --switch", "retire --yes"} {
		w.Must(append(strings.Fields(line), c.flag)...)
		finds(w, []string{c.flag, "-f", w.Write("input.yaml", shop("rotation"))})
	}
}

func verifyAsksForUnknownSecrets(t *testing.T, c cluster) {
	w := clitest.New(t)
	flags := []string{c.flag, "-f", w.Write("input.yaml", mounting("asks", "secretName: theirs", ""))}
	finds(w, flags, "nothing provides Secret asks/theirs")
	c.apply(namespace("asks", "") + secret("asks/theirs", "", "stringData: {key: value}"))
	finds(w, flags)
}

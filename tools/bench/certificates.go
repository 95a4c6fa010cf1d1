package main

import (
	"crypto/rand"
	"crypto/rsa"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/credmint/credmint/internal/lists"
	"github.com/credmint/credmint/internal/testkit/clitest"
)

const (
	rsaKey     = "privateKey: {algorithm: RSA, size: 2048}"
	ecdsaKey   = "privateKey: {algorithm: ECDSA}"
	jksStore   = "keystores: {jks: {create: true, password: benchmark}}"
	bothStores = "keystores: {jks: {create: true, password: benchmark}, pkcs12: {create: true, password: benchmark}}"
)

// certificates is a CA and n leaves, all with this kind of key.
func certificates(n int, key string, more ...string) string {
	var input strings.Builder
	input.WriteString(clitest.CA("bench/root", "", key))
	for i := range n {
		input.WriteString(clitest.Certificate(fmt.Sprintf("bench/leaf-%d", i), "root",
			append([]string{key, fmt.Sprintf("commonName: leaf-%d", i), fmt.Sprintf("dnsNames: [leaf-%d.bench.svc]", i)}, more...)...))
	}
	return input.String()
}

func each(n, atOnce int, work func(i int)) {
	var group errgroup.Group
	group.SetLimit(atOnce)
	for i := range n {
		group.Go(func() error {
			work(i)
			return nil
		})
	}
	check(group.Wait())
}

func (b *bench) rsa() {
	// The luck of finding primes moves both sides, and over fewer rounds by as much as the target's margin.
	const rounds = 9
	var first, again, keysAlone time.Duration
	for range rounds {
		dir := b.folder(certificates(300, rsaKey, bothStores))
		first += b.mint(dir).time
		again += b.mint(dir).time
		keysAlone += timed(func() {
			each(300, runtime.GOMAXPROCS(0), func(int) { must(rsa.GenerateKey(rand.Reader, 2048)) })
		})
	}
	b.atMost("300 RSA-2048 certificates with JKS and PKCS#12", first/rounds, "300 keys and nothing else", keysAlone/rounds, 1.12)
	b.atMost("A rerun of the 300", again/rounds, "the first run", first/rounds, 0.05)
}

const (
	cfsslCA = `echo '{"CN":"root","key":{"algo":"rsa","size":2048}}' | cfssl gencert -initca - | cfssljson -bare ca`
	// cfsslLeaf makes what one of credmint's Secrets holds: PEM, a keystore and a truststore.
	cfsslLeaf = `set -e
echo '{"CN":"'$0'","hosts":["'$0'.bench.svc"],"key":{"algo":"rsa","size":2048}}' | cfssl gencert -ca ca.pem -ca-key ca-key.pem - | cfssljson -bare $0
openssl pkcs12 -export -in $0.pem -inkey $0-key.pem -certfile ca.pem -name certificate -passout pass:benchmark -out $0.p12
keytool -importkeystore -srckeystore $0.p12 -srcstorepass benchmark -destkeystore $0.jks -deststoretype JKS -deststorepass benchmark
keytool -importcert -noprompt -alias ca -file ca.pem -keystore $0-trust.jks -storetype JKS -storepass benchmark`
)

func (b *bench) cfssl() {
	install := exec.Command("go", "install", "github.com/cloudflare/cfssl/cmd/cfssl@v1.6.5", "github.com/cloudflare/cfssl/cmd/cfssljson@v1.6.5")
	install.Env = append(os.Environ(), "GOBIN="+b.dir, "CGO_ENABLED=0")
	run(install)
	dir := b.folder("")
	shell := func(script, name string) {
		cmd := exec.Command("sh", "-c", script, name)
		cmd.Dir = dir
		cmd.Env = append(os.Environ(), "PATH="+b.dir+":"+os.Getenv("PATH"))
		run(cmd)
	}
	scripts := timed(func() {
		shell(cfsslCA, "ca")
		each(100, 2, func(i int) { shell(cfsslLeaf, fmt.Sprint("leaf-", i)) })
	})
	var times []time.Duration
	for range rounds {
		times = append(times, b.mint(b.folder(certificates(100, rsaKey, jksStore))).time)
	}
	b.faster("100 RSA-2048 certificates with JKS", median(times), "cfssl, openssl and keytool", scripts, 10)
}

// estate is what each command costs for one number of certificates: the median times, and the highest peak.
type estate struct {
	dir                  string
	first, rerun, status cost
}

func (b *bench) estate(count int) (e estate) {
	var first, rerun, status []cost
	for range rounds {
		check(os.RemoveAll(e.dir))
		e.dir = b.folder(certificates(count, ecdsaKey))
		first, rerun, status = append(first, b.mint(e.dir)), append(rerun, b.mint(e.dir)), append(status, b.in(e.dir, nil, "status"))
	}
	e.first, e.rerun, e.status = typical(first), typical(rerun), typical(status)
	return e
}

func typical(costs []cost) cost {
	return cost{
		median(lists.Map(costs, func(c cost) time.Duration { return c.time })),
		median(lists.Map(costs, func(c cost) time.Duration { return c.cpu })),
		slices.Max(lists.Map(costs, func(c cost) int64 { return c.mib })),
	}
}

func (b *bench) scale() {
	const mib, threefold = 512, 3.6
	small, large := b.estate(1000), b.estate(10000)
	b.atMost("10,000 ECDSA certificates", large.first.time, "1,000", small.first.time, 12)
	b.fits("The same, at its peak", large.first, mib)
	b.atMost("A rerun of those, CPU time", large.rerun.cpu, "the first run", large.first.cpu, 0.2)
	b.fits("The same, at its peak", large.rerun, mib)
	b.fits("`status` on those", large.status, mib)
	b.fits("`rotate --only` one of those", b.in(large.dir, nil, "rotate", "--only", "bench/leaf-5000"), mib)
	huge := b.estate(30000)
	b.atMost("30,000 ECDSA certificates, CPU time", huge.first.cpu, "10,000", large.first.cpu, threefold)
	b.atMost("A rerun of those, CPU time", huge.rerun.cpu, "10,000", large.rerun.cpu, threefold)
	b.atMost("`status` on those, CPU time", huge.status.cpu, "10,000", large.status.cpu, threefold)
}

package pki_test

import (
	"flag"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/credmint/credmint/internal/testkit/clitest"
)

// generator makes a corporation's hierarchy with OpenSSL, and requests beneath it, from a seed.
type generator struct {
	world
	*rand.Rand
}

func (g generator) pick(choices ...string) string { return choices[g.IntN(len(choices))] }

// caOptions are OpenSSL's for one CA's extensions.
func (g generator) caOptions(name string) string {
	constraint := g.pick("", "", "", "permitted;DNS:shop.svc", "critical,permitted;DNS:shop.svc", "excluded;DNS:bad.test", "permitted;dirName:corp",
		"excluded;dirName:other", "permitted;IP:10.0.0.0/255.0.0.0")
	if constraint != "" {
		constraint = "nameConstraints=" + constraint
	}
	return " -extfile " + g.Write(name+".cnf", "basicConstraints=critical,CA:TRUE"+g.pick("", "", ",pathlen:1", ",pathlen:0")+
		"\nkeyUsage=critical,keyCertSign\nsubjectKeyIdentifier=hash\n"+constraint+"\n[corp]\nO=Corp\n[other]\nO=Other\n")
}

// newCA returns its certificates: one or, if it was renewed, two. With no issuer it is a root.
func (g generator) newCA(name, issuer string) []string {
	openssl(g.t, g.Dir, "req -new -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout "+name+".key -out "+name+".csr -subj /O=Corp/CN="+name+g.pick("", "_CA"))
	options := g.caOptions(name)
	certificates := []string{g.certify(name, issuer, options+" -days 900")}
	if days := g.pick("", "-1", "100"); days != "" {
		certificates = append(certificates, g.certify(name, issuer, options+" -days "+days))
	}
	g.Write(name+".crt", certificates[0])
	return certificates
}

func (g generator) certify(name, issuer, options string) string {
	if issuer == "" {
		return openssl(g.t, g.Dir, "x509 -req -in "+name+".csr -key "+name+".key"+options)
	}
	return openssl(g.t, g.Dir, "x509 -req -in "+name+".csr -CA "+issuer+".crt -CAkey "+issuer+".key"+options)
}

// corporation returns all of its certificates in any order, and the name of the lowest CA.
func (g generator) corporation() (bundle, lowest string) {
	all, lowest := g.newCA("root", ""), "root"
	for level := range g.IntN(3) {
		name := "level" + strconv.Itoa(level)
		all, lowest = append(all, g.newCA(name, lowest)...), name
	}
	if g.IntN(3) == 0 {
		all = append(append(all, g.newCA("older", "")...), g.certify(lowest, "older", g.caOptions("cross")+" -days "+g.pick("50", "2000")))
	}
	g.Shuffle(len(all), func(i, j int) { all[i], all[j] = all[j], all[i] })
	return strings.Join(all, ""), lowest
}

func (g generator) request(name, issuer string) string {
	return clitest.Certificate("shop/"+name, issuer, "commonName: "+g.pick("ann", "Ann Lee", "web.shop.svc", "x.bad.test", "10.1.2.3", "192.0.2.1", "a_b.test"),
		"subject: {organizations: ["+g.pick("Corp", "Corp", "CORP", "Other", "")+"]}", "dnsNames: ["+g.pick("", "", "web.shop.svc", "web.shop.svc", "x.bad.test")+"]")
}

// secrets mints what it can of the requests, and returns the folder of each Secret that credmint has written.
func (g generator) secrets() (folders []string) {
	bundle, lowest := g.corporation()
	input := supplied("tls.crt", bundle, "tls.key", read(g.t, g.Dir, lowest+".key"))
	if g.IntN(2) == 0 {
		input = byCSR(ca("shop/corp", "offline", "subject: {organizations: [Corp]}", "commonName: "+g.pick("corp", "Corp CA")))
		g.waits(g.line("mint", input)...)
		g.Check(os.Rename(filepath.Join(g.Out, "csr", "shop-corp.csr"), filepath.Join(g.Dir, "corp.csr")))
		if g.Run("accept", g.Write("reply", bundle+g.certify("corp", lowest, g.caOptions("corp")+" -days 500"))).Code != 0 {
			return nil
		}
	}
	mid := ca("shop/mid", "corp", "subject: {organizations: [Corp]}", "commonName: "+g.pick("mid", "Mid CA"), g.pick("", "nameConstraints: {permitted: {dnsDomains: [shop.svc]}}"))
	for i := range 6 {
		name := "leaf" + strconv.Itoa(i)
		more := g.request(name, "corp")
		if g.IntN(3) == 0 {
			more = mid + g.request(name, "mid")
		}
		if result := g.Run(g.line("mint", input+more)...); result.Code == 0 {
			folders = append(folders, g.unpack("shop/"+name))
		} else {
			result.Exits(2)
		}
	}
	return folders
}

var hierarchies = flag.Int("hierarchies", 30, "how many TestOpenSSLAndJavaVerifyWhateverIsWritten generates")

func TestOpenSSLAndJavaVerifyWhateverIsWritten(t *testing.T) {
	t.Parallel()
	seeds := *hierarchies
	var folders []string
	seedOf := map[string]int{}
	for seed := range seeds {
		for _, folder := range (generator{newWorld(t), rand.New(rand.NewPCG(uint64(seed), 0))}).secrets() {
			folders, seedOf[folder] = append(folders, folder), seed
			openssl(t, folder, "verify -CAfile ca.crt -untrusted tls.crt tls.crt")
		}
	}
	if t.Logf("%d of %d requests were served", len(folders), 6*seeds); len(folders) < seeds {
		t.Fatal("too few to show anything")
	}
	for line := range strings.Lines(run(t, "testdata", "java", slices.Concat([]string{"VerifyChains.java"}, folders)...)) {
		if words := strings.Fields(line); words[0] == "refused" {
			t.Errorf("seed %d: Java has %s", seedOf[words[1]], line)
		}
	}
}

package pki_test

import (
	"strings"
	"testing"
)

const (
	upn         = "otherNames: [{oid: 1.3.6.1.4.1.311.20.2.3, utf8Value: ann@shop.example}]"
	asCA        = "basicConstraints=critical,CA:TRUE"
	forWeb      = "subjectAltName=DNS:web.shop.svc"
	bothUsages  = "usages: [digital signature, server auth, client auth]"
	constraints = "nameConstraints: {critical: true, permitted: {dnsDomains: [shop.svc]}, excluded: {ipRanges: [0.0.0.0/0]}}"
)

func TestAReplyMustGiveWhatWasAskedAndNoMore(t *testing.T) {
	t.Parallel()
	type reply struct {
		spec       string
		extensions []string
		refusal    string
	}
	const noAddresses = "excluded;IP:0.0.0.0/0.0.0.0"
	limited := "isCA: true\n  commonName: mesh\n  dnsNames: []\n  " + constraints
	each(t, map[string]reply{
		"no other name":      {upn, []string{forWeb}, "lacks the name .*ann@shop.example"},
		"another other name": {upn, []string{forWeb + ",otherName:1.3.6.1.4.1.311.20.2.3;UTF8:bob@shop.example"}, "has the name .*bob@shop.example"},
		"one more name":      {"", []string{forWeb + ",DNS:db.shop.svc"}, `has the name "db.shop.svc"`},
		"a wildcard":         {"", []string{"subjectAltName=DNS:*.shop.svc"}, `has the name "\*.shop.svc"`},
		"one usage of two":   {bothUsages, []string{forWeb, "extendedKeyUsage=serverAuth"}, `lacks the usage "client auth"`},
		"one more usage":     {bothUsages, []string{forWeb, "extendedKeyUsage=serverAuth,clientAuth,codeSigning"}, `has the usage "code signing"`},
		"a CA for a leaf":    {"", []string{forWeb, asCA}, "a leaf was asked for"},
		"no constraints":     {limited, []string{asCA}, `permits only "shop.svc", and permits every name.*excludes "0.0.0.0/0"`},
		"wider constraints":  {limited, []string{asCA, "nameConstraints=critical,permitted;DNS:svc," + noAddresses}, `and permits "svc"`},
		"weaker constraints": {limited, []string{asCA, "nameConstraints=permitted;DNS:shop.svc," + noAddresses}, "not critical"},
	}, func(w world, r reply) {
		corp := newCorporation(w.t)
		w.waits(w.line("mint", byCSR(leaf("web", "offline", r.spec)))...)
		w.refuses("accept", corp.with(w, "web", r.extensions...), corp.root()).Says(r.refusal)
		w.Must("accept", corp.sign(w, "web", ""), corp.root())
	})
}

func TestAChainThatOpenSSLFindsTooWeakIsRefused(t *testing.T) {
	t.Parallel()
	w, corp := newWorld(t), corporation{t, t.TempDir()}
	openssl(t, corp.dir, "req -x509 -newkey rsa:1024 -nodes -keyout root.key -out root.crt -days 3650 -subj /CN=Old-Root"+caUsages)
	w.refuses(w.line("mint", corp.newKey(ecKey).issuing("")+corpLeaf)...).Blames("data[tls.crt]", "RSA", "1024")
	w.waits(w.line("mint", csrLeaf)...)
	w.refuses("accept", corp.sign(w, "web", ""), corp.root()).Blames("shop/web", "RSA", "1024")
}

func TestAReplyForTheIngressMustSuitBrowsers(t *testing.T) {
	t.Parallel()
	w, corp := newWorld(t), newCorporation(t)
	input := strings.Replace(byCSR(leaf("apps", "offline", `dnsNames: ["*.apps.demo.test"]`)), "csr\n", "csr\n    credmint.io/serves: ingress\n", 1)
	w.waits(w.line("mint", strings.Replace(input, "namespace: shop", "namespace: openshift-ingress", 1))...)
	csr := " -in " + w.Out + "/csr/openshift-ingress-apps.csr"
	sign := func(days string) string {
		return w.Write(days+".crt", openssl(t, corp.dir, "x509 -req -CA root.crt -CAkey root.key -copy_extensions copyall -days "+days+csr))
	}
	w.refuses("accept", sign("826"), corp.root()).Blames("825")
	w.Must("accept", sign("397"), corp.root())
}

func TestACSRHasTheFormThatItsSignerInsistsOn(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	csr := func(lines ...string) (text, key string) {
		w.waits(w.line("mint", byCSR(leaf("web", "offline", append(lines, bothUsages)...)))...)
		return openssl(t, w.Out, "req -verify -noout -text -in csr/shop-web.csr"), openssl(t, w.Out, "req -noout -pubkey -in csr/shop-web.csr")
	}
	plain, firstKey := csr()
	matches(t, plain, "ecdsa-with-SHA256", "Extended Key Usage")
	shaped, key := csr("signatureAlgorithm: ECDSAWithSHA384", "encodeUsagesInRequest: false")
	matches(t, shaped, "ecdsa-with-SHA384")
	same(t, "it has usages", strings.Contains(shaped, "Key Usage"), false)
	same(t, "the key", key, firstKey)
}

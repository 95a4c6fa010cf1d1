package cluster_test

import (
	"bytes"
	"crypto/rand"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/credmint/credmint/internal/testkit"
	"github.com/credmint/credmint/internal/testkit/apiserver"
	"github.com/credmint/credmint/internal/testkit/clitest"
)

const password = `---
{apiVersion: v1, kind: Secret, metadata: {name: login, namespace: shop, annotations: {credmint.io/generate: "{password: password, auth: htpasswd}"}},
  stringData: {username: app, url: "db://$(password)"}}
`

// issueAsCertManager has OpenSSL make a Secret in the cluster. With no issuer it is self-signed. It returns the entries.
func (s *site) issueAsCertManager(name string, issuer content, subject string, extensions ...string) content {
	s.t.Helper()
	key, certificate := filepath.Join(s.Dir, name+".key"), filepath.Join(s.Dir, name+".crt")
	args := []string{"req", "-x509", "-config", os.DevNull, "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-noenc", "-days", "90",
		"-subj", subject, "-keyout", key, "-out", certificate, "-addext", "subjectKeyIdentifier=hash"}
	for _, extension := range extensions {
		args = append(args, "-addext", extension)
	}
	if issuer != nil {
		args = append(args, "-CA", s.Write("issuer.crt", string(issuer["tls.crt"])), "-CAkey", s.Write("issuer.key", string(issuer["tls.key"])),
			"-addext", "authorityKeyIdentifier=keyid")
	}
	if output, err := exec.Command(testkit.Program(s.t, "openssl"), args...).CombinedOutput(); err != nil {
		s.t.Fatalf("%v: %s", err, output)
	}
	entries := content{}
	for entry, path := range map[string]string{"tls.crt": certificate, "tls.key": key} {
		var err error
		entries[entry], err = os.ReadFile(path)
		s.Check(err)
	}
	entries["ca.crt"] = entries["tls.crt"]
	if issuer != nil {
		entries["ca.crt"] = issuer["ca.crt"]
		if !bytes.Equal(issuer["tls.crt"], issuer["ca.crt"]) {
			entries["tls.crt"] = slices.Concat(entries["tls.crt"], issuer["tls.crt"])
		}
	}
	text, err := json.Marshal(corev1.Secret{
		TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Secret"}, Type: corev1.SecretTypeTLS, Data: entries,
		ObjectMeta: metav1.ObjectMeta{Name: name, Annotations: map[string]string{"cert-manager.io/certificate-name": name}},
	})
	s.Check(err)
	s.kubectl(string(text), "create", "-f", "-")
	return entries
}

func (s *site) foreignCA(name string, issuer content) content {
	return s.issueAsCertManager(name, issuer, "/CN="+name, "basicConstraints=critical,CA:TRUE", "keyUsage=critical,digitalSignature,keyEncipherment,keyCertSign")
}

func (s *site) foreignLeaf(name string, issuer content) content {
	return s.issueAsCertManager(name, issuer, "/O=shop", "subjectAltName=DNS:"+name+".example.com", "keyUsage=critical,digitalSignature,keyEncipherment")
}

// nightsUntilSettled fails the test if any night parts two pods, or a pod and its predecessor.
func (s *site) nightsUntilSettled(secrets ...string) {
	s.t.Helper()
	for range 5 {
		before := s.loaded(secrets[0], secrets[0])
		s.night("")
		s.peersAgree("after a sync", secrets...)
		s.accepts("across a sync", before, s.live(secrets[1]).Data)
		s.accepts("across a sync", s.live(secrets[1]).Data, before)
	}
	s.isSettled()
}

func TestAdoptKeepsACAWhoseKeyIsThere(t *testing.T) {
	for name, first := range map[string]func(*site){"with no state": func(*site) {}, "after a mint with no cluster": func(s *site) { s.mint(root + web + db) }} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t)
			ca := s.foreignCA("root", nil)
			theirs := map[string]content{"web": s.foreignLeaf("web", ca), "db": s.foreignLeaf("db", ca)}
			first(s)
			s.untouched(func() { s.Run(s.mintLine(root+web+db, s.admin)...).Exits(2) })

			s.AsPlanned(s.mintLine(root+web+db, s.admin, "--adopt")...).Exits(0)
			for name, entries := range theirs {
				s.equal(name+"'s certificate", entries["tls.crt"], s.live(name).Data["tls.crt"])
			}
			s.onlyNoted(func() { s.mint(root+web+db, s.admin, "--adopt") })
			s.Must("verify", s.admin)

			// What the CA signed before must be accepted by a peer that has only its renewed certificate, and the reverse.
			s.Ahead = 70 * day
			s.night("")
			s.equal("the CA is as it was", false, bytes.Contains(s.live("db").Data["ca.crt"], ca["tls.crt"]))
			s.accepts("after the renewal", s.live("db").Data, theirs["web"])
			s.accepts("after the renewal", theirs["web"], s.live("db").Data)
			s.equal("the CA's identifier", s.Certificates(ca["tls.crt"])[0].SubjectKeyId, s.Certificates(s.live("db").Data["ca.crt"])[0].SubjectKeyId)
		})
	}
}

func TestAdoptRollsOverFromACAWhoseKeyIsGone(t *testing.T) {
	middle := clitest.CA("shop/middle", "root") + strings.ReplaceAll(web+db, "{name: root}", "{name: middle}")
	for name, c := range map[string]struct {
		input  string
		issuer func(*site, content) content
	}{
		"the root's":            {root + web + db, func(_ *site, ca content) content { return ca }},
		"above an intermediate": {root + middle, func(s *site, ca content) content { return s.foreignCA("middle", ca) }},
	} {
		t.Run(name, func(t *testing.T) {
			s, _ := newPair(t)
			ca := s.foreignCA("root", nil)
			issuer := c.issuer(s, ca)
			theirs := s.foreignLeaf("web", issuer)
			s.foreignLeaf("db", issuer)
			s.remove("Secret", "root")
			s.startCurrent(1, mounting("web"), mounting("db"))

			s.AsPlanned(s.mintLine(c.input, s.admin, "--adopt")...).Exits(0)
			s.equal("the certificate", theirs["tls.crt"], s.live("web").Data["tls.crt"])
			s.accepts("by ca/", content{"ca.crt": []byte(s.Files()["ca/"+s.ns+"-root.crt"])}, theirs)
			s.nightsUntilSettled("web", "db")
			if _, err := s.verdict(s.live("db").Data, theirs); err == nil {
				t.Error("the old root is still trusted")
			}
			s.equal("roots in ca/", 1, len(s.Certificates([]byte(s.Files()["ca/"+s.ns+"-root.crt"]))))
		})
	}
}

func TestALostStateIsRecoveredByAdoptAndSync(t *testing.T) {
	stores := clitest.Certificate("shop/java", "root", "commonName: java", "keystores: {pkcs12: {create: true, passwordSecretRef: {name: store, key: password}}}")
	input := uploader + clitest.Annotated(root, `credmint.io/crl: "true"`) + web + db + password + stores
	for name, lose := range map[string]func(*site) string{"the state": (*site).StateDir, "the whole folder": func(s *site) string { return s.Out }} {
		t.Run(name, func(t *testing.T) {
			s, _ := newPair(t)
			s.mint(input, s.admin)
			s.startCurrent(1, mounting("web"), mounting("db"), app{kind: "Deployment", name: "agent", container: reads("uploader")})
			login, store, oldKey, oldWeb := s.live("login").Data, s.live("store").Data, s.liveKey("uploader"), s.live("web").Data
			s.Check(os.RemoveAll(lose(s)))

			s.mint(input, s.admin, "--adopt")
			s.podsCanLogIn("uploader", "agent")
			s.equal("the lists in ca.crl", 2, bytes.Count(s.live("web").Data["ca.crl"], []byte("BEGIN")))
			s.equal("the certificate", oldWeb["tls.crt"], s.live("web").Data["tls.crt"])
			s.nightsUntilSettled("web", "db")
			s.podsCanLogIn("uploader", "agent")
			s.equal("the lost state's key works", false, s.Works(oldKey))
			s.equal("the login", login, s.live("login").Data)
			s.equal("the keystore's password", store, s.live("store").Data)
			s.equal("the lists in the end", 1, bytes.Count(s.live("web").Data["ca.crl"], []byte("BEGIN")))
		})
	}
}

func TestOnlyNamingALivePasswordReplacesIt(t *testing.T) {
	eachSite(t, map[string]func(*site){
		"someone else's": func(s *site) {
			s.create("{apiVersion: v1, kind: Secret, metadata: {name: login}, stringData: {password: known-to-the-database}}")
			s.mint(password)
		},
		"one that was edited": func(s *site) {
			s.mint(password, s.admin)
			s.patch("Secret", "login", "stringData: {password: known-to-the-database}")
		},
	}, func(s *site, arrange func(*site)) {
		arrange(s)
		s.apply("--force").Exits(2)
		s.Run(s.mintLine(password, s.admin, "--force")...).Exits(2)
		s.Run("rotate", "--all", s.admin, "--force").Exits(2)
		s.Run(s.syncLine(password)...).Exits(3)
		s.equal("the password", "known-to-the-database", string(s.live("login").Data["password"]))

		s.mint(password, s.admin, "--adopt")
		s.equal("the URL", "db://known-to-the-database", string(s.live("login").Data["url"]))
		s.Must("rotate", "--only", s.ns+"/login")
		s.mint(password, s.admin, "--adopt")
		s.delivered()
		s.equal("the new password's length", 32, len(s.live("login").Data["password"]))
	})
}

func TestTheInputsOwnSecretIsFilledWithItsValues(t *testing.T) {
	s := newSite(t)
	s.kubectl(s.local(password), "apply", "-f", "-")
	s.mint(password, s.admin)
	s.delivered()
}

func TestAdoptReplacesWhatDoesNotWorkAndRefusesWhatItCannotKeep(t *testing.T) {
	eachSite(t, map[string]struct {
		spoil func(*site)
		code  int
	}{
		"another key":    {func(s *site) { s.patch("Secret", "web", "stringData: {tls.key: none}") }, 0},
		"expired":        {func(s *site) { s.Ahead = 100 * day }, 0},
		"no root":        {func(s *site) { s.patch("Secret", "web", "data: {ca.crt: null}") }, 2},
		"no certificate": {func(s *site) { s.patch("Secret", "web", "stringData: {tls.crt: other}") }, 2},
	}, func(s *site, c struct {
		spoil func(*site)
		code  int
	}) {
		s.foreignLeaf("web", s.foreignCA("root", nil))
		s.remove("Secret", "root")
		c.spoil(s)
		if s.Run(s.mintLine(root+web, s.admin, "--adopt")...).Exits(c.code); c.code != 0 {
			s.mint(root+web, s.admin, "--adopt", "--force")
		}
		s.Must("verify", s.admin)
	})
}

func TestAdoptCanBeKilledAtEveryWrite(t *testing.T) {
	for step, struck := 1, true; struck; step++ {
		s := siteIn(t, clitest.New(t), apiserver.Shared(t), "t"+strings.ToLower(rand.Text()[:8]))
		theirs := s.foreignLeaf("web", s.foreignCA("root", nil))
		s.remove("Secret", "root")
		s.create("{apiVersion: v1, kind: Secret, metadata: {name: login}, stringData: {password: known-to-the-database}}")
		line := s.mintLine(root+web+password, s.admin, "--adopt")
		struck = s.Start(clitest.DiskFault{Kill: true, N: int64(step)}, line...).Wait().Code == -1
		s.Must(line...)
		s.delivered()
		s.equal("the certificate", theirs["tls.crt"], s.live("web").Data["tls.crt"])
		s.equal("the roots", 2, len(s.Certificates(s.live("web").Data["ca.crt"])))
		s.equal("the password", "known-to-the-database", string(s.live("login").Data["password"]))
	}
}

func TestAdoptCutsASecretLooseFromItsCertificate(t *testing.T) {
	s := newSite(t)
	s.foreignLeaf("web", s.foreignCA("root", nil))
	s.patch("Secret", "web", "metadata: {ownerReferences: [{apiVersion: cert-manager.io/v1, kind: Certificate, name: web, uid: 1a2b}]}")
	s.mint(root+web, s.admin, "--adopt")
	s.equal("owners whose removal would delete it", 0, len(s.live("web").OwnerReferences))
}

package openshift_test

import (
	"crypto/x509"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/credmint/credmint/internal/testkit/clitest"
)

func TestBrowsersGetWhatTheyAskOfAServer(t *testing.T) {
	t.Parallel()
	w := clitest.New(t)
	plain := strings.Replace(served("shop/plain", "none", "plain.shop.svc"), "credmint.io/serves", "note", 1)
	w.Must("mint", "-f", w.Write("in.yaml", root+plain+api+apps+"  duration: 19799h\n"))
	for name, want := range map[string][]x509.ExtKeyUsage{
		"openshift-ingress/apps": {x509.ExtKeyUsageServerAuth}, "openshift-config/api": {x509.ExtKeyUsageServerAuth}, "shop/plain": nil,
	} {
		leaf := w.Certificates(w.Secret(name)["tls.crt"])[0]
		if life := leaf.NotAfter.Sub(leaf.NotBefore); !slices.Equal(leaf.ExtKeyUsage, want) || life >= 825*24*time.Hour {
			t.Errorf("%s has the extended usages %v, and lasts %s", name, leaf.ExtKeyUsage, life)
		}
	}
}

func TestWhatBrowsersOrOpenShiftWouldRefuseIsNotIssued(t *testing.T) {
	t.Parallel()
	names := "api." + domain
	for i := range 64 {
		names += fmt.Sprintf(", api-%d.example.org", i)
	}
	for _, c := range [][2]string{
		{"spec.privateKey: asks for Ed25519", root + strings.Replace(apps, "ECDSA", "Ed25519", 1)},
		{"spec.privateKey: asks for ECDSA-521", root + strings.Replace(api, "ECDSA", "ECDSA, size: 521", 1)},
		{"spec.issuerRef: leads to CA cert-manager/root", strings.Replace(root, "ECDSA", "Ed25519", 1) + apps},
		{"spec.duration: .*825 days", root + apps + "  duration: 19800h\n"},
		{"spec.usages: lacks server auth", root + apps + "  usages: [digital signature, code signing]\n"},
		{"spec.usages: lacks digital signature", root + apps + "  usages: [key agreement, server auth]\n"},
		{"has 65 names", root + served("openshift-config/api", "api", names)},
	} {
		w := clitest.New(t)
		w.Unchanged(func() { w.Run("mint", "-f", w.Write("in.yaml", c[1])).Exits(2).Says(c[0]) })
	}
}

func TestApplyTakesNoNameFromAWorkingCertificate(t *testing.T) {
	s := newSite(t)
	s.mint(root + api).Exits(0)
	s.trust()
	s.trustInKubeconfig()
	theirs := clitest.New(t)
	theirs.Must("mint", "-f", theirs.Write("in.yaml", root+served("openshift-config/bought", "api", "api."+domain)))
	s.kubectl("create", "-f", theirs.Out+"/manifests")
	for _, item := range []string{`{"servingCertificate": {"name": "bought"}}`, `{"names": ["*.` + domain + `"], "servingCertificate": {"name": "bought"}}`} {
		s.kubectl("patch", "apiserver", "cluster", "--type=merge", "-p", `{"spec": {"servingCerts": {"namedCertificates": [`+item+`]}}}`)
		s.refused(func() { s.Run("apply", s.admin).Exits(2).Blames("Secret openshift-config/bought", "--force") })
	}
	s.Must("apply", s.admin, "--force")
	s.refused(func() { s.Must("apply", s.admin) })
}

func TestTheAPIsRolloverLocksNobodyOut(t *testing.T) {
	s := newSite(t)
	s.mint(root + api).Exits(0)
	s.trust()
	s.trustInKubeconfig()
	s.Must("apply", s.admin)
	s.Must("rotate", "--ca", "cert-manager/root", s.admin)
	s.trust()
	doSwitch := []string{"rotate", "--ca", "cert-manager/root", "--switch", s.admin}
	s.refused(func() { s.Run(doSwitch...).Exits(1).Blames("CN=root", "certificate-authority-data") })
	s.trustInKubeconfig()
	s.Must(doSwitch...)
}

func TestOnlyTheBundleThatOpenShiftUsesCounts(t *testing.T) {
	s := newSite(t)
	s.mint(root + apps).Exits(0)
	s.trust()
	setBundle := func(namespace, name, text string) {
		s.kubectl("delete", "configmap", name, "-n", namespace, "--ignore-not-found")
		s.kubectl("create", "configmap", name, "-n", namespace, "--from-file=ca-bundle.crt="+s.Write("bundle.pem", text))
	}
	other := clitest.New(t)
	other.Must("mint", "-f", other.Write("in.yaml", root))
	ours, public := s.read(s.rootFile()), other.Files()["ca/cert-manager-root.crt"]
	const damaged = "-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n"

	setBundle("openshift-config-managed", "trusted-ca-bundle", public)
	s.refused(func() { s.Run("apply", s.admin).Exits(2).Blames("kubectl get clusteroperator network") })
	setBundle("openshift-config", "custom-ca", ours+damaged)
	s.refused(func() { s.Run("apply", s.admin).Exits(2).Blames("custom-ca", "PEM block 2") })

	setBundle("openshift-config-managed", "trusted-ca-bundle", public+ours)
	s.Run("apply", s.admin).Exits(3)
	s.Run("verify", s.admin).Exits(3).Finds("ConfigMap openshift-config/custom-ca: ca-bundle.crt", "PEM block 2")
	setBundle("openshift-config", "custom-ca", ours)
	s.Must("verify", s.admin)
}

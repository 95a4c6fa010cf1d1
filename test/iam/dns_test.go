package iam_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/credmint/credmint/internal/testkit/clitest"
)

const (
	ingressID     = "demo-openshift-ingress-operator-cloud-credentials"
	installConfig = "{apiVersion: v1, metadata: {name: demo}, credentialsMode: Manual, platform: {ibmcloud: {resourceGroupName: prod}}}"
)

var (
	ingress = clitest.Request("openshift-ingress-operator/cloud-credentials", "internet-svcs:Reader,Writer", "dns-svcs:Manager")

	inOwnGroup = []string{"dns-svcs" + inProd + ": Manager", "internet-svcs" + inProd + ": Reader,Writer"}
	onPublic   = "internet-svcs serviceInstance=" + clitest.PublicDNSID + ": Reader,Writer"
	onPrivate  = "dns-svcs serviceInstance=" + clitest.PrivateDNSID + ": Manager"
)

func (w world) installerChooses(field, crn string) {
	w.CreateManifests("out", installConfig, `ibmcloud: {resourceGroupName: prod, `+field+`: "`+crn+`"}`)
}

func TestTheDNSInstanceOutlivesTheInstallersFiles(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.installerChooses("cisInstanceCRN", clitest.PublicDNS)
	line := w.bareLine(ingress)
	w.Must(asPlan(line, "--admin-access", "--json")...).Grants("need", "internet-svcs serviceInstance="+clitest.PublicDNSID+": Administrator (one instance)").NamesNone("dns-svcs")
	w.AsPlanned(line...).Exits(0)
	w.holds(grants{ingressID: {onPublic}}, 1)

	w.Check(os.RemoveAll(filepath.Join(w.Out, "manifests")))
	for _, later := range [][]string{line, rotateAll, prune, {"verify"}} {
		w.Must(later...)
	}
	w.settled(grants{ingressID: {onPublic}}, 1)
}

func TestAnExistingInstallMovesToItsDNSInstanceWithTheSameKey(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	line := w.mintLine(ingress)
	w.Must(line...).Says("can use a DNS instance only in resource group prod")
	key := w.APIKey("openshift-ingress-operator/cloud-credentials")

	w.installerChooses("dnsInstanceCRN", clitest.PrivateDNS)
	w.Run("verify").Exits(3).Finds(clitest.PrivateDNS, "credmint mint")
	w.AsPlanned(line...).Exits(0)
	w.holds(grants{ingressID: with(inOwnGroup, onPrivate)}, 1)
	w.Must(prune...)
	w.Must("verify")
	if w.holds(grants{ingressID: {onPrivate}}, 1); !w.Works(key) {
		t.Error("the key was replaced")
	}
}

func TestAccountWideDNSRolesAreKeptButNotMade(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	line := w.accountWideLine(ingress)
	w.Must(line...)
	w.installerChooses("cisInstanceCRN", clitest.PublicDNS)
	w.Must(line...)
	w.Must(prune...)
	w.Must("verify")
	w.holds(grants{ingressID: {"dns-svcs: Manager", "internet-svcs: Reader,Writer"}}, 1)

	w = newWorld(t)
	w.installerChooses("cisInstanceCRN", clitest.PublicDNS)
	w.Must(w.accountWideLine(ingress)...)
	w.holds(grants{ingressID: {onPublic}}, 1)
}

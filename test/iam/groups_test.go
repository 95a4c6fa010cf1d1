package iam_test

import (
	"maps"
	"strings"
	"testing"

	"github.com/credmint/credmint/internal/testkit/clitest"
	"github.com/credmint/credmint/pkg/ibmcloud/sandbox"
)

const (
	machineAPI = "demo-openshift-machine-api-ibmcloud-credentials"
	controller = "demo-openshift-cloud-controller-manager-ibm-cloud-credentials"
)

// onNetwork is the roles in the group of an existing VPC. None of them reaches an instance.
var onNetwork = []string{
	"is resourceGroupId=rg-0002 securityGroupId=*: Operator,Viewer",
	"is resourceGroupId=rg-0002 subnetId=*: Operator,Viewer",
	"is resourceGroupId=rg-0002 vpcId=*: Operator,Viewer",
}

func withGroups(t *testing.T) world {
	w := newWorld(t)
	w.IAM.Edit(func(a *sandbox.Account) {
		a.Groups = append(a.Groups, sandbox.Group{ID: "rg-0002", Name: "network"}, sandbox.Group{ID: "rg-0003", Name: "dns"})
	})
	return w
}

// annotated gives a request annotations, and a name of its own.
func annotated(request, annotations string) string {
	return strings.Replace(request, "metadata: {name: ", "metadata: {annotations: {"+annotations+"}, name: more-", 1)
}

const extendsInDNS = `credmint.io/extends: "true", credmint.io/resource-group: dns`

func TestOnlyWhatLooksTheVPCUpGetsRolesInItsGroup(t *testing.T) {
	t.Parallel()
	w := withGroups(t)
	line, want := mintRelease(t), maps.Clone(releaseGrants)
	want[machineAPI] = with(want[machineAPI], append(onNetwork, "resource=rg-0002 resourceType=resource-group: Viewer")...)
	want[controller] = with(want[controller], onNetwork...)
	w.Must(line...)

	w.Must(asPlan(line, "--network-resource-group-name", "network", "--admin-access", "--json")...).
		Grants("add", "is vpcId=*: Operator, Viewer (group network)").
		Grants("need", "is vpcId=*: Administrator (group network)", "resource-group: Administrator, Viewer (group network)")
	w.writesNothing(func() {
		w.Run(with(line, "--network-resource-group-name", "netwrk")...).Exits(2).Blames("network", `"netwrk"`)
	})
	w.AsPlanned(with(line, "--network-resource-group-name", "network")...).Exits(0)
	w.settled(want, 5)
	w.Must("verify")
	w.writesNothing(func() { w.Idle(line...) })

	// The cluster's own group undoes it.
	w.Must(with(line, "--network-resource-group-name", clitest.Group, "--json")...).Grants("unrequested", "is vpcId=*: Operator, Viewer (group network)")
	w.Must(with(prune, "--json")...).Grants("remove", "is vpcId=*: Operator, Viewer (group network)")
	w.settled(releaseGrants, 5)
}

func TestAnExtensionReachesAThirdGroup(t *testing.T) {
	t.Parallel()
	w := withGroups(t)
	line := w.mintLine(shop)
	extended := with(line, "-f", w.Write("dns.yaml", annotated(clitest.Request(uploader, "dns-svcs:Reader"), extendsInDNS)+
		strings.Replace(annotated(clitest.Request(uploader, "cloud-object-storage:Writer"), `credmint.io/extends: "true"`), "more-", "writer-", 1)))
	want := maps.Clone(shopGrants)
	want[uploaderID] = []string{"cloud-object-storage" + inProd + ": Reader,Viewer,Writer", viewsProd, "dns-svcs resourceGroupId=rg-0003: Reader"}

	w.Must(asPlan(extended, "--admin-access", "--json")...).
		Grants("add", "dns-svcs: Reader (group dns)").Grants("need", "dns-svcs: Administrator (group dns)", "resource-group: Viewer (group dns)")
	w.AsPlanned(extended...).Exits(0)
	w.settled(want, 2)
	w.Must("verify")
	w.writesNothing(func() { w.Idle(extended...); w.Must(prune...) })

	w.Must(line...).Warns("dns.yaml").NamesNone("--prune")
	w.Run("verify").Exits(3).Finds("dns-svcs: Reader (group dns)", "credmint retire --prune")
	w.writesNothing(func() { w.Run(prune...).Exits(1).Blames("dns.yaml", "--force") })
	w.Must(with(prune, "--force")...)
	w.settled(shopGrants, 2)
}

func TestAnExtensionClearsTheFindingOfAGrantMadeByHand(t *testing.T) {
	t.Parallel()
	w := withGroups(t)
	w.Must(w.mintLine(shop)...)
	w.addPolicy(uploaderID, "dns-svcs", "rg-0003", "Reader")
	w.Run("verify").Exits(3).Finds("dns-svcs: Reader (group dns)", "credmint.io/extends")
	w.Must(w.mintLine(shop + annotated(clitest.Request(uploader, "dns-svcs:Reader"), extendsInDNS))...)
	w.Must("verify")
}

func TestBadExtensionsChangeNothing(t *testing.T) {
	t.Parallel()
	dns := clitest.Request(uploader, "dns-svcs:Reader")
	for want, input := range map[string]string{
		`spec.secretRef: extends the request for Secret shop/uplaoder.*\n.*did you mean "shop/uploader"`: annotated(clitest.Request("shop/uplaoder", "is:Viewer"), extendsInDNS),
		`more-.*resource-group\]: .*no group named "dnz"`:                                                annotated(dns, `credmint.io/extends: "true", credmint.io/resource-group: dnz`),
		`also claimed by.*\n.*credmint.io/extends`:                                                       annotated(dns, "credmint.io/resource-group: dns"),
		`"yes" is not a known value`:                                                                     annotated(dns, `credmint.io/extends: "yes"`),
		`names a resource group, and so does`:                                                            strings.Replace(annotated(dns, extendsInDNS), "}]", "}, {name: resourceGroupId, value: rg-0002}]", 1),
		`means nothing on a request that extends another`:                                                annotated(dns, extendsInDNS+", credmint.io/namespace-selector: a=b"),
	} {
		w := withGroups(t)
		w.writesNothing(func() { w.Run(w.mintLine(shop + input)...).Exits(2).Says(want) })
	}
}

func TestAnExtensionOfAnUnselectedRequestIsSkipped(t *testing.T) {
	t.Parallel()
	w := withGroups(t)
	preview := annotated(clitest.Request("shop/preview", "is:Viewer"), "release.openshift.io/feature-set: TechPreviewNoUpgrade")
	extension := strings.Replace(annotated(clitest.Request("shop/preview", "dns-svcs:Reader"), extendsInDNS), "more-", "dns-", 1)
	w.Must(w.mintLine(shop+preview+extension, "--json")...).Skips("dns-shop.preview")
	w.settled(shopGrants, 2)
}

func TestARepeatedGroupFlagIsRefused(t *testing.T) {
	t.Parallel()
	w := withGroups(t)
	w.Must(w.mintLine(shop, "--resource-group-name", clitest.Group)...)
	w.writesNothing(func() {
		w.Run(w.mintLine(shop, "--resource-group-name", "network")...).Exits(2).Names("--network-resource-group-name")
	})
}

package cluster_test

import (
	"testing"
)

func TestASecondClusterGetsNothingUnlessItIsAdded(t *testing.T) {
	production, dev := newPair(t)
	production.mint(uploader+root+web, production.admin)
	production.Must("rotate", "--all")
	for _, line := range [][]string{{"apply"}, {"apply", "--force"}, {"rotate", "--all"}, dev.mintLine(uploader + root + web)} {
		dev.untouched(func() { dev.Run(append(line, dev.admin)...).Exits(1).Names("--add-cluster") })
	}
	dev.apply("--add-cluster").Exits(0)
	dev.delivered()
	dev.apply().Exits(0)
	production.apply().Exits(0)
	production.retire().Exits(0)
	production.isSettled()
}

func TestTheWrongClusterCannotRetireAKeyThatTheInstallerDelivered(t *testing.T) {
	eachPair(t, map[string][][]string{
		"rotate, then apply":     {{"rotate", "--all"}, {"apply", "--restart"}},
		"a rotate that delivers": {{"rotate", "--all", "--restart"}},
	}, func(t *testing.T, steps [][]string) {
		production, dev := newPair(t)
		production.mint(uploader)
		production.kubectl("", "create", "-f", production.Out+"/manifests")
		old := production.liveKey("uploader")
		for _, line := range steps[:len(steps)-1] {
			dev.Must(line...)
		}
		delivery := steps[len(steps)-1]
		dev.Run(append(delivery, dev.admin)...).Exits(1).Names("--add-cluster")
		dev.retire()
		dev.equal("Secrets in the wrong cluster", 0, len(dev.list("Secret")))
		production.liveKeysWork()

		production.Must(append(delivery, production.admin)...)
		production.retire().Exits(0)
		production.liveKeysWork()
		production.equal("the old key works", false, production.Works(old))
		production.isSettled()
	})
}

func TestDestroyIsRefusedWhileAClusterIsRecorded(t *testing.T) {
	a, b := newPair(t)
	a.mint(uploader+root+web, a.admin)
	b.apply("--add-cluster").Exits(0)
	key := a.liveKey("uploader")
	a.untouched(func() {
		a.Run("destroy", "--yes").Exits(1).Names("--forget-cluster")
		a.Run("destroy", "--yes", "--forget-cluster", a.clusterID()).Exits(1).Blames(b.clusterID())
	})
	a.Must("destroy", "--yes", "--forget-cluster", a.clusterID(), "--forget-cluster", b.clusterID())
	a.equal("the key works", false, a.Works(key))
	a.equal("files", 0, len(a.Files()))
}

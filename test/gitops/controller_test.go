package gitops_test

import (
	"errors"
	"path/filepath"
	"testing"

	sealed "github.com/bitnami/sealed-secrets/pkg/apis/sealedsecrets/v1alpha1"
	corev1 "k8s.io/api/core/v1"

	"github.com/credmint/credmint/internal/assess"
)

// deployPodsFirst is deploy with a slow controller. Flux applies a workload before its SealedSecret, so the new pods read the old Secrets.
func (s *shop) deployPodsFirst(step string) {
	s.t.Helper()
	s.commit()
	old := s.pods()
	s.controller.Stop()
	awaitNextSecond()
	s.apply(s.build("production"))
	current := s.awaitRollouts()
	s.controller.Start()
	s.awaitUnsealing()
	s.admits(step, current)
	s.logsIn(step, old, current)
	s.uploads(step, current)
}

func TestAPodThatStartsBeforeTheUnsealingIsRestartedAgain(t *testing.T) {
	s := newShop(t)
	s.requestAPIKey()
	s.add("uploader.yaml", uploader)
	s.install()
	first, old := s.live("uploader").Data, s.pods()

	s.run("rotate", "--only", "shop/uploader").Exits(0)
	s.deployPodsFirst("the new key")
	s.equal("restarted", []string{"uploader"}, s.restartedSince(old))
	s.same("what the new pod has loaded", first, s.loaded("uploader", "uploader"))

	s.settle("the rotation")
	s.same("what the last pod has loaded", s.live("uploader").Data, s.loaded("uploader", "uploader"))
	s.equal("the old key works", false, s.Works(string(first["ibmcloud_api_key"])))
	s.isSettled()
}

func TestARolloverSurvivesLosingThatRaceAtEveryStep(t *testing.T) {
	s := newShop(t, admission, database)
	s.install()
	first := s.contents(exampleSecrets...)
	s.run("rotate", "--ca", "shop/root-ca").Exits(0)
	s.deployPodsFirst("the start of the rollover")
	s.settleBy(s.deployPodsFirst, "the rollover")
	s.hasLeft(first)
	s.isSettled()
}

func TestARolloutThatIsUnderWayIsLeftToFinish(t *testing.T) {
	s := newShop(t)
	s.requestAPIKey()
	s.add("uploader.yaml", uploader)
	s.install()
	s.run("rotate", "--only", "shop/uploader").Exits(0)
	s.commit()
	built := s.build("production")
	s.follow("the new key", func() {
		s.awaitUnsealing()
		s.sync().Done()
		s.equal("the build", built, s.build("production"))
		s.uploads("during the rollout", s.pods())
	})
	s.settle("the rotation")
}

func TestASealedSecretThatTheControllerCannotOpenNeedsAPerson(t *testing.T) {
	s := newShop(t)
	s.requestAPIKey()
	s.add("uploader.yaml", uploader)
	s.install()
	first := s.liveKey()

	s.sealFor(s.newSealingCertificate())
	s.run("rotate", "--only", "shop/uploader").Exits(0)
	s.commit()
	s.apply(s.build("production"))
	s.awaitRollouts()
	s.awaitRefusal("uploader")
	s.sync().Exits(3)
	s.equal("the key in the cluster works", true, s.Works(first))

	s.sealFor(s.controller.Certificate)
	s.sync().Done()
	s.deploy("the right certificate")
	s.settle("the rotation")
	s.equal("the old key works", false, s.Works(first))
}

// The Secret is current, but git could no longer restore it.
func TestASealedSecretThatCannotBeOpenedNeedsAPersonBeforeItsContentChanges(t *testing.T) {
	s := newShop(t)
	s.requestAPIKey()
	s.install()
	s.sealFor(s.newSealingCertificate())
	s.sync().Done()
	s.commit()
	s.apply(s.build("production"))
	s.awaitRefusal("uploader")
	s.sync("--json").Needs(assess.Undelivered)
	s.Run("status", s.cluster).Exits(3)

	s.sealFor(s.controller.Certificate)
	s.sync().Done()
	s.deploy("the right certificate")
	s.sync().Exits(0)
}

func (s *shop) awaitRefusal(name string) {
	s.t.Helper()
	s.await("the controller's refusal", func() error {
		var secret sealed.SealedSecret
		if s.Check(s.admin.Get(s.t.Context(), s.key(name), &secret)); secret.Status.Conditions[0].Status != corev1.ConditionFalse {
			return errors.New("it has not tried yet")
		}
		return nil
	})
}

// listFiles wires in a sealed install that has no Component.
func (s *shop) listFiles() {
	paths, err := filepath.Glob(filepath.Join(s.Out, "sealed", "*.yaml"))
	s.Check(err)
	list := "resources:\n"
	for _, path := range paths {
		list += "  - sealed/" + filepath.Base(path) + "\n"
	}
	s.Write("credmint/kustomization.yaml", list)
	s.Write(overlay, "resources: [../base, ../credmint]\n")
}

// The controller unseals every SealedSecret when it starts, over whatever the Secret holds.
func TestAKeyIsNotRetiredWhileItsSealedSecretWouldBringItBack(t *testing.T) {
	s := newShop(t)
	s.cluster = "--no-cluster"
	s.requestAPIKey()
	s.withInput("mint").Exits(0)
	s.listFiles()
	s.deploy("the first commit")
	first := s.liveKey()

	s.cluster = "--kubeconfig=" + s.server.Kubeconfig
	s.run("rotate", "--only", "shop/uploader").Done()
	s.equal("the Secret has the old key", false, s.liveKey() == first)
	s.run("retire", "--yes").Exits(1)
	s.Run("verify", s.cluster).Exits(3)

	s.controller.Stop()
	s.controller.Start()
	s.await("the controller to put the old key back", func() error {
		if s.liveKey() != first {
			return errors.New("the Secret has the new one")
		}
		return nil
	})
	s.equal("the key in the cluster works", true, s.Works(s.liveKey()))

	s.deploy("the new key")
	s.run("retire", "--yes").Exits(0)
	s.equal("the old key works", false, s.Works(first))
	s.equal("the key in the cluster works", true, s.Works(s.liveKey()))
}

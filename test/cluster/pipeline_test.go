package cluster_test

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"filippo.io/age"
	batchv1 "k8s.io/api/batch/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/credmint/credmint/internal/lists"
	"github.com/credmint/credmint/internal/testkit"
	"github.com/credmint/credmint/internal/testkit/bucket"
	"github.com/credmint/credmint/internal/testkit/clitest"
	"github.com/credmint/credmint/internal/testkit/releasetest"
	"github.com/credmint/credmint/pkg/ibmcloud/sandbox"
)

func examplePath(t *testing.T, name string) string {
	return filepath.Join(testkit.Root(t), "examples", "pipeline", name)
}

func example(t *testing.T, name string) string {
	t.Helper()
	text, err := os.ReadFile(examplePath(t, name))
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

// encrypt gives the site an age identity, and returns its recipient.
func (s *site) encrypt() string {
	identity, err := age.GenerateX25519Identity()
	s.Check(err)
	s.Env["CREDMINT_AGE_IDENTITY"] = identity.String()
	return identity.Recipient().String()
}

// shell runs a line of bash in a folder, with credmint on its PATH.
func (s *site) shell(dir, line string) (string, error) {
	cmd := exec.Command(testkit.Program(s.t, "bash"), "-ec", line)
	cmd.Dir, cmd.Env = dir, []string{
		"PATH=" + filepath.Join(s.Dir, "bin") + string(filepath.ListSeparator) + os.Getenv("PATH"), "HOME=" + s.Dir,
		aheadVariable + "=" + s.Ahead.String(), "GORACE=atexit_sleep_ms=0", "GIT_CONFIG_NOSYSTEM=1",
	}
	for name, value := range s.Env {
		cmd.Env = append(cmd.Env, name+"="+value)
	}
	output, err := cmd.CombinedOutput()
	return string(output), err
}

// installCredmint puts this test binary on the shell's PATH.
func (s *site) installCredmint() {
	self, err := os.Executable()
	s.Check(err)
	s.Check(os.Mkdir(filepath.Join(s.Dir, "bin"), 0o755))
	s.Check(os.Symlink(self, filepath.Join(s.Dir, "bin", "credmint")))
}

// job runs a line of bash that must end with this code, and print no secret.
func (s *site) job(code int, dir, line string) string {
	s.t.Helper()
	output, err := s.shell(dir, line)
	got := 0
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		got, err = exit.ExitCode(), nil
	}
	if s.Check(err); got != code {
		s.t.Fatalf("%s: exit code %d, want %d:\n%s", line, got, code, output)
	}
	for _, value := range s.Minted() {
		if strings.Contains(output, value) {
			s.t.Errorf("%s: a secret value is in the output", line)
		}
	}
	return output
}

// serveRelease returns an image with the example release's requests for OpenShift's own components.
func (s *site) serveRelease() string {
	paths, err := filepath.Glob(filepath.Join(testkit.Root(s.t), "examples", "release", "0000_[2-5]*.yaml"))
	s.Check(err)
	files := map[string][]byte{}
	for _, path := range paths {
		files[filepath.Base(path)], err = os.ReadFile(path)
		s.Check(err)
	}
	return releasetest.Serve(s.t, releasetest.Build(s.t, "4.20.2", files), "", "")
}

// clusterKeys returns the API keys in every namespace.
func (s *site) clusterKeys() (keys []string) {
	secrets, err := s.server.Kubelet.Client.CoreV1().Secrets("").List(s.t.Context(), metav1.ListOptions{})
	s.Check(err)
	for _, secret := range secrets.Items {
		if key := secret.Data["ibmcloud_api_key"]; key != nil {
			keys = append(keys, string(key))
		}
	}
	s.KeepSecret(keys...)
	return keys
}

// cronJobLine returns a line of bash that runs the CronJob's container as its pod would: with an empty volume, and no kubeconfig.
func (s *site) cronJobLine(kubeconfig string) string {
	s.t.Helper()
	var job batchv1.CronJob
	s.Check(yaml.Unmarshal([]byte(s.in("credmint").kubectl("", "get", "cronjob/credmint", "-o", "json")), &job))
	pod := job.Spec.JobTemplate.Spec.Template.Spec
	container := pod.Containers[0]
	if len(container.Command) > 0 || pod.SecurityContext.RunAsUser != nil || container.SecurityContext.RunAsUser != nil ||
		!*container.SecurityContext.ReadOnlyRootFilesystem || len(pod.Volumes) != 1 || pod.Volumes[0].EmptyDir == nil {
		s.t.Error("want the image's entry point, no fixed user, a read-only root folder and only an emptyDir")
	}
	// Kubernetes writes a variable as $(NAME).
	line := "credmint " + strings.NewReplacer("$(", "${", ")", "}", "="+container.VolumeMounts[0].MountPath, "=$(mktemp -d -p .)").Replace(strings.Join(container.Args, " "))
	if output, err := s.shell(s.Dir, "unshare -rm mount -t tmpfs none /var/run"); err != nil {
		s.t.Logf("a kubeconfig stands in for the pod's own login, which needs a mount namespace: %s", output)
		return "KUBECONFIG=" + kubeconfig + " " + line
	}
	s.Write("serviceaccount/token", strings.TrimSpace(s.in("credmint").kubectl("", "create", "token", pod.ServiceAccountName)))
	s.Write("serviceaccount/ca.crt", string(s.server.Config.CAData))
	address, err := url.Parse(s.server.Config.Host)
	s.Check(err)
	return fmt.Sprintf(`KUBERNETES_SERVICE_HOST=%s KUBERNETES_SERVICE_PORT=%s unshare -rm bash -ec '
		mount -t tmpfs none /var/run; mkdir -p /var/run/secrets/kubernetes.io; cp -r serviceaccount /var/run/secrets/kubernetes.io; %s'`,
		address.Hostname(), address.Port(), line)
}

func TestTheCIJobAndTheCronJobRotateOpenShiftsKeys(t *testing.T) {
	s, state := newOpenShift(t), bucket.New(t)
	storage := s.in(storageNamespace)
	s.installCredmint()
	maps.Copy(s.Env, state.Env())
	s.Env["STATE_URL"], s.Env["S3_ENDPOINT"], s.Env["RELEASE"] = state.URL, state.Endpoint, s.serveRelease()

	// The install, as the installer delivers it, and then the guide's steps.
	s.Must("mint", "--release", s.Env["RELEASE"], "--name=demo", "--resource-group-name", clitest.Group)
	s.server.Kubectl(t, "", "create", "-f", filepath.Join(s.Out, "manifests"))
	drivers := storage.startCurrent(3, storageDriver)
	s.Env["CREDMINT_AGE_RECIPIENTS"] = s.encrypt()
	s.Must("rekey")
	s.Must("move-state", state.URL, "--s3-endpoint", state.Endpoint)
	s.create("{apiVersion: v1, kind: Namespace, metadata: {name: credmint, labels: {pod-security.kubernetes.io/warn: restricted}}}")
	s.server.Kubectl(t, "", "create", "--warnings-as-errors", "-f", examplePath(t, "cronjob.yaml"))
	s.applyRights(s.Must(append(state.Flags(), "rbac", "--service-account=credmint/credmint")...).Stdout)
	kubeconfig := s.server.KubeconfigFor(t, "credmint", "credmint")
	s.Env["TMPDIR"] = t.TempDir()

	for _, line := range []string{"KUBECONFIG=" + kubeconfig + " " + examplePath(t, "ci-job.sh"), s.cronJobLine(kubeconfig)} {
		night := func() string {
			t.Helper()
			s.Ahead += day
			defer storage.podsCanLogIn("ibm-cloud-credentials", storageNodes)
			return s.job(0, s.Dir, line)
		}
		working := func(keys []string) int { return len(lists.Filter(keys, s.Works)) }
		night()
		old, object := s.clusterKeys(), state.Object()
		if output := night(); strings.Count(output, "\n") != 1 || !bytes.Equal(object, state.Object()) {
			t.Errorf("an idle night has written the state, or said more than a line:\n%s", output)
		}

		s.Ahead += 90 * day
		night()
		current := s.clusterKeys()
		drivers = storage.awaitPods(storageNodes, 3, drivers)
		s.equal("new keys, and old ones that work", []int{5, 5}, []int{len(lists.Without(current, old)), working(old)})
		night()
		s.equal("new keys that work, old ones, and keys in IAM", []int{5, 0, 5}, []int{working(current), working(old), len(s.IAM.Account().Keys)})
	}
	left, err := os.ReadDir(s.Env["TMPDIR"])
	s.Check(err)
	s.equal("folders that the CI job has left", 0, len(left))

	// A mistyped URL starts no second install.
	s.job(2, s.Dir, "STATE_URL+=x KUBECONFIG="+kubeconfig+" "+examplePath(t, "ci-job.sh"))
}

// gitSite has a repository whose job is git-job.sh, and a second checkout of it, in which the site's own runs happen.
type gitSite struct {
	*site
	origin, laptop string
}

func newGitSite(t *testing.T, more string) gitSite {
	testkit.Program(t, "git")
	s := newSite(t)
	g := gitSite{s, filepath.Join(s.Dir, "origin"), filepath.Join(s.Dir, "laptop")}
	s.Out = filepath.Join(g.laptop, "credentials")
	s.Env["CREDMINT_AGE_RECIPIENTS"], s.Env["KUBECONFIG"] = s.encrypt(), s.server.Kubeconfig
	s.installCredmint()
	s.Write(".gitconfig", "[user]\nname = CI\nemail = ci@example.com\n[init]\ndefaultBranch = main\n")
	s.Write("laptop/requests/shop.yaml", s.local(example(t, "requests/shop.yaml")+more))
	s.job(0, g.laptop, "git init -q --bare ../origin; git init -q; git remote add origin ../origin; git add .; git commit -qm Start; git push -qu origin main")
	return g
}

// run is the job in a new checkout, after a line of bash there.
func (g gitSite) run(code int, before string) string {
	g.t.Helper()
	dir := g.t.TempDir()
	output := g.job(code, dir, "git clone -q "+g.origin+" .\n"+before+"\nexec "+examplePath(g.t, "git-job.sh")+" --name demo --resource-group-name "+clitest.Group)
	if _, err := os.Stat(filepath.Join(dir, "credentials", "manifests")); err == nil {
		g.t.Error("the job has left its manifests")
	}
	return output
}

func (g gitSite) head() string { return g.job(0, g.origin, "git rev-parse HEAD") }

func TestTheGitJobKeepsEveryRecord(t *testing.T) {
	g := newGitSite(t, "")
	// The state of a job that is cancelled and fails is pushed too, or the next would find a service ID that it does not know.
	pid := filepath.Join(g.Dir, "pid")
	cancel := func() {
		if output, err := g.shell(g.Dir, "kill $(cat "+pid+")"); err != nil {
			t.Errorf("cancelling the job: %s", output)
		}
	}
	g.IAM.Intercept(func(call sandbox.Call) sandbox.Fault {
		if call.Op == sandbox.OpCreatePolicy {
			return sandbox.Fault{Status: 403, Then: cancel}
		}
		return sandbox.Fault{}
	})
	g.run(1, "echo $$ >"+pid)
	g.keysStayAlive()
	g.run(0, `echo "$IC_API_KEY" >stray`)
	first, commit := g.liveKey("uploader"), g.head()
	g.untouched(func() { g.run(0, "") })
	g.equal("the commit after an idle run", commit, g.head())

	g.Ahead = 91 * day
	g.untouched(func() { g.run(1, "git checkout -q --detach") })
	g.equal("the keys after a job that could not have pushed", 1, len(g.IAM.Account().Keys))
	g.run(0, "(cd "+g.laptop+"; git pull -q; echo x >README; git add README; git commit -qm Unrelated; git push -q)")
	second := g.liveKey("uploader")
	g.equal("the two keys work", []bool{true, true}, []bool{g.Works(first), second != first && g.Works(second)})
	g.Ahead += day
	g.run(0, "test -f README")
	g.equal("a night later", []bool{false, true}, []bool{g.Works(first), g.Works(second)})

	// Someone pushes another certificate for the same Secret while the job runs.
	g.job(0, g.laptop, "git pull -q")
	g.Must("rotate", "--only", g.ns+"/web-tls")
	g.Ahead += 91 * day
	said := g.run(1, "(cd "+g.laptop+"; git add credentials/credmint-state; git commit -qm Rotate; git push -q)")
	rescue := strings.TrimSpace(g.job(0, g.origin, "git branch --list 'credmint-rescue-*'"))
	if rescue == "" || !strings.Contains(said, "Merge the branch "+rescue) {
		t.Fatalf("the job names no branch with its state:\n%s", said)
	}
	g.job(0, t.TempDir(), "git clone -qb "+rescue+" "+g.origin+" .; credmint status --output-dir credentials --kubeconfig $KUBECONFIG")

	g.KeepSecret(first, second, g.liveKey("uploader"), string(g.live("web-tls").Data["tls.key"]), "PRIVATE KEY")
	g.job(0, g.origin, "git log --all --patch --text")
}

func TestTheGitJobKeepsARootCurrentThatAPersonHasCommitted(t *testing.T) {
	g := newGitSite(t, "")
	g.run(0, "")
	g.job(0, g.laptop, "git pull -q")
	g.Must("rotate", "--ca", g.ns+"/root", g.admin)
	g.job(0, g.laptop, "git add --all; git commit -qm Roll; git push -q")
	for range 3 {
		g.Ahead += day
		g.run(0, "")
	}
	g.equal("the committed root", string(g.live("web-tls").Data["ca.crt"]), g.job(0, g.origin, "git show HEAD:credentials/ca/"+g.ns+"-root.crt"))
}

func TestTheGitJobServesAWebhookGoesPastACSRAndUndoesNoRevocation(t *testing.T) {
	g := newGitSite(t, hook("web")+clitest.Annotated(clitest.Certificate("shop/partner", "outside", "commonName: partner"), "credmint.io/signed-by: csr"))
	g.createHook("web")
	g.run(3, "")
	first := g.live("web-tls").Data
	g.Ahead = 61 * day
	g.run(3, "")
	leaked := g.live("web-tls").Data
	g.equal("the certificate is renewed", false, bytes.Equal(first["tls.crt"], leaked["tls.crt"]))
	g.accepts("in the webhook's caBundle", g.caBundle(), leaked)

	g.job(0, g.laptop, "git pull -q")
	g.Run("revoke", g.ns+"/web-tls", "--yes", g.admin).Done()
	replaced := g.live("web-tls").Data
	g.equal("the key is replaced", false, bytes.Equal(leaked["tls.key"], replaced["tls.key"]))
	g.untouched(func() {
		if said := g.run(2, ""); !strings.Contains(said, "stale") {
			t.Errorf("a job that runs before the push does not call its state stale:\n%s", said)
		}
	})
	g.job(0, g.laptop, "git add credentials/credmint-state; git commit -qm Revoke; git push -q")
	g.run(3, "")
	g.equal("the key is still the new one", true, bytes.Equal(replaced["tls.key"], g.live("web-tls").Data["tls.key"]))
}

package cluster_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"filippo.io/age"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"sigs.k8s.io/yaml"

	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/internal/testkit"
	"github.com/credmint/credmint/internal/testkit/clitest"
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

func TestCIJob(t *testing.T) {
	testkit.Program(t, "git")
	s := newSite(t)
	s.Env["AGE_RECIPIENT"], s.Env["KUBECONFIG"] = s.encrypt(), s.server.Kubeconfig
	self, err := os.Executable()
	s.Check(err)
	s.Check(os.Mkdir(filepath.Join(s.Dir, "bin"), 0o755))
	s.Check(os.Symlink(self, filepath.Join(s.Dir, "bin", "credmint")))
	s.Write(".gitconfig", "[user]\nname = CI\nemail = ci@example.com\n[init]\ndefaultBranch = main\n")
	s.Write("seed/requests/shop.yaml", s.local(example(t, "requests/shop.yaml")))
	var logs string
	must := func(output string, err error) string {
		if t.Helper(); err != nil {
			t.Fatalf("%v\n%s", err, output)
		}
		logs += output
		return output
	}
	must(s.shell(s.Dir, "cd seed; git init -q; git add .; git commit -qm Start; git clone -q --bare . ../origin"))
	origin := filepath.Join(s.Dir, "origin")
	head := func() string { return must(s.shell(origin, "git rev-parse HEAD")) }
	s.Env["ORIGIN"], s.Env["SCRIPT"] = origin, examplePath(t, "ci-job.sh")
	job := func(step string) (string, error) {
		return s.shell(t.TempDir(), `git clone -q "$ORIGIN" .; echo "$IC_API_KEY" >stray; "$SCRIPT" `+step)
	}

	// The state of a job that fails is pushed too, or the next would find a service ID that it does not know.
	s.IAM.Intercept(func(call sandbox.Call) sandbox.Fault {
		if call.Op == sandbox.OpCreatePolicy {
			return sandbox.Fault{Status: 403}
		}
		return sandbox.Fault{}
	})
	if _, err := job("deliver"); err == nil {
		t.Error("a job that IAM refused succeeded")
	}
	s.keysStayAlive()
	must(job("deliver"))
	first, certificate, commit := s.liveKey("uploader"), s.live("web-tls").Data["tls.crt"], head()
	s.untouched(func() {
		must(job("retire"))
		must(job("deliver"))
	})
	s.equal("commit after a night with nothing to do", commit, head())

	s.Ahead = 85 * day
	must(job("deliver"))
	second := s.liveKey("uploader")
	if second == first || !s.Works(first) || slices.Equal(certificate, s.live("web-tls").Data["tls.crt"]) {
		t.Error("want a new key and certificate, and the old key still working")
	}
	must(job("retire"))
	s.equal("the two keys work", []bool{false, true}, []bool{s.Works(first), s.Works(second)})

	must(s.shell(origin, "git log --patch --text"))
	s.KeepSecret(first, second, string(s.live("web-tls").Data["tls.key"]), "PRIVATE KEY", s.Env["CREDMINT_AGE_IDENTITY"])
	for _, value := range s.Minted() {
		if strings.Contains(logs, value) {
			t.Error("a secret value is in a job's log or in git")
		}
	}
}

// documents returns those of a kind in the CronJob's manifest.
func documents[T any](t *testing.T, kind string) (objects []T) {
	t.Helper()
	for text := range strings.SplitSeq(example(t, "cronjob.yaml"), "\n---\n") {
		if strings.Contains(text, "\nkind: "+kind+"\n") {
			var object T
			if err := yaml.UnmarshalStrict([]byte(text), &object); err != nil {
				t.Fatal(err)
			}
			objects = append(objects, object)
		}
	}
	return objects
}

// installCronJobs applies the manifest with these rules, and returns what runs a CronJob's command line as its pod would.
func (s *site) installCronJobs(rules []rbacv1.PolicyRule) func(name string) clitest.Result {
	s.Env["CREDMINT_AGE_RECIPIENTS"] = s.encrypt()
	s.mint(example(s.t, "requests/shop.yaml"), s.admin)
	s.create(workload("Deployment", "web", mounts("web-tls"), reads("uploader")))

	role := documents[rbacv1.Role](s.t, "Role")[0]
	role.Rules = rules
	roleText, err := yaml.Marshal(role)
	s.Check(err)
	texts := strings.Split(example(s.t, "cronjob.yaml"), "\n---\n")
	texts[slices.IndexFunc(texts, func(text string) bool { return strings.Contains(text, "\nkind: Role\n") })] = string(roleText)
	s.patch("Namespace", s.ns, "{metadata: {labels: {pod-security.kubernetes.io/warn: restricted}}}")
	s.kubectl(s.local(strings.ReplaceAll(strings.Join(texts, "\n---\n"), "namespace: credmint", "namespace: shop")), "create", "--warnings-as-errors", "-f", "-")

	s.Write("account/token", strings.TrimSpace(s.kubectl("", "create", "token", "credmint")))
	s.Write("account/ca.crt", string(s.server.Config.CAData))
	kubeconfig := s.Write("config/kubeconfig", strings.NewReplacer(
		"https://kubernetes.default.svc", s.server.Config.Host, "/var/run/secrets/kubernetes.io/serviceaccount", filepath.Join(s.Dir, "account"),
	).Replace(documents[corev1.ConfigMap](s.t, "ConfigMap")[0].Data["kubeconfig"]))
	// A right that no case takes away together with the other.
	if slices.Contains(rules[len(rules)-1].Verbs, "patch") {
		s.awaitRight(kubeconfig, "patch", install.ObjectID{APIVersion: "apps/v1", Kind: "Deployment", Namespace: s.ns, Name: "web"})
	} else {
		s.awaitRight(kubeconfig, "get", install.ObjectID{APIVersion: "v1", Kind: "Secret", Namespace: s.ns, Name: "uploader"})
	}

	return func(name string) clitest.Result {
		jobs := documents[batchv1.CronJob](s.t, "CronJob")
		container := jobs[slices.IndexFunc(jobs, func(job batchv1.CronJob) bool { return job.Name == name })].Spec.JobTemplate.Spec.Template.Spec.Containers[0]
		volumes := map[string]string{"config": filepath.Dir(kubeconfig), "state": s.Out, "work": s.t.TempDir()}
		args := container.Args
		for i := range args {
			for _, mount := range container.VolumeMounts {
				args[i] = strings.Replace(args[i], "="+mount.MountPath, "="+volumes[mount.Name], 1)
			}
		}
		return s.process(args...)
	}
}

// releasedRules is the Role that people have copied from the last release. It cannot list pods.
var releasedRules = []rbacv1.PolicyRule{
	{APIGroups: []string{""}, Resources: []string{"secrets"}, ResourceNames: []string{"uploader", "web-tls"}, Verbs: []string{"get", "patch"}},
	{APIGroups: []string{"apps"}, Resources: []string{"deployments", "statefulsets", "daemonsets"}, Verbs: []string{"list"}},
	{APIGroups: []string{"apps"}, Resources: []string{"deployments"}, ResourceNames: []string{"web"}, Verbs: []string{"patch"}},
}

func TestARoleThatCannotListPodsRenewsAndRevokesNothing(t *testing.T) {
	s := newSite(t)
	run := s.installCronJobs(releasedRules)
	first := s.liveKey("uploader")
	s.Ahead = 85 * day
	run("credmint-rotate").Exits(3).Says("may not list pods")
	run("credmint-retire").Exits(1).Says("may not list pods")
	s.equal("the key is new, and the old one works", true, s.liveKey("uploader") != first && s.Works(first))
}

func TestCronJobsRotateAndLaterRetire(t *testing.T) {
	s := newSite(t)
	s.keysStayAlive()
	run := s.installCronJobs(documents[rbacv1.Role](t, "Role")[0].Rules)
	night := func() {
		run("credmint-retire").Exits(0)
		run("credmint-rotate").Exits(0)
	}
	first := s.liveKey("uploader")
	s.untouched(night)

	s.Ahead = 85 * day
	night()
	second := s.liveKey("uploader")
	if second == first || !s.Works(first) {
		s.t.Error("want a new key, and the old one still working")
	}
	s.Ahead += day
	night()
	s.equal("the two keys work", []bool{false, true}, []bool{s.Works(first), s.Works(second)})
	s.equal("rolls", map[string]int64{"Deployment/web": 1}, s.rolls())
}

func TestCronJobsNeedEachRight(t *testing.T) {
	cases := map[string][]rbacv1.PolicyRule{}
	// The right to list pods has a test of its own.
	rules := slices.DeleteFunc(documents[rbacv1.Role](t, "Role")[0].Rules, func(rule rbacv1.PolicyRule) bool { return rule.Resources[0] == "pods" })
	for i, rule := range rules {
		for _, word := range slices.Concat(rule.Verbs, rule.Resources, rule.ResourceNames) {
			without := func(words []string) []string {
				return slices.DeleteFunc(slices.Clone(words), func(w string) bool { return w == word })
			}
			less := slices.Clone(rules)
			less[i].Verbs, less[i].Resources, less[i].ResourceNames = without(rule.Verbs), without(rule.Resources), without(rule.ResourceNames)
			if len(less[i].Verbs) == 0 {
				less = slices.Delete(less, i, i+1)
			} else if len(less[i].Resources) == 0 || len(less[i].ResourceNames) == 0 && len(rule.ResourceNames) > 0 {
				continue // The same as taking the verbs away, or else no limit at all.
			}
			cases[rule.Resources[0]+" without "+word] = less
		}
	}
	eachSite(t, cases, func(s *site, rules []rbacv1.PolicyRule) {
		run := s.installCronJobs(rules)
		s.Ahead = 85 * day
		run("credmint-rotate").Exits(1).Says("forbid")
	})
}

func TestCronJobsSuitAnImageWithNoShellAndAnyUser(t *testing.T) {
	t.Parallel()
	for _, job := range documents[batchv1.CronJob](t, "CronJob") {
		pod := job.Spec.JobTemplate.Spec.Template.Spec
		container := pod.Containers[0]
		if len(container.Command) > 0 || pod.SecurityContext.RunAsUser != nil || container.SecurityContext.RunAsUser != nil ||
			!*pod.SecurityContext.RunAsNonRoot || !*container.SecurityContext.ReadOnlyRootFilesystem {
			t.Errorf("%s: want the image's entry point, no fixed user, no root and a read-only root folder", job.Name)
		}
	}
}

package property_test

import (
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/credmint/credmint/internal/testkit/clitest"
)

const (
	day       = 24 * time.Hour
	inputFile = "input.yaml"
)

// admin runs credmint on one install, and has the oracle judge every run.
type admin struct {
	*clitest.World
	t        *testing.T
	estate   estate
	clusters []*tenancy
	signers  *authorities
	// sealCert is a path if the output is sealed.
	sealCert string
	// avoidsForce makes the admin edit the input, where a hint offers that as well as --force.
	avoidsForce bool

	oracle *oracle
	seen   moment
	// serials has every certificate that each Secret has had, by the Secret's name.
	serials map[string]map[string]bool
}

func newAdmin(t *testing.T) *admin {
	return &admin{World: clitest.New(t), t: t, oracle: newOracle(), serials: map[string]map[string]bool{}}
}

// shorten takes the paths and IDs out of a message, so that a sequence reads as a script.
func (a *admin) shorten(text string) string {
	pairs := []string{" --output-dir " + a.Out, "", a.Dir + "/", "", a.estate.namespace + "/", "ns/"}
	for _, cluster := range a.clusters {
		pairs = append(pairs, cluster.Kubeconfig, cluster.name, cluster.limited, cluster.name+"-limited", cluster.id, cluster.name)
	}
	return strings.NewReplacer(pairs...).Replace(text)
}

func (a *admin) note(format string, args ...any) {
	a.t.Helper()
	a.t.Log(a.shorten(fmt.Sprintf(format, args...)))
}

func (a *admin) fail(format string, args ...any) {
	a.t.Helper()
	a.t.Fatal(a.shorten(fmt.Sprintf(format, args...)))
}

func (a *admin) mintLine() []string {
	return []string{
		"mint", "-f", a.Write(inputFile, a.estate.yaml()),
		"--name=demo", "--resource-group-name=" + clitest.Group, "--cluster-resource-namespace=" + a.estate.namespace,
	}
}

func isDoneOrWaiting(result clitest.Result) bool { return result.Code == 0 || result.Code == 3 }

// mint gives credmint an edited input. If credmint refuses that, the admin undoes the edit and mint returns false.
func (a *admin) mint(next estate, what string, flags ...string) bool {
	return a.edit("mint", next, what, flags...)
}

// edit is mint for either command that takes the input.
func (a *admin) edit(command string, next estate, what string, flags ...string) bool {
	a.note("edit: %s", what)
	previous, files := a.estate, a.Files()
	a.estate = next
	if result := a.run(slices.Concat([]string{command}, a.mintLine()[1:], flags)...); isDoneOrWaiting(result) || !maps.Equal(files, a.Files()) {
		return true
	}
	a.note("the edit is undone")
	a.estate = previous
	a.Write(inputFile, previous.yaml())
	return false
}

// complete adds the flags that this admin gives to every command that takes them.
func (a *admin) complete(line []string) []string {
	line = append(slices.Clone(line), "--json")
	takes := func(commands ...string) bool { return slices.Contains(commands, line[0]) }
	if takes("sync") && !slices.Contains(line, "--kubeconfig") {
		line = append(line, "--no-cluster")
	}
	if takes("apply") && !slices.Contains(line, "--kubeconfig") {
		a.fail("%v would go to the machine's default cluster", line)
	}
	if takes("sync", "mint", "rotate", "accept", "revoke") {
		line = append(line, "--vault-addr="+a.signers.vault.Address)
		line = append(line, a.signers.acme.Flags()...)
	}
	if takes("sync", "mint", "rotate", "accept", "revoke", "retire") && a.sealCert != "" {
		line = append(line, "--seal-cert="+a.sealCert)
	}
	if takes("sync", "mint", "rotate", "accept", "revoke", "retire", "apply") && slices.Contains(line, "--restart") {
		line = append(line, "--restart-timeout=2m")
	}
	if takes("retire", "revoke") {
		line = append(line, "--yes")
	}
	return line
}

// run holds a command to the first rule, whatever its exit code.
func (a *admin) run(line ...string) clitest.Result {
	a.t.Helper()
	before := a.seen
	result := a.runUnjudged(line...)
	a.judge(before, result.Stderr)
	return result
}

func (a *admin) judge(before moment, said string) {
	a.t.Helper()
	if faults := a.oracle.broken(before, a.withReplacedPods(before)); len(faults) > 0 {
		a.fail("that broke %d things that worked:\n%s\n%s", len(faults), strings.Join(faults[:min(len(faults), 12)], "\n"), said)
	}
}

// withReplacedPods adds the pods that a run has restarted to what is seen, because they ran beside their successors.
func (a *admin) withReplacedPods(before moment) moment {
	during := moment{holdings{}, maps.Clone(a.seen.logsIn)}
	for who, contents := range a.seen.holdings {
		during.add(who, contents...)
		if who.workload == "" {
			continue
		}
		during.add(who, before.holdings[who]...)
		for _, c := range before.holdings[who] {
			// A login would be on IAM's record as a use of the old key after its last pod had gone.
			during.logsIn[c.apiKey] = a.Works(c.apiKey)
		}
	}
	return during
}

func (a *admin) runUnjudged(line ...string) clitest.Result {
	a.t.Helper()
	result := a.Run(a.complete(line)...)
	report := result.Report()
	a.note("exit %d: %s%s", result.Code, strings.Join(line, " "), summaryOf(report))
	for _, step := range report.Credentials {
		a.recordSerial(step.Name, strings.TrimLeft(strings.ToLower(step.Serial), "0"))
	}
	a.look()
	return result
}

func summaryOf(report clitest.Report) string {
	var changes []string
	for _, step := range report.Credentials {
		if step.Action != "keep" {
			changes = append(changes, fmt.Sprint(step.Action, " ", step.Name))
		}
	}
	text := " [" + strings.Join(changes, ", ") + "]"
	for _, problem := range report.Errors[:min(len(report.Errors), 2)] {
		text += "\n    error: " + problem.Message + "\n    hint: " + problem.Hint
	}
	return text
}

func (a *admin) recordSerial(secret, serial string) {
	if a.serials[secret] == nil {
		a.serials[secret] = map[string]bool{}
	}
	a.serials[secret][serial] = true
}

// look brings seen up to date.
func (a *admin) look() {
	a.seen = moment{holdings{}, map[string]bool{}}
	for _, cluster := range a.clusters {
		cluster.observe(a.seen.holdings, a.Now())
	}
	a.oracle.setClock(a.Now())
	for who, contents := range a.seen.holdings {
		for _, c := range contents {
			if _, tried := a.seen.logsIn[c.apiKey]; !tried && c.apiKey != "" {
				a.seen.logsIn[c.apiKey] = a.logsIn(c.apiKey)
			}
			if chain := a.oracle.parse(c.chain); len(chain) > 0 {
				a.recordSerial(a.estate.ref(strings.TrimPrefix(who.object, "secret/")), chain[0].SerialNumber.Text(16))
			}
		}
	}
}

func (a *admin) logsIn(apiKey string) bool {
	form := url.Values{"grant_type": {"urn:ibm:params:oauth:grant-type:apikey"}, "apikey": {apiKey}}
	request := httptest.NewRequest(http.MethodPost, "/identity/token", strings.NewReader(form.Encode()))
	request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	response := httptest.NewRecorder()
	a.IAM.ServeHTTP(response, request)
	if works := response.Code == http.StatusOK; works != a.Works(apiKey) {
		a.fail("the login gave status %d, which is not the account's verdict on the key", response.Code)
	}
	return response.Code == http.StatusOK
}

func (a *admin) wait(period time.Duration) {
	a.note("%s pass", period)
	a.Ahead += period
	a.look()
}

// revoke may break anything, and the Secret's certificates so far count as spent from then on.
func (a *admin) revoke(name string, flags ...string) {
	secret := a.estate.ref(name)
	earlier := maps.Clone(a.serials[secret])
	result := a.runUnjudged(append([]string{"revoke", secret}, flags...)...)
	if isDoneOrWaiting(result) || len(result.Report().History) > 0 {
		maps.Copy(a.oracle.leaked, earlier)
	}
}

// moveSigners gives both outside signers a new root, and asks them for new certificates.
func (a *admin) moveSigners(flags ...string) {
	a.note("the signers move to new roots")
	a.signers.replaceOfflineRoot()
	a.signers.replaceVaultRoot()
	a.run(append([]string{"rotate", "--all"}, flags...)...)
	if a.estate.uses(byIssuing) {
		a.run(append([]string{"rotate", "--only", a.estate.ref(string(byIssuing))}, flags...)...)
	}
}

// answerCSRs has every CSR that waits signed, and brings the replies back.
func (a *admin) answerCSRs(flags ...string) {
	a.answer(slices.Sorted(maps.Keys(a.Files())), flags...)
}

// answer is answerCSRs for the CSRs among these paths in the output folder.
func (a *admin) answer(paths []string, flags ...string) {
	files, line := a.Files(), []string{"accept"}
	for _, path := range paths {
		if strings.HasSuffix(path, ".csr") && files[path] != "" {
			line = append(line, a.Write("replies/"+path+".crt", a.signers.reply(files[path])))
		}
	}
	if len(line) > 1 {
		a.run(append(line, flags...)...)
	}
}

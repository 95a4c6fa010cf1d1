package acme_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/credmint/credmint/internal/lists"
	"github.com/credmint/credmint/internal/testkit/clitest"
	"github.com/credmint/credmint/internal/testkit/signers"
	"github.com/credmint/credmint/pkg/ibmcloud/sandbox"
	"github.com/credmint/credmint/pkg/mint"
)

// hookName is the name under which the test binary is the user's DNS command.
const hookName = "dns-hook"

// runHook takes Knot's address and key from a file beside the program.
func runHook(args []string) int {
	settings, err := os.ReadFile(os.Args[0] + ".knot")
	if err == nil {
		address, key, _ := strings.Cut(string(settings), " ")
		knot := &signers.Knot{Address: address, Key: key}
		err = map[string]func(string) error{"present": knot.Add, "cleanup": knot.Remove}[args[0]](fmt.Sprintf("%s TXT %q", args[1], args[2]))
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "the hook failed:", err)
		return 1
	}
	return 0
}

func (u user) installHook() (flag string) {
	self, err := os.Executable()
	u.Check(err)
	u.Write(hookName+".knot", u.server.DNS.Address+" "+u.server.DNS.Key)
	u.Check(os.Symlink(self, filepath.Join(u.Dir, hookName)))
	return "--acme-dns-command=" + filepath.Join(u.Dir, hookName)
}

func TestTheUsersCommandTakesThePlaceOfAnySolver(t *testing.T) {
	u, _ := withPebble(t)
	u.issuer = u.server.Issuer("shop/public", "solvers: [{dns01: {route53: {region: x}}}]")
	hook := u.installHook()
	u.mint(site("web"), hook).Exits(0)
	u.serves("web")
	u.settled(1)
	u.asksNothing(func() {
		u.mint(site("web")).Exits(0).Omits("skipped")
		u.run("rotate", "--all").Exits(2).Names("--acme-dns-command")
	})

	u.Write("credmint.yaml", "acme-dns-command: ./"+hookName+"\n")
	u.Start(clitest.DiskFault{}, u.line("rotate", "--all", "--config=credmint.yaml")...).Wait().Exits(0)
	u.settled(2)

	u.Check(os.Remove(filepath.Join(u.Dir, hookName+".knot")))
	u.run("rotate", "--all", hook).Exits(1).Says("the hook failed")
	u.serves("web")
}

func TestARecordThatCouldNotBeRemovedIsRemovedLater(t *testing.T) {
	u, _ := withPebble(t)
	hook, settings := u.installHook(), filepath.Join(u.Dir, hookName+".knot")
	u.server.Intercept(func(r *http.Request, carryOut func() *httptest.ResponseRecorder) *httptest.ResponseRecorder {
		if strings.Contains(r.URL.Path, "chalZ") {
			_ = os.Rename(settings, settings+".away")
		}
		return carryOut()
	})
	u.mint(site("web"), hook).Exits(0).Warns("shop/web", "_acme-challenge.web.example.com", "cleanup")
	same(t, "records", len(u.server.DNS.TXT()), 2)
	u.Check(os.Rename(settings+".away", settings))
	u.mint(site("web"), hook).Exits(0)
	u.settled(1)
}

func TestADelegatingCNAMEIsFollowedAndAWildcardIsNot(t *testing.T) {
	u, _ := withPebble(t)
	dns := u.server.DNS
	for _, record := range []string{
		"_acme-challenge.web.example.com. CNAME hop.example.com.", "hop.example.com. CNAME web.challenges.example.com.",
		"*.apps.example.com. CNAME balancer.example.org.",
		`_acme-challenge.blog.example.com. TXT "someone else's"`,
	} {
		u.Check(dns.Add(record))
	}
	u.mint(site("web") + site("apps") + site("blog")).Exits(0)
	u.serves("web")
	u.serves("apps")
	same(t, "TXT records", dns.TXT(), []string{"_acme-challenge.blog.example.com. someone else's"})

	u.Check(dns.Add("_acme-challenge.loop.example.com. CNAME _acme-challenge.loop.example.com."))
	u.mint(site("loop")).Exits(1).Blames("CNAME", "_acme-challenge.loop.example.com")
}

func TestNoChallengeIsAnsweredBeforeItsRecordIsSeen(t *testing.T) {
	u, _ := withPebble(t)
	u.Timeout = 300 * time.Millisecond
	u.server.Intercept(func(r *http.Request, carryOut func() *httptest.ResponseRecorder) *httptest.ResponseRecorder {
		same(t, "a challenge was answered", strings.Contains(r.URL.Path, "chalZ"), false)
		return carryOut()
	})
	neverUpdated := signers.StartKnot(t)
	u.Run("mint", u.input(site("web")), "--acme-server="+u.server.Directory, "--acme-dns-resolver="+neverUpdated.Address).
		Exits(1).Blames("TXT", "_acme-challenge.web.example.com").Says("has not appeared")
	u.settled(0)
}

func TestAWrongTSIGKeyIsNamed(t *testing.T) {
	u, _ := withPebble(t)
	right := u.issuer
	u.issuer = strings.Replace(right, u.server.DNS.Key, "d3Jvbmcga2V5", 1)
	u.mint(site("web")).Exits(1).Blames("NOTAUTH", "TSIG")
	u.issuer = strings.Replace(right, "tsigKeyName:", "protocol: TCP, tsigKeyName:", 1)
	u.mint(site("web")).Exits(0).NoWarning()
	u.settled(1)
}

func withCIS(t *testing.T) user {
	t.Parallel()
	u := newUser(t, signers.StartPebble(t).ACME)
	u.World = clitest.NewWith(t, sandbox.Options{PageSize: 1})
	u.server.DNS.ServeCIS(t, u.IAM, clitest.PublicDNS)
	u.issuer = u.server.Issuer("shop/public", `solvers: [{dns01: {webhook: {groupName: acme.example.com, solverName: ibmcis, config: {cisCRN: ["`+clitest.PublicDNS+`"]}}}}]`)
	return u
}

func TestInternetServicesTakeTheAdminsLogin(t *testing.T) {
	u := withCIS(t)
	key := u.Env["IC_API_KEY"]
	delete(u.Env, "IC_API_KEY")
	u.asksNothing(func() {
		access := u.run("plan", u.input(site("web")), "--admin-access", "--json").Exits(0).Report().AdminAccess
		same(t, "the admin's access", lists.Map(access, mint.Permission.String), []string{"internet-svcs serviceInstance=" + clitest.PublicDNSID + ": Manager (one instance)"})
		u.mint(site("web")).Exits(2).Names("IC_API_KEY")
	})
	u.Env["IC_API_KEY"] = key
	u.IAM.Intercept(func(call sandbox.Call) sandbox.Fault {
		if call.Op == sandbox.OpCreateDNSRecord {
			return sandbox.Fault{Status: http.StatusForbidden}
		}
		return sandbox.Fault{}
	})
	u.mint(site("web")).Exits(1).Blames("Manager")
	u.IAM.Intercept(nil)
	u.mint(site("web")).Exits(0)
	u.serves("web")
	same(t, "records", u.IAM.Account().DNSRecords, nil)
}

func TestALostAnswerOfInternetServicesLeavesNoRecord(t *testing.T) {
	u := withCIS(t)
	u.IAM.Intercept(func(call sandbox.Call) sandbox.Fault { return sandbox.Fault{CarryOut: true, Drop: call.N%2 == 0} })
	u.mint(site("web")).Exits(0)
	u.serves("web")
	same(t, "records", u.IAM.Account().DNSRecords, nil)
}

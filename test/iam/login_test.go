package iam_test

import (
	"crypto/rand"
	"net/http/httptest"
	"os"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/IBM/go-sdk-core/v5/core"

	"github.com/credmint/credmint/internal/testkit/clitest"
	"github.com/credmint/credmint/pkg/ibmcloud/sandbox"
)

const (
	iamVariable     = "IBMCLOUD_IAM_API_ENDPOINT"
	managerVariable = "IBMCLOUD_RESOURCE_MANAGEMENT_API_ENDPOINT"
)

func (w world) token() string {
	token, err := (&core.IamAuthenticator{ApiKey: w.IAM.AdminKey(), URL: w.Env[iamVariable]}).GetToken()
	w.Check(err)
	w.KeepSecret(token)
	return token
}

func TestABearerTokenSignsIn(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.Env["IC_IAM_TOKEN"] = "not a token"
	w.Must(w.mintLine(shop)...) // The API key wins.
	delete(w.Env, "IC_API_KEY")
	w.writesNothing(func() { w.Run(rotateAll...).Exits(1).Blames("IC_IAM_TOKEN").NamesNone("not a token") })

	w.Env["IC_IAM_TOKEN"] = "IAM token:  Bearer " + w.token() + "\n"
	w.Must(rotateAll...)
	w.Must(retire...)
	w.settled(shopGrants, 2)
}

func TestATokenThatExpiresAtAnyCallStopsCleanly(t *testing.T) {
	t.Parallel()
	for n := 1; ; n++ {
		w := newWorld(t)
		w.Env["IC_API_KEY"], w.Env["IC_IAM_TOKEN"] = "", w.token()
		var reached atomic.Bool
		w.IAM.Intercept(func(call sandbox.Call) sandbox.Fault {
			if call.N == n {
				reached.Store(true)
				w.IAM.ExpireTokens()
			}
			return sandbox.Fault{}
		})
		line := w.mintLine(shop)
		if result := w.Run(line...); result.Code != 0 {
			if result.Exits(1).Blames("IC_IAM_TOKEN"); strings.Count(result.Stderr, "error:") != 1 {
				t.Errorf("want one error: %s", result)
			}
		}
		w.IAM.Intercept(nil)
		w.KeysWork()
		w.Env["IC_IAM_TOKEN"] = w.token()
		w.Must(line...)
		if w.settled(shopGrants, 2); !reached.Load() {
			return
		}
	}
}

func TestATrustedProfileSignsIn(t *testing.T) {
	t.Parallel()
	profile := &sandbox.Profile{ID: "Profile-5c1e", Name: "installer", CRToken: rand.Text()}
	w := world{clitest.NewWith(t, sandbox.Options{Profile: profile})}
	w.KeepSecret(profile.CRToken)
	delete(w.Env, "IC_API_KEY")
	line := w.mintLine(shop)
	for _, login := range [][2]string{
		{"installer", profile.CRToken},
		{"Profile-5c1e", "@" + w.Write("projected", profile.CRToken)},
		{"crn:v1:bluemix:public:iam-identity::a/0123::profile:Profile-5c1e", "@" + w.Write("saved", profile.CRToken+"\r\n")},
	} {
		w.Env["IBMCLOUD_CR_PROFILE"], w.Env["IBMCLOUD_CR_TOKEN"] = login[0], login[1]
		w.Must(line...)
	}
	// It gets another token by itself.
	w.strike(point{sandbox.OpCreateKey, 1}, sandbox.Fault{Then: w.IAM.ExpireTokens})
	w.Must(rotateAll...)
	w.settled(shopGrants, 4)
	w.Must("history").Names("iam-Profile-5c1e")

	for want, login := range map[string][2]string{
		"needs both":        {"installer", ""},
		"no such file":      {"installer", "@" + profile.CRToken},
		"IAM answered 400:": {"another", profile.CRToken},
	} {
		w.Env["IBMCLOUD_CR_PROFILE"], w.Env["IBMCLOUD_CR_TOKEN"] = login[0], login[1]
		w.Unchanged(func() { w.Run(line...).Exits(1).Says(want, "IBMCLOUD_CR_TOKEN") })
	}
}

func TestAProfilesTokenLeavesNoFile(t *testing.T) {
	t.Parallel()
	w, scratch := world{clitest.NewWith(t, sandbox.Options{Profile: &sandbox.Profile{ID: "Profile-1", Name: "p", CRToken: "compute"}})}, t.TempDir()
	w.Env["IC_API_KEY"], w.Env["IBMCLOUD_CR_PROFILE"], w.Env["IBMCLOUD_CR_TOKEN"], w.Env["TMPDIR"] = "", "p", "compute", scratch
	w.Start(clitest.DiskFault{}, w.mintLine(shop)...).Wait().Exits(0)
	if left, _ := os.ReadDir(scratch); len(left) > 0 {
		t.Errorf("left behind: %v", left)
	}
}

func TestTheInstallConfigNamesTheEndpoints(t *testing.T) {
	t.Parallel()
	for platform, names := range map[string][2]string{"ibmcloud": {"IAM", "ResourceManager"}, "powervs": {"iam", "resource-controller"}} {
		w := newWorld(t)
		first, second := w.Env[iamVariable], httptest.NewServer(w.IAM)
		t.Cleanup(second.Close)
		config := func(url string) string {
			return "--install-config=" + w.Write(rand.Text(), "{apiVersion: v1, metadata: {name: demo}, credentialsMode: Manual, platform: {"+platform+
				": {serviceEndpoints: [{name: VPC, url: unused}, {name: "+names[0]+", url: '"+url+"'}, {name: "+names[1]+", url: '"+url+"'}]}}}")
		}
		line := w.mintLine(shop, "--platform", "ibmcloud")
		// The variables win.
		w.Must(with(line, config(serveNobody(t)))...)
		delete(w.Env, iamVariable)
		delete(w.Env, managerVariable)
		w.writesNothing(func() { w.Must(with(line, config(first))...).NoWarning() })

		w.Must("rotate", "--all", config(second.URL)).Warns(first, second.URL).Says("Next: .*credmint retire .*--install-config")
		w.callsNothing(func() {
			w.Run(with(retire, config("http://iam.example.com"))...).Exits(2).Blames("platform."+platform+".serviceEndpoints", "http://iam.example.com")
		})
		w.Must(with(retire, config(second.URL))...)
		w.Must("verify", config(second.URL))
		w.settled(shopGrants, 2)
		w.Must(with(destroy, config(first))...)
		w.holds(nil, 0)
	}
}

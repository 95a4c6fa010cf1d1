package metrics

import (
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/credmint/credmint/pkg/mint"
)

func TestACertificateThatIsNotIssuedIsNotReadyAndHasNoDates(t *testing.T) {
	report := mint.NewReport()
	report.Install.ID, report.Credentials = "a", []*mint.Step{{Name: "shop/web", Certificate: &mint.Certificate{Name: "web"}, WaitingSince: time.Unix(5, 0)}}
	var out strings.Builder
	if err := Write(&out, []mint.InstallStatus{{Folder: "\xff", Report: report}}, time.Unix(9, 0)); err != nil {
		t.Fatal(err)
	}
	for pattern, want := range map[string]bool{`condition="False".* 1\n`: true, `condition="True".* 0\n`: true, `csr_waiting.* 5\n`: true, "expiration": false, "api_key": false} {
		if regexp.MustCompile(pattern).MatchString(out.String()) != want {
			t.Errorf("a match for %s should be %t:\n%s", pattern, want, &out)
		}
	}
}

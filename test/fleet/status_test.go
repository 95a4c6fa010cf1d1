package fleet_test

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/credmint/credmint/internal/testkit"
	"github.com/credmint/credmint/internal/testkit/clitest"
)

const day = 24 * time.Hour

// newFleet makes an install in each condition, and returns their folders, the least urgent first.
func newFleet(t *testing.T) (w *clitest.World, folders []string) {
	w = newSite(t)
	mint := func(name string, age time.Duration, input string) string {
		w.Ahead, folders = -age, append(folders, filepath.Join(w.Dir, name))
		w.Run("mint", "-f", w.Write("input.yaml", input), "--name", name, "--account-wide", "--sandbox", "--output-dir", folders[len(folders)-1]).Omits("error")
		w.Ahead = 0
		return folders[len(folders)-1]
	}
	mint("fine", 0, requests)
	w.Must("rotate", "--only", "shop/uploader", "--sandbox", "--output-dir", mint("rotating", 20*day, requests))
	mint("waiting", day, clitest.Annotated(clitest.Certificate("shop/web", "none", "commonName: web"), "credmint.io/signed-by: csr"))
	mint("due", 70*day, requests)
	mint("expired", 120*day, requests)
	mint("broken", 0, requests)
	w.Write("broken/credmint-state/records/shop_web.record", "{")
	folders[0] = filepath.Join(folders[0], "credmint-state")
	return w, folders
}

func TestStatusListsAFleetTheMostUrgentFirst(t *testing.T) {
	w, folders := newFleet(t)
	status := func(folders []string, flags ...string) clitest.Result {
		return w.Run(slices.Concat([]string{"status"}, folders, flags)...)
	}
	status(folders).Exits(1).Says(`/broken +- +error .*\n.*/expired +expired +expired .*shop/web: it has expired\n.* due +due .*shop/web.*\n.* waiting +waiting .*\n`+
		`.* rotating +rotating .*superseded key.*\n.* fine +ok +3 `, "error: .*/broken: .*damaged")
	status(folders[:5]).Exits(3)
	status(folders[:2]).Exits(0)
	status(folders[:2], "--within=50d").Exits(3)
	status(folders[:1], "--output-dir=a").Exits(2)

	var listed []string
	for _, install := range status(folders, "--json").Exits(1).Report().Installs {
		listed = slices.Insert(listed, 0, install.Folder)
		if isBroken := install.Folder == folders[5]; (install.Error != "") != isBroken || (len(install.Credentials) == 0) != isBroken {
			t.Errorf("%s has %d credentials, and the error %q", install.Folder, len(install.Credentials), install.Error)
		}
	}
	if !slices.Equal(listed, folders) {
		t.Errorf("the order is the reverse of %v", listed)
	}
}

func promtool(t *testing.T, stdin string, args ...string) {
	t.Helper()
	cmd := exec.Command(testkit.Program(t, "promtool"), args...)
	cmd.Stdin = strings.NewReader(stdin)
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Errorf("promtool %v: %v\n%s", args, err, out)
	}
}

func TestTheExampleAlertsFireOnRealMetrics(t *testing.T) {
	w, folders := newFleet(t)
	metrics := w.Must(append([]string{"status", "--metrics", filepath.Join(w.Dir, "a \"quoted\"\nfolder")}, folders...)...).Stdout
	promtool(t, metrics, "check", "metrics")
	expiry := w.Run("status", "--json", "--output-dir", folders[3]).Report().Step("shop/web").Expires
	w.Must("status", "--metrics", "--output-dir", folders[3]).Says(
		`^certmanager_certificate_expiration_timestamp_seconds{.*issuer_kind="[A-Za-z]*",issuer_name="root",name="web",namespace="shop".*} ` + regexp.QuoteMeta(fmt.Sprint(float64(expiry.Unix()))))

	// promtool's clock starts at zero, so each timestamp is made relative to now. The file is never refreshed.
	test := "rule_files: [" + filepath.Join(testkit.Root(t), "examples", "monitoring", "alerts.yaml") + "]\nevaluation_interval: 5m\ntests:\n- interval: 5m\n  input_series:\n"
	for _, sample := range regexp.MustCompile(`(?m)^([a-z].*) (\S+)$`).FindAllStringSubmatch(strings.ReplaceAll(metrics, w.Dir+"/", ""), -1) {
		value, err := strconv.ParseFloat(sample[2], 64)
		if w.Check(err); strings.Contains(sample[1], "timestamp") {
			value -= float64(w.Now().Unix())
		}
		test += fmt.Sprintf("  - {series: %q, values: '%.0f+0x2400'}\n", sample[1], value)
	}
	test += "  promql_expr_test:\n"
	for _, c := range [][3]string{
		{"3h", "CertificateExpiresSoon", "expired"}, {"3h", "RenewalOverdue", "due expired"}, {"3h", "APIKeyTooOld", "expired"},
		{"3h", "CSRUnanswered", ""}, {"3h", "RotationUnfinished", ""}, {"3h", "NeedsAttention", "broken"}, {"3h", "MetricsStale", ""},
		{"8d", "CertificateExpiresSoon", "due expired"}, {"8d", "CSRUnanswered", "waiting"}, {"8d", "RotationUnfinished", "rotating"},
		{"8d", "MetricsStale", "broken due expired fine/credmint-state rotating waiting"},
	} {
		var samples []string
		for folder := range strings.FieldsSeq(c[2]) {
			samples = append(samples, fmt.Sprintf(`{labels: '{folder="%s"}', value: 1}`, folder))
		}
		test += fmt.Sprintf(`  - {eval_time: %s, expr: 'group by (folder) (ALERTS{alertname="Credmint%s", alertstate="firing", folder!~"(?s)a .*"})', exp_samples: [%s]}`+"\n", c[0], c[1], strings.Join(samples, ", "))
	}
	promtool(t, "", "test", "rules", w.Write("test.yaml", test))
}

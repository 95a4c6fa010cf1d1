package cli

import (
	"bufio"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/credmint/credmint/pkg/manifests"
	"github.com/credmint/credmint/pkg/mint"
)

func printed(width int, print func(*printer)) string {
	var out strings.Builder
	p := &printer{w: bufio.NewWriter(&out), width: width}
	print(p)
	_ = p.w.Flush()
	return out.String()
}

func TestStatusHasOneLineForEachCredentialAt120Columns(t *testing.T) {
	now := time.Now()
	report := &mint.Report{Time: now, Credentials: []*mint.Step{
		{Name: "openshift-cloud-controller-manager/ibm-cloud-credentials", Kind: "IBM API key", Action: mint.Orphan, Issued: now, Due: now.Add(-59 * time.Minute)},
		{Name: "shop/root", Kind: "certificate", Action: mint.Renew, Detail: strings.Repeat("why ", 20), Issued: now, Expires: now.AddDate(10, 0, 0), Due: now.AddDate(7, 0, 0)},
	}}
	table, _, _ := strings.Cut(printed(120, func(p *printer) { showStatus(p, report) }), "\n\n")
	if strings.Count(table, "\n") != len(report.Credentials) || regexp.MustCompile(`.{121}`).MatchString(table) {
		t.Errorf("the table is:\n%s", table)
	}
}

func TestEachLineOfAGrantHasItsServiceAndScope(t *testing.T) {
	roles := strings.Fields("Administrator Editor Operator Viewer Reader Writer")
	grant := mint.Permission{Change: mint.Added, Target: "cloud-object-storage", Roles: roles, ResourceGroup: "production"}
	for _, width := range []int{0, 60, 80, 120} {
		var shown []string
		for line := range strings.Lines(printed(width, func(p *printer) { p.grant(grant) })) {
			match := regexp.MustCompile(`^  \+ cloud-object-storage: (.*) \(group production\)\n$`).FindStringSubmatch(line)
			if match == nil || width > 0 && len(line) > width+1 {
				t.Fatalf("at %d columns: %q", width, line)
			}
			shown = append(shown, match[1])
		}
		if strings.Join(shown, ", ") != strings.Join(roles, ", ") {
			t.Errorf("at %d columns, the roles are %q", width, shown)
		}
	}
}

func TestAHintIsPrintedOnceForItsProblems(t *testing.T) {
	problems := manifests.Problems{{Message: "a", Hint: "x"}, {Message: "b", Hint: "y"}, {Message: "c", Hint: "x"}, {Message: "d"}}
	if got := printed(0, func(p *printer) { p.problems("E", "H", problems, listAll) }); got != "E: a\nE: c\nH: x\nE: b\nH: y\nE: d\n" {
		t.Errorf("it printed:\n%s", got)
	}
}

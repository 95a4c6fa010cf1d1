package cli

import (
	"bufio"
	"maps"
	"slices"
	"strings"
	"testing"
)

func TestATableGivesUpRoomInSteps(t *testing.T) {
	const detail = "a detail that is rather too long for one line of it"
	for width, want := range map[int]string{
		0:  "NAME        KIND  DETAIL\nshop/first  CA    " + detail + "\n\n",
		56: "NAME        KIND  DETAIL\nshop/first  CA    a detail that is rather too long for\n                  one line of it\n\n",
		40: "NAME        KIND\n    DETAIL\nshop/first  CA\n    a detail that is rather too long for\n    one line of it\n\n",
	} {
		var out strings.Builder
		p := &printer{w: bufio.NewWriter(&out), width: width}
		p.table([]row{cells("NAME", "KIND", "DETAIL"), cells("shop/first", "CA", detail)})
		if _ = p.w.Flush(); out.String() != want {
			t.Errorf("at %d columns:\n%s", width, &out)
		}
	}
}

func TestHelpAndConfigNameOnlyFlagsThatExist(t *testing.T) {
	flags, names := allFlags(Command()), slices.Collect(maps.Keys(settings))
	for _, g := range flagGroups {
		names = append(names, strings.Fields(g.names)...)
	}
	ccoctl, _, _ := Command().Find([]string{"ibmcloud"})
	for _, cmd := range slices.Concat(ccoctl.Root().Commands(), ccoctl.Commands()) {
		if common, _ := FlagsOf(cmd); slices.Contains(common, nil) || len(common) == 0 && !cmd.HasSubCommands() {
			t.Errorf("%s lacks one of its common flags", cmd.Name())
		}
	}
	for _, name := range names {
		if flags.Lookup(name) == nil && name != "help" {
			t.Errorf("there is no --%s", name)
		}
	}
}

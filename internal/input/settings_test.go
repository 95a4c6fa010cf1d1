package input

import (
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/credmint/credmint/internal/input/requests"
	"github.com/credmint/credmint/internal/install"
)

func TestChooseScope(t *testing.T) {
	t.Parallel()
	config := &requests.InstallConfig{ResourceGroup: "config"}
	folder := installerFolder{config: &requests.InstallConfig{ResourceGroup: "folder"}}
	wide, in := install.Settings{AccountWide: true}, func(group string) install.Settings { return install.Settings{ResourceGroup: group} }
	for name, c := range map[string]struct {
		flags        Choices
		named        *requests.InstallConfig
		folder       installerFolder
		before, want install.Settings
	}{
		"nothing":                          {},
		"a flag first":                     {Choices{ResourceGroup: "flag"}, config, folder, in("old"), in("flag")},
		"then the install-config":          {Choices{}, config, folder, in("old"), in("config")},
		"then the folder":                  {Choices{}, nil, folder, in("old"), in("folder")},
		"then what is remembered":          {before: in("old"), want: in("old")},
		"the whole account, when asked":    {Choices{AccountWide: true}, config, folder, in("old"), wide},
		"a group ends account-wide grants": {named: config, before: wide, want: in("config")},
		"but not one that is only found":   {folder: folder, before: wide, want: wide},
	} {
		got := c.before
		c.flags.chooseScope(&got, c.named, c.folder)
		if diff := cmp.Diff(c.want, got); diff != "" {
			t.Errorf("%s (-want +got):\n%s", name, diff)
		}
	}
}

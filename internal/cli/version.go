package cli

import (
	"encoding/json"
	"fmt"
	"runtime"

	"github.com/spf13/cobra"
)

func (v *invocation) version() *cobra.Command {
	return &cobra.Command{
		Use: "version", Short: "Print the version of this build", Args: cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			v.started = true
			build := struct {
				Version  int    `json:"version"`
				Credmint string `json:"credmint"`
				Go       string `json:"go"`
				Platform string `json:"platform"`
			}{1, v.Version, runtime.Version(), runtime.GOOS + "/" + runtime.GOARCH}
			if v.global.json {
				return json.NewEncoder(v.console.stdout).Encode(build)
			}
			_, err := fmt.Fprintf(v.console.stdout, "credmint %s (%s, %s)\n", build.Credmint, build.Go, build.Platform)
			return err
		},
	}
}

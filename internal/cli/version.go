package cli

import (
	"crypto/fips140"
	"encoding/json"
	"errors"
	"fmt"
	"runtime"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

func (v *invocation) version() *cobra.Command {
	return &cobra.Command{
		Use: "version", Short: "Print the version of this build", Args: cobra.MatchAll(cobra.NoArgs, onlyJSON),
		Example: `  credmint version
  credmint version --json`,
		RunE: func(*cobra.Command, []string) error {
			v.started = true
			build := struct {
				Version    int    `json:"version"`
				Credmint   string `json:"credmint"`
				Go         string `json:"go"`
				Platform   string `json:"platform"`
				FIPSModule string `json:"fipsModule,omitempty"`
				FIPSMode   string `json:"fipsMode"`
			}{1, v.Version, runtime.Version(), runtime.GOOS + "/" + runtime.GOARCH, fipsModule(), fipsMode()}
			if v.global.json {
				return json.NewEncoder(v.console.stdout).Encode(build)
			}
			details := []string{build.Go, build.Platform}
			if build.FIPSModule != "" {
				details = append(details, "Go Cryptographic Module "+build.FIPSModule)
			}
			if build.FIPSModule != "" || fips140.Enabled() {
				details = append(details, "fips140="+build.FIPSMode)
			}
			_, err := fmt.Fprintf(v.console.stdout, "credmint %s (%s)\n", build.Credmint, strings.Join(details, ", "))
			return err
		},
	}
}

// fipsModule is the version that GOFIPS140 has chosen, or "" for a build with Go's ordinary cryptography.
func fipsModule() string {
	if version := fips140.Version(); version != "latest" {
		return version
	}
	return ""
}

// fipsMode is in the words of GODEBUG=fips140.
func fipsMode() string {
	switch {
	case fips140.Enforced():
		return "only"
	case fips140.Enabled():
		return "on"
	}
	return "off"
}

// onlyJSON refuses the flags of an install, which every command inherits.
func onlyJSON(cmd *cobra.Command, _ []string) (err error) {
	cmd.Flags().Visit(func(flag *pflag.Flag) {
		if flag.Name != "json" {
			err = errors.New("version does not take --" + flag.Name)
		}
	})
	return err
}

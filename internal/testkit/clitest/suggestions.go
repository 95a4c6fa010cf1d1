package clitest

import (
	"errors"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/google/shlex"

	"github.com/credmint/credmint/internal/cli"
)

// suggestion matches advice that ends in a command line.
var suggestion = sync.OnceValue(func() *regexp.Regexp {
	var names []string
	for _, cmd := range cli.Command().Commands() {
		names = append(names, cmd.Name())
	}
	return regexp.MustCompile(`(?m)^(?:Next:|hint:|fix:| ) (?:.*? )??((?:credmint (?:` + strings.Join(names, "|") + `)\b|kubectl (?:delete|-n) ).*)$`)
})

// Suggestions lists the command lines that a run suggests to a person, as a shell would take them.
func (r Result) Suggestions() (lines []string) {
	text := r.Stderr
	if !slices.Contains(r.args, "--json") && !slices.Contains(r.args, "--stdout") && !slices.Contains(r.args, "--help") {
		text += r.Stdout
	}
	for _, match := range suggestion().FindAllStringSubmatch(text, -1) {
		lines = append(lines, match[1])
	}
	return lines
}

// checkSuggestions is applied to every run of every test, and so to every piece of advice that the suite brings about.
func (r Result) checkSuggestions() {
	r.t.Helper()
	gaveCluster := slices.ContainsFunc(r.args, func(arg string) bool { return strings.HasPrefix(arg, "--kubeconfig") })
	for _, line := range r.Suggestions() {
		for command := range strings.SplitSeq(line, " && ") {
			if err := checkCommandLine(command); err != nil {
				r.t.Errorf("the suggestion %q would not run: %v: %s", command, err, r)
			}
			if gaveCluster && strings.Contains(command, "--kubeconfig FILE") {
				r.t.Errorf("the suggestion %q asks for a kubeconfig, and the run was given one: %s", command, r)
			}
		}
	}
}

func checkCommandLine(line string) error {
	words, err := shlex.Split(line)
	if err != nil || words[0] != "credmint" || slices.Contains(words, "--help") {
		return err
	}
	cmd, flags, err := cli.Command().Find(words[1:])
	if err != nil {
		return err
	}
	if err := errors.Join(cmd.ParseFlags(flags), cmd.ValidateArgs(cmd.Flags().Args()), cmd.ValidateFlagGroups()); err != nil {
		return err
	}
	switch given := cmd.Flags().Changed; {
	case !given("output-dir"):
		return errors.New("it lacks the run's --output-dir")
	case cmd.Name() == "mint" && !given("filename") && !given("release"):
		return errors.New("it has no input")
	}
	return nil
}

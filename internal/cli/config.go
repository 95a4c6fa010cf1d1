package cli

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"go.yaml.in/yaml/v3"

	"github.com/credmint/credmint/internal/disk"
	"github.com/credmint/credmint/internal/install/store/s3"
	"github.com/credmint/credmint/internal/lists"
	"github.com/credmint/credmint/internal/problem/words"
	"github.com/credmint/credmint/pkg/manifests"
)

// setting is a flag that a config file may hold. A flag without one is refused there, so a new flag is safe by default.
type setting struct {
	// isPath makes its value relative to the file.
	isPath bool
	// overriddenBy lists the variables, and the other flags, that take its place when the run has them.
	overriddenBy []string
}

// folderArguments stands for the arguments of status, which name other installs than the file's.
const folderArguments = "DIR"

var settings = map[string]setting{
	"output-dir": {true, []string{folderArguments}}, "state-dir": {true, []string{folderArguments}},
	"name": {false, []string{folderArguments}}, "sandbox": {false, []string{folderArguments}}, "key-max-age": {false, []string{folderArguments}},
	"kubeconfig": {true, []string{folderArguments}}, "context": {false, []string{folderArguments}},

	"filename": {isPath: true}, "credentials-requests-dir": {isPath: true}, "install-config": {isPath: true}, "registry-auth": {isPath: true},
	"release": {}, "platform": {}, "feature-set": {}, "enable-tech-preview": {}, "namespace": {}, "cluster-resource-namespace": {},
	"resource-group-name": {false, []string{"account-wide"}}, "account-wide": {false, []string{"resource-group-name"}},
	"network-resource-group-name": {}, "rbac": {}, "create-namespaces": {}, "include-ca-keys": {}, "gitops": {}, "passthrough-key-env": {},

	"api-endpoint":         {false, []string{"iam-url", iamVariable}},
	"iam-url":              {false, []string{"api-endpoint", iamVariable}},
	"resource-manager-url": {false, []string{"api-endpoint", managerVariable}},
	"s3-endpoint":          {}, "lock-timeout": {},
	"vault-addr": {}, "acme-server": {}, "acme-dns-command": {}, "acme-dns-resolver": {}, "concurrency": {},

	"age-recipient": {false, []string{recipientsVariable}}, "age-identity": {true, []string{identityVariable}}, "ca-passphrase-file": {isPath: true},
	"seal-cert": {true, []string{"sops"}}, "sops": {false, []string{"seal-cert"}},

	"within": {false, []string{"only", "ca", "withdraw"}}, "grace": {}, "restart-timeout": {},
	"stdout": {false, []string{"json"}}, "json": {false, []string{"stdout", "metrics"}}, "verbose": {},
}

// config is the file that --config names, as it applies to one command.
type config struct {
	path, home string
	// keys holds all that the file has, and applied those that the command has taken from it.
	keys, applied map[string]bool
	problems      manifests.Problems
}

// loadConfig gives the file's values to those of the command's flags that the run has not set.
func (v *invocation) loadConfig(cmd *cobra.Command) error {
	v.config = config{path: cmp.Or(v.global.config, v.env(configVariable)), home: v.env("HOME")}
	c := &v.config
	if c.path == "" {
		return nil
	}
	c.keys, c.applied = map[string]bool{}, map[string]bool{}
	isGiven := func(name string) bool {
		if name == folderArguments {
			return cmd.Name() == "status" && cmd.Flags().NArg() > 0
		}
		return cmd.Flags().Changed(name) || name == strings.ToUpper(name) && v.env(name) != ""
	}
	// Every value is tried on a spare flag, so that each command finds the same mistakes.
	spare := allFlags(Command())
	for entry := range slices.Chunk(c.read(), 2) {
		name := entry[0].Value
		values := c.check(entry[0], entry[1], spare)
		if flag := cmd.Flags().Lookup(name); flag != nil && !isGiven(name) && !slices.ContainsFunc(settings[name].overriddenBy, isGiven) {
			c.applied[name] = setAll(flag, values) == nil
		}
	}
	return c.problems.Err()
}

func allFlags(cmd *cobra.Command) *pflag.FlagSet {
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	flags.AddFlagSet(cmd.LocalFlags())
	for _, child := range cmd.Commands() {
		flags.AddFlagSet(allFlags(child))
	}
	return flags
}

func setAll(flag *pflag.Flag, values []string) error {
	return errors.Join(lists.Map(values, flag.Value.Set)...)
}

func (c *config) fail(key *yaml.Node, message, hint string) {
	c.problems.Add(manifests.Problem{File: c.path, Line: key.Line, Field: fmt.Sprintf("%.32s", key.Value), Message: message, Hint: hint})
}

// read returns the file's keys and values in turn. No message quotes the file, which may hold a secret by mistake.
func (c *config) read() []*yaml.Node {
	text, err := manifests.ReadText(c.path)
	if err != nil {
		c.problems.Add(manifests.Problem{Message: "reading the config file: " + err.Error(), Hint: "check --config and " + configVariable})
		return nil
	}
	var first, second yaml.Node
	decoder := yaml.NewDecoder(bytes.NewReader(text))
	err = decoder.Decode(&first)
	if err == nil {
		err = decoder.Decode(&second)
	}
	switch {
	case bytes.Contains(text, []byte(ageSecretPrefix)):
		c.fail(&yaml.Node{}, "holds an age secret key", "put the key in a file of its own, and name that in age-identity")
	case err != nil && !errors.Is(err, io.EOF):
		c.problems.Add(manifests.SyntaxProblem(c.path, text, err))
	case !isEmpty(&second):
		c.fail(&second, "holds a second document", "remove the line of ---; a config file is for one install")
	case isEmpty(&first):
	case first.Content[0].Kind != yaml.MappingNode:
		c.fail(&first, "is not a map of flags to values", "write one flag a line, as in output-dir: install")
	default:
		return first.Content[0].Content
	}
	return nil
}

func isEmpty(document *yaml.Node) bool {
	return len(document.Content) == 0 || document.Content[0].ShortTag() == "!!null"
}

// check returns an entry's values as the flag takes them, or none if it has a problem.
func (c *config) check(key, value *yaml.Node, flags *pflag.FlagSet) []string {
	flag := flags.Lookup(key.Value)
	isRepeat := c.keys[key.Value]
	_, isSetting := settings[key.Value]
	c.keys[key.Value] = true
	switch {
	case flag == nil:
		c.fail(key, "unknown key", unknownKeyHint(key.Value, flags))
	case !isSetting:
		c.fail(key, "is a decision for one run, so a config file cannot hold it", "pass --"+key.Value+" on the command line")
	case isRepeat:
		c.fail(key, "is given twice", "keep one of them; for several values, write a list")
	default:
		return c.values(key, cmp.Or(value.Alias, value), flag)
	}
	return nil
}

func unknownKeyHint(key string, flags *pflag.FlagSet) string {
	key = strings.ToLower(strings.TrimLeft(key, "-"))
	var names []string
	closest := ""
	flags.VisitAll(func(flag *pflag.Flag) {
		names = append(names, flag.Name)
		isShorthand := key != "" && flag.Shorthand == key
		isPrefix := len(key) > 3 && strings.HasPrefix(flag.Name, key)
		if isShorthand || isPrefix && closest == "" {
			closest = flag.Name
		}
	})
	if closest := cmp.Or(closest, words.Closest(key, names)); closest != "" {
		return fmt.Sprintf("did you mean %q?", closest)
	}
	return "use a flag's long name; API keys, tokens and passphrases belong in the environment"
}

func (c *config) values(key, node *yaml.Node, flag *pflag.Flag) (values []string) {
	items := []*yaml.Node{node}
	if _, repeats := flag.Value.(pflag.SliceValue); repeats && len(node.Content) > 0 && node.Kind == yaml.SequenceNode {
		items = node.Content
	}
	for _, item := range items {
		var on bool
		switch item := cmp.Or(item.Alias, item); {
		case item.ShortTag() == "!!null" || len(item.Content) == 0 && strings.TrimSpace(item.Value) == "":
			c.fail(key, "is empty", "give it a value, or leave it out")
		case item.Kind != yaml.ScalarNode:
			c.fail(key, "must be a single value", "write it as "+key.Value+": VALUE")
		case strings.Contains(item.Value, "$"):
			c.fail(key, "holds a variable, which credmint does not expand", "write the value out, or pass --"+key.Value+" on the command line")
		case flag.Value.Type() == "bool" && item.Decode(&on) == nil:
			values = append(values, strconv.FormatBool(on))
		default:
			values = append(values, c.resolve(key.Value, item.Value))
		}
	}
	if setAll(flag, values) != nil {
		c.fail(key, "is not a valid "+flag.Value.Type(), "write it as for --"+key.Value)
		return nil
	}
	return values
}

// resolve makes a path relative to the working folder. A release is a path only if something is there.
func (c *config) resolve(key, value string) string {
	path := filepath.Join(filepath.Dir(c.path), value)
	if rest, inHome := strings.CutPrefix(value, "~/"); inHome && c.home != "" {
		path = filepath.Join(c.home, rest)
	}
	if key == "acme-dns-command" && strings.Contains(value, "/") && !filepath.IsAbs(value) {
		path, _ = filepath.Abs(path) // A program's name with no folder would be looked for on PATH.
		return path
	}
	isPath := settings[key].isPath || key == "release" && disk.Exists(path)
	if isPath && value != "-" && !filepath.IsAbs(value) && !s3.IsURL(value) {
		return path
	}
	return value
}

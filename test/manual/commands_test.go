package manual_test

import (
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/credmint/credmint/internal/cli"
	"github.com/credmint/credmint/internal/problem/words"
	"github.com/credmint/credmint/internal/testkit"
)

var (
	codeBlock = regexp.MustCompile("(?s)```\\w*\n(.*?)```")
	codeSpan  = regexp.MustCompile("`([^`]+)`")
	// invocation matches credmint where a shell would take it for a command, and mention wherever it is followed by a flag.
	invocation = regexp.MustCompile(`(?m)(?:^ *|\$ |[|;&(] *|\./cmd/)credmint ([a-z][^\n|;&#)]*)`)
	mention    = regexp.MustCompile(`credmint ([a-z -]+? --[^\n|;&#)]*)`)
	// shorthand is a command without the program's name, as in "rotate --all".
	shorthand = regexp.MustCompile(`^([a-z-]+) --`)
	flagName  = regexp.MustCompile(`\s--([a-z0-9-]+)`)
)

// commandLines finds the command lines in a page, without the program's name.
func commandLines(page string) (lines []string) {
	add := func(pattern *regexp.Regexp, text string) {
		for _, match := range pattern.FindAllStringSubmatch(text, -1) {
			lines = append(lines, match[1])
		}
	}
	page = strings.ReplaceAll(page, "\\\n", " ")
	for _, block := range codeBlock.FindAllStringSubmatch(page, -1) {
		add(invocation, block[1])
		add(mention, block[1])
	}
	prose := codeBlock.ReplaceAllString(page, "")
	for _, span := range codeSpan.FindAllStringSubmatch(prose, -1) {
		add(invocation, span[1])
		if word := shorthand.FindStringSubmatch(span[1]); word != nil && words.Closest(word[1], commandNames()) != "" {
			lines = append(lines, span[1])
		}
	}
	return lines
}

func commandNames() (names []string) {
	root := cli.Command()
	root.InitDefaultCompletionCmd()
	for _, cmd := range root.Commands() {
		names = append(names, cmd.Name())
	}
	return names
}

func checkCommandLine(line string) error {
	root := cli.Command()
	root.InitDefaultCompletionCmd()
	cmd, rest, err := root.Find(strings.Fields(line))
	if err != nil {
		return err
	}
	if cmd.HasSubCommands() && len(rest) > 0 && !strings.HasPrefix(rest[0], "-") {
		return fmt.Errorf("%s has no command %s", cmd.CommandPath(), rest[0])
	}
	for _, flag := range flagName.FindAllStringSubmatch(line, -1) {
		if flag[1] != "help" && cmd.Flag(flag[1]) == nil {
			return fmt.Errorf("%s has no --%s", cmd.CommandPath(), flag[1])
		}
	}
	return nil
}

func TestDocumentedCommandLinesExist(t *testing.T) {
	checked := 0
	for path, text := range pages(t) {
		for _, line := range commandLines(text) {
			if checked++; checkCommandLine(line) != nil {
				t.Errorf("%s: credmint %s: %v", filepath.Base(path), line, checkCommandLine(line))
			}
		}
	}
	if checked < 100 {
		t.Errorf("only %d command lines were found", checked)
	}
}

func TestAMisspeltCommandDoesNotPassAsProse(t *testing.T) {
	for page, sound := range map[string]bool{
		"credmint reads `rotate --all`, and `kubectl --context a get pods`.": true,
		"```sh\ncredmint mint -f x \\\n  --adopt # credmint adopts\n```":     true,
		"Run `credmint rotat`.":                         false,
		"Run `rotat --all`.":                            false,
		"Run `rotate --al`.":                            false,
		"Run `credmint ibmcloud refresh-key`.":          false,
		"```sh\ncat x | credmint mnit -f -\n```":        false,
		"```console\n$ credmint aply\n```":              false,
		"```sh\ncredmint mint -f x \\\n  --adoptt\n```": false,
		"```\nNext: run credmint retier --prune\n```":   false,
	} {
		if got := !slices.ContainsFunc(commandLines(page), func(line string) bool { return checkCommandLine(line) != nil }); got != sound {
			t.Errorf("%q passes: %t", page, got)
		}
	}
}

// literals lists the string literals in the product's code under these folders.
func literals(t *testing.T, folders ...string) (texts []string) {
	t.Helper()
	for _, folder := range folders {
		err := filepath.WalkDir(filepath.Join(testkit.Root(t), folder), func(path string, _ os.DirEntry, err error) error {
			if err != nil || filepath.Ext(path) != ".go" || strings.HasSuffix(path, "_test.go") {
				return err
			}
			file, err := parser.ParseFile(token.NewFileSet(), path, nil, 0)
			for node := range ast.Preorder(file) {
				if literal, ok := node.(*ast.BasicLit); ok && literal.Kind == token.STRING {
					text, _ := strconv.Unquote(literal.Value)
					texts = append(texts, text)
				}
			}
			return err
		})
		if err != nil {
			t.Fatal(err)
		}
	}
	return texts
}

var (
	messageTable   = regexp.MustCompile(`(?m)^\| Message \|.*\n(?:\|.*\n)+`)
	messageHeading = regexp.MustCompile("(?m)^### `.*`$")
)

// quotedMessages finds the code spans in a table's first column, if that is "Message", and in the troubleshooting page's headings.
func quotedMessages(path, page string) (messages []string) {
	var places []string
	for row := range strings.Lines(strings.Join(messageTable.FindAllString(page, -1), "")) {
		places = append(places, strings.Split(row, "|")[1])
	}
	if filepath.Base(path) == "troubleshooting.md" {
		places = append(places, messageHeading.FindAllString(page, -1)...)
	}
	for _, quote := range codeSpan.FindAllStringSubmatch(strings.Join(places, "\n"), -1) {
		messages = append(messages, quote[1])
	}
	return messages
}

// A quoted message has "..." for the parts that vary.
func TestQuotedMessagesAreInTheCode(t *testing.T) {
	code, checked := strings.Join(literals(t, "internal", "pkg"), "\n"), 0
	for path, text := range pages(t) {
		for _, message := range quotedMessages(path, text) {
			pattern := strings.ReplaceAll(regexp.QuoteMeta(message), `\.\.\.`, ".*")
			if checked++; !regexp.MustCompile(pattern).MatchString(code) {
				t.Errorf("%s quotes %q, and the code has no such message", filepath.Base(path), message)
			}
		}
	}
	if checked < 30 {
		t.Errorf("only %d messages were found", checked)
	}
}

// A command that is written into a sentence gets none of the run's flags.
func TestTheEngineSuggestsCommandsOnlyAsData(t *testing.T) {
	command := regexp.MustCompile(`credmint (` + strings.Join(commandNames(), "|") + `)\b`)
	folders := []string{"pkg/mint"}
	for pkg := range imports(t) {
		if strings.HasPrefix(pkg, "internal/") && pkg != "internal/cli" {
			folders = append(folders, pkg)
		}
	}
	for _, text := range literals(t, folders...) {
		if isFileComment := strings.HasPrefix(text, "# "); command.MatchString(text) && !isFileComment {
			t.Errorf("%q should end in an advice.Command", text)
		}
	}
}

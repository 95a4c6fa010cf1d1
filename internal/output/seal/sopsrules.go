package seal

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"

	"sigs.k8s.io/yaml"
)

// rules tells which paths sops treats alike. It does not say what sops does with them.
type rules struct {
	// patterns holds, for each config file, a function that reads it once.
	patterns sync.Map
}

// of returns a text that is the same for two paths only if they have the same rule. It covers each config
// file that sops may read, and each form of the path that its versions match.
func (r *rules) of(path string) string {
	absolute, _ := filepath.Abs(path) // Without a working folder, sops fails too.
	var matched []int
	for _, config := range []string{os.Getenv("SOPS_CONFIG"), configAbove("file"), configAbove(path)} {
		if config == "" {
			continue
		}
		read, _ := r.patterns.LoadOrStore(config, sync.OnceValues(func() ([]*regexp.Regexp, error) { return readPatterns(config) }))
		patterns, err := read.(func() ([]*regexp.Regexp, error))()
		if err != nil {
			return path // sops says what is wrong, if it reads that file.
		}
		folder, _ := filepath.Abs(filepath.Dir(config))
		for _, form := range []string{path, absolute, strings.TrimPrefix(absolute, folder+string(filepath.Separator))} {
			matched = append(matched, slices.IndexFunc(patterns, func(pattern *regexp.Regexp) bool { return pattern.MatchString(form) }))
		}
	}
	return fmt.Sprint(configAbove(path), matched)
}

func readPatterns(config string) (patterns []*regexp.Regexp, _ error) {
	var file struct {
		Rules []struct {
			Path string `json:"path_regex"`
		} `json:"creation_rules"`
	}
	text, err := os.ReadFile(config)
	if err == nil {
		err = yaml.Unmarshal(text, &file)
	}
	for _, rule := range file.Rules {
		pattern, err := regexp.Compile(rule.Path)
		if err != nil {
			return nil, err
		}
		patterns = append(patterns, pattern)
	}
	return patterns, err
}

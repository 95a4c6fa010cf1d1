package registryauth

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/google/go-containerregistry/pkg/authn"
	"sigs.k8s.io/yaml"
)

// The parsers' own errors quote their input, so none of them is passed on.
var errUnknownFormat = errors.New("not a registry login file: " +
	"expected a Docker config.json, a Podman auth.json or a pull secret, as JSON or as a Secret")

// dockerConfig is the part of a config.json or auth.json that is about logins.
type dockerConfig struct {
	Auths       map[string]json.RawMessage `json:"auths"`
	CredsStore  string                     `json:"credsStore"`
	CredHelpers map[string]string          `json:"credHelpers"`
}

type secretManifest struct {
	Kind       string            `json:"kind"`
	Data       map[string]string `json:"data"`
	StringData map[string]string `json:"stringData"`
}

// Parse reads a Docker config.json or .dockercfg, a Podman auth.json, an
// OpenShift pull secret, or the manifest of a Secret that holds one of them.
// data is UTF-8 with no byte-order mark.
func Parse(data []byte) (Logins, error) {
	var secret secretManifest
	if yaml.Unmarshal(data, &secret) != nil || secret.Kind != "Secret" {
		return parseConfig(data)
	}
	config, err := secret.loginFile()
	if err != nil {
		return Logins{}, err
	}
	return parseConfig(config)
}

func (s secretManifest) loginFile() ([]byte, error) {
	for _, key := range []string{".dockerconfigjson", ".dockercfg"} {
		// The API server too lets stringData win.
		if text, ok := s.StringData[key]; ok {
			return []byte(text), nil
		}
		if encoded, ok := s.Data[key]; ok {
			data, err := base64.StdEncoding.DecodeString(encoded)
			if err != nil {
				return nil, fmt.Errorf("the Secret's %s is not base64; plain text belongs under stringData", key)
			}
			return data, nil
		}
	}
	return nil, errors.New("the Secret has no .dockerconfigjson; it should be of type kubernetes.io/dockerconfigjson")
}

func parseConfig(data []byte) (Logins, error) {
	if !bytes.HasPrefix(bytes.TrimSpace(data), []byte("{")) {
		return Logins{}, errUnknownFormat
	}
	var config dockerConfig
	if err := json.Unmarshal(data, &config); err != nil {
		if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
			return Logins{}, fmt.Errorf("line %d: not valid JSON", 1+bytes.Count(data[:syntax.Offset], []byte("\n")))
		}
		return Logins{}, errUnknownFormat
	}
	if config.Auths == nil && config.CredsStore == "" && config.CredHelpers == nil {
		return parseLegacy(data)
	}
	return config.logins()
}

// parseLegacy reads a .dockercfg, which is the content of "auths" on its own.
func parseLegacy(data []byte) (Logins, error) {
	var config dockerConfig
	if json.Unmarshal(data, &config.Auths) != nil {
		return Logins{}, errUnknownFormat
	}
	for _, value := range config.Auths {
		if !bytes.HasPrefix(value, []byte("{")) {
			return Logins{}, errUnknownFormat
		}
	}
	return config.logins()
}

func (c dockerConfig) logins() (Logins, error) {
	var entries []entry
	for _, key := range slices.Sorted(maps.Keys(c.Auths)) {
		e, ok := newEntry(key)
		if !ok {
			continue
		}
		if json.Unmarshal(c.Auths[key], &e.login) != nil {
			return Logins{}, fmt.Errorf("the login for %q is malformed: "+
				"it needs \"auth\", the base64 of USER:PASSWORD, or \"username\" and \"password\"", e.scope)
		}
		if e.login != (authn.AuthConfig{}) {
			entries = append(entries, e)
		} else if c.CredsStore != "" {
			// Docker leaves an empty entry for each login that it puts in the store.
			e.helper = c.CredsStore
			entries = append(entries, e)
		}
	}
	for _, key := range slices.Sorted(maps.Keys(c.CredHelpers)) {
		if e, ok := newEntry(key); ok && c.CredHelpers[key] != "" {
			e.helper = c.CredHelpers[key]
			entries = append(entries, e)
		}
	}
	return newLogins(entries), nil
}

// newEntry reports false for a key that names no registry.
func newEntry(key string) (entry, bool) {
	// Docker files its web session under these, and they must not reach a cluster.
	if key == hubKey+"access-token" || key == hubKey+"refresh-token" {
		return entry{}, false
	}
	written, ok := parseScope(key)
	return entry{scope: written.canonical(), written: written}, ok
}

package seal

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"os/exec"
	"regexp"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/internal/problem"
	"github.com/credmint/credmint/pkg/manifests"
)

// SOPS runs the sops program, which finds its keys in .sops.yaml or the environment.
type SOPS struct{}

// Method implements [Sealer].
func (SOPS) Method() install.Sealing { return install.SOPS }

// volatileFields matches those of sops's metadata, as JSON, that differ between two runs with the same keys.
var volatileFields = regexp.MustCompile(`"(enc|created_at|lastmodified|mac|version)":"[^"]*"`)

// Key encrypts a Secret that holds nothing of value, since only sops knows which keys its rules give this path.
func (s SOPS) Key(ctx context.Context, path string) (string, error) {
	text, err := s.Seal(ctx, path, &corev1.Secret{Data: map[string][]byte{"trial": []byte("trial")}})
	if err != nil {
		return "", err
	}
	var file struct {
		Metadata json.RawMessage `json:"sops"`
	}
	if err := yaml.Unmarshal(text, &file); err != nil {
		return "", err
	}
	return fmt.Sprintf("%.16x", sha256.Sum256(volatileFields.ReplaceAll(file.Metadata, nil))), nil
}

// Seal leaves the metadata in clear, as Flux and kustomize need it.
func (SOPS) Seal(ctx context.Context, path string, secret *corev1.Secret) ([]byte, error) {
	manifest, err := manifests.RenderSecret(secret)
	if err != nil {
		return nil, err
	}
	command := exec.CommandContext(ctx, "sops", "encrypt", "--encrypted-regex=^(data|stringData)$", "--filename-override="+path, "/dev/stdin")
	command.Stdin = bytes.NewReader(manifest)
	text, err := command.Output()
	if failure, ran := errors.AsType[*exec.ExitError](err); ran {
		return nil, problem.Refuse(fmt.Sprintf("sops cannot encrypt %s: %.500s", path, strings.Join(strings.Fields(string(failure.Stderr)), " ")),
			"give sops its keys, in a rule of .sops.yaml for that path or in SOPS_AGE_RECIPIENTS")
	} else if err != nil {
		return nil, problem.Refuse("--sops: "+err.Error(), "install sops 3.9 or later")
	}
	for entry, value := range secret.Data {
		if len(value) > 0 && bytes.Contains(text, []byte(entry+": "+base64.StdEncoding.EncodeToString(value))) {
			return nil, problem.Refuse("sops has left an entry of "+path+" in clear", "take the settings that choose what is encrypted out of its rule in .sops.yaml")
		}
	}
	return text, nil
}

package seal

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/internal/problem"
	"github.com/credmint/credmint/pkg/manifests"
)

// SOPS runs the sops program, which finds its keys in .sops.yaml or the environment.
type SOPS struct {
	rules rules
	// keys holds, for each rule, a function that asks sops once.
	keys sync.Map
}

// Method implements [Sealer].
func (*SOPS) Method() install.Sealing { return install.SOPS }

// Key implements [Sealer].
func (s *SOPS) Key(ctx context.Context, path string) (string, error) {
	key, _ := s.keys.LoadOrStore(s.rules.of(path), sync.OnceValues(func() (string, error) { return s.askKey(ctx, path) }))
	return key.(func() (string, error))()
}

// askKey encrypts a Secret that holds nothing of value, since only sops knows which keys its rules give this path.
func (s *SOPS) askKey(ctx context.Context, path string) (string, error) {
	const trial = "trial"
	text, err := s.Seal(ctx, path, &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Namespace: trial, Name: trial, Annotations: map[string]string{manifests.InstallAnnotation: trial}},
		Data:       map[string][]byte{trial: []byte(trial)},
	})
	if err != nil {
		return "", err
	}
	return keysOf(text)
}

// volatileFields matches those of sops's metadata, as JSON with sorted keys, that differ between two runs with the same keys.
// Only the last version is sops's own. Any other is that of an Azure Key Vault key.
var volatileFields = regexp.MustCompile(`"(?:enc|created_at|lastmodified|mac)":"[^"]*"|"version":"[^"]*"(})$`)

// keysOf is a digest of the keys that open a file. The state holds it, so computing it in another way seals every file again.
func keysOf(text []byte) (string, error) {
	var file struct {
		Metadata json.RawMessage `json:"sops"`
	}
	if err := yaml.Unmarshal(text, &file); err != nil {
		return "", err
	}
	return fmt.Sprintf("%.16x", sha256.Sum256(volatileFields.ReplaceAll(file.Metadata, []byte("$1")))), nil
}

const entriesOnly = "^(data|stringData)$"

// Seal leaves the metadata in clear, as Flux and kustomize need it.
func (*SOPS) Seal(ctx context.Context, path string, secret *corev1.Secret) ([]byte, error) {
	manifest, err := manifests.RenderSecret(secret)
	if err != nil {
		return nil, err
	}
	for call := (sopsCall{path: path}); ; {
		text, err := call.run(ctx, manifest)
		failure, ran := errors.AsType[*exec.ExitError](err)
		switch {
		case err == nil:
			return text, checkEncrypted(path, secret, text)
		case !ran:
			return nil, problem.Refuse("--sops: "+err.Error(), "install sops 3.9 or later")
		}
		complaint := strings.Join(strings.Fields(string(failure.Stderr)), " ")
		next := call.after(complaint)
		if next == call {
			return nil, problem.Refuse(fmt.Sprintf("sops cannot encrypt %s: %.500s", path, complaint), hintFor(complaint))
		}
		call = next
	}
}

// sopsCall is one way to run sops. Only a failure leads to another, so a setup that works keeps its keys.
type sopsCall struct {
	path string
	// config, when set, takes the place of the .sops.yaml that sops finds from the working folder.
	config string
	// ruleChooses leaves it to the rule which fields are encrypted.
	ruleChooses bool
}

// What sops says when it fails. It has no exit code of its own for these.
const (
	noConfig   = "config file not found"
	noRule     = "no matching creation rules"
	twoChoices = "cannot use more than one of"
)

func (c sopsCall) run(ctx context.Context, manifest []byte) ([]byte, error) {
	var args []string
	if c.config != "" {
		args = append(args, "--config="+c.config)
	}
	args = append(args, "encrypt", "--filename-override="+c.path)
	if !c.ruleChooses {
		args = append(args, "--encrypted-regex="+entriesOnly)
	}
	command := exec.CommandContext(ctx, "sops", append(args, "/dev/stdin")...)
	command.Stdin = bytes.NewReader(manifest)
	return command.Output()
}

// after returns the call to try once sops has failed, or the same one if there is no other.
func (c sopsCall) after(complaint string) sopsCall {
	foundNoKeys := strings.Contains(complaint, noConfig) || strings.Contains(complaint, noRule)
	switch {
	case strings.Contains(complaint, twoChoices):
		c.ruleChooses = true
	case foundNoKeys && os.Getenv("SOPS_CONFIG") == "":
		c.config = configAbove(c.path)
	}
	return c
}

// configAbove is the .sops.yaml that is nearest to a file, or "".
func configAbove(path string) string {
	path, err := filepath.Abs(path)
	for err == nil && path != filepath.Dir(path) {
		path = filepath.Dir(path)
		config := filepath.Join(path, ".sops.yaml")
		if _, missing := os.Stat(config); missing == nil {
			return config
		}
	}
	return ""
}

const choiceHint = "in the rule of .sops.yaml for that path, choose what is encrypted with encrypted_regex: " + entriesOnly + " alone"

func hintFor(complaint string) string {
	switch {
	case strings.Contains(complaint, noConfig):
		return "give sops its keys in SOPS_AGE_RECIPIENTS, or in a .sops.yaml in or above the working folder or the output folder"
	case strings.Contains(complaint, noRule):
		return `add a rule to .sops.yaml whose path_regex matches that path, such as sealed/.*\.yaml$`
	case strings.Contains(complaint, twoChoices):
		return choiceHint
	}
	return "check the keys that .sops.yaml or the environment gives sops for that path, and your access to them"
}

// checkEncrypted refuses a file with an entry that can be read, or with a name or a mark that cannot.
func checkEncrypted(path string, secret *corev1.Secret, text []byte) error {
	var file struct {
		metav1.TypeMeta `json:",inline"`
		Metadata        metav1.ObjectMeta `json:"metadata"`
		Data            map[string]string `json:"data"`
	}
	if yaml.Unmarshal(text, &file) != nil { // Its error could quote an entry.
		return problem.Refuse("sops has not made a Secret of "+path, choiceHint)
	}
	for _, entry := range slices.Sorted(maps.Keys(file.Data)) {
		if value := file.Data[entry]; value != "" && !strings.HasPrefix(value, "ENC[") {
			return problem.Refuse(fmt.Sprintf("sops would leave the entry %q of %s in clear", entry, path), choiceHint)
		}
	}
	isNamed := file.APIVersion == "v1" && file.Kind == install.SecretKind && file.Metadata.Namespace == secret.Namespace && file.Metadata.Name == secret.Name
	if !isNamed || manifests.MarkOf(file.Metadata.Annotations) != manifests.MarkOf(secret.Annotations) {
		return problem.Refuse("sops would encrypt the kind or the metadata of "+path+", which kustomize and credmint must read", choiceHint)
	}
	return nil
}

// Package gitops stands between a repository and a test's API server: a [Syncer]
// that follows the rules of Flux, and the real sealed-secrets controller.
package gitops

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os/exec"
	"slices"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/yaml"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/credmint/credmint/internal/testkit"
)

const (
	fieldManager = "kustomize-controller"
	nameLabel    = "kustomize.toolkit.fluxcd.io/name"
	pruneSetting = "kustomize.toolkit.fluxcd.io/prune"
)

// Flux applies these kinds before and after all others. So a workload changes before its SealedSecret does.
var (
	firstKinds = []string{
		"CustomResourceDefinition", "Namespace", "ClusterRole", "ServiceAccount", "Role", "ClusterRoleBinding", "RoleBinding",
		"ConfigMap", "Secret", "Service", "Deployment", "StatefulSet", "CronJob", "PodDisruptionBudget",
	}
	lastKinds = []string{"MutatingWebhookConfiguration", "ValidatingWebhookConfiguration"}
)

// Syncer is one Flux Kustomization with pruning on.
type Syncer struct {
	// AgeKey opens what sops has encrypted.
	AgeKey string

	t      testing.TB
	name   string
	client client.Client
	// inventory is what the last sync applied.
	inventory []objectID
}

type objectID struct {
	kind schema.GroupVersionKind
	key  client.ObjectKey
}

func idOf(object *unstructured.Unstructured) objectID {
	return objectID{object.GroupVersionKind(), client.ObjectKeyFromObject(object)}
}

// NewSyncer returns one that has applied nothing yet. It labels its objects with the name.
func NewSyncer(t testing.TB, config *rest.Config, name string) *Syncer {
	t.Helper()
	c, err := client.New(config, client.Options{})
	if err != nil {
		t.Fatal(err)
	}
	return &Syncer{t: t, name: name, client: c}
}

// Build returns what the real kustomize makes of a folder.
func Build(t testing.TB, dir string) (string, error) {
	t.Helper()
	return output(exec.Command(testkit.Program(t, "kustomize"), "build", dir))
}

func output(cmd *exec.Cmd) (string, error) {
	var stderr strings.Builder
	cmd.Stderr = &stderr
	stdout, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("%s: %w: %s", cmd, err, &stderr)
	}
	return string(stdout), nil
}

// Parse splits a build into its objects.
func Parse(built string) (objects []*unstructured.Unstructured, _ error) {
	decoder := yaml.NewYAMLToJSONDecoder(strings.NewReader(built))
	for {
		var fields map[string]any
		if err := decoder.Decode(&fields); errors.Is(err, io.EOF) {
			return objects, nil
		} else if err != nil {
			return nil, err
		}
		if fields != nil {
			objects = append(objects, &unstructured.Unstructured{Object: fields})
		}
	}
}

// Sync applies a build, and then deletes what the last one had and this one lacks.
func (s *Syncer) Sync(ctx context.Context, built string) error {
	objects, err := Parse(built)
	if err != nil {
		return err
	}
	slices.SortStableFunc(objects, func(a, b *unstructured.Unstructured) int { return cmp.Compare(rank(a), rank(b)) })
	var applied []objectID
	for _, object := range objects {
		if err := s.apply(ctx, object); err != nil {
			return fmt.Errorf("applying %s %s: %w", object.GetKind(), object.GetName(), err)
		}
		applied = append(applied, idOf(object))
	}
	for _, id := range slices.Backward(s.inventory) {
		if slices.Contains(applied, id) {
			continue
		}
		if err := s.prune(ctx, id); err != nil {
			return fmt.Errorf("pruning %s %s: %w", id.kind.Kind, id.key, err)
		}
	}
	s.inventory = applied
	return nil
}

func rank(object *unstructured.Unstructured) int {
	if i := slices.Index(firstKinds, object.GetKind()); i >= 0 {
		return i - len(firstKinds)
	}
	return slices.Index(lastKinds, object.GetKind()) + 1
}

func (s *Syncer) apply(ctx context.Context, object *unstructured.Unstructured) error {
	if err := s.decrypt(object); err != nil {
		return err
	}
	labels := map[string]string{nameLabel: s.name}
	maps.Copy(labels, object.GetLabels())
	object.SetLabels(labels)
	return s.client.Apply(ctx, client.ApplyConfigurationFromUnstructured(object), client.FieldOwner(fieldManager), client.ForceOwnership)
}

// decrypt ignores the MAC, as Flux does: it covers the metadata, which kustomize has rewritten.
func (s *Syncer) decrypt(object *unstructured.Unstructured) error {
	if object.Object["sops"] == nil {
		return nil
	}
	encrypted, err := object.MarshalJSON()
	if err != nil {
		return err
	}
	cmd := exec.Command(testkit.Program(s.t, "sops"), "decrypt", "--ignore-mac", "--input-type=json", "--output-type=json", "/dev/stdin")
	cmd.Stdin, cmd.Env = bytes.NewReader(encrypted), []string{"SOPS_AGE_KEY=" + s.AgeKey, "HOME=" + s.t.TempDir()}
	decrypted, err := output(cmd)
	if err != nil {
		return err
	}
	return object.UnmarshalJSON([]byte(decrypted))
}

// prune spares an object that has lost the syncer's label, or that asks to be spared.
func (s *Syncer) prune(ctx context.Context, id objectID) error {
	live := &unstructured.Unstructured{}
	live.SetGroupVersionKind(id.kind)
	if err := s.client.Get(ctx, id.key, live); err != nil {
		return client.IgnoreNotFound(err)
	}
	isSpared := live.GetAnnotations()[pruneSetting] == "disabled" || live.GetLabels()[pruneSetting] == "disabled"
	if isSpared || live.GetLabels()[nameLabel] != s.name {
		return nil
	}
	return client.IgnoreNotFound(s.client.Delete(ctx, live, client.PropagationPolicy(metav1.DeletePropagationBackground)))
}

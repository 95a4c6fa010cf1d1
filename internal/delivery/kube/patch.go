package kube

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/retry"

	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/internal/lists"
)

// MergePatch sets the fields that a value has in JSON.
func MergePatch[T any](ctx context.Context, c *Client, id install.ObjectID, patch T) error {
	data, encodeErr := json.Marshal(patch)
	resource, err := c.resourceToChange(ctx, id)
	if err = errors.Join(encodeErr, err); err == nil {
		_, err = resource.Patch(ctx, id.Name, types.MergePatchType, data, metav1.PatchOptions{FieldManager: fieldManager})
	}
	if err != nil {
		return fmt.Errorf("changing %s: %w", id, err)
	}
	return nil
}

// RetryOnConflict repeats a read and write while someone else changes the object in between.
func RetryOnConflict(update func() error) error {
	return retry.RetryOnConflict(retry.DefaultRetry, update)
}

// EditPullSecrets adds and removes a ServiceAccount's pull secrets, and keeps
// the others. Server-side apply cannot: it replaces that list whole.
func (c *Client) EditPullSecrets(ctx context.Context, id install.ObjectID, add, remove []string) error {
	return RetryOnConflict(func() error {
		object, err := c.Get(ctx, id)
		if object == nil {
			return err
		}
		account, err := As[corev1.ServiceAccount](object)
		if err != nil {
			return err
		}
		list := lists.Filter(account.ImagePullSecrets, func(s corev1.LocalObjectReference) bool { return !slices.Contains(remove, s.Name) })
		for _, name := range add {
			if secret := (corev1.LocalObjectReference{Name: name}); !slices.Contains(list, secret) {
				list = append(list, secret)
			}
		}
		if slices.Equal(list, account.ImagePullSecrets) {
			return nil
		}
		return MergePatch(ctx, c, id, struct {
			Metadata    metav1.ObjectMeta             `json:"metadata"`
			PullSecrets []corev1.LocalObjectReference `json:"imagePullSecrets"`
		}{metav1.ObjectMeta{ResourceVersion: account.ResourceVersion}, list})
	})
}

// RemoveEntries deletes entries from a Secret or a ConfigMap. Server-side apply leaves those
// that another manager, such as the installer, wrote first.
func (c *Client) RemoveEntries(ctx context.Context, id install.ObjectID, entries []string) error {
	removed := map[string]*string{}
	for _, entry := range entries {
		removed[entry] = nil
	}
	patch := map[string]map[string]*string{"data": removed}
	if id.Kind == "ConfigMap" {
		patch["binaryData"] = removed
	}
	return MergePatch(ctx, c, id, patch)
}

// Annotate sets an annotation that server-side apply leaves alone. A nil value deletes one, whoever wrote it.
func (c *Client) Annotate(ctx context.Context, id install.ObjectID, key string, value *string) error {
	return MergePatch(ctx, c, id, map[string]map[string]map[string]*string{"metadata": {"annotations": {key: value}}})
}

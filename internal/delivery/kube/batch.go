package kube

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/internal/lists"
	"github.com/credmint/credmint/internal/parallel"
)

// Batch reads objects that were named beforehand.
type Batch struct {
	client *Client
	// listed holds nil for an object that a list has shown not to exist.
	listed map[install.ObjectID]*unstructured.Unstructured
}

// A list also reads what is not wanted, so it is for at least fewestToList objects, and ends after othersForEach others for each.
const fewestToList, othersForEach = 10, 10

var errCrowded = errors.New("most of the namespace's objects are not wanted")

// Batch lists the kinds of which a namespace has many of these objects, where the user may.
func (c *Client) Batch(ctx context.Context, ids []install.ObjectID) (Batch, error) {
	b := Batch{c, map[install.ObjectID]*unstructured.Unstructured{}}
	groups := lists.Group(ids, func(id install.ObjectID) install.ObjectID {
		id.Name = ""
		return id
	})
	maps.DeleteFunc(groups, func(_ install.ObjectID, group []install.ObjectID) bool { return len(group) < fewestToList })
	var mu sync.Mutex
	return b, parallel.UntilError(ctx, slices.Collect(maps.Keys(groups)), func(kind install.ObjectID) error {
		found, err := c.listAmong(ctx, kind, groups[kind])
		mu.Lock()
		defer mu.Unlock()
		maps.Copy(b.listed, found)
		return err
	})
}

// listAmong leaves out the objects of which it has learned nothing.
func (c *Client) listAmong(ctx context.Context, kind install.ObjectID, ids []install.ObjectID) (map[install.ObjectID]*unstructured.Unstructured, error) {
	if _, err := c.kinds.resourceOf(ctx, kind); err != nil {
		return nil, nil //nolint:nilerr // Get reports it, with the object's name.
	}
	isWanted, found := lists.Set(ids), map[install.ObjectID]*unstructured.Unstructured{}
	others := 0
	err := c.Each(ctx, kind, func(object *unstructured.Unstructured) error {
		if id := idOf(object); isWanted[id] {
			found[id] = object
		} else if others++; others > othersForEach*len(ids) {
			return errCrowded
		}
		return nil
	})
	if errors.Is(err, errCrowded) || apierrors.IsForbidden(err) || apierrors.IsNotFound(err) {
		return found, nil
	}
	for _, id := range ids {
		if found[id] == nil {
			found[id] = nil
		}
	}
	return found, err
}

// Get is [Client.Get], which it calls only for what was not listed.
func (b Batch) Get(ctx context.Context, id install.ObjectID) (*unstructured.Unstructured, error) {
	if object, wasListed := b.listed[id]; wasListed {
		return object, nil
	}
	return b.client.Get(ctx, id)
}

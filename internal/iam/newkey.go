package iam

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/credmint/credmint/internal/disk"
	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/pkg/ibmcloud"
)

// choosePendingKey picks a key's value before IAM makes the key, so that a lost reply loses no key.
func choosePendingKey(record *install.Record, now time.Time) {
	record.IBM.Pending = &install.Key{Nonce: install.RandomID(16), Created: now}
	setPendingValue(record, ibmcloud.NewKeyValue())
}

func setPendingValue(record *install.Record, value string) {
	record.Private.PendingKey = value
	record.IBM.Pending.Digest = disk.Digest(value)
}

func (w writer) pendingKey(record *install.Record) ibmcloud.NewKey {
	return ibmcloud.NewKey{Value: record.Private.PendingKey, Mark: w.keyMark(record.IBM.Pending.Nonce)}
}

// noteCreated takes IAM's reply. A value of IAM's own is shown only this once, so it is saved before anything else happens.
func (w writer) noteCreated(record *install.Record, created ibmcloud.CreatedKey) error {
	record.IBM.Pending.ID = created.ID
	if created.Value == "" {
		return nil
	}
	record.IBM.Pending.Created = w.journal.Now
	if created.Value == record.Private.PendingKey {
		return nil
	}
	setPendingValue(record, created.Value)
	return w.journal.SaveDurably(record)
}

// keyProgress is how far the making of the pending key has come.
type keyProgress int

const (
	keyNotSent keyProgress = iota
	// keyMayExist means that an earlier run has sent the call, or that its reply was lost.
	keyMayExist
	// keyConfirmed means that this run has had IAM's reply, with the value.
	keyConfirmed
)

func progressAfter(created ibmcloud.CreatedKey) keyProgress {
	if created.Value == "" {
		return keyMayExist
	}
	return keyConfirmed
}

// createPendingKey makes sure that the pending key exists and gets a token. One that this run has not seen
// made is replaced if it gets none: it may be deleted or disabled, or have a value that only the lost reply held.
func (w writer) createPendingKey(ctx context.Context, record *install.Record, progress keyProgress) (err error) {
	ibm := record.IBM
	for range 3 {
		if ibm.Pending == nil {
			choosePendingKey(record, w.journal.Now)
			progress = keyNotSent
			if err := w.journal.SaveDurably(record); err != nil {
				return err
			}
		}
		if ibm.Pending.ID == "" {
			created, err := w.client.AddKey(ctx, ibm.IAMID, w.pendingKey(record), progress == keyMayExist)
			if err != nil {
				return err
			}
			if err := w.noteCreated(record, created); err != nil {
				return err
			}
			progress = progressAfter(created)
		}
		if err = w.client.CheckKey(ctx, record.Private.PendingKey, ibm.IAMID, true); !errors.Is(err, ibmcloud.ErrKeyRefused) {
			return err
		}
		if progress == keyConfirmed {
			return unresolved("new API key " + ibm.Pending.ID + " gets no token yet, so no Secret has it")
		}
		if err := w.discardPendingKey(ctx, record); err != nil {
			return err
		}
	}
	return err
}

// discardPendingKey deletes every key of the pending one's create call. It keeps track of a fresh one that IAM does not list yet.
func (w writer) discardPendingKey(ctx context.Context, record *install.Record) error {
	pending := record.IBM.Pending
	keys, err := w.client.Keys(ctx, record.IBM.IAMID)
	if err != nil {
		return err
	}
	var ids []string
	for _, key := range keys {
		if key.Mark == w.keyMark(pending.Nonce) || key.ID == pending.ID {
			ids = append(ids, key.ID)
		}
	}
	if !slices.Contains(ids, pending.ID) {
		if w.isFresh(pending.Created) {
			return unresolved("new API key " + pending.ID + " gets no token and is not listed, so no Secret has it")
		}
		ids = append(ids, pending.ID)
	}
	if err := w.deleteKeys(ctx, record, ids...); err != nil {
		return err
	}
	record.IBM.Pending, record.Private.PendingKey = nil, ""
	return nil
}

func unresolved(what string) error { return fmt.Errorf("%s: %w", what, ibmcloud.ErrUnresolved) }

package clitest

import (
	"maps"

	"filippo.io/age"

	"github.com/credmint/credmint/internal/install/store"
	"github.com/credmint/credmint/internal/testkit/bucket"
)

// UseBucket keeps the state of every later run in a bucket. It adds the bucket's login to Env, and an age key unless Env has one.
// A run's own --state-dir wins, and NamesOwnFolders leaves out the bucket's flags too.
func (w *World) UseBucket(b *bucket.Bucket) {
	w.T.Helper()
	w.Bucket = b
	maps.Copy(w.Env, b.Env())
	if w.Env["CREDMINT_AGE_RECIPIENTS"] == "" {
		identity, err := age.GenerateX25519Identity()
		w.Check(err)
		w.Env["CREDMINT_AGE_RECIPIENTS"], w.Env["CREDMINT_AGE_IDENTITY"] = identity.Recipient().String(), identity.String()
	}
}

// statePlace says how a test reads the state. That goes past the bucket's proxy, and so meets no fault.
func (w *World) statePlace(keys store.Keys) (string, store.Options) {
	if w.Bucket == nil {
		return w.StateDir(), store.Options{Keys: keys}
	}
	config := w.Bucket.Config()
	config.Endpoint = w.Bucket.Server.URL
	return w.Bucket.URL, store.Options{Keys: keys, S3: config}
}

func (w *World) bucketObject() []byte {
	if w.T.Helper(); w.Bucket == nil {
		return nil
	}
	return w.Bucket.Object()
}

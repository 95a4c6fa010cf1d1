package main

import (
	"context"
	"fmt"
	"slices"
	"time"

	"filippo.io/age"
	"github.com/minio/minio-go/v7"

	"github.com/credmint/credmint/internal/testkit/bucket"
)

// bucket compares a state on a MinIO on loopback with an encrypted one in a folder. It needs minio on PATH.
func (b *bench) bucket() {
	const rounds = 5
	server := must(bucket.StartMinIO("minio"))
	defer server.Stop()
	check(server.Client.MakeBucket(context.Background(), "bench", minio.MakeBucketOptions{}))
	identity := must(age.GenerateX25519Identity())
	env := []string{"CREDMINT_AGE_RECIPIENTS=" + identity.Recipient().String(), "CREDMINT_AGE_IDENTITY=" + identity.String()}
	for name, value := range server.Env() {
		env = append(env, name+"="+value)
	}
	mint := []string{"mint", "-f", "input.yaml"}
	works := []struct {
		name               string
		args               []string
		inBucket, inFolder []time.Duration
	}{
		{name: "1,000 ECDSA certificates, with the state in a bucket", args: mint},
		{name: "A rerun of the 1,000", args: mint},
		{name: "`rotate --only bench/leaf-500` on those", args: []string{"rotate", "--only", "bench/leaf-500"}},
	}
	input := certificates(1000, ecdsaKey)
	for round := range rounds {
		local, remote := b.folder(input), b.folder(input)
		flags := []string{"--state-dir", fmt.Sprint("s3://bench/", round), "--s3-endpoint", server.URL}
		for i := range works {
			w := &works[i]
			w.inFolder = append(w.inFolder, b.in(local, env, w.args...).time)
			w.inBucket = append(w.inBucket, b.in(remote, env, slices.Concat(w.args, flags)...).time)
		}
	}
	for _, w := range works {
		b.atMost(w.name, median(w.inBucket), "an encrypted folder", median(w.inFolder), 2)
	}
}

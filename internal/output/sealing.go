package output

import (
	"context"
	"fmt"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"sync"
	"unicode/utf8"

	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/internal/install/change"
	"github.com/credmint/credmint/internal/lists"
	"github.com/credmint/credmint/internal/output/seal"
	"github.com/credmint/credmint/internal/parallel"
	"github.com/credmint/credmint/internal/problem"
	"github.com/credmint/credmint/pkg/manifests"
)

// Sealing is the Secrets to encrypt for sealed/. The zero value has none.
type Sealing struct {
	sealer seal.Sealer
	folder *Folder
	// keys holds, for each of them, the key that is to open it.
	keys map[install.ObjectID]string
}

// HasWork reports whether there is any.
func (s Sealing) HasWork() bool { return len(s.keys) > 0 }

// awaitsSeal reports whether the state lacks the sealed form of a Secret's present content.
func (f *Folder) awaitsSeal(inv *install.Snapshot, s install.Secret) bool {
	return inv.Install.Sealing != "" && s.ID().Kind == install.SecretKind && s.SealedFor(f.name).Of != s.Record.Version()
}

// sealable lists the Secrets that sealed/ is to hold encrypted.
func sealable(inv *install.Snapshot) []install.Secret {
	return lists.Filter(inv.Secrets(), func(s install.Secret) bool {
		return inv.Install.Sealing != "" && s.Ready() && s.ID().Kind == install.SecretKind
	})
}

func (s Sealing) pathOf(secret install.Secret) string {
	return filepath.Join(s.folder.Dir, SealedFolder, secret.File)
}

// SealingFlag is how the command line asks for a kind of sealing. It is empty for none.
func SealingFlag(kind install.Sealing) string {
	return map[install.Sealing]string{install.SealedSecrets: "--seal-cert FILE", install.SOPS: "--sops"}[kind]
}

// NewSealing finds the Secrets that have new content or a new key, and gives each a placeholder in the preview. sealer is nil if the run names none.
func NewSealing(ctx context.Context, folder *Folder, preview *install.Preview, sealer seal.Sealer) (Sealing, error) {
	s, secrets := Sealing{sealer: sealer, folder: folder, keys: map[install.ObjectID]string{}}, sealable(&preview.Snapshot)
	if sealer == nil {
		if i := slices.IndexFunc(secrets, func(secret install.Secret) bool { return folder.awaitsSeal(&preview.Snapshot, secret) }); i >= 0 {
			flag := SealingFlag(preview.Install.Sealing)
			return s, problem.Usage(fmt.Sprintf("this install seals its Secrets, %s has new content, and this run lacks %s", secrets[i].ID(), flag),
				"pass "+flag+"; to go back to clear files in manifests/, pass --sops=false")
		}
		return s, nil
	}
	var mu sync.Mutex
	return s, parallel.UntilError(ctx, secrets, func(secret install.Secret) error {
		key, err := sealer.Key(ctx, s.pathOf(secret))
		mu.Lock()
		defer mu.Unlock()
		if s.isDue(&preview.Snapshot, secret, key) {
			s.keys[secret.ID()] = key
			s.set(secret, key, "placeholder")
		}
		return err
	})
}

func (s Sealing) isDue(inv *install.Snapshot, secret install.Secret, key string) bool {
	return s.folder.awaitsSeal(inv, secret) || secret.SealedFor(s.folder.name).Key != key
}

func (s Sealing) set(secret install.Secret, key, text string) {
	secret.Record.CopyIn(secret.Namespace).SetSealed(install.Sealed{Of: secret.Record.Version(), Key: key, Text: text, Folder: s.folder.name})
}

// seal takes the text that another folder has for the same content and key, if there is one.
func (s Sealing) seal(ctx context.Context, inv *install.Snapshot, secret install.Secret) error {
	key := s.keys[secret.ID()]
	for _, other := range append(slices.Clip(secret.SealedApart), secret.Sealed) {
		if other.Of == secret.Record.Version() && other.Key == key {
			s.set(secret, key, other.Text)
			return nil
		}
	}
	text, err := s.sealer.Seal(ctx, s.pathOf(secret), inv.Manifest(secret))
	if err == nil {
		s.set(secret, key, string(text))
	}
	return err
}

// Step seals the planned Secrets, and saves their records. A credential that has failed keeps the file that it has.
func (s Sealing) Step() change.Step { return change.Step{Apply: s.apply} }

func (s Sealing) apply(ctx context.Context, journal *change.Journal) error {
	inv := &journal.Inventory.Snapshot
	due := map[*install.Record][]install.Secret{}
	for _, secret := range sealable(inv) {
		if key, planned := s.keys[secret.ID()]; planned && s.isDue(inv, secret, key) {
			due[secret.Record] = append(due[secret.Record], secret)
		}
	}
	return parallel.UntilError(ctx, slices.Collect(maps.Keys(due)), func(record *install.Record) error {
		for _, secret := range due[record] {
			if err := s.seal(ctx, inv, secret); err != nil {
				return err
			}
		}
		return journal.Save(record)
	})
}

// sopsMark starts each value that sops has encrypted.
const sopsMark = "ENC[AES256_GCM,"

// encryptedMarks match what sops, kubeseal, git-crypt, ansible-vault, age, PGP and openssl enc make of a manifest.
var encryptedMarks = regexp.MustCompile(regexp.QuoteMeta(sopsMark) +
	`|encryptedData"?:|\A\x00GITCRYPT|\A\$ANSIBLE_VAULT|age-encryption\.org/|BEGIN (AGE ENCRYPTED FILE|PGP MESSAGE)|\A(Salted__|U2FsdGVk)`)

// looksEncrypted takes any binary file for one.
func looksEncrypted(data []byte) bool {
	return encryptedMarks.Match(data) || !utf8.Valid(manifests.Text(data))
}

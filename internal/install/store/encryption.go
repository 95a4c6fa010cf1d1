package store

import (
	"bytes"
	"crypto/fips140"
	"errors"
	"fmt"
	"io"
	"strings"

	"filippo.io/age"

	"github.com/credmint/credmint/internal/disk"
	"github.com/credmint/credmint/internal/lists"
	"github.com/credmint/credmint/pkg/tls"
)

// Keys are a run's age keys. The zero value reads and writes clear state.
type Keys struct {
	recipients []age.Recipient
	names      []string
	identities []age.Identity
}

// ParseKeys reads age recipients (age1...) and the contents of identity files.
// Its errors quote neither, since a secret key is easily given as a recipient.
func ParseKeys(recipients []string, identityFiles [][]byte) (Keys, error) {
	keys := Keys{names: lists.Distinct(recipients)}
	if fips140.Enforced() {
		// Parsing a post-quantum identity would never end. A command that opens no secret works all the same.
		return keys, nil
	}
	for _, name := range keys.names {
		parsed, err := age.ParseRecipients(strings.NewReader(name))
		if err != nil || len(parsed) != 1 {
			return Keys{}, errors.New("an age recipient is not a public key; give the age1... that age-keygen -y prints")
		}
		keys.recipients = append(keys.recipients, parsed[0])
	}
	for _, text := range identityFiles {
		parsed, err := age.ParseIdentities(bytes.NewReader(bytes.TrimSpace(text)))
		if err != nil {
			return Keys{}, errors.New("an age identity is not a secret key; give the file that age-keygen wrote, with its AGE-SECRET-KEY-... line")
		}
		keys.identities = append(keys.identities, parsed...)
	}
	if len(keys.recipients) > 1 {
		if _, err := keys.encrypt(nil); err != nil {
			return Keys{}, fmt.Errorf("these age recipients cannot be used together: %w", err)
		}
	}
	return keys, nil
}

// Recipients lists the public keys, sorted.
func (k Keys) Recipients() []string { return k.names }

// Mismatched reports whether there are recipients and identities, and none of the identities opens what is encrypted for them.
func (k Keys) Mismatched() bool {
	if len(k.recipients) == 0 || len(k.identities) == 0 {
		return false
	}
	encrypted, err := k.encrypt(nil)
	if err == nil {
		_, err = k.decrypt(encrypted)
	}
	return err != nil
}

// digest stands for the set of recipients, and is empty for none.
func (k Keys) digest() string {
	if len(k.names) == 0 {
		return ""
	}
	return disk.Digest(strings.Join(k.names, ","))
}

func (k Keys) encrypt(plain []byte) ([]byte, error) {
	if fips140.Enforced() {
		return nil, ErrFIPS
	}
	var encrypted bytes.Buffer
	w, err := age.Encrypt(&encrypted, k.recipients...)
	if err != nil {
		return nil, err
	}
	if _, err := w.Write(plain); err != nil {
		return nil, err
	}
	err = w.Close()
	return encrypted.Bytes(), err
}

// ErrNoIdentity means that the state is encrypted and no identity given opens it.
var ErrNoIdentity = errors.New("the state is encrypted")

// ErrFIPS is the [ErrNoIdentity] of a process that may not use age.
var ErrFIPS = fmt.Errorf("%w with age, which %w", ErrNoIdentity, tls.ErrFIPS)

func (k Keys) decrypt(encrypted []byte) ([]byte, error) {
	if fips140.Enforced() {
		return nil, ErrFIPS
	}
	if len(k.identities) == 0 {
		return nil, fmt.Errorf("%w, and no identity was given", ErrNoIdentity)
	}
	r, err := age.Decrypt(bytes.NewReader(encrypted), k.identities...)
	if _, unmatched := errors.AsType[*age.NoIdentityMatchError](err); unmatched {
		return nil, fmt.Errorf("%w for another identity than those given", ErrNoIdentity)
	} else if err != nil {
		return nil, damaged(errors.New("it does not decrypt"))
	}
	plain, err := io.ReadAll(r)
	if err != nil {
		return nil, damaged(errors.New("it does not decrypt"))
	}
	return plain, nil
}

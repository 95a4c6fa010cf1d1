package clitest

import (
	"bytes"
	"context"
	"encoding/base64"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/credmint/credmint/internal/install/store"
	"github.com/credmint/credmint/pkg/manifests"
	"github.com/credmint/credmint/pkg/tls"
)

// StateDir is where the state is, unless a run says otherwise.
func (w *World) StateDir() string { return filepath.Join(w.Out, "credmint-state") }

// Files is the content of everything under Out, by its path there.
func (w *World) Files() map[string]string {
	w.T.Helper()
	files := map[string]string{}
	err := fs.WalkDir(os.DirFS(w.Out), ".", func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		data, err := os.ReadFile(filepath.Join(w.Out, path))
		files[path] = string(data)
		return err
	})
	if !errors.Is(err, fs.ErrNotExist) {
		w.Check(err)
	}
	return files
}

// Unchanged fails the test if the action changes any file under Out, the bucket's object, or anything in the account.
func (w *World) Unchanged(action func()) {
	w.T.Helper()
	files, account, object := w.Files(), w.IAM.Account(), w.bucketObject()
	action()
	if !bytes.Equal(object, w.bucketObject()) {
		w.T.Errorf("the state in the bucket changed")
	}
	if diff := cmp.Diff(files, w.Files()); diff != "" {
		w.T.Errorf("files changed:\n%.3000s", diff)
	}
	if diff := cmp.Diff(account, w.IAM.Account()); diff != "" {
		w.T.Errorf("the account changed:\n%.3000s", diff)
	}
}

// Secrets reads the Secrets in manifests/ by NAMESPACE/NAME, with stringData moved to Data.
func (w *World) Secrets() map[string]*corev1.Secret {
	w.T.Helper()
	paths, err := filepath.Glob(filepath.Join(w.Out, "manifests", "*.yaml"))
	w.Check(err)
	secrets := map[string]*corev1.Secret{}
	for _, path := range paths {
		data, err := os.ReadFile(path)
		w.Check(err)
		if !strings.Contains(string(data), "\nkind: Secret\n") {
			continue
		}
		secret := &corev1.Secret{}
		w.Check(yaml.UnmarshalStrict(data, secret))
		secret.Data, secret.StringData = manifests.SecretData(secret), nil
		secrets[secret.Namespace+"/"+secret.Name] = secret
	}
	return secrets
}

// Secret is the entries of one Secret in manifests/.
func (w *World) Secret(name string) map[string][]byte {
	w.T.Helper()
	secret := w.Secrets()[name]
	if secret == nil {
		w.T.Fatalf("no manifest holds Secret %s", name)
		return nil
	}
	return secret.Data
}

// APIKey is the key in an IBM Secret's manifest.
func (w *World) APIKey(name string) string {
	w.T.Helper()
	return string(w.Secret(name)["ibmcloud_api_key"])
}

// Works reports whether an API key would get a token.
func (w *World) Works(key string) bool {
	_, works := w.IAM.KeyOwner(key)
	return works
}

// KeysWork fails the test unless every API key in a manifest would get a token.
func (w *World) KeysWork() {
	w.T.Helper()
	for name, secret := range w.Secrets() {
		if key, holds := secret.Data["ibmcloud_api_key"]; holds && !w.Works(string(key)) {
			w.T.Errorf("the key in %s does not work", name)
		}
	}
}

// Certificates parses PEM.
func (w *World) Certificates(text []byte) tls.Certificates {
	w.T.Helper()
	certificates, err := tls.ParseCertificates(text)
	w.Check(err)
	return certificates
}

// KeepSecret adds values that no output may hold.
func (w *World) KeepSecret(values ...string) {
	for _, value := range values {
		// One line stands for a PEM key. An elliptic key ends in its public part, and an RSA key starts with it.
		if lines := strings.Split(value, "\n"); len(lines) > 20 {
			value = lines[len(lines)/2]
		} else if len(lines) > 3 {
			value = lines[1]
		}
		// A shorter one could turn up by chance.
		if len(value) >= 8 {
			w.secrets[value] = true
		}
	}
}

// Minted lists the secret values seen so far.
func (w *World) Minted() (values []string) {
	for value := range w.secrets {
		values = append(values, value, base64.StdEncoding.EncodeToString([]byte(value)))
	}
	return values
}

func (w *World) finished(r Result) Result {
	w.T.Helper()
	w.outputs = append(w.outputs, r.Stderr)
	if !slices.Contains(r.args, "--stdout") {
		w.outputs = append(w.outputs, r.Stdout)
	}
	w.learnSecrets()
	all := strings.Join(w.outputs, "\n")
	for _, value := range w.Minted() {
		if strings.Contains(all, value) {
			w.T.Errorf("a secret value is in the output of this run or the one before: %s", r)
		}
	}
	// A run that failed may have printed a secret that only the next one saves.
	w.outputs = w.outputs[max(0, len(w.outputs)-2):]
	if !w.NamesOwnFolders {
		r.checkSuggestions()
	}
	if strings.Contains(r.Stderr, "DATA RACE") {
		w.T.Errorf("%s", r)
	}
	return r
}

func (w *World) learnSecrets() {
	w.KeepSecret(w.Env["CREDMINT_CA_PASSPHRASE"], w.Env["CREDMINT_AGE_IDENTITY"], w.Env["AWS_SECRET_ACCESS_KEY"])
	keys, _ := store.ParseKeys(nil, [][]byte{[]byte(w.Env["CREDMINT_AGE_IDENTITY"])})
	where, options := w.statePlace(keys)
	opened, saved, err := store.Open(context.Background(), where, options)
	if err != nil {
		return // Some tests damage the state on purpose.
	}
	opened.Close()
	for _, record := range saved.Records {
		p := record.Private
		w.KeepSecret(p.APIKey, p.PendingKey, p.Key, p.NextKey, p.PreviousKey, p.SuppliedKey, p.OrderKey, p.Passwords.JKS, p.Passwords.PKCS12,
			string(p.Data[tls.KeyEntry]))
		values := p.Extra
		if record.Generators != nil {
			values = p.Generated // The others are in the input, and often short.
		}
		for _, value := range values {
			w.KeepSecret(string(value))
		}
	}
}

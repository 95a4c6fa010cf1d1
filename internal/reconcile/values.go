package reconcile

import (
	"bytes"
	"crypto/ed25519"
	"crypto/rand"
	"encoding/base64"
	"encoding/hex"
	"encoding/pem"
	"fmt"
	"maps"
	"math/big"
	"slices"
	"time"

	"golang.org/x/crypto/bcrypt"
	"golang.org/x/crypto/ssh"
	corev1 "k8s.io/api/core/v1"

	"github.com/credmint/credmint/internal/input/requests"
	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/internal/install/change"
	"github.com/credmint/credmint/internal/lists"
	"github.com/credmint/credmint/internal/problem/advice"
	"github.com/credmint/credmint/internal/problem/words"
	"github.com/credmint/credmint/pkg/manifests"
)

// storeGenerated keeps each value that the record or the cluster has, whatever its generator says now, and makes the others.
func (p *planner) storeGenerated(record *install.Record, request *requests.Request) {
	values, found := map[string][]byte{}, p.Found[record.ID]
	maps.Copy(values, record.Private.Generated)
	var adopted []string
	for _, entry := range slices.Sorted(maps.Keys(request.Generators)) {
		if len(found[entry]) > 0 && !bytes.Equal(found[entry], values[entry]) {
			values[entry] = found[entry]
			adopted = append(adopted, entry)
		}
		if was, g := record.Generators[entry], request.Generators[entry]; was != g && was.Kind != "" {
			p.plan.Warnings.Add(p.plan.Origins.Problem(record, "", "its "+entry+" keeps its value, although its kind or size has changed", "to replace it, run", advice.Renew(record.ID.String())))
		}
	}
	if len(adopted) > 0 {
		p.plan.Changes = append(p.plan.Changes, change.To(record, change.Adopt, "keeps the cluster's "+words.List(adopted)))
	}
	record.Generators, record.Private.Extra = request.Generators, request.Extra
	p.fillGenerated(record, request.Shape, values)
}

func (p *planner) fillGenerated(record *install.Record, shape install.Shape, values map[string][]byte) {
	data, err := entriesOf(record, values)
	if err != nil {
		p.problems.Add(p.plan.Origins.Problem(record, "", err.Error(), "generate it under another entry's name"))
		return
	}
	record.Private.Generated = values
	p.setContent(record, install.Content{Shape: shape, Data: data})
}

// Regenerate gives new values to the generated Secrets among those that the user has named.
func Regenerate(from *install.Inventory, named []install.ID, now time.Time) (change.List, *install.Inventory, manifests.Problems) {
	named = lists.Filter(named, func(id install.ID) bool { return from.Records[id].Kind == install.KindGenerated })
	if len(named) == 0 {
		return nil, from, nil
	}
	p := planner{Options: Options{Now: now}, inv: from.Clone()}
	for _, record := range install.Distinct(p.inv.Records.Named(named)) {
		record.Regenerated = p.inv.NextGeneration()
		p.fillGenerated(record, record.Shape, map[string][]byte{})
	}
	for i := range p.plan.Changes {
		p.plan.Changes[i].Action, p.plan.Changes[i].Detail = change.Renew, "new values, as asked"
	}
	return p.plan.Changes, p.inv, p.problems
}

// entriesOf makes each generated value that is missing from values, and returns all of the Secret's entries.
func entriesOf(record *install.Record, values map[string][]byte) (map[string][]byte, error) {
	data := map[string][]byte{}
	maps.Copy(data, record.Private.Extra)
	var lines []string
	for entry, g := range record.Generators {
		if g.Kind == install.Htpasswd {
			lines = append(lines, entry)
			continue
		}
		if values[entry] == nil {
			values[entry] = makers[g.Kind](g.Size)
		}
		data[entry] = values[entry]
		if g.Kind == install.SSHKey {
			key, err := ssh.ParsePrivateKey(values[entry])
			if err != nil {
				return nil, fmt.Errorf("its %s has a value already, and that is no unencrypted SSH key", entry)
			}
			data[install.PublicEntry(entry)] = ssh.MarshalAuthorizedKey(key.PublicKey())
		}
	}
	expanded := func(entry string) []byte {
		if given, isGiven := record.Private.Extra[entry]; isGiven {
			return install.Expand(given, data)
		}
		return data[entry]
	}
	for _, entry := range lines {
		login := login{expanded(corev1.BasicAuthUsernameKey), expanded(corev1.BasicAuthPasswordKey)}
		line, err := login.line(values[entry], record.Private.Data, entry)
		if err != nil {
			return nil, fmt.Errorf("making its %s: %w", entry, err)
		}
		values[entry], data[entry] = line, line
	}
	filled := maps.Clone(data)
	for entry := range record.Private.Extra {
		filled[entry] = expanded(entry)
	}
	return filled, nil
}

type login struct{ user, password []byte }

// line keeps an htpasswd line that still fits the login, since a new salt would make a new Secret. before is the Secret's last entries.
func (l login) line(kept []byte, before map[string][]byte, entry string) ([]byte, error) {
	prefix := append(slices.Clip(l.user), ':')
	if hash, isUsers := bytes.CutPrefix(bytes.TrimSpace(kept), prefix); isUsers {
		// Checking a hash is slow on purpose.
		isUnchanged := bytes.Equal(before[entry], kept) && bytes.Equal(before[corev1.BasicAuthPasswordKey], l.password)
		if isUnchanged || bcrypt.CompareHashAndPassword(hash, l.password) == nil {
			return kept, nil
		}
	}
	hash, err := bcrypt.GenerateFromPassword(l.password, bcrypt.DefaultCost)
	return append(prefix, hash...), err
}

// makers each make a value of some size.
var makers = map[install.GeneratorKind]func(size int) []byte{
	install.Password:  newPassword,
	install.Hex:       func(size int) []byte { return hex.AppendEncode(nil, randomBytes(size)) },
	install.Base64:    func(size int) []byte { return base64.StdEncoding.AppendEncode(nil, randomBytes(size)) },
	install.Base64URL: func(size int) []byte { return base64.URLEncoding.AppendEncode(nil, randomBytes(size)) },
	install.SSHKey:    newSSHKey,
}

func randomBytes(size int) []byte {
	random := make([]byte, size)
	rand.Read(random)
	return random
}

// newPassword has only letters and digits, which need no quoting in a URL, a shell or SQL.
func newPassword(size int) []byte {
	const alphabet = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789"
	password := make([]byte, size)
	for i := range password {
		n, _ := rand.Int(rand.Reader, big.NewInt(int64(len(alphabet)))) // The system's reader never fails.
		password[i] = alphabet[n.Int64()]
	}
	return password
}

func newSSHKey(int) []byte {
	block, _ := ssh.MarshalPrivateKey(ed25519.NewKeyFromSeed(randomBytes(ed25519.SeedSize)), "") // It fails only for an unknown type of key.
	return pem.EncodeToMemory(block)
}

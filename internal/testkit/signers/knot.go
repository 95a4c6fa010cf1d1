package signers

import (
	"crypto/rand"
	"encoding/base64"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/miekg/dns"

	"github.com/credmint/credmint/internal/lists"
	"github.com/credmint/credmint/internal/testkit"
	"github.com/credmint/credmint/pkg/ibmcloud/sandbox"
)

// Knot is a name server for the zones example.com and example.net. It takes the updates that are signed with its key.
type Knot struct {
	Address string
	// Key is in base64, is named KeyName, and signs with HMAC-SHA256.
	Key string
}

// KeyName is that of Knot's TSIG key.
const KeyName = "updater."

var zones = []string{"example.com.", "example.net."}

const knotConfig = `server:
  listen: %s
  rundir: %[2]s
  udp-workers: 1
  tcp-workers: 1
  background-workers: 1
log:
  - target: stderr
    any: warning
database:
  storage: %[2]s
key:
  - id: updater
    algorithm: hmac-sha256
    secret: %s
acl:
  - id: updates
    key: updater
    action: update
  - id: transfers
    address: 127.0.0.1
    action: transfer
template:
  - id: default
    storage: %[2]s
    file: zone
    zonefile-sync: -1
    journal-content: none
    acl: [updates, transfers]
zone:
  - domain: example.com
  - domain: example.net
`

// StartKnot starts one that stops when the test ends.
func StartKnot(t testing.TB) *Knot {
	t.Helper()
	k := &Knot{Key: base64.StdEncoding.EncodeToString([]byte(rand.Text()))}
	dir := must(os.MkdirTemp("", "knot")) // A test's own folder may be too long for a socket's path.
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	testkit.Serve(t, func() *exec.Cmd {
		k.Address = testkit.FreeAddress(t)
		write(dir, "zone", "$TTL 60\n@ SOA ns hostmaster 1 3600 600 86400 60\n@ NS ns\nns A 127.0.0.1\n")
		return exec.Command(testkit.Program(t, "knotd"), "-c", write(dir, "knot.conf", fmt.Sprintf(knotConfig, strings.Replace(k.Address, ":", "@", 1), dir, k.Key)))
	}, func() error {
		return errors.Join(k.edit((*dns.Msg).Insert, "www.example.com. A 192.0.2.1"), k.edit((*dns.Msg).Insert, "www.example.net. A 192.0.2.1"))
	})
	return k
}

func write(dir, name, content string) string {
	path := filepath.Join(dir, name)
	return must(path, os.WriteFile(path, []byte(content), 0o600))
}

// Add takes a record as a zone file has it, with its whole name.
func (k *Knot) Add(record string) error { return k.edit((*dns.Msg).Insert, record) }

// Remove is the reverse of Add.
func (k *Knot) Remove(record string) error { return k.edit((*dns.Msg).Remove, record) }

func (k *Knot) edit(change func(*dns.Msg, []dns.RR), text string) error {
	record := must(dns.NewRR(text))
	labels := dns.SplitDomainName(record.Header().Name)
	message := new(dns.Msg).SetUpdate(strings.Join(labels[len(labels)-2:], ".") + ".")
	change(message, []dns.RR{record})
	message.SetTsig(KeyName, dns.HmacSHA256, 300, time.Now().Unix())
	reply, _, err := (&dns.Client{Net: "tcp", Timeout: 20 * time.Second, TsigSecret: map[string]string{KeyName: k.Key}}).Exchange(message, k.Address)
	if err == nil && reply.Rcode != dns.RcodeSuccess {
		err = errors.New(dns.RcodeToString[reply.Rcode])
	}
	return err
}

// TXT lists every TXT record of both zones, as NAME VALUE.
func (k *Knot) TXT() (all []string) {
	for _, zone := range zones {
		for part := range must((&dns.Transfer{ReadTimeout: 20 * time.Second}).In(new(dns.Msg).SetAxfr(zone), k.Address)) {
			for _, record := range must(part.RR, part.Error) {
				if txt, isTXT := record.(*dns.TXT); isTXT {
					all = append(all, txt.Hdr.Name+" "+strings.Join(txt.Txt, ""))
				}
			}
		}
	}
	return all
}

// ServeCIS gives an instance of the simulated account the zone example.com, whose records then reach Knot a moment after each change.
func (k *Knot) ServeCIS(t testing.TB, account *sandbox.IAM, crn string) {
	account.Edit(func(a *sandbox.Account) {
		a.Zones = append(a.Zones, sandbox.Zone{Name: "example.org", CRN: crn}, sandbox.Zone{Name: "example.com", CRN: crn})
	})
	stopped := make(chan struct{})
	t.Cleanup(func() { <-stopped })
	go func() {
		defer close(stopped)
		var served []string
		for t.Context().Err() == nil {
			time.Sleep(20 * time.Millisecond)
			wanted := lists.Map(account.Account().DNSRecords, func(r sandbox.DNSRecord) string { return r.Name + ". " + r.Type + " " + r.Content })
			err := errors.Join(append(lists.Map(lists.Without(wanted, served), k.Add), lists.Map(lists.Without(served, wanted), k.Remove)...)...)
			if err == nil {
				served = wanted
			}
		}
	}()
}

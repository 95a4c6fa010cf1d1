package acme

import (
	"bytes"
	"context"
	"crypto/fips140"
	"encoding/base64"
	"errors"
	"fmt"
	"os/exec"
	"strings"
	"time"

	"github.com/miekg/dns"

	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/internal/problem"
	"github.com/credmint/credmint/pkg/ibmcloud"
	"github.com/credmint/credmint/pkg/tls"
)

// action is what is done to a TXT record, in the words that the user's command gets. Doing either twice does no harm.
type action string

const (
	present action = "present"
	cleanup action = "cleanup"
)

func (c *Client) edit(ctx context.Context, do action, txt install.TXT, account *install.Record) error {
	switch solver := txt.Solver; {
	case solver.RFC2136 != nil:
		return c.update(ctx, do, txt, string(account.Private.Extra[solver.RFC2136.KeyEntry]))
	case solver.CIS != nil:
		return c.editCIS(ctx, do, txt)
	}
	return c.runCommand(ctx, do, txt)
}

func (c *Client) runCommand(ctx context.Context, do action, txt install.TXT) error {
	if c.DNSCommand == "" {
		return errors.New("no --acme-dns-command is given")
	}
	c.command.Lock()
	defer c.command.Unlock()
	ctx, cancel := context.WithTimeout(ctx, c.timeout())
	defer cancel()
	command := exec.CommandContext(ctx, c.DNSCommand, string(do), txt.Name, txt.Value) //nolint:gosec // The user has named the program.
	command.WaitDelay = time.Second
	output, err := command.CombinedOutput()
	if err != nil && !errors.Is(err, exec.ErrWaitDelay) {
		lines := strings.Split(strings.TrimSpace(string(output)), "\n")
		return problem.Refuse(strings.TrimSpace(fmt.Sprintf("%s %s %s failed (%v) %s", c.DNSCommand, do, txt.Name, err, oneLine(lines[len(lines)-1]))), rerun)
	}
	return nil
}

// update sends a dynamic update for the zone that the name server itself says the name is in.
func (c *Client) update(ctx context.Context, do action, txt install.TXT, secret string) error {
	solver := txt.Solver.RFC2136
	zone, err := zoneOf(ctx, []string{solver.Server}, txt.Name)
	if err != nil {
		return problem.Refuse(err.Error(), "check the Issuer's nameserver; "+rerun)
	}
	message := new(dns.Msg).SetUpdate(zone)
	record := []dns.RR{&dns.TXT{Hdr: dns.RR_Header{Name: txt.Name, Rrtype: dns.TypeTXT, Ttl: 60}, Txt: []string{txt.Value}}}
	if do == present {
		message.Insert(record)
	} else {
		message.Remove(record)
	}
	client := dns.Client{Timeout: 10 * time.Second}
	if solver.TCP {
		client.Net = "tcp"
	}
	if solver.KeyName != "" {
		const fudge = 300
		message.SetTsig(solver.KeyName, solver.Algorithm, fudge, time.Now().Unix())
		client.TsigSecret = map[string]string{solver.KeyName: secret}
	}
	reply, err := exchange(ctx, client, message, solver.Server)
	if reply != nil && reply.Rcode != dns.RcodeSuccess {
		err = errors.New("it answered " + dns.RcodeToString[reply.Rcode])
	}
	if err != nil {
		return problem.Refuse(fmt.Sprintf("name server %s did not take the update of %s: %v", solver.Server, txt.Name, err),
			"check the Issuer's TSIG key, its name and algorithm, and that the key may update TXT records in "+zone+"; "+rerun)
	}
	return nil
}

func (c *Client) editCIS(ctx context.Context, do action, txt install.TXT) error {
	if c.IBMCloud == nil {
		return errors.New("this needs IBM Cloud, and no API key is set")
	}
	cloud, err := c.cloud.get(struct{}{}, func() (*ibmcloud.Client, error) { return c.IBMCloud(ctx) })
	if err != nil {
		return err
	}
	zone, err := c.cisZone(ctx, cloud, txt)
	if err != nil {
		return err
	}
	name := strings.TrimSuffix(txt.Name, ".")
	if do == present {
		return cloud.AddTXT(ctx, zone, name, txt.Value)
	}
	return cloud.RemoveTXT(ctx, zone, name, txt.Value)
}

// cisZone finds the most specific zone that the name is in.
func (c *Client) cisZone(ctx context.Context, cloud *ibmcloud.Client, txt install.TXT) (best ibmcloud.Zone, _ error) {
	for _, instance := range txt.Solver.CIS {
		zones, err := c.zones.get(instance, func() ([]ibmcloud.Zone, error) { return cloud.Zones(ctx, instance) })
		if err != nil {
			return best, err
		}
		for _, zone := range zones {
			if dns.IsSubDomain(dns.Fqdn(zone.Name), txt.Name) && len(zone.Name) > len(best.Name) {
				best = zone
			}
		}
	}
	if best.ID == "" {
		return best, problem.Refuse("no zone in instance "+txt.Solver.CIS[0].ID+" of Internet Services has the name "+txt.Name, "check the Issuer's cisCRN; "+rerun)
	}
	return best, nil
}

// CheckFIPS refuses a binding or a TSIG key with which this process may not sign.
func (c *Client) CheckFIPS(account *install.Record, solvers []install.Solver) error {
	if !fips140.Enforced() {
		return nil
	}
	const shortestKey = 14
	isShort := func(entry string) bool {
		return base64.RawStdEncoding.DecodedLen(len(bytes.TrimRight(account.Private.Extra[entry], "="))) < shortestKey
	}
	if account.Account.BindingID != "" && isShort(install.BindingEntry) {
		return fmt.Errorf("its binding's short key %w", tls.ErrFIPS)
	}
	for _, solver := range solvers {
		if s := solver.RFC2136; s != nil && s.KeyName != "" && c.DNSCommand == "" && (s.Algorithm == dns.HmacSHA1 || isShort(s.KeyEntry)) {
			return fmt.Errorf("its TSIG key, which is short or for SHA-1, %w", tls.ErrFIPS)
		}
	}
	return nil
}

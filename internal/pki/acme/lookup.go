package acme

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"time"

	"github.com/miekg/dns"

	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/internal/lists"
	"github.com/credmint/credmint/internal/problem"
)

const resolverHint = "if this machine cannot ask the zone's own servers, or sees another zone than the public does, pass --acme-dns-resolver HOST:PORT"

// resolvers is the one that the user has named, or else the system's. There is no other to fall back on.
func (c *Client) resolvers() ([]string, error) {
	if c.DNSResolver != "" {
		return []string{c.DNSResolver}, nil
	}
	system, err := dns.ClientConfigFromFile("/etc/resolv.conf")
	if err != nil || len(system.Servers) == 0 {
		return nil, problem.Refuse("/etc/resolv.conf names no resolver", "pass --acme-dns-resolver HOST:PORT")
	}
	return lists.Map(system.Servers, func(host string) string { return net.JoinHostPort(host, system.Port) }), nil
}

// exchange sends a message again if its answer is lost, and over TCP if that is cut short.
func exchange(ctx context.Context, client dns.Client, message *dns.Msg, server string) (reply *dns.Msg, err error) {
	for range 3 {
		reply, err = send(ctx, &client, message.Copy(), server)
		lost, _ := errors.AsType[net.Error](err)
		if reply != nil && reply.Truncated {
			client.Net = "tcp"
		} else if lost == nil || !lost.Timeout() {
			break
		}
	}
	return reply, err
}

// send ends when the context does. The library heeds only a deadline.
func send(ctx context.Context, client *dns.Client, message *dns.Msg, server string) (*dns.Msg, error) {
	connection, err := client.DialContext(ctx, server)
	if err != nil {
		return nil, err
	}
	defer connection.Close()
	defer context.AfterFunc(ctx, func() { _ = connection.Close() })()
	reply, _, err := client.ExchangeWithConnContext(ctx, message, connection)
	return reply, err
}

// lookUp returns a name's own records of one type, from the first of the servers that answers.
func lookUp[R dns.RR](ctx context.Context, servers []string, name string, kind uint16) (records []R, err error) {
	err = errors.New("it has no address")
	for _, server := range servers {
		var reply *dns.Msg
		reply, err = exchange(ctx, dns.Client{Timeout: 3 * time.Second}, new(dns.Msg).SetQuestion(name, kind), server)
		if err == nil && reply.Rcode != dns.RcodeSuccess && reply.Rcode != dns.RcodeNameError {
			err = errors.New(server + " answered " + dns.RcodeToString[reply.Rcode])
		}
		if err != nil {
			continue
		}
		for _, answer := range reply.Answer {
			if record, isWanted := answer.(R); isWanted && strings.EqualFold(answer.Header().Name, name) {
				records = append(records, record)
			}
		}
		return records, nil
	}
	return nil, fmt.Errorf("looking up %s: %w", name, err)
}

// delegate follows the CNAMEs that hand a challenge's name to another zone.
// One that comes from a wildcard is no delegation: OpenShift points *.apps at its load balancer in that way.
func (c *Client) delegate(ctx context.Context, name string) (string, error) {
	resolvers, err := c.resolvers()
	if err != nil {
		return "", err
	}
	const mostHops = 8
	for range mostHops {
		target, err := aliasOf(ctx, resolvers, name)
		if err == nil && target != "" {
			target, err = unlessWildcard(ctx, resolvers, name, target)
		}
		if err != nil {
			return "", problem.Refuse(err.Error(), resolverHint)
		}
		if target == "" {
			return name, nil
		}
		name = target
	}
	return "", problem.Refuse("the CNAMEs that lead to "+name+" make a loop", "correct them; "+rerun)
}

func aliasOf(ctx context.Context, resolvers []string, name string) (string, error) {
	aliases, err := lookUp[*dns.CNAME](ctx, resolvers, name, dns.TypeCNAME)
	if len(aliases) == 0 {
		return "", err
	}
	return strings.ToLower(aliases[0].Target), nil
}

// unlessWildcard returns "" if a name beside this one, which nobody has made, has the same target.
func unlessWildcard(ctx context.Context, resolvers []string, name, target string) (string, error) {
	_, parent, _ := strings.Cut(name, ".")
	ofSibling, err := aliasOf(ctx, resolvers, "_credmint-unused."+parent)
	if ofSibling == target {
		return "", err
	}
	return target, err
}

// zoneOf is the nearest name at or above this one that starts a zone.
func zoneOf(ctx context.Context, servers []string, name string) (string, error) {
	for _, start := range dns.Split(name) {
		if found, err := lookUp[*dns.SOA](ctx, servers, name[start:], dns.TypeSOA); err != nil || len(found) > 0 {
			return name[start:], err
		}
	}
	return "", fmt.Errorf("%s knows no zone for %s", servers[0], name)
}

// nameServer is a host that must have a record, under any of its addresses.
type nameServer struct {
	name      string
	addresses []string
}

// authorities lists the servers of a name's zone. A resolver would remember that a record is missing, or that a wildcard stands in its place.
func authorities(ctx context.Context, resolvers []string, name string) (servers []nameServer, _ error) {
	zone, err := zoneOf(ctx, resolvers, name)
	if err != nil {
		return nil, err
	}
	hosts, err := lookUp[*dns.NS](ctx, resolvers, zone, dns.TypeNS)
	if len(hosts) == 0 {
		return nil, errors.Join(errors.New("zone "+zone+" has no name server"), err)
	}
	for _, host := range hosts {
		v4, v4Err := lookUp[*dns.A](ctx, resolvers, host.Ns, dns.TypeA)
		v6, v6Err := lookUp[*dns.AAAA](ctx, resolvers, host.Ns, dns.TypeAAAA)
		if v4Err != nil && v6Err != nil {
			return nil, v4Err
		}
		ips := slices.Concat(lists.Map(v4, func(a *dns.A) net.IP { return a.A }), lists.Map(v6, func(a *dns.AAAA) net.IP { return a.AAAA }))
		servers = append(servers, nameServer{host.Ns, lists.Map(ips, func(ip net.IP) string { return net.JoinHostPort(ip.String(), "53") })})
	}
	return servers, nil
}

// await returns once each of the zone's servers has the record, or the one resolver that the user has named.
func (c *Client) await(ctx context.Context, txt install.TXT) error {
	resolvers, err := c.resolvers()
	servers := []nameServer{{c.DNSResolver, resolvers}}
	if err == nil && c.DNSResolver == "" {
		servers, err = authorities(ctx, resolvers, txt.Name)
	}
	began := time.Now()
	for i := 0; i < len(servers) && err == nil; i++ {
		err = c.awaitAt(ctx, servers[i], txt, began)
	}
	if err != nil {
		return problem.Refuse(err.Error(), resolverHint)
	}
	return nil
}

func (c *Client) awaitAt(ctx context.Context, server nameServer, txt install.TXT, began time.Time) error {
	for said := (time.Time{}); ; {
		records, err := lookUp[*dns.TXT](ctx, server.addresses, txt.Name, dns.TypeTXT)
		waited := time.Since(began)
		switch {
		case slices.ContainsFunc(records, func(record *dns.TXT) bool { return strings.Join(record.Txt, "") == txt.Value }):
			return nil
		case waited > c.timeout() && err != nil:
			return err
		case waited > c.timeout():
			return fmt.Errorf("the TXT record of %s has not appeared at %s in %s", txt.Name, server.name, c.timeout())
		case time.Since(said) > 30*time.Second:
			said = time.Now()
			c.Log(fmt.Sprintf("waiting for the TXT record of %s at %s (%s of %s)", txt.Name, server.name, waited.Round(time.Second), c.timeout()))
		}
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-time.After(c.backoff()):
		}
	}
}

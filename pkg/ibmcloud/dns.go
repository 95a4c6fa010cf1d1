package ibmcloud

import (
	"context"
	"errors"
	"net/http"
	"net/url"
	"strconv"
	"strings"

	"github.com/IBM/go-sdk-core/v5/core"

	"github.com/credmint/credmint/internal/lists"
)

// CIS is the service name of IBM Cloud Internet Services, whose DNS zones are public.
const CIS = "internet-svcs"

// DNSAccess is the least access that a key needs to add and remove TXT records in these instances of [CIS].
func DNSAccess(instances []Instance) []Grant {
	return Merge(lists.Map(instances, func(instance Instance) Grant {
		return Grant{instance.Target(), []string{"crn:v1:bluemix:public:iam::::serviceRole:Manager"}}
	})...)
}

// Zone is a DNS zone in an instance of [CIS].
type Zone struct {
	Instance Instance `json:"-"`
	ID       string   `json:"id"`
	Name     string   `json:"name"`
}

type dnsRecord struct {
	ID      string `json:"id,omitempty"`
	Type    string `json:"type"`
	Name    string `json:"name"`
	Content string `json:"content"`
	TTL     int    `json:"ttl"`
}

// dnsReply is the envelope of every answer from CIS.
type dnsReply[T any] struct {
	Success bool `json:"success"`
	Result  T    `json:"result"`
	Page    struct {
		Total int `json:"total_count"`
	} `json:"result_info"`
}

// dnsRequest is one call below an instance's list of zones.
type dnsRequest struct {
	what, method string
	zone         Zone
	path         string
	query        map[string]string
	body         *dnsRecord
}

func sendDNS[T any](ctx context.Context, c *Client, r dnsRequest) (*dnsReply[T], error) {
	op := operation{what: r.what, service: "Internet Services", needs: "Manager on instance " + r.zone.Instance.ID, creates: r.method == http.MethodPost}
	return call(ctx, c, op, func(ctx context.Context) (reply *dnsReply[T], _ *core.DetailedResponse, _ error) {
		builder := core.NewRequestBuilder(r.method).WithContext(ctx).AddHeader("Accept", "application/json")
		for name, value := range r.query {
			builder.AddQuery(name, value)
		}
		parameters := map[string]string{"crn": r.zone.Instance.CRN}
		if r.zone.ID != "" {
			parameters["zone"] = r.zone.ID
		}
		_, err := builder.ResolveRequestURL(c.dns.GetServiceURL(), "/v1/{crn}/zones"+r.path, parameters)
		if r.body != nil && err == nil {
			_, err = builder.AddHeader("Content-Type", "application/json").SetBodyContentJSON(r.body)
		}
		if err != nil {
			return nil, nil, err
		}
		request, err := builder.Build()
		if err != nil {
			return nil, nil, err
		}
		response, err := c.dns.Request(request, &reply)
		if err == nil && (reply == nil || !reply.Success) {
			err = errors.New("the reply does not report success")
		}
		return reply, response, err
	})
}

func listDNS[T any](ctx context.Context, c *Client, r dnsRequest, filter map[string]string) (all []T, _ error) {
	r.method, r.query = http.MethodGet, filter
	r.query["per_page"] = "50"
	for page := 1; ; page++ {
		r.query["page"] = strconv.Itoa(page)
		reply, err := sendDNS[[]T](ctx, c, r)
		if err != nil {
			return nil, err
		}
		all = append(all, reply.Result...)
		if len(reply.Result) == 0 || len(all) >= reply.Page.Total {
			return all, nil
		}
	}
}

// Zones lists those of an instance.
func (c *Client) Zones(ctx context.Context, instance Instance) ([]Zone, error) {
	zones, err := listDNS[Zone](ctx, c, dnsRequest{what: "listing DNS zones", zone: Zone{Instance: instance}}, map[string]string{})
	for i := range zones {
		zones[i].Instance = instance
	}
	return zones, err
}

const recordsPath = "/{zone}/dns_records"

// findTXT compares the values itself, since CIS may or may not put quotes around one.
func (c *Client) findTXT(ctx context.Context, zone Zone, name, value string) ([]dnsRecord, error) {
	records, err := listDNS[dnsRecord](ctx, c, dnsRequest{what: "listing the TXT records of " + name, zone: zone, path: recordsPath}, map[string]string{"type": "TXT", "name": name})
	return lists.Filter(records, func(r dnsRecord) bool {
		return r.Type == "TXT" && strings.EqualFold(r.Name, name) && strings.Trim(r.Content, `"`) == value
	}), err
}

// AddTXT makes sure that a name, which has no final dot, has a TXT record with this value.
func (c *Client) AddTXT(ctx context.Context, zone Zone, name, value string) error {
	const shortestTTL = 120
	var created error
	for attempt := range mostCreates {
		found, err := c.findTXT(ctx, zone, name, value)
		if err != nil || len(found) > 0 {
			return err
		}
		_, created = sendDNS[dnsRecord](ctx, c, dnsRequest{
			what: "adding a TXT record to " + name, method: http.MethodPost, zone: zone, path: recordsPath,
			body: &dnsRecord{Type: "TXT", Name: name, Content: value, TTL: shortestTTL},
		})
		if !inDoubt(created) {
			break
		}
		if err := sleep(ctx, c.patience.delay(attempt)); err != nil {
			return err
		}
	}
	return created
}

// RemoveTXT deletes the TXT records of a name that have this value, and no other.
func (c *Client) RemoveTXT(ctx context.Context, zone Zone, name, value string) error {
	found, err := c.findTXT(ctx, zone, name, value)
	for _, record := range found {
		_, err := sendDNS[dnsRecord](ctx, c, dnsRequest{
			what: "removing a TXT record from " + name, method: http.MethodDelete, zone: zone, path: recordsPath + "/" + url.PathEscape(record.ID),
		})
		if err != nil && !hasStatus(err, http.StatusNotFound) {
			return err
		}
	}
	return err
}

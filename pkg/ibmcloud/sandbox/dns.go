package sandbox

import (
	"net/http"
	"slices"
	"strconv"
	"strings"
)

// Zone is a DNS zone in the instance of Internet Services that CRN names.
type Zone struct {
	ID   string `json:"id"`
	Name string `json:"name"`
	CRN  string `json:"crn"`
}

// DNSRecord is a record in the zone whose ID is Zone.
type DNSRecord struct {
	ID      string `json:"id"`
	Zone    string `json:"zone_id"`
	Type    string `json:"type"`
	Name    string `json:"name"`
	Content string `json:"content"`
	TTL     int    `json:"ttl"`
}

type dnsProblem struct {
	Code    int    `json:"code"`
	Message string `json:"message"`
}

type dnsReply[T any] struct {
	Success bool         `json:"success"`
	Errors  []dnsProblem `json:"errors"`
	Result  T            `json:"result"`
	Page    *dnsPage     `json:"result_info,omitempty"`
}

type dnsPage struct {
	Page  int `json:"page"`
	Count int `json:"count"`
	Total int `json:"total_count"`
}

func dnsError(p *problem, _ string) reply {
	return jsonReply(p.status, dnsReply[*struct{}]{Errors: []dnsProblem{{p.status, p.message}}})
}

func dnsResult[T any](result T, page *dnsPage) (reply, *problem) {
	return jsonReply(http.StatusOK, dnsReply[T]{Success: true, Errors: []dnsProblem{}, Result: result, Page: page}), nil
}

func dnsList[T any](s *IAM, r *request, all []*T, filters ...string) (reply, *problem) {
	query, refusal := s.account.listQuery(r, s.account.ID, append(filters, "page", "per_page")...)
	if refusal != nil {
		return reply{}, refusal
	}
	page, _ := strconv.Atoi(query.Get("page"))
	size, _ := strconv.Atoi(query.Get("per_page"))
	if size <= 0 {
		size = 20
	}
	if s.opts.PageSize > 0 {
		size = min(size, s.opts.PageSize)
	}
	page = max(page, 1)
	found := append([]*T{}, all[min((page-1)*size, len(all)):min(page*size, len(all))]...)
	return dnsResult(found, &dnsPage{page, len(found), len(all)})
}

func (s *IAM) listZones(r *request) (reply, *problem) {
	zones := filter(s.account.Zones, func(z *Zone) bool { return z.CRN == r.PathValue("crn") })
	if len(zones) == 0 {
		return reply{}, refuse(http.StatusForbidden, "You have no access to this instance.")
	}
	return dnsList(s, r, zones)
}

func (s *IAM) requestedZone(r *request) (*Zone, *problem) {
	zone := find(s.account.Zones, func(z *Zone) bool { return z.CRN == r.PathValue("crn") && z.ID == r.PathValue("zone") })
	if zone == nil {
		return nil, refuse(http.StatusNotFound, "Zone %s was not found.", r.PathValue("zone"))
	}
	return zone, nil
}

func (s *IAM) listDNSRecords(r *request, zone *Zone) (reply, *problem) {
	matches := func(parameter, value string) bool {
		wanted := r.URL.Query().Get(parameter)
		return wanted == "" || wanted == value
	}
	return dnsList(s, r, filter(s.account.DNSRecords, func(d *DNSRecord) bool {
		return d.Zone == zone.ID && matches("type", d.Type) && matches("name", d.Name) && matches("content", d.Content)
	}), "type", "name", "content")
}

// createDNSRecord refuses a duplicate, and puts a TXT value in quotes. IBM documents neither.
func (s *IAM) createDNSRecord(r *request, zone *Zone) (reply, *problem) {
	record, refusal := decode[DNSRecord](r)
	if refusal != nil {
		return reply{}, refusal
	}
	record.ID, record.Zone = randomHex(), zone.ID
	if record.Type == "TXT" {
		record.Content = `"` + strings.Trim(record.Content, `"`) + `"`
	}
	switch {
	case !strings.HasSuffix("."+record.Name, "."+zone.Name):
		return reply{}, invalid("%s is not in the zone %s.", record.Name, zone.Name)
	case record.TTL > 1 && record.TTL < 120:
		return reply{}, invalid("The TTL must be at least 120, or 1 for automatic.")
	case slices.ContainsFunc(s.account.DNSRecords, func(d DNSRecord) bool {
		return d.Type == record.Type && d.Name == record.Name && d.Content == record.Content
	}):
		return reply{}, invalid("The record already exists.")
	}
	s.account.DNSRecords = append(s.account.DNSRecords, record)
	return dnsResult(record, nil)
}

func (s *IAM) deleteDNSRecord(r *request, zone *Zone) (reply, *problem) {
	i := slices.IndexFunc(s.account.DNSRecords, func(d DNSRecord) bool { return d.Zone == zone.ID && d.ID == r.PathValue("id") })
	if i < 0 {
		return reply{}, refuse(http.StatusNotFound, "Record %s was not found.", r.PathValue("id"))
	}
	s.account.DNSRecords = slices.Delete(s.account.DNSRecords, i, i+1)
	return dnsResult(DNSRecord{ID: r.PathValue("id")}, nil)
}

package sandbox

import (
	"encoding/base64"
	"strconv"

	"github.com/credmint/credmint/internal/lists"
)

const maxPageSize = 100

// paging is how one API spells its list parameters.
type paging struct {
	sizeParam   string
	tokenParam  string
	defaultSize int
}

var (
	identityPaging = paging{sizeParam: "pagesize", tokenParam: "pagetoken", defaultSize: 20}
	policyPaging   = paging{sizeParam: "limit", tokenParam: "start", defaultSize: 50}
)

// A page is the part of a list that one request gets.
type page struct {
	paging
	request *request
	size    int
	offset  int
	end     int
	total   int
}

// pageOf picks the requested page from a list of total items. A token holds
// only an offset, so a client must repeat its filters, and misses items if it
// deletes as it pages.
func (s *IAM) pageOf(r *request, style paging, total int) (page, *problem) {
	p := page{paging: style, request: r, size: style.defaultSize, total: total}
	query := r.URL.Query()
	if query.Has(style.sizeParam) {
		size, err := strconv.Atoi(query.Get(style.sizeParam))
		if err != nil || size < 1 || size > maxPageSize {
			return page{}, invalid("%s must be from 1 to %d.", style.sizeParam, maxPageSize)
		}
		p.size = size
	}
	if s.opts.PageSize > 0 {
		p.size = min(p.size, s.opts.PageSize)
	}
	if token := query.Get(style.tokenParam); token != "" {
		text, decodeErr := base64.RawURLEncoding.DecodeString(token)
		offset, err := strconv.Atoi(string(text))
		if decodeErr != nil || err != nil || offset < 0 {
			return page{}, invalid("%s is not a token from an earlier page.", style.tokenParam)
		}
		p.offset = min(offset, total)
	}
	p.end = min(p.offset+p.size, total)
	return p, nil
}

func pageToken(offset int) string {
	return base64.RawURLEncoding.EncodeToString([]byte(strconv.Itoa(offset)))
}

// linkTo returns the URL of the page that starts at offset.
func (p page) linkTo(offset int) string {
	query := p.request.URL.Query()
	query.Set(p.tokenParam, pageToken(offset))
	return p.request.link(p.request.URL.Path, query)
}

// render converts the page's share of a list. It never returns nil, as IAM
// sends an empty array rather than null.
func render[T, J any](p page, list []T, convert func(T) J) []J {
	return append([]J{}, lists.Map(list[p.offset:p.end], convert)...)
}

type identityLinks struct {
	Offset   int    `json:"offset"`
	Limit    int    `json:"limit"`
	First    string `json:"first"`
	Previous string `json:"previous,omitempty"`
	Next     string `json:"next,omitempty"`
}

func (p page) identityLinks() identityLinks {
	links := identityLinks{Offset: p.offset, Limit: p.size, First: p.linkTo(0)}
	if p.offset > 0 {
		links.Previous = p.linkTo(max(0, p.offset-p.size))
	}
	if p.end < p.total {
		links.Next = p.linkTo(p.end)
	}
	return links
}

type policyLinks struct {
	Limit int         `json:"limit"`
	First policyLink  `json:"first"`
	Next  *policyLink `json:"next,omitempty"`
}

type policyLink struct {
	Href  string `json:"href"`
	Start string `json:"start,omitempty"`
}

func (p page) policyLinks() policyLinks {
	links := policyLinks{Limit: p.size, First: policyLink{Href: p.linkTo(0)}}
	if p.end < p.total {
		links.Next = &policyLink{Href: p.linkTo(p.end), Start: pageToken(p.end)}
	}
	return links
}

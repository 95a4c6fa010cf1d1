package assess

import (
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/internal/lists"
)

// shift is how a step changes what a Secret or a caBundle presents and trusts. A caBundle's credential is the certificate that fills it.
type shift struct {
	credential install.ID
	from, to   install.Edition
	// caBundle is nil for a Secret.
	caBundle *scope
}

// held is one content that a holder may have loaded.
type held struct {
	install.Edition
	holder Holder
	// cluster is nil for the content that the state wants it to have.
	cluster  *Cluster
	caBundle *scope
}

// scope says which servers a caBundle checks: one, or, if the caBundle names a CA, any. A Secret has no scope, and checks every peer.
type scope struct{ server install.ID }

func (s *scope) covers(presenter install.ID) bool {
	return s == nil || s.server == install.ID{} || s.server == presenter
}

// mayVerify reports whether one credential's holders may ever check a certificate of another's.
func mayVerify(verifier install.ID, caBundle *scope, presenter install.ID, offer install.Offer) bool {
	if caBundle == nil && verifier == presenter {
		return !offer.ServerOnly
	}
	return caBundle.covers(presenter)
}

// groupBy keeps the order in which the keys first appear, and leaves out the items whose key is "".
// Comparing groups that no peer can tell apart, instead of single Secrets, keeps the cost linear.
func groupBy[T any](items []T, keyOf func(T) string) (groups [][]T) {
	index := map[string]int{}
	for _, item := range items {
		key := keyOf(item)
		if key == "" {
			continue
		}
		if _, exists := index[key]; !exists {
			index[key] = len(groups)
			groups = append(groups, nil)
		}
		groups[index[key]] = append(groups[index[key]], item)
	}
	return groups
}

func chainKey(offer install.Offer) string { return strings.Join(offer.Chain, " ") }

func trustKey(a install.Acceptance) string {
	var key strings.Builder
	for _, root := range a.Roots {
		key.WriteString(root.ID + strconv.FormatInt(root.Expires.Unix(), 10))
	}
	return key.String() + strings.Join(a.Lists, " ")
}

// indexBy maps each CA to the groups that name it.
func indexBy(groups [][]held, cas func(held) []string) map[string][][]held {
	index := map[string][][]held{}
	for _, group := range groups {
		for _, id := range cas(group[0]) {
			index[id] = append(index[id], group)
		}
	}
	return index
}

func rootIDs(a install.Acceptance) []string {
	return lists.Map(a.Roots, func(root install.Root) string { return root.ID })
}

// breaksOf returns a break for each holder that talks to any of the shifts' credentials. lostRoot is that of a [cause].
func breaksOf(holders []held, shifts []shift, lostRoot string, talk func(shift, held) bool) (breaks Breaks) {
	causeOf := func(shifts []shift) *cause {
		return &cause{credentials: lists.Map(shifts, func(s shift) install.ID { return s.credential }), lostRoot: lostRoot}
	}
	shared := causeOf(shifts)
	talkToAll := !shifts[0].from.ServerOnly && !slices.ContainsFunc(shifts, func(s shift) bool { return s.caBundle != nil })
	for _, h := range holders {
		c := shared
		if !talkToAll || h.caBundle != nil || h.ServerOnly {
			c = causeOf(lists.Filter(shifts, func(s shift) bool { return talk(s, h) }))
		}
		if len(c.credentials) > 0 {
			breaks = append(breaks, Break{Holder: h.holder, cluster: h.cluster, cause: c})
		}
	}
	return breaks
}

// refusedCertificates finds the holders that accept a certificate, and would refuse the one that takes its place.
func refusedCertificates(shifts []shift, loaded []held, now time.Time) (breaks Breaks) {
	moves := groupBy(shifts, func(s shift) string {
		if slices.Equal(s.from.Chain, s.to.Chain) || !s.from.Expires.After(now) {
			return ""
		}
		return chainKey(s.from.Offer) + ">" + chainKey(s.to.Offer)
	})
	if len(moves) == 0 {
		return nil
	}
	byTrust := groupBy(loaded, func(h held) string { return trustKey(h.Acceptance) })
	verifiers := indexBy(byTrust, func(h held) []string { return rootIDs(h.Acceptance) })
	for _, move := range moves {
		from, to := move[0].from.Chain, move[0].to.Chain
		for _, ca := range from {
			for _, group := range verifiers[ca] {
				if trust := group[0].Acceptance; trust.Accepts(from, now) && !trust.Accepts(to, now) {
					breaks = append(breaks, breaksOf(group, move, "", func(s shift, h held) bool {
						return mayVerify(h.holder.Credential, h.caBundle, s.credential, s.from.Offer)
					})...)
				}
			}
		}
	}
	return breaks
}

// lockedOutPeers finds the holders whose certificate is accepted, and would not be once a root or a revocation list has gone.
func lockedOutPeers(shifts []shift, loaded []held, now time.Time) (breaks Breaks) {
	edits := groupBy(shifts, func(s shift) string {
		if s.from.Equal(s.to.Acceptance) {
			return ""
		}
		return trustKey(s.from.Acceptance) + ">" + trustKey(s.to.Acceptance)
	})
	if len(edits) == 0 {
		return nil
	}
	valid := lists.Filter(loaded, func(h held) bool { return h.Expires.After(now) })
	byChain := groupBy(valid, func(h held) string { return chainKey(h.Offer) })
	presenters := indexBy(byChain, func(h held) []string { return h.Chain })
	for _, edit := range edits {
		from, to := edit[0].from.Acceptance, edit[0].to.Acceptance
		for _, root := range rootIDs(from) {
			for _, group := range presenters[root] {
				if chain := group[0].Chain; from.Accepts(chain, now) && !to.Accepts(chain, now) {
					breaks = append(breaks, breaksOf(group, edit, root, func(s shift, h held) bool {
						return mayVerify(s.credential, s.caBundle, h.holder.Credential, h.Offer)
					})...)
				}
			}
		}
	}
	return breaks
}

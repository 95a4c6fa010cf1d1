package requests

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net"
	"slices"
	"strings"

	cmacme "github.com/cert-manager/cert-manager/pkg/apis/acme/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/pkg/ibmcloud"
)

// solverFor returns the solver that proves a name or, if credmint has none and the user's command cannot stand in, why the certificate is skipped.
func (a *acmeIssuer) solverFor(h *hierarchy, c *certificate, name string) (_ install.Solver, skipped string) {
	hasCommand := h.options.HasDNSCommand || h.options.Earlier[c.id()].NeedsDNSCommand ||
		h.options.ACMEServer == "" && h.usesSigner(func(e Earlier) bool { return e.NeedsDNSCommand })
	solver, why := a.ownSolver(h, selectSolver(a.spec.Solvers, name, c.origin.Object.Labels), hasCommand)
	if why != "" && !hasCommand {
		return solver, fmt.Sprintf("for %s, its issuer %s; to have credmint order it by DNS-01, pass --acme-dns-command", shown(name), why)
	}
	return solver, ""
}

// ownSolver reads the Issuer's solver with this index, which is negative if none matches. why says what keeps credmint from using it.
func (a *acmeIssuer) ownSolver(h *hierarchy, index int, hasCommand bool) (none install.Solver, why string) {
	known := h.options.Settings.DNSInstance
	ofInstall := install.Solver{CIS: []ibmcloud.Instance{known}}
	if index < 0 {
		if len(a.spec.Solvers) == 0 && known.Service == ibmcloud.CIS {
			return ofInstall, ""
		}
		return none, "has no solver"
	}
	field := fmt.Sprintf("spec.acme.solvers[%d].dns01", index)
	switch dns := a.spec.Solvers[index].DNS01; {
	case dns == nil:
		return none, "uses HTTP-01, which takes a running cert-manager"
	case dns.RFC2136 != nil:
		return a.readRFC2136(h, field+".rfc2136", dns.RFC2136, hasCommand), ""
	case dns.Webhook == nil || dns.Webhook.SolverName != "ibmcis":
		return none, "uses a DNS provider that credmint does not have"
	case a.origin.Object.Has(field + ".webhook.config.cisCRN"):
		return a.readCIS(field+".webhook.config.cisCRN", dns.Webhook.Config.Raw), ""
	case known.Service == ibmcloud.CIS:
		return ofInstall, ""
	case !hasCommand:
		a.fail(field+".webhook.config.cisCRN", "is missing, and the install knows no instance of Internet Services",
			"write the instance's CRN, or mint with the installer's folder as --output-dir, or with --kubeconfig")
	}
	return none, ""
}

// selectSolver follows cert-manager: the name itself beats the longest zone, which beats the most labels, and then the first wins.
func selectSolver(solvers []cmacme.ACMEChallengeSolver, name string, certificateLabels labels.Set) (best int) {
	best = -1
	var bestRank []int
	for i, solver := range solvers {
		selector := cmp.Or(solver.Selector, &cmacme.CertificateDNSNameSelector{})
		named, zone := 0, 0
		if slices.ContainsFunc(selector.DNSNames, func(other string) bool { return strings.EqualFold(other, name) }) {
			named = 1
		}
		for _, other := range selector.DNSZones {
			if other = "." + strings.ToLower(strings.Trim(other, ".")); strings.HasSuffix("."+name, other) {
				zone = max(zone, len(other))
			}
		}
		matches := (named > 0 || len(selector.DNSNames) == 0) && (zone > 0 || len(selector.DNSZones) == 0) &&
			labels.SelectorFromSet(selector.MatchLabels).Matches(certificateLabels)
		canProve := solver.DNS01 != nil || !strings.HasPrefix(name, "*.")
		if rank := []int{named, zone, len(selector.MatchLabels)}; matches && canProve && slices.Compare(rank, bestRank) > 0 {
			best, bestRank = i, rank
		}
	}
	return best
}

// readCIS takes one CRN or a list, as the webhook's manual has shown both.
func (a *acmeIssuer) readCIS(field string, config []byte) (solver install.Solver) {
	var many struct {
		CRNs []string `json:"cisCRN"`
	}
	if json.Unmarshal(config, &many) != nil || len(many.CRNs) == 0 {
		many.CRNs = []string{a.origin.Object.Text(field)}
	}
	for _, crn := range many.CRNs {
		instance, err := ibmcloud.ParseInstance(crn)
		if err != nil || instance.Service != ibmcloud.CIS {
			a.fail(field, fmt.Sprintf("%q is not the CRN of an instance of Internet Services", shown(crn)), "copy it from ibmcloud cis instance NAME; it ends in ::")
		}
		solver.CIS = append(solver.CIS, instance)
	}
	return solver
}

// tsigAlgorithms maps cert-manager's names to those of the DNS. HMAC-MD5, its default, is broken, and the DNS library has dropped it.
var tsigAlgorithms = map[string]string{"HMACSHA1": "hmac-sha1.", "HMACSHA256": "hmac-sha256.", "HMACSHA512": "hmac-sha512."}

// readRFC2136 returns the zero value if the solver cannot be used, and the user's command can.
func (a *acmeIssuer) readRFC2136(h *hierarchy, field string, given *cmacme.ACMEIssuerDNS01ProviderRFC2136, hasCommand bool) (none install.Solver) {
	solver := &install.RFC2136{Server: given.Nameserver, TCP: given.Protocol == "TCP"}
	oneOf(a.checker, field+".protocol", given.Protocol, "TCP", "UDP")
	if _, _, err := net.SplitHostPort(solver.Server); a.text(field+".nameserver", solver.Server) && err != nil {
		solver.Server = net.JoinHostPort(strings.Trim(solver.Server, "[]"), "53")
	}
	if given.TSIGKeyName == "" && given.TSIGSecret.Name == "" {
		return install.Solver{RFC2136: solver}
	}
	a.text(field+".tsigKeyName", given.TSIGKeyName)
	solver.KeyName = strings.ToLower(strings.TrimSuffix(given.TSIGKeyName, ".")) + "."
	solver.Algorithm = tsigAlgorithms[strings.ToUpper(given.TSIGAlgorithm)]
	solver.KeyEntry = "tsig/" + given.TSIGSecret.Name + "/" + given.TSIGSecret.Key
	hasKey := a.readKey(h, field+".tsigSecretSecretRef", given.TSIGSecret, solver.KeyEntry, base64.StdEncoding)
	if hasCommand && (!hasKey || solver.Algorithm == "") {
		return none
	}
	if solver.Algorithm == "" {
		a.fail(field+".tsigAlgorithm", "must be HMACSHA256, HMACSHA512 or HMACSHA1; credmint does not sign with cert-manager's default, HMACMD5", "name the key's algorithm, or make a new key for HMACSHA256")
	}
	if !hasKey {
		a.lacksKey(field+".tsigSecretSecretRef", given.TSIGSecret, "; or pass --acme-dns-command")
	}
	return install.Solver{RFC2136: solver}
}

package iam

import (
	"cmp"
	"fmt"

	"github.com/credmint/credmint/internal/problem"
	"github.com/credmint/credmint/pkg/ibmcloud"
	"github.com/credmint/credmint/pkg/manifests"
)

// Endpoints is what a run says of where IAM is. Any URL may be empty. None comes from the state.
type Endpoints struct {
	// Named is from flags and variables, and Configured from the install-config that the run names.
	Named, Configured ibmcloud.Endpoints
	// ConfiguredAt is the install-config's field, for messages.
	ConfiguredAt manifests.Problem
	// Public lets a run that names none use IBM Cloud's public ones.
	Public bool
}

const publicIAM = "https://iam.cloud.ibm.com"

const nameEndpointHint = "name it with --iam-url, IBMCLOUD_IAM_API_ENDPOINT or --install-config; credmint never takes an endpoint from the state"

// choose returns the URLs to use. recorded is IAM's URL in the install's last mint, or "".
func (e Endpoints) choose(recorded string) (_ ibmcloud.Endpoints, warnings manifests.Problems, _ error) {
	configured := e.Configured
	// The install-config's resource manager is on the network of its IAM, which this run may not be using.
	switch isElsewhere := func(iam string) bool { return configured.IAM != "" && !sameIAM(iam, configured.IAM) }; {
	case e.Named.IAM != "" && isElsewhere(e.Named.IAM):
		configured = ibmcloud.Endpoints{}
	case e.Named.IAM == "" && recorded == publicIAM && e.Public && isElsewhere(recorded):
		// This machine may not reach the private one, and the install's other commands would be refused for not naming it.
		warnings.Add(e.problem("is not used, as this install was made through "+publicIAM+", where the admin's key goes again",
			"to move the install to the install-config's endpoint, name that once with --iam-url"))
		configured = ibmcloud.Endpoints{}
	}
	iam := cmp.Or(e.Named.IAM, configured.IAM)
	switch {
	case iam == "" && recorded != "" && recorded != publicIAM:
		return ibmcloud.Endpoints{}, nil, problem.Usage(fmt.Sprintf("this install was made through %s, and this run would use %s", recorded, publicIAM),
			"if you trust the first, "+nameEndpointHint)
	case iam == "" && !e.Public:
		return ibmcloud.Endpoints{}, nil, problem.Usage("this needs IBM Cloud, and no endpoint is given", "fill IAM.Endpoints with ibmcloud.ResolveEndpoints")
	}
	chosen, err := ibmcloud.ResolveEndpoints("", iam, cmp.Or(e.Named.ResourceManager, configured.ResourceManager))
	if err != nil { // The named ones have been checked.
		return chosen, nil, manifests.Problems{e.problem(err.Error(), "correct it, or pass --iam-url")}
	}
	return chosen, warnings, nil
}

func sameIAM(a, b string) bool {
	first, _ := ibmcloud.ResolveEndpoints("", a, "")
	second, _ := ibmcloud.ResolveEndpoints("", b, "")
	return first.IAM == second.IAM
}

func (e Endpoints) problem(message, hint string) manifests.Problem {
	p := e.ConfiguredAt
	p.Message, p.Hint = message, hint
	return p
}

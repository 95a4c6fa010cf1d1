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
	// Found means that Configured is from the output folder instead. Others may be able to write there, as they may to the state.
	Found bool
	// Public lets a run that names none use IBM Cloud's public ones.
	Public bool
}

const publicIAM = "https://iam.cloud.ibm.com"

const nameEndpointHint = "name it with --iam-url, IBMCLOUD_IAM_API_ENDPOINT or --install-config; credmint never takes an endpoint from the state"

// choose returns the URLs to use. recorded is IAM's URL in the install's last mint, or "".
func (e Endpoints) choose(recorded string) (ibmcloud.Endpoints, error) {
	configured := e.Configured
	isElsewhere := func(iam string) bool { return configured.IAM != "" && !sameIAM(iam, configured.IAM) }
	switch {
	case e.Named.IAM != "" && isElsewhere(e.Named.IAM):
		// The install-config's resource manager is on the network of its IAM, which this run is not using.
		configured = ibmcloud.Endpoints{}
	case e.Named.IAM == "" && recorded == publicIAM && isElsewhere(recorded):
		return ibmcloud.Endpoints{}, e.problem("names another IAM endpoint than "+publicIAM+", through which this install was made",
			"say where the admin's key goes: --iam-url "+publicIAM+" keeps the install there, and --iam-url with the install-config's URL moves it")
	}
	iam, manager := cmp.Or(e.Named.IAM, configured.IAM), cmp.Or(e.Named.ResourceManager, configured.ResourceManager)
	switch {
	case iam == "" && recorded != "" && recorded != publicIAM:
		return ibmcloud.Endpoints{}, problem.Usage(fmt.Sprintf("this install was made through %s, and this run would use %s", recorded, publicIAM),
			"if you trust the first, "+nameEndpointHint)
	case iam == "" && !e.Public:
		return ibmcloud.Endpoints{}, problem.Usage("this needs IBM Cloud, and no endpoint is given", "fill IAM.Endpoints with ibmcloud.ResolveEndpoints")
	}
	chosen, err := ibmcloud.ResolveEndpoints("", iam, manager)
	if err != nil { // The named ones have been checked.
		return ibmcloud.Endpoints{}, e.problem(err.Error(), "correct it, or pass --iam-url")
	}
	foreignIAM := iam != e.Named.IAM && !ibmcloud.IsOwnEndpoint(chosen.IAM)
	foreignManager := manager != e.Named.ResourceManager && !ibmcloud.IsOwnEndpoint(chosen.ResourceManager)
	if e.Found && (foreignIAM || foreignManager) {
		return ibmcloud.Endpoints{}, e.problem("names a host that is not IBM Cloud's, and a file in the output folder cannot send the admin's key there",
			"if you trust that host, name it with --install-config, or with --iam-url and --resource-manager-url")
	}
	return chosen, nil
}

func sameIAM(a, b string) bool {
	first, _ := ibmcloud.ResolveEndpoints("", a, "")
	second, _ := ibmcloud.ResolveEndpoints("", b, "")
	return first.IAM == second.IAM
}

func (e Endpoints) problem(message, hint string) manifests.Problems {
	p := e.ConfiguredAt
	p.Message, p.Hint = message, hint
	return manifests.Problems{p}
}

// Configure takes the endpoints of an install-config, unless at names no file.
func (e *Endpoints) Configure(endpoints ibmcloud.Endpoints, at manifests.Problem) {
	if at.File != "" {
		e.Configured, e.ConfiguredAt = endpoints, at
		e.Found = false
	}
}

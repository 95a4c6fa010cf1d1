package requests

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/credmint/credmint/pkg/ibmcloud"
)

// Network is how an install-config says to reach IBM Cloud and the release image.
type Network struct {
	Endpoints ibmcloud.Endpoints
	// EndpointsField is where the file has them.
	EndpointsField string

	ImageSources []ImageSource
	// TrustBundle is PEM text.
	TrustBundle string
	Proxy       Proxy
}

// ImageSource lists the mirrors of a repository, or of all that is under a prefix.
type ImageSource struct {
	Source  string   `json:"source"`
	Mirrors []string `json:"mirrors"`
	Policy  string   `json:"sourcePolicy"`
}

// Proxy is the cluster's. Its URLs may hold a password.
type Proxy struct {
	HTTP    string `json:"httpProxy"`
	HTTPS   string `json:"httpsProxy"`
	NoProxy string `json:"noProxy"`
}

type serviceEndpoint struct {
	Name string `json:"name"`
	URL  string `json:"url"`
}

// endpoints takes the two that credmint calls. PowerVS has spelled their names in lower case too.
func (c *checker) endpoints(field string, listed []serviceEndpoint) ibmcloud.Endpoints {
	urls := map[string]string{}
	for i, endpoint := range listed {
		name := strings.ReplaceAll(strings.ToLower(endpoint.Name), "-", "")
		if isCalled := name == "iam" || name == "resourcemanager"; isCalled && cmp.Or(urls[name], endpoint.URL) != endpoint.URL {
			c.fail(fmt.Sprintf("%s[%d].name", field, i), endpoint.Name+" is given twice", "keep one of them")
		}
		urls[name] = endpoint.URL
	}
	// One host serves both the resource manager and the resource controller.
	return ibmcloud.Endpoints{IAM: urls["iam"], ResourceManager: cmp.Or(urls["resourcemanager"], urls["resourcecontroller"])}
}

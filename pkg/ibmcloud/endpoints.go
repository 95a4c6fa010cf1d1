package ibmcloud

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"net/url"
	"regexp"
	"strings"
)

// Endpoints are the base URLs that the admin's key and token are sent to.
type Endpoints struct {
	IAM             string
	ResourceManager string
}

// ResolveEndpoints fills in and checks the URLs. Each argument may be empty;
// domain is a base domain such as test.cloud.ibm.com.
func ResolveEndpoints(domain, iam, resourceManager string) (Endpoints, error) {
	domain = strings.TrimRight(strings.TrimPrefix(cmp.Or(domain, "cloud.ibm.com"), "https://"), "/")
	if strings.Contains(domain, "/") {
		return Endpoints{}, errors.New("IBM Cloud's base domain must be a name like test.cloud.ibm.com, not a URL")
	}
	iamURL, err := parseEndpoint(cmp.Or(iam, "https://iam."+domain))
	if err != nil {
		return Endpoints{}, err
	}
	// The second endpoint follows the first, so that redirecting IAM alone never sends its token to production.
	follower := *iamURL
	follower.Host = managerHost(iamURL.Host)
	managerURL, err := parseEndpoint(cmp.Or(resourceManager, follower.String()))
	if err != nil {
		return Endpoints{}, err
	}
	return Endpoints{iamURL.String(), managerURL.String()}, nil
}

var privateRegion = regexp.MustCompile(`^private\.([a-z0-9-]+)\.iam\.`)

// managerHost is the resource controller that goes with an IAM host. Only two regions have a private one of their own.
func managerHost(iam string) string {
	if match := privateRegion.FindStringSubmatch(iam); match != nil && match[1] != "us-south" && match[1] != "us-east" {
		iam = "private.iam." + strings.TrimPrefix(iam, match[0])
	}
	return strings.Replace("."+iam, ".iam.", ".resource-controller.", 1)[1:]
}

var privateIAM = regexp.MustCompile(`^https://private\.([a-z0-9-]+\.)?iam\.cloud\.ibm\.com$`)

// dnsEndpoint is the Internet Services that go with an IAM. The token of any other IAM than production's stays with that host.
func dnsEndpoint(iam string) string {
	switch {
	case iam == "https://iam.cloud.ibm.com":
		return "https://api.cis.cloud.ibm.com"
	case privateIAM.MatchString(iam):
		return "https://api.private.cis.cloud.ibm.com"
	}
	return iam
}

func parseEndpoint(text string) (*url.URL, error) {
	endpoint, err := url.Parse(strings.TrimRight(strings.TrimSpace(text), "/"))
	if err != nil || endpoint.Hostname() == "" || endpoint.User != nil || strings.ContainsAny(text, "?#") {
		// The text is not quoted, as it may hold a password.
		return nil, errors.New("an IBM Cloud endpoint must be a URL like https://private.iam.cloud.ibm.com, with no login or query")
	}
	endpoint.Host = strings.ToLower(endpoint.Host)
	isLocal := endpoint.Scheme == "http" && isLoopback(endpoint.Hostname())
	if endpoint.Scheme != "https" && !isLocal {
		return nil, fmt.Errorf("the endpoint %s would carry the API key unencrypted; use https", endpoint)
	}
	return endpoint, nil
}

func isLoopback(host string) bool {
	address, _ := netip.ParseAddr(host)
	return address.IsLoopback() || host == "localhost"
}

var ownHost = regexp.MustCompile(`^([a-z0-9-]+\.)*(iam|resource-controller)(\.test)?\.cloud\.ibm\.com$`)

// IsOwnEndpoint reports whether what is sent to a URL goes to IBM's IAM or resource controller, or stays on this machine.
func IsOwnEndpoint(text string) bool {
	endpoint, err := parseEndpoint(text)
	return err == nil && (ownHost.MatchString(endpoint.Hostname()) || isLoopback(endpoint.Hostname()))
}

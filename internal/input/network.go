package input

import (
	"cmp"
	"crypto/x509"
	"net/http"
	"net/url"

	"golang.org/x/net/http/httpproxy"

	"github.com/credmint/credmint/internal/input/release"
	"github.com/credmint/credmint/internal/input/requests"
	"github.com/credmint/credmint/pkg/ibmcloud"
	"github.com/credmint/credmint/pkg/manifests"
)

// Endpoints is those of IBM Cloud's that an install-config names, and the field that names them.
type Endpoints struct {
	ibmcloud.Endpoints
	Field manifests.Problem
}

func endpointsOf(config *requests.InstallConfig) Endpoints {
	if config == nil {
		return Endpoints{}
	}
	return Endpoints{config.Network.Endpoints, manifests.Problem{File: config.File, Field: config.Network.EndpointsField}}
}

// ReadEndpoints takes nothing else from an install-config. path may be empty.
func ReadEndpoints(path string) (Endpoints, manifests.Problems) {
	config, problems := readInstallConfig(path)
	return endpointsOf(config), problems
}

// FolderEndpoints is those that an installer's folder names. It is zero for any other folder.
func FolderEndpoints(dir string) Endpoints {
	folder, _ := readInstallerFolder(dir) // mint reports a folder's flaws.
	return endpointsOf(folder.config)
}

// Endpoints is those of the install-config that the run names.
func (r *Reading) Endpoints() Endpoints {
	if r.config == r.folder.config {
		return Endpoints{}
	}
	return endpointsOf(r.config)
}

// useNetwork has a release pulled as the cluster would pull it. path is the install-config's.
func useNetwork(options *release.Options, path string, network requests.Network) (warnings manifests.Problems) {
	for _, source := range network.ImageSources {
		options.Mirrors = append(options.Mirrors, release.Mirror{Source: source.Source, Mirrors: source.Mirrors, Only: source.Policy == "NeverContactSource"})
	}
	if network.TrustBundle != "" {
		system, _ := x509.SystemCertPool() // A machine may have none.
		options.Roots = cmp.Or(system, x509.NewCertPool())
		if !options.Roots.AppendCertsFromPEM([]byte(network.TrustBundle)) {
			warnings.Add(manifests.Problem{
				File: path, Field: "additionalTrustBundle", Message: "is not used, as it holds no PEM certificate",
				Hint: "write additionalTrustBundle: |, and indent the certificates beneath it",
			})
		}
	}
	// As everywhere, a variable wins over the install-config.
	if proxy := network.Proxy; proxy.HTTP+proxy.HTTPS != "" && httpproxy.FromEnvironment().HTTPSProxy == "" {
		// OpenShift uses httpProxy for both, unless it is given httpsProxy.
		choose := (&httpproxy.Config{HTTPSProxy: cmp.Or(proxy.HTTPS, proxy.HTTP), NoProxy: proxy.NoProxy}).ProxyFunc()
		options.Proxy = func(request *http.Request) (*url.URL, error) { return choose(request.URL) }
	}
	return warnings
}

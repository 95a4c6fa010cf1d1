package input

import (
	"bytes"
	"cmp"
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"strings"

	"golang.org/x/net/http/httpproxy"

	"github.com/credmint/credmint/internal/input/registryauth"
	"github.com/credmint/credmint/internal/input/release"
	"github.com/credmint/credmint/internal/input/requests"
	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/internal/problem"
	"github.com/credmint/credmint/pkg/manifests"
)

// payload is what credmint needs of a release image.
type payload struct {
	install.Release
	objects  []*manifests.Object
	problems manifests.Problems
}

// usefulKinds only picks the files that are worth parsing, since the bulk of a payload is CRDs.
var usefulKinds = regexp.MustCompile(`kind["']?\s*:\s*["']?(FeatureGate|Namespace)\b`)

func mayHoldRequest(data []byte) bool { return bytes.Contains(data, []byte("CredentialsRequest")) }

func readRelease(ctx context.Context, sources Sources, logins *registryauth.Logins, config *requests.InstallConfig) (_ *payload, warnings manifests.Problems, _ error) {
	options := release.Options{
		Keep: func(_ string, data []byte) bool { return mayHoldRequest(data) || usefulKinds.Match(data) }, Progress: sources.Progress,
	}
	if logins != nil {
		options.Keychain = *logins
	}
	if config != nil {
		warnings = useNetwork(&options, config.File, config.Network)
	}
	image, err := release.Read(ctx, sources.Release, options)
	if _, bad := errors.AsType[*release.InputError](err); bad {
		var problems manifests.Problems
		for line := range strings.SplitSeq(err.Error(), "\n") {
			problems.Add(problem.New("--release: "+line, ""))
		}
		return nil, warnings, problems
	} else if err != nil {
		return nil, warnings, fmt.Errorf("--release: %w", err)
	}
	for _, failure := range image.Failures {
		warnings.Add(problem.New("the release was read from "+image.Place+", after this had failed: "+failure, ""))
	}
	p := &payload{Release: install.Release{Digest: image.Digest, Version: image.Version}}
	var files manifests.Input
	for _, file := range image.Files {
		files.Problems = nil
		files.Add("release-manifests/"+file.Name, bytes.NewReader(file.Data))
		// oc drops a file that does not parse and carries on, which may lose a request.
		if mayHoldRequest(file.Data) || bytes.Contains(file.Data, []byte("FeatureGate")) {
			p.problems.Add(files.Problems...)
		}
	}
	p.objects = files.Objects
	return p, warnings, nil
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

package requests

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/credmint/credmint/internal/lists"
	"github.com/credmint/credmint/internal/problem/words"
	"github.com/credmint/credmint/pkg/ibmcloud"
	"github.com/credmint/credmint/pkg/manifests"
)

// InstallConfig is what credmint takes from an install-config.yaml.
type InstallConfig struct {
	Name, Platform, ResourceGroup, FeatureSet, PullSecret string
	// NetworkResourceGroup holds an existing VPC. Domain is the name and the base domain, or "" if either is missing.
	NetworkResourceGroup, Domain string
	Network                      Network
	// Capabilities is nil when the file has no such stanza.
	Capabilities *[]string
	// CredentialsMode is as it is written, and may be "". File is where the install-config is.
	CredentialsMode, File string
}

// CheckCredentialsMode is for a run that mints API keys. The cluster uses them only in manual mode.
func (c InstallConfig) CheckCredentialsMode() (warnings, problems manifests.Problems) {
	p := manifests.Problem{File: c.File, Field: "credentialsMode", Hint: "set credentialsMode: Manual, and run openshift-install create manifests in an empty folder"}
	switch {
	case c.CredentialsMode != "" && c.CredentialsMode != "Manual":
		p.Message = fmt.Sprintf("is %.40q, and the cluster uses credmint's API keys only in the mode Manual", c.CredentialsMode)
		problems.Add(p)
	case c.CredentialsMode == "" && c.Platform != "powervs": // The installer fills in Manual there.
		p.Message = "is missing, and OpenShift's manual asks for Manual on IBM Cloud"
		warnings.Add(p)
	}
	return warnings, problems
}

// everyCapability stands in a list of capabilities for those that a later release may add.
const everyCapability = "vCurrent"

// baseline is a capability set, and what it adds to the one before.
type baseline struct {
	name string
	adds []string
}

var baselines = []baseline{
	{"None", nil},
	{"v4.11", []string{"baremetal", "marketplace", "openshift-samples", "MachineAPI"}},
	{"v4.12", []string{"Console", "Insights", "Storage", "CSISnapshot"}},
	{"v4.13", []string{"NodeTuning"}},
	{"v4.14", []string{"Build", "DeploymentConfig", "ImageRegistry"}},
	{"v4.15", []string{"OperatorLifecycleManager", "CloudCredential"}},
	{"v4.16", []string{"Ingress", "CloudControllerManager"}},
	{"v4.17", nil},
	{"v4.18", []string{"OperatorLifecycleManagerV1"}},
	{everyCapability, []string{"CompatibilityRequirements", "ClusterAPI", everyCapability}},
}

type installConfigFile struct {
	Metadata struct {
		Name string `json:"name"`
	} `json:"metadata"`
	BaseDomain      string `json:"baseDomain"`
	CredentialsMode string `json:"credentialsMode"`
	FeatureSet      string `json:"featureSet"`
	PullSecret      string `json:"pullSecret"`
	Platform        map[string]struct {
		IBMCloudGroup string            `json:"resourceGroupName"`
		PowerVSGroup  string            `json:"powervsResourceGroup"`
		NetworkGroup  string            `json:"networkResourceGroupName"`
		Endpoints     []serviceEndpoint `json:"serviceEndpoints"`
	} `json:"platform"`

	DigestSources  []ImageSource `json:"imageDigestSources"`
	ContentSources []ImageSource `json:"imageContentSources"`
	TrustBundle    string        `json:"additionalTrustBundle"`
	Proxy          Proxy         `json:"proxy"`
}

type capabilitiesStanza struct {
	Baseline   string   `json:"baselineCapabilitySet"`
	Additional []string `json:"additionalEnabledCapabilities"`
}

// ReadInstallConfig reads an install-config.yaml; name stands for it in messages.
func ReadInstallConfig(name string, r io.Reader) (InstallConfig, manifests.Problems) {
	var in manifests.Input
	in.Add(name, r)
	if len(in.Problems) > 0 {
		return InstallConfig{}, in.Problems
	}
	if len(in.Objects) != 1 || in.Objects[0].APIVersion != "v1" || !in.Objects[0].Has("platform") {
		return InstallConfig{}, manifests.Problems{{
			File: name, Message: "is not an install-config", Hint: "give the one document with apiVersion: v1 and a platform",
		}}
	}
	o := in.Objects[0]
	o.Kind, o.Namespace = "install-config", ""
	c := new(Remarks).checker(o)
	file, problems := manifests.Decode[installConfigFile](o, "")
	c.add(problems...)
	config := InstallConfig{
		File: name, Name: file.Metadata.Name, PullSecret: file.PullSecret,
		FeatureSet: cmp.Or(file.FeatureSet, defaultFeatureSet), CredentialsMode: file.CredentialsMode,
	}
	config.Network = Network{ImageSources: slices.Concat(file.DigestSources, file.ContentSources), TrustBundle: file.TrustBundle, Proxy: file.Proxy}
	if config.Name != "" && file.BaseDomain != "" {
		config.Domain = config.Name + "." + strings.TrimSuffix(file.BaseDomain, ".")
	}
	c.checkSpelling("", "featureSet", "capabilities")
	oneOf(c, "featureSet", config.FeatureSet, FeatureSets...)
	if len(file.Platform) != 1 {
		c.fail("platform", "must name exactly one platform", "keep ibmcloud or powervs alone")
	}
	for platform, settings := range file.Platform {
		config.Platform = platform
		if slices.Contains(Platforms, platform) {
			config.ResourceGroup = cmp.Or(settings.IBMCloudGroup, settings.PowerVSGroup)
			config.NetworkResourceGroup = settings.NetworkGroup
			config.Network.EndpointsField = "platform." + platform + ".serviceEndpoints"
			config.Network.Endpoints = c.endpoints(config.Network.EndpointsField, settings.Endpoints)
			c.checkSpelling("platform."+platform, "resourceGroupName", "powervsResourceGroup", "networkResourceGroupName", "serviceEndpoints")
		} else if words.Closest(platform, Platforms) != "" {
			oneOf(c, "platform", platform, Platforms...)
		}
	}
	if o.Has("capabilities") {
		config.Capabilities = new(c.capabilities())
	}
	return config, c.remarks.Problems
}

// checkSpelling refuses a near miss of a field whose absence would change what is granted, or where the admin's key goes.
// Other fields are the installer's to judge.
func (c *checker) checkSpelling(parent string, fields ...string) {
	for _, key := range c.origin.Object.Keys(parent) {
		if !slices.Contains(fields, key) && words.Closest(key, fields) != "" {
			c.fail(strings.TrimPrefix(parent+"."+key, "."), "unknown field", words.DidYouMean(key, fields))
		}
	}
}

func (c *checker) capabilities() []string {
	stanza, _ := decodeStrict[capabilitiesStanza](c, "capabilities")
	enabled, known, names := []string{}, []string{}, []string{}
	for _, baseline := range baselines {
		known = append(known, baseline.adds...)
		names = append(names, baseline.name)
		if baseline.name == stanza.Baseline {
			enabled = append(enabled, known...)
		}
	}
	if !slices.Contains(names, stanza.Baseline) {
		c.fail("capabilities.baselineCapabilitySet", "is missing or unknown", "use one of: "+strings.Join(names, ", "))
	}
	for _, name := range stanza.Additional {
		// A name that is close to none is taken for a later release's.
		if !slices.Contains(known, name) && words.Closest(name, known) != "" {
			oneOf(c, "capabilities.additionalEnabledCapabilities", name, known...)
		}
	}
	return lists.Distinct(append(enabled, stanza.Additional...))
}

func knownCapability(name string) bool {
	return slices.ContainsFunc(baselines, func(b baseline) bool { return slices.Contains(b.adds, name) })
}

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

package mint

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/credmint/credmint/internal/registryauth"
	"github.com/credmint/credmint/internal/release"
	"github.com/credmint/credmint/internal/requests"
	"github.com/credmint/credmint/internal/suggest"
	"github.com/credmint/credmint/pkg/manifests"
	"github.com/credmint/credmint/pkg/state"
)

// reading is the input, read and checked.
type reading struct {
	*requests.Set
	objects []*manifests.Object
	// payload and version are the release image's.
	payload []*manifests.Object
	version string
	// live holds the cluster's namespaces, when a selector had to be matched against them.
	live map[string]bool
}

var installName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._-]{0,99}$`)

func (r *run) setName(name string) manifests.Problems {
	switch {
	case name == "":
	case !installName.MatchString(name):
		return usage(fmt.Sprintf("%.120q is not a name for an install", name), "use at most 100 letters, digits, '-', '_' and '.'")
	case r.install.Name != "" && r.install.Name != name:
		return usage(fmt.Sprintf("%s belongs to install %q, not %q", r.StateDir, r.install.Name, name),
			"pass --name "+r.install.Name+", or give another install its own --output-dir")
	default:
		r.install.Name = name
	}
	return nil
}

// read gathers the requests. The set's problems are not an error yet, so that the plan can add its own.
func (r *run) read(ctx context.Context, in Input, unfiltered bool) (*reading, error) {
	if len(in.Paths) == 0 && in.Release == "" {
		return nil, usage("no input was given", "pass -f PATH or --release REF")
	}
	pullSecret, problems := r.choose(in)
	logins, loginProblems := r.readLogins(in, pullSecret)
	problems.Add(loginProblems...)
	objects, fileProblems := r.readFiles(in)
	if len(problems) > 0 {
		// With no selection to go by, more could only be guessed.
		return nil, slices.Concat(problems, fileProblems).Err()
	}
	result := &reading{objects: objects}
	if in.Release != "" {
		payloadProblems, err := r.readRelease(ctx, in.Release, logins, result)
		if err != nil {
			return nil, err
		}
		fileProblems.Add(payloadProblems...)
	}
	// Of a release, only these are requests or bear on them; its Secrets and Namespaces are the cluster's own.
	selected := where(result.payload, func(o *manifests.Object) bool { return o.Kind == "CredentialsRequest" || o.Kind == "FeatureGate" })
	result.Set = requests.Build(slices.Concat(selected, result.objects), requests.Options{
		Settings: r.install.Settings, Version: result.version, Logins: logins, Known: r.records, CloudOnly: in.CloudOnly, Unfiltered: unfiltered,
	})
	result.Problems.Add(fileProblems...)
	r.install.Settings.Platform = cmp.Or(result.Platform, r.install.Settings.Platform)
	r.addWarning(result.Warnings...)
	for _, skip := range result.Skipped {
		r.report.Skipped = append(r.report.Skipped, Skipped{Object: skip.Object.String(), Source: skip.Object.Position(), Reason: skip.Reason})
	}
	return result, nil
}

// choose settles what shapes the output: flags, else the install-config, else as last time.
func (r *run) choose(in Input) (pullSecret string, problems manifests.Problems) {
	s := &r.install.Settings
	var config requests.InstallConfig
	if in.InstallConfig != "" {
		text, err := manifests.ReadText(in.InstallConfig)
		if err != nil {
			return "", usage("--install-config: "+err.Error(),
				"openshift-install deletes the file as it runs, so keep a copy in another folder; the selection is remembered after the first mint")
		}
		config, problems = requests.ReadInstallConfig(in.InstallConfig, bytes.NewReader(text))
		if r.Name == "" {
			problems.Add(r.setName(config.Name)...)
		}
		r.addWarning(config.Warnings...)
		s.Capabilities = config.Capabilities
	}
	s.SelfManaged = s.SelfManaged || in.InstallConfig != "" || in.Release != ""
	s.Platform = cmp.Or(in.Platform, config.Platform, s.Platform)
	s.FeatureSet = cmp.Or(in.FeatureSet, config.FeatureSet, s.FeatureSet)
	// An empty name never clears the group: an unset variable in a pipeline must not widen every grant.
	if group := cmp.Or(in.ResourceGroup, config.ResourceGroup, s.ResourceGroup); group != s.ResourceGroup {
		s.ResourceGroup, s.ResourceGroupID = group, ""
	}
	s.Namespace = cmp.Or(in.Namespace, s.Namespace)
	s.ClusterResourceNamespace = cmp.Or(in.ClusterResourceNamespace, s.ClusterResourceNamespace)
	s.IncludeCAKeys = *cmp.Or(in.IncludeCAKeys, &s.IncludeCAKeys)
	s.CreateNamespaces = *cmp.Or(in.CreateNamespaces, &s.CreateNamespaces)
	s.RBAC = *cmp.Or(in.RBAC, &s.RBAC)
	problems.Add(checkChoices(in)...)
	return config.PullSecret, problems
}

func checkChoices(in Input) (problems manifests.Problems) {
	among := func(flag, value string, allowed []string) {
		if value != "" && !slices.Contains(allowed, value) {
			problems.Add(usage(fmt.Sprintf("%s: %q is not a known value", flag, value), suggest.Hint(value, allowed))...)
		}
	}
	among("--platform", in.Platform, requests.Platforms)
	among("--feature-set", in.FeatureSet, requests.FeatureSets)
	for flag, value := range map[string]string{"--namespace": in.Namespace, "--cluster-resource-namespace": in.ClusterResourceNamespace} {
		if value != "" && len(validation.IsDNS1123Label(value)) > 0 {
			problems.Add(usage(fmt.Sprintf("%s: %q is not a valid namespace", flag, value), "use lower-case letters, digits and '-'")...)
		}
	}
	return problems
}

// readLogins returns nil when there are none. The file's logins win over the install-config's.
func (r *run) readLogins(in Input, pullSecret string) (*registryauth.Logins, manifests.Problems) {
	const hint = "give a Docker config.json, a Podman auth.json or an OpenShift pull secret"
	path := in.RegistryAuth
	var logins *registryauth.Logins
	if pullSecret != "" {
		// A copy that is kept in git has a placeholder here, and many runs need no login.
		if parsed, err := registryauth.Parse([]byte(pullSecret)); err == nil {
			logins = &parsed
		} else if path == "" {
			r.addWarning(manifests.Problem{
				File: in.InstallConfig, Field: "pullSecret", Message: "is not used: " + err.Error(),
				Hint: "paste the whole pull secret in single quotes, or pass --registry-auth",
			})
		}
	}
	if path == "" {
		return logins, nil
	}
	var parsed registryauth.Logins
	text, err := manifests.ReadText(path)
	if err == nil {
		parsed, err = registryauth.Parse(text)
	}
	if err != nil {
		return nil, manifests.Problems{{File: path, Message: err.Error(), Hint: hint}}
	}
	return new(parsed.Merge(*cmp.Or(logins, &registryauth.Logins{}))), nil
}

// releaseKinds spares parsing the bulk of a payload, which is CRDs.
var releaseKinds = regexp.MustCompile(`kind["']?\s*:\s*["']?(FeatureGate|Namespace)\b`)

func holdsRequest(data []byte) bool { return bytes.Contains(data, []byte("CredentialsRequest")) }

func (r *run) readRelease(ctx context.Context, ref string, logins *registryauth.Logins, into *reading) (problems manifests.Problems, err error) {
	options := release.Options{Keep: func(_ string, data []byte) bool { return holdsRequest(data) || releaseKinds.Match(data) }}
	if logins != nil {
		options.Keychain = *logins
	}
	if r.Progress != nil {
		options.Progress = func(done, total int64) { r.Progress("release image", done, total) }
	}
	image, err := release.Read(ctx, ref, options)
	if _, bad := errors.AsType[*release.InputError](err); bad {
		return nil, usage("--release: "+err.Error(), "")
	} else if err != nil {
		return nil, fmt.Errorf("--release: %w", err)
	}
	var payload manifests.Input
	for _, file := range image.Files {
		payload.Problems = nil
		payload.Add("release-manifests/"+file.Name, bytes.NewReader(file.Data))
		// oc drops a file that does not parse and carries on, which may lose a request.
		if holdsRequest(file.Data) || bytes.Contains(file.Data, []byte("FeatureGate")) {
			problems.Add(payload.Problems...)
		}
	}
	into.payload, into.version = payload.Objects, image.Version
	r.install.Release = &state.Release{Digest: image.Digest, Version: image.Version}
	return problems, nil
}

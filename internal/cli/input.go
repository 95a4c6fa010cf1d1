package cli

import (
	"context"
	"fmt"
	"io"

	"github.com/spf13/pflag"

	"github.com/credmint/credmint/internal/problem"
	"github.com/credmint/credmint/pkg/mint"
)

// registerInput adds the flags that say where the requests are and which are wanted.
func registerInput(f *pflag.FlagSet, in *mint.Input) {
	f.StringArrayVarP(&in.Paths, "filename", "f", nil, "`path` of manifests: a file, a folder or -; repeatable")
	f.StringVar(&in.Release, "release", "", "OpenShift release `image`: a reference, an OCI folder or an archive")
	f.StringVar(&in.InstallConfig, "install-config", "",
		"take the name, platform, resource groups, endpoints, selection, pull secret, mirrors and proxy from this `file`; flags win")
	f.StringVar(&in.RegistryAuth, "registry-auth", "", "Docker or Podman login `file`, or pull secret, for --release and for pull Secrets")
	f.StringVar(&in.Platform, "platform", "", "`ibmcloud|powervs`; needed when the input holds both kinds; remembered")
	f.StringVar(&in.FeatureSet, "feature-set", "", "select requests for the feature set of this `name`; remembered")
	f.StringVarP(&in.Namespace, "namespace", "n", "", "`namespace` of objects that name none (default \"default\"); remembered")
	f.StringVar(&in.ClusterResourceNamespace, "cluster-resource-namespace", "",
		"`namespace` where a ClusterIssuer finds its CA (default \"cert-manager\"); remembered")
	optionalBoolVar(f, &in.RBAC, "rbac", "write the bindings that RBACDefinitions call for")
}

func registerResourceGroup(f *pflag.FlagSet, in *mint.Input) {
	f.Var(&groupName{name: &in.ResourceGroup}, "resource-group-name", "limit each grant to the group of this `name`; remembered")
	f.Var(&groupName{name: &in.NetworkResourceGroup}, "network-resource-group-name",
		"let machine-api and the cloud controller use an existing VPC in the resource group of this `name`; remembered")
}

// groupName is a flag that takes one resource group. People give it twice in the hope of two.
type groupName struct{ name *string }

func (g *groupName) String() string { return *g.name }
func (*groupName) Type() string     { return "string" }
func (g *groupName) Set(name string) error {
	if *g.name != "" && *g.name != name {
		return fmt.Errorf("it takes one group, and has %q already; for an existing VPC's, use --network-resource-group-name, "+
			"and for any other a request with credmint.io/extends and credmint.io/resource-group", *g.name)
	}
	*g.name = name
	return nil
}

// passthroughKey quotes neither the key nor the flag's value, which may be the key by mistake.
func (a App) passthroughKey(variable string) (string, error) {
	key := a.env(variable)
	if key == "" {
		return "", problem.Usage("--passthrough-key-env names a variable that is not set",
			"give the variable's name, without $, and export the key in it")
	}
	// The library sees only the one of these that is used.
	for _, name := range adminKeyVariables {
		if a.env(name) == key {
			return "", problem.Usage("the key for --passthrough-key-env is also set as the admin's, in "+name,
				"the admin's key must never enter the cluster; make a narrower key for it")
		}
	}
	return key, nil
}

// stdin is standard input, with reads that end when the run is interrupted.
func (a App) stdin(ctx context.Context) io.Reader { return interruptible{ctx, a.Stdin} }

type interruptible struct {
	ctx    context.Context
	reader io.Reader
}

func (i interruptible) Read(p []byte) (int, error) {
	// A read that is given up on must not write to p later.
	buffer := make([]byte, min(len(p), 64<<10))
	done := make(chan error, 1)
	go func() {
		n, err := i.reader.Read(buffer)
		buffer = buffer[:n]
		done <- err
	}()
	select {
	case err := <-done:
		return copy(p, buffer), err
	case <-i.ctx.Done():
		return 0, context.Cause(i.ctx)
	}
}

// Package cluster names the cluster for mint.Options.
package cluster

import (
	"k8s.io/client-go/rest"

	"github.com/credmint/credmint/internal/delivery/kube"
)

// Client reaches one cluster.
type Client kube.Client

// Connect reads a kubeconfig, and sends nothing yet. With no file it looks
// where kubectl does and, with no context either, then for a pod's ServiceAccount.
func Connect(kubeconfig, contextName string) (*Client, error) {
	client, err := kube.Connect(kubeconfig, contextName)
	return (*Client)(client), err
}

// ForConfig returns a client for a configuration that the program already has, and sends nothing yet.
// It keeps the timeout, rate limit, user agent and warning handler that config sets, and does not change config.
func ForConfig(config *rest.Config) (*Client, error) {
	client, err := kube.ForConfig(config)
	return (*Client)(client), err
}

package serving

import (
	"context"
	"fmt"
	"reflect"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/credmint/credmint/internal/delivery/kube"
	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/internal/known"
	"github.com/credmint/credmint/internal/problem/advice"
	"github.com/credmint/credmint/pkg/manifests"
)

// Check finds what keeps the cluster from serving and trusting each certificate, and what the user may not check.
func Check(ctx context.Context, client *kube.Client, certificates []Certificate) (findings, unchecked manifests.Problems, _ error) {
	for _, c := range certificates {
		found, err := verify(ctx, client, c)
		findings.Add(found...)
		if apierrors.IsForbidden(err) {
			unchecked.Add(notChecked(c, err))
		} else if err != nil {
			return findings, unchecked, err
		}
	}
	return findings, unchecked, nil
}

// VerifyReferences checks that the cluster has every Secret that an IngressController or the APIServer names.
func VerifyReferences(ctx context.Context, client *kube.Client) (findings manifests.Problems, _ error) {
	for _, endpoint := range known.Endpoints {
		// Most users of a namespace may not read these, and have no need to.
		found, err := followReferences(ctx, client, endpoint)
		findings.Add(found...)
		if err != nil && !apierrors.IsForbidden(err) {
			return findings, err
		}
	}
	return findings, nil
}

func verify(ctx context.Context, client *kube.Client, c Certificate) (manifests.Problems, error) {
	endpoint := c.endpoint()
	live, err := read[liveConfig](ctx, client, endpoint.Object)
	if err != nil || c.isOutOfService(live) {
		return nil, err
	} else if live == nil {
		return manifests.Problems{lacksObject(c)}, nil
	}
	var unserved manifests.Problems
	if wanted, _ := live.With(c.Record); known.IsToServe(c.Record) && !reflect.DeepEqual(wanted, live.ServingConfig) {
		unserved.Add(c.Record.Problem(fmt.Sprintf("is not served, as %s of %s does not have it", endpoint.Field, endpoint.Object), "", advice.Apply()))
	}
	b, err := readBundle(ctx, client)
	if err != nil {
		return unserved, err
	}
	hosts, err := readHosts(ctx, client, c.Record.Placement.Serves)
	// The apply that would serve it is refused until the rest is mended, so it comes last.
	return slices.Concat(b.checkAccepted(), b.lacks(c), b.lags(c), checkNames(c, hosts), unserved), err
}

func followReferences(ctx context.Context, client *kube.Client, endpoint known.Endpoint) (findings manifests.Problems, _ error) {
	id := endpoint.Object
	objects, err := client.List(ctx, id)
	for _, object := range objects {
		config, err := kube.As[known.ServingConfig](&object)
		if err != nil {
			return findings, err
		}
		id.Name = object.GetName()
		for _, name := range config.Secrets() {
			secret := install.SecretID(manifests.Ref{Namespace: endpoint.Namespace, Name: name})
			if live, err := get(ctx, client, secret); err != nil {
				return findings, err
			} else if live == nil {
				findings.Add(manifests.Problem{
					Object: id.String(), Field: endpoint.Field, Message: "names " + secret.String() + ", which the cluster lacks",
					Hint: "deliver that Secret, or name one that exists",
				})
			}
		}
	}
	return findings, err
}

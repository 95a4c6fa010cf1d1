// Package serving points a running OpenShift at the certificates for its ingress and its API, once the cluster can use them.
package serving

import (
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"reflect"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/credmint/credmint/internal/delivery/kube"
	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/internal/install/change"
	"github.com/credmint/credmint/internal/known"
	"github.com/credmint/credmint/internal/lists"
	"github.com/credmint/credmint/internal/problem"
	"github.com/credmint/credmint/internal/problem/advice"
	"github.com/credmint/credmint/internal/problem/words"
	"github.com/credmint/credmint/pkg/manifests"
)

// Certificate is one that serves an endpoint.
type Certificate struct {
	Record *install.Record
	// Root is nil if the run has yet to make it. RootFile says where the admin finds it.
	Root     *x509.Certificate
	RootFile string
	// IsPublic means that its signer picks a chain that has no root, so Root is the top of that chain.
	IsPublic bool
	// Arriving means that the run changes its Secret, and KeepsRoot that the Secret in the cluster leads to the same root.
	Arriving, KeepsRoot bool
}

func (c Certificate) endpoint() known.Endpoint {
	return known.Endpoints[c.Record.Placement.Serves]
}

// isOutOfService reports whether a certificate is neither requested to serve, nor named by the cluster's object, which may be nil.
func (c Certificate) isOutOfService(live *liveConfig) bool {
	return !known.IsToServe(c.Record) && (live == nil || !slices.Contains(live.Secrets(), c.Record.ID.Name))
}

// Plan is the fields to set. The zero value has none.
type Plan struct {
	Warnings, Problems manifests.Problems
	// Lockout is set if the plan would shut its own user out of the cluster.
	Lockout error
	steps   []step
}

type step struct {
	Certificate
	change change.Change
	// displaced lists the Secrets that the plan has let the certificate take the place of.
	displaced []string
}

// NewPlan finds every reason not to serve the certificates. mayDisplace says whether one may take the place of another Secret.
func NewPlan(ctx context.Context, client *kube.Client, certificates []Certificate, mayDisplace func(manifests.Ref) bool) (p Plan, _ error) {
	for _, c := range certificates {
		err := p.add(ctx, client, c, mayDisplace)
		if apierrors.IsForbidden(err) && c.KeepsRoot {
			// A renewal needs only the right to write the Secret.
			p.Warnings.Add(notChecked(c, err))
		} else if err != nil {
			return p, err
		}
	}
	return p, nil
}

func (p *Plan) add(ctx context.Context, client *kube.Client, c Certificate, mayDisplace func(manifests.Ref) bool) error {
	endpoint := c.endpoint()
	live, err := read[liveConfig](ctx, client, endpoint.Object)
	if err != nil || c.isOutOfService(live) {
		return err
	}
	if live == nil {
		p.Problems.Add(lacksObject(c))
		return nil
	}
	wanted, displaced, err := live.with(ctx, client, c)
	if err != nil {
		return err
	}
	sets := known.IsToServe(c.Record) && !reflect.DeepEqual(wanted, live.ServingConfig)
	if err := p.checkUsable(ctx, client, c, sets); err != nil {
		return err
	}
	s := step{c, change.ToCluster(endpoint.Object, change.Keep, ""), displaced}
	if sets {
		s.change.Action = change.Update
		s.change.Detail = endpoint.Field + ": " + c.Record.ID.Name
		if len(displaced) > 0 {
			s.change.Detail += ", in place of " + words.List(displaced)
		}
		p.checkRoom(s, wanted, mayDisplace)
		if allowed, err := client.May(ctx, "patch", endpoint.Object); err != nil {
			return err
		} else if !allowed {
			return problem.Refuse("the cluster forbids this user to patch "+endpoint.Object.String(), "use a kubeconfig whose user has that right")
		}
	}
	p.steps = append(p.steps, s)
	return nil
}

func notChecked(c Certificate, cause error) manifests.Problem {
	return c.Record.Problem("credmint did not check that the cluster serves and trusts it: "+cause.Error(), "")
}

func lacksObject(c Certificate) manifests.Problem {
	return c.Record.Problem("is "+c.endpoint().Certificate+", and the cluster has no "+c.endpoint().Object.String(),
		"check that this cluster is OpenShift, and that its install has finished; to deliver other Secrets meanwhile, name them with --only")
}

// checkUsable refuses only what this run would break. What is wrong already holds up no renewal, and [Check] reports it afterwards.
func (p *Plan) checkUsable(ctx context.Context, client *kube.Client, c Certificate, sets bool) error {
	b, err := readBundle(ctx, client)
	if err != nil {
		return err
	}
	hosts, err := readHosts(ctx, client, c.Record.Placement.Serves)
	if err != nil {
		return err
	}
	newRoot := sets || !c.KeepsRoot
	if newRoot {
		p.Problems.Add(b.lacks(c)...)
	}
	if sets || c.Arriving {
		p.Problems.Add(checkNames(c, hosts)...)
	}
	if sets && hosts == (known.Hosts{}) {
		p.Warnings.Add(c.Record.Problem("the cluster does not say what its names are, so credmint did not check that the certificate covers them", ""))
	}
	if newRoot && c.Record.Placement.Serves == install.APIEndpoint {
		p.Lockout = errors.Join(p.Lockout, checkOwnAccess(client, c))
		p.Warnings.Add(c.Record.Problem("within minutes, any other kubeconfig that does not trust its root cannot reach the API",
			"add "+c.RootFile+" to the certificate-authority-data of each"))
	}
	return nil
}

func checkNames(c Certificate, hosts known.Hosts) manifests.Problems {
	if message, hint := c.endpoint().CheckNames(c.Record.TLS.Request.Profile.DNSNames, hosts); message != "" {
		return manifests.Problems{c.Record.Problem(message, hint)}
	}
	return nil
}

func (p *Plan) checkRoom(s step, wanted known.ServingConfig, mayDisplace func(manifests.Ref) bool) {
	endpoint := s.endpoint()
	for _, name := range s.displaced {
		if secret := (manifests.Ref{Namespace: endpoint.Namespace, Name: name}); !mayDisplace(secret) {
			p.Problems.Add(s.Record.Problem(fmt.Sprintf("%s is now Secret %s, which credmint did not make", endpoint.Certificate, secret),
				"check that this is the right cluster; --force on mint, rotate or apply takes its place, and leaves that Secret as it is"))
		}
	}
	if len(wanted.Spec.ServingCerts.Named) > known.MostNamedCertificates {
		p.Problems.Add(s.Record.Problem(fmt.Sprintf("the API server has OpenShift's limit of %d named certificates", known.MostNamedCertificates),
			"remove one:", advice.Kubectl("edit", "apiserver.config.openshift.io", "cluster")))
	}
}

// Changes lists each object that was compared.
func (p Plan) Changes() change.List {
	return lists.Map(p.steps, func(s step) change.Change { return s.change })
}

// Apply sets the fields. Call it once the Secrets are in the cluster.
func (p Plan) Apply(ctx context.Context, client *kube.Client, journal *change.Journal) (err error) {
	for _, s := range lists.Filter(p.steps, func(s step) bool { return s.change.Action.IsWork() && !journal.HasFailed(s.Record.ID) }) {
		err = errors.Join(err, journal.Record(s.change, s.apply(ctx, client)))
	}
	return err
}

// apply reads the object again, and keeps what others have added since the plan.
func (s step) apply(ctx context.Context, client *kube.Client) error {
	id := s.endpoint().Object
	return kube.RetryOnConflict(func() error {
		live, err := read[liveConfig](ctx, client, id)
		if live == nil {
			return errors.Join(err, problem.Refuse(id.String()+" cannot be read", "run", advice.Apply()))
		}
		wanted, displaced, err := live.with(ctx, client, s.Certificate)
		if err != nil {
			return err
		}
		if len(lists.Without(displaced, s.displaced)) > 0 {
			return problem.Refuse(id.String()+" was given another certificate after credmint had checked it", "run", advice.Apply())
		}
		live.ServingConfig = wanted
		return kube.MergePatch(ctx, client, id, live)
	})
}

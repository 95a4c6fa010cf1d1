package mint

import (
	"cmp"
	"context"
	"fmt"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/credmint/credmint/internal/delivery"
	"github.com/credmint/credmint/internal/problem"
	"github.com/credmint/credmint/pkg/manifests"
)

// RBAC puts in [Report.RBAC] the roles and bindings with which a ServiceAccount can run [Sync] for the install.
// It reads only the state, and needs no identity.
func RBAC(ctx context.Context, o Options, serviceAccount manifests.Ref) (*Report, error) {
	var problems manifests.Problems
	if len(validation.IsDNS1123Label(serviceAccount.Namespace))+len(validation.IsDNS1123Subdomain(serviceAccount.Name)) > 0 {
		problems = problem.Usage("rbac needs the namespace and name of the ServiceAccount that runs sync", "pass --service-account NS/NAME")
	}
	var manifest []byte
	report, err := lookCommand(problems).run(ctx, o, func(s *session, _ *result) error {
		rights, err := delivery.Rights(&s.saved.Snapshot)
		if err != nil {
			return err
		}
		// Neither another install nor another account may take these objects over.
		info := s.saved.Install
		name := fmt.Sprintf("credmint:%s:%s:%s", cmp.Or(info.Name, info.ID), serviceAccount.Namespace, serviceAccount.Name)
		manifest, err = rights.Manifest(name, serviceAccount)
		return err
	})
	report.RBAC = string(manifest)
	return report, err
}

package mint_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"strings"
	"time"

	"k8s.io/client-go/rest"

	"github.com/credmint/credmint/pkg/cluster"
	"github.com/credmint/credmint/pkg/manifests"
	"github.com/credmint/credmint/pkg/mint"
)

const requests = `
apiVersion: cloudcredential.openshift.io/v1
kind: CredentialsRequest
metadata: {name: uploader, namespace: openshift-cloud-credential-operator}
spec:
  secretRef: {namespace: shop, name: uploader}
  providerSpec:
    apiVersion: cloudcredential.openshift.io/v1
    kind: IBMCloudProviderSpec
    policies:
      - attributes: [{name: serviceName, value: cloud-object-storage}]
        roles: ["crn:v1:bluemix:public:iam::::serviceRole:Writer"]
`

func input() mint.Input {
	return mint.Input{Paths: []string{"-"}, Stdin: strings.NewReader(requests), ResourceGroup: "prod"}
}

// newInstall returns the options for an empty folder. They use the sandbox, so they need no account.
func newInstall() (options mint.Options, remove func()) {
	dir, err := os.MkdirTemp("", "credmint-example-")
	must(err)
	return mint.Options{OutputDir: dir, Name: "demo", Sandbox: true}, func() { must(os.RemoveAll(dir)) }
}

func must(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func ExampleMint() {
	options, remove := newInstall()
	defer remove()

	// A dry run returns the plan. The real run then does exactly that, and a second one does nothing.
	for _, options.DryRun = range []bool{true, false, false} {
		report, err := mint.Mint(context.Background(), options, input())
		must(err)
		step := report.Credentials[0]
		fmt.Println(step.Action, step.Name, step.Permissions, report.Files)
	}
	// Output:
	// create shop/uploader [cloud-object-storage: Writer (group prod)] [manifests/shop-uploader-credentials.yaml]
	// create shop/uploader [cloud-object-storage: Writer (group prod)] [manifests/shop-uploader-credentials.yaml]
	// keep shop/uploader [cloud-object-storage: Writer (group prod)] []
}

func ExampleMint_badInput() {
	options, remove := newInstall()
	defer remove()

	in := input()
	in.Stdin = strings.NewReader(strings.Replace(requests, "namespace: shop", "namespace: Shop", 1))
	_, err := mint.Mint(context.Background(), options, in)
	if problems, ok := errors.AsType[manifests.Problems](err); ok {
		fmt.Println(problems[0].File, problems[0].Line, problems[0].Field)
	}
	// Output: <stdin> 6 spec.secretRef.namespace
}

func ExampleStatus() {
	options, remove := newInstall()
	defer remove()
	_, err := mint.Mint(context.Background(), options, input())
	must(err)

	report, err := mint.Status(options, 100*24*time.Hour)
	must(err)
	fmt.Println(report.Attention, report.Advice[0].Commands[0].Args)
	// Output: true [rotate --within 100d]
}

func ExampleRetire() {
	options, remove := newInstall()
	defer remove()
	ctx := context.Background()
	_, err := mint.Mint(ctx, options, input())
	must(err)
	_, err = mint.Rotate(ctx, options, mint.Rotation{All: true})
	must(err)

	// The program has delivered the new key itself, and vouches for that.
	options.AssumeDelivered = true
	options.Confirm = func(plan *mint.Report) error {
		fmt.Println("about to", plan.Credentials[0].Action, "the old key of", plan.Credentials[0].Name)
		return nil
	}
	report, err := mint.Retire(ctx, options, false)
	must(err)
	fmt.Println("changed:", report.Changes)
	// Output:
	// about to revoke the old key of shop/uploader
	// changed: true
}

// This one needs a cluster, so the tests only compile it.
func ExampleApply() {
	config, err := rest.InClusterConfig()
	must(err)
	client, err := cluster.ForConfig(config)
	must(err)
	report, err := mint.Apply(context.Background(), mint.Options{StateDir: "/state", Cluster: client, Restart: true})
	must(err)
	for _, step := range report.Cluster {
		fmt.Println(step.Action, step.Kind, step.Name)
	}
}

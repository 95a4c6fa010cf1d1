package mint_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"path"
	"path/filepath"
	"strings"
	"time"

	"filippo.io/age"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/credmint/credmint/pkg/cluster"
	"github.com/credmint/credmint/pkg/ibmcloud"
	"github.com/credmint/credmint/pkg/ibmcloud/sandbox"
	"github.com/credmint/credmint/pkg/manifests"
	"github.com/credmint/credmint/pkg/mint"
	"github.com/credmint/credmint/pkg/state"
	"github.com/credmint/credmint/pkg/tls"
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

// mintedInstall is newInstall with one API key.
func mintedInstall() (options mint.Options, remove func()) {
	options, remove = newInstall()
	_, err := mint.Mint(context.Background(), options, input())
	must(err)
	return options, remove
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
	options, remove := mintedInstall()
	defer remove()

	report, err := mint.Status(options, 100*24*time.Hour)
	must(err)
	fmt.Println(report.Attention, report.Advice[0].Commands[0].Args)
	// Output: true [rotate --only shop/uploader]
}

func ExampleSync() {
	options, remove := mintedInstall()
	defer remove()
	options.Now = func() time.Time { return time.Now().AddDate(0, 0, 85) }
	// With options.Cluster, it would also deliver the key, and a later run would retire the old one.
	report, err := mint.Sync(context.Background(), options, mint.Input{}, mint.Schedule{Within: 7 * 24 * time.Hour, Grace: mint.DefaultGrace})
	must(err)
	fmt.Println(report.Credentials[0].Action, report.Conditions[0].Reason, report.Attention)
	// Output: renew rotating false
}

func ExampleRBAC() {
	options, remove := mintedInstall()
	defer remove()
	report, err := mint.RBAC(context.Background(), options, manifests.Ref{Namespace: "credmint", Name: "credmint"})
	must(err)
	fmt.Println(strings.Count(report.RBAC, "\nkind: Role\n"), "Role")
	// Output: 1 Role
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
	options.IgnoreConsumers = false // With a cluster, true would go on although a pod has the old key.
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

func ExampleMint_account() {
	options, remove := newInstall()
	defer remove()

	// A program that uses IBM Cloud passes no URL here, or sets PublicEndpoints. This one reaches the simulator.
	account := sandbox.New(sandbox.Options{})
	server := httptest.NewServer(account)
	defer server.Close()
	endpoints, err := ibmcloud.ResolveEndpoints("", server.URL, server.URL)
	must(err)
	options.Sandbox, options.PublicEndpoints = false, false

	// Set one of the three logins.
	options.IAM = ibmcloud.Config{Endpoints: endpoints, APIKey: account.AdminKey(), Token: "", TrustedProfile: ibmcloud.TrustedProfile{}}
	in := input()
	in.ResourceGroup, in.AccountWide = "", true
	report, err := mint.Mint(context.Background(), options, in)
	must(err)
	fmt.Println(report.Credentials[0].Permissions)

	report, err = mint.DeleteServiceIDs(context.Background(), options, mint.Input{Paths: in.Paths, Stdin: input().Stdin}, false)
	must(err)
	fmt.Println(report.Objects[0].Action, report.Objects[0].Name, len(account.Account().ServiceIDs))
	// Output:
	// [cloud-object-storage: Writer (account-wide)]
	// delete demo-shop-uploader 0
}

func ExampleMint_stream() {
	options, remove := newInstall()
	defer remove()

	var stream strings.Builder
	options.Stream = &stream
	options.InstallConfig = "" // Mint takes its install-config from the input instead.
	in := input()
	in.InstallConfig = filepath.Join(options.OutputDir, "site.yaml")
	must(os.WriteFile(in.InstallConfig, []byte("{apiVersion: v1, metadata: {name: demo}, credentialsMode: Manual, platform: {ibmcloud: {}}}"), 0o600))
	report, err := mint.Mint(context.Background(), options, in)
	must(err)
	fmt.Println(strings.Count(stream.String(), "kind: Secret"), report.Files, report.PartialInput)
	// Output: 1 [] false
}

func ExampleOptions_refused() {
	options, remove := newInstall()
	defer remove()

	// Each function checks its options before it changes anything.
	sealedTwice, forced, toVault := options, options, options
	sealedTwice.SealCert, sealedTwice.SOPS = "controller.crt", new(true)
	forced.Force = true
	toVault.Vault = mint.Vault{Address: "http://vault.example.com", Token: "a token"}
	for _, o := range []mint.Options{sealedTwice, forced, toVault} {
		_, err := mint.Mint(context.Background(), o, input())
		fmt.Println(err)
	}
	// Output:
	// --seal-cert and --sops cannot be used together
	// --force, --restart and --add-cluster are about a cluster, and none is named
	// --vault-addr http://vault.example.com would carry the token unencrypted; use https
}

func ExampleOptions_recovery() {
	options, remove := newInstall()
	defer remove()
	ctx := context.Background()
	options.Now = func() time.Time { return time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC) }

	options.BeforeDiskStep = func(_, path string) error {
		if filepath.Ext(path) == ".yaml" {
			return errors.New("the disk is full")
		}
		return nil
	}
	report, err := mint.Mint(ctx, options, input())
	fmt.Println("failed:", err != nil, "unfinished:", report.Install.Unfinished)

	options.BeforeDiskStep = nil
	report, err = mint.Mint(ctx, options, input())
	must(err)
	fmt.Println(report.Files, report.Time.Year())
	// Output:
	// failed: true unfinished: true
	// [manifests/shop-uploader-credentials.yaml] 2030
}

func ExampleOptions_warn() {
	options, remove := mintedInstall()
	defer remove()

	options.StateDir = filepath.Join(options.OutputDir, "credmint-state")
	options.OutputDir = filepath.Join(options.OutputDir, "mistyped")
	options.Warn = func(manifests.Problem) { fmt.Println("the folder is new to the install") }
	report, err := mint.Rotate(context.Background(), options, mint.Rotation{})
	must(err)
	fmt.Println(len(report.Warnings))
	// Output:
	// the folder is new to the install
	// 1
}

func ExampleFleetStatus() {
	options, remove := mintedInstall()
	defer remove()

	report, err := mint.FleetStatus(context.Background(), mint.Options{}, 0, options.OutputDir, filepath.Join(options.OutputDir, "missing"))
	for _, install := range report.Installs {
		fmt.Println(len(install.Credentials), install.Error != "")
	}
	_, isRefusal := errors.AsType[*mint.Refusal](err)
	fmt.Println(isRefusal)
	// Output:
	// 0 true
	// 1 false
	// true
}

func ExampleRevokeCredentials() {
	options, remove := mintedInstall()
	defer remove()

	leaked := manifests.Ref{Namespace: "shop", Name: "uploader"}
	_, err := mint.RevokeCredentials(context.Background(), options, leaked)
	must(err)
	report, err := mint.History(options, mint.HistoryFilter{Secret: &leaked})
	must(err)
	for _, run := range report.History {
		fmt.Printf("%s: made %d, revoked %d\n", run.Command, len(run.Credentials[0].KeysMade), len(run.Credentials[0].KeysRevoked))
	}
	// Output:
	// mint: made 1, revoked 0
	// revoke shop/uploader: made 1, revoked 1
}

func ExampleRevokeLeak() {
	options, remove := mintedInstall()
	defer remove()

	const serviceID = "demo-shop-uploader"
	for _, leak := range []mint.Leak{{InIAM: []string{serviceID}}, {Secrets: []manifests.Ref{{Namespace: "shop", Name: "uploader"}}}, {All: true}} {
		_, err := mint.RevokeLeak(context.Background(), options, leak)
		must(err)
	}
	report, err := mint.History(options, mint.HistoryFilter{InIAM: serviceID})
	must(err)
	for _, run := range report.History[1:] {
		fmt.Println(run.Command)
	}
	// Output:
	// revoke shop/uploader
	// revoke shop/uploader
	// revoke --all
}

func ExampleAcceptReplies() {
	options, remove := newInstall()
	defer remove()
	ctx := context.Background()

	report, err := mint.Mint(ctx, options, mint.Input{Paths: []string{"-"}, Stdin: strings.NewReader(`
apiVersion: cert-manager.io/v1
kind: Certificate
metadata: {name: web, namespace: shop, annotations: {credmint.io/signed-by: csr}}
spec: {secretName: web, dnsNames: [shop.example.com], issuerRef: {name: corporate}, privateKey: {algorithm: ECDSA}}`)})
	must(err)
	fmt.Println(report.Attention, report.Files, report.Advice[1].Commands[0].Args, len(report.Next) > 0)
	fmt.Println(report.Conditions[0].Subject, report.Conditions[0].Reason, report.Conditions[0].Needs)

	// The reply is the signed certificate. This is only the request.
	_, err = mint.AcceptReplies(ctx, options, filepath.Join(options.OutputDir, report.Files[0]))
	problems, _ := errors.AsType[manifests.Problems](err)
	fmt.Println(filepath.Base(problems[0].File), problems[0].Hint != "")
	// Output:
	// true [csr/shop-web.csr] [accept REPLY_FILE] true
	// shop/web waits-for-signer person
	// shop-web.csr true
}

func ExampleRekey() {
	options, remove := mintedInstall()
	defer remove()
	ctx := context.Background()

	identity, err := age.GenerateX25519Identity()
	must(err)
	options.Keys, err = state.ParseKeys([]string{identity.Recipient().String()}, [][]byte{[]byte(identity.String())})
	must(err)
	_, err = mint.Rekey(options)
	must(err)
	report, err := mint.Verify(ctx, options, mint.Input{})
	must(err)
	fmt.Println(len(report.Findings), "findings")

	options.Keys = state.Keys{}
	_, err = mint.Verify(ctx, options, mint.Input{})
	fmt.Println("opens without the identity:", err == nil)
	// Output:
	// 0 findings
	// opens without the identity: false
}

func ExampleDestroy() {
	options, remove := mintedInstall()
	defer remove()

	_, err := mint.Destroy(context.Background(), options)
	must(err)
	left, err := os.ReadDir(options.OutputDir)
	must(err)
	fmt.Println(len(left), "files are left")
	// Output: 0 files are left
}

// emptyCluster stands in for an API server that has no object at all.
func emptyCluster() *httptest.Server {
	return httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		switch path.Base(r.URL.Path) {
		case "v1":
			fmt.Fprint(w, `{"resources": [{"name": "namespaces", "kind": "Namespace"}, {"name": "secrets", "kind": "Secret"}, {"name": "pods", "kind": "Pod"}]}`)
		case "pods":
			fmt.Fprint(w, `{"apiVersion": "v1", "kind": "PodList", "items": []}`)
		default:
			w.WriteHeader(http.StatusNotFound)
			fmt.Fprint(w, `{"apiVersion": "v1", "kind": "Status", "status": "Failure", "reason": "NotFound", "code": 404}`)
		}
	}))
}

func ExampleStatus_cluster() {
	options, remove := mintedInstall()
	defer remove()
	server := emptyCluster()
	defer server.Close()

	var err error
	options.Cluster, err = cluster.ForConfig(&rest.Config{Host: server.URL})
	must(err)
	report, err := mint.Status(options, 0)
	must(err)
	fmt.Println(report.Attention, report.Cluster[0].Name, report.Cluster[0].Detail)

	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	_, err = mint.StatusContext(ctx, options, 0)
	fmt.Println("cancelled:", err != nil)
	// Output:
	// true shop/uploader is missing
	// cancelled: true
}

func ExampleApply() {
	options, remove := mintedInstall()
	defer remove()
	server := emptyCluster()
	defer server.Close()
	kubeconfig := filepath.Join(options.OutputDir, "kubeconfig")
	must(os.WriteFile(kubeconfig, []byte(`{clusters: [{name: a, cluster: {server: "`+server.URL+`"}}], contexts: [{name: test, context: {cluster: a}}]}`), 0o600))

	var err error
	options.Cluster, err = cluster.Connect(kubeconfig, "test")
	must(err)
	options.Log = func(string) { fmt.Println("connected") }
	show := func(_ *mint.Report, err error) {
		fmt.Println(strings.ReplaceAll(err.Error(), server.URL, "the cluster"))
	}

	show(mint.Apply(context.Background(), options))
	options.AddCluster = true
	show(mint.RefreshKeys(context.Background(), options, input(), false))
	options.KeepSandboxKeysOut = true
	show(mint.Apply(context.Background(), options))
	// Output:
	// connected
	// Secret shop/uploader: namespace shop does not exist in the cluster
	// connected
	// Secret shop/uploader: namespace shop does not exist in the cluster
	// these API keys are from the sandbox, and would stop a real cluster's components working
}

func Example_packagesOnTheirOwn() {
	ctx := context.Background()
	account := sandbox.New(sandbox.Options{})
	server := httptest.NewServer(account)
	defer server.Close()
	client, err := ibmcloud.Connect(ctx, ibmcloud.Config{Endpoints: ibmcloud.Endpoints{IAM: server.URL, ResourceManager: server.URL}, APIKey: account.AdminKey()})
	must(err)
	defer client.Close()
	mark := func(nonce string) ibmcloud.Mark { return ibmcloud.Mark{Name: "demo", Install: "example", Nonce: nonce} }
	id, _, err := client.AddServiceID(ctx, "uploader", mark("a"), ibmcloud.NewKey{Value: ibmcloud.NewKeyValue(), Mark: mark("b")}, false)
	must(err)
	key, err := client.AddKey(ctx, id.IAMID, ibmcloud.NewKey{Value: ibmcloud.NewKeyValue(), Mark: mark("c")}, false)
	must(err)
	_, works := account.KeyOwner(key.Value)
	fmt.Println("the second key works:", works)

	profile := tls.Profile{CommonName: "root", IsCA: true, Key: tls.KeyType{Algorithm: "ECDSA", Size: 256}, Duration: metav1.Duration{Duration: time.Hour}}
	signer, err := profile.Key.Generate()
	must(err)
	root, err := tls.Issue(profile, signer, nil, time.Now())
	must(err)
	fmt.Println(len(tls.Certificates{root}.Chains(signer.Public(), nil, time.Now())), "chain")
	// Output:
	// the second key works: true
	// 1 chain
}

func ExampleMoveState() {
	options, remove := mintedInstall()
	defer remove()

	// The login is checked before anything is sent. This one lacks its secret.
	options.S3 = mint.S3{Endpoint: "http://127.0.0.1:9000", AccessKeyID: "id", SecretAccessKey: ""}
	options.LockTimeout = 5 * time.Minute
	_, err := mint.MoveState(context.Background(), options, "s3://team-state/demo")
	fmt.Println(err)

	// Once the state has moved, every function takes its URL.
	options.StateDir = "s3://team-state/demo"
	_, err = mint.Status(options, 0)
	fmt.Println(err)
	// Output:
	// the bucket's login has only one half of an access key
	// the bucket's login has only one half of an access key
}

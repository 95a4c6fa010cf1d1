package input_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"unicode"

	"github.com/credmint/credmint/internal/testkit/clitest"
)

func edited(text, from, to string) string {
	if !strings.Contains(text, from) {
		panic("the fixture lacks " + from)
	}
	return strings.Replace(text, from, to, 1)
}

func TestBadInput(t *testing.T) {
	t.Parallel()
	certificate := func(annotation string) string {
		return clitest.Issuer("shop/self", "selfSigned: {}") + clitest.Annotated(clitest.Certificate("shop/web", "self", "dnsNames: [web]"), annotation)
	}
	const selector = "credmint.io/namespace-selector: "
	for name, c := range map[string]struct{ input, want string }{
		"nothing":              {"", `nothing to mint \(0 objects read`},
		"only bystanders":      {"apiVersion: v1\nkind: ConfigMap\n", `nothing to mint \(1 object read`},
		"syntax":               {reader + "\tx: y\n", `in.yaml:\d+: not valid YAML`},
		"broken JSON stream":   {"{}\n{}\n{\"a\" 1}\n", `in.yaml:3: not valid JSON`},
		"not UTF-8":            {reader + "# caf\xe9\n", `save the file as UTF-8`},
		"no-break space":       {edited(reader, "kind: ", "kind:\u00a0"), `no-break spaces`},
		"Markdown":             {"```yaml\n" + reader + "```\n", `Markdown fence`},
		"Helm template":        {"{{- if .Values.on }}\n" + reader + "{{- end }}\n", `render the template`},
		"template value":       {edited(reader, "name: reader}", "name: {{ .Name }}}"), `spec.secretRef.name: holds a template`},
		"variable":             {edited(reader, "{namespace: shop", "{namespace: $(NS)"), `in.yaml:6: .*secretRef.namespace: .*\$\(NS\), which was never expanded`},
		"no separator":         {uploader + strings.TrimPrefix(reader, "---\n"), `duplicate key "kind", first given on line 3\nhint: .*---`},
		"two specs":            {reader + "spec: {}\n", `in.yaml:14: .*duplicate key "spec", first given on line 5`},
		"two secretRefs":       {reader + "  secretRef: {namespace: a, name: b}\n", `duplicate key "secretRef"`},
		"two policies":         {reader + "    policies: []\n", `duplicate key "policies"`},
		"two metadata":         {reader + "metadata: {annotations: {" + selector + "a}}\n", `duplicate key "metadata"`},
		"flawed copy":          {reader + reader + "    policies: []\n", `duplicate key "policies"`},
		"items not a list":     {"apiVersion: v1\nkind: List\nitems:\n  kind: Certificate\n" + reader, `items: is not a list`},
		"retyped to a boolean": {edited(reader, "{namespace: shop", "{namespace: no"), `unquoted value as true or false.*\nhint: put the value in quotes`},
		"retyped to a number":  {edited(reader, "value: is", "value: 1e3"), `attributes\[0\].value: YAML reads this unquoted value as a number`},
		"provider field":       {edited(reader, "policies:", "polices:"), `providerSpec.polices: unknown field\nhint: did you mean "policies"`},
		"attribute field":      {edited(reader, "value: is", "value: is, operater: stringMatch"), `operater: unknown field`},
		"provider kind":        {edited(reader, "IBMCloud", "IMBCloud"), `did you mean "IBMCloudProviderSpec"`},
		"kind":                 {edited(reader, "kind: CredentialsRequest", "kind: CredentialRequest"), `did you mean "CredentialsRequest"`},
		"API version":          {edited(reader, "openshift.io/v1", "openshift.io/v2"), `write cloudcredential.openshift.io/v1`},
		"role":                 {edited(reader, clitest.Role("Viewer"), "Viewer"), `roles\[0\]: "Viewer" is not a role's CRN`},
		"no service":           {edited(reader, "name: serviceName", "name: region"), `names no service`},
		"two claims":           {reader + edited(edited(reader, "shop.reader", "other"), "role:Viewer", "role:Editor"), `also claimed by CredentialsRequest .*shop.reader \(.*in.yaml:2\)`},
		"two platforms":        {reader + forPowerVS(uploader), `both IBM Cloud and PowerVS.*\nhint: pass --platform`},
		"delete marker":        {annotated(reader, `release.openshift.io/delete: "false"`), `which OpenShift refuses`},
		"unknown annotation":   {certificate(`credmint.io/ca-cert: "false"`), `unknown annotation\nhint: did you mean "credmint.io/ca-crt"`},
		"mistyped prefix":      {certificate(`credmint/ca-crt: "false"`), `unknown annotation`},
		"annotation's value":   {certificate(`credmint.io/ca-crt: "no"`), `"no" is not a known value`},
		"unquoted annotation":  {certificate(`credmint.io/ca-crt: false`), `put the value in quotes`},
		"empty annotation":     {annotated(reader, selector+"~"), `is empty`},
		"selector":             {annotated(reader, selector+`"a in b"`), `is not a label selector`},
		"on another kind":      {annotated(reader, `credmint.io/ca-crt: "false"`), `means nothing on a CredentialsRequest\nhint: it goes on: Certificate`},
		"as a label":           {edited(reader, "metadata: {", "metadata: {labels: {"+selector+"a}, "), `is an annotation, not a label`},
		"misspelt metadata":    {edited(reader, "metadata: {", "metadata: {annotation: {"+selector+"a}, "), `did you mean "annotations"`},
		"outside metadata":     {reader + "annotations: {" + selector + "a}\n", `annotations: belongs under metadata`},
		"under sops":           {"apiVersion: v1\nkind: Secret\nmetadata: {name: a, annotations: {" + selector + "a}}\nstringData: {a: 'ENC[x]'}\nsops: {mac: 'ENC[y]'}\n", `still encrypted`},
		"long annotation":      {annotated(reader, selector+strings.Repeat("a", 257<<10)), `limit of 256 KiB`},
		"many roles":           {clitest.Request("shop/a", "is:"+strings.Repeat("Viewer,", 100)+"Editor"), `more than 100 roles`},
		"many policies":        {clitest.Request("shop/a", strings.Fields(strings.Repeat("is:Viewer ", 1001))...), `IAM's limit of 1000`},
		"alias loop":           {"a: &a [*a]\n", `nested more than 100 levels`},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := clitest.New(t)
			refused(w, mint("-f", w.Write("in.yaml", c.input))...).Says(c.want, "^hint: ")
		})
	}
}

func TestAllProblemsInOneRun(t *testing.T) {
	t.Parallel()
	w := clitest.New(t)
	w.Write("in/a.yaml", "a: [")
	w.Write("in/b.yaml", edited(reader, "policies:", "polices:")+edited(uploader, "name: uploader}", "name: Up}"))
	w.Write("in/c.yaml", clitest.Certificate("shop/web", "absent", "dnsNames: [web]"))
	var got []string
	for _, p := range refused(w, mint("--json", "-f", filepath.Join(w.Dir, "in"), "-f", filepath.Join(w.Dir, "missing"))...).Report().Errors {
		got = append(got, fmt.Sprintf("%s:%d", filepath.Base(p.File), p.Line))
	}
	if want := "a.yaml:1 b.yaml:10 b.yaml:19 c.yaml:9 missing:0"; strings.Join(got, " ") != want {
		t.Errorf("problems at %s, want %s", got, want)
	}
}

func TestMessagesQuoteNoSecret(t *testing.T) {
	t.Parallel()
	const secret = "apiVersion: v1\nkind: Secret\nmetadata: {name: a, annotations: {credmint.io/namespace-selector: a}}\n"
	for text, want := range map[string]string{
		"stringData: {password: 8675309123}":                  "as a number",
		"stringData: {password: a8675309, password: 8675309}": `duplicate key "password"`,
		"stringData:\n  password: *8675309\n":                 "names no anchor",
		"stringData:\n  password: {8675309}\n":                "single quotes",
		"stringData:\n  password: @8675309\n":                 "not valid YAML",
		"stringData:\n  password: !8675309 x\n":               "YAML reads .* as a tag",
		"stringData:\n  password: !8675309\n":                 "YAML reads .* as a tag",
		"stringData:\n  password: &8675309\n":                 "YAML reads .* as an anchor",
		"data: {password: a8675309!}":                         "is not base64",
	} {
		w := clitest.New(t)
		refused(w, "mint", "-f", w.Write("in.yaml", secret+text)).Says(want).NamesNone("8675309")
	}
}

func TestNamesStayText(t *testing.T) {
	t.Parallel()
	const escapes = `\e[2J\x9b\x7f\r\u202e`
	for name, c := range map[string]struct {
		input string
		code  int
	}{
		"secret name":   {edited(reader, "name: reader}", `name: "../../escape"}`), 2},
		"namespace":     {edited(reader, "{namespace: shop", `{namespace: "../.."`), 2},
		"line break":    {edited(reader, "name: reader}", `name: "a\nIBMCLOUD_URL=x"}`), 2},
		"certificate":   {edited(web, "secretName: web", "secretName: /escape"), 2},
		"attribute":     {edited(reader, "value: is", `value: "`+escapes+`"`), 2},
		"unknown field": {reader + `    "` + escapes + `": 1`, 2},
		"request name":  {edited(reader, "shop.reader", `"../x\nIBMCLOUD_URL=x`+escapes+`"`), 0},
		"skip reason":   {reader + edited(uploader, "IBMCloudProviderSpec", `"`+escapes+`"`), 0},
		"warning":       {annotated(reader, `release.openshift.io/feature-gate: "`+escapes+`"`), 0},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := clitest.New(t)
			path := w.Write("in\x1b[2J.yaml", c.input)
			for _, format := range []string{"--json=false", "--json"} {
				r := w.Run(mint("-f", path, format)...).Exits(c.code)
				if strings.ContainsFunc(r.Stdout+r.Stderr, func(r rune) bool { return r != '\n' && !unicode.IsPrint(r) }) {
					t.Errorf("a control character is in %q", r.Stdout+r.Stderr)
				}
			}
			entries, err := os.ReadDir(w.Dir)
			w.Check(err)
			for _, entry := range entries {
				if found := filepath.Join(w.Dir, entry.Name()); found != path && found != w.Out {
					t.Errorf("%s was written", found)
				}
			}
			if c.code != 0 {
				return
			}
			if env := string(w.Secret("shop/reader")["ibm-credentials.env"]); env != "IBMCLOUD_AUTHTYPE=iam\nIBMCLOUD_APIKEY="+w.APIKey("shop/reader")+"\n" {
				t.Errorf("ibm-credentials.env is %q", env)
			}
		})
	}
}

func TestBadFlags(t *testing.T) {
	t.Parallel()
	w := clitest.New(t)
	path := w.Write("in.yaml", reader)
	refused(w, mint()...).Blames("-f PATH", "--release")
	refused(w, mint("-f", path, "--platform", "ibm-cloud", "--feature-set", "techpreviewnoupgrade", "-n", "../x", "-f", w.Write("bad.yaml", "a: ["))...).
		Blames("--platform", `"ibmcloud"`).Blames("--feature-set", `"TechPreviewNoUpgrade"`).Blames("--namespace", `"../x"`).Blames("bad.yaml:1")
	refused(w, "mint", "-f", path, "--name", "a/../b").Blames(`"a/../b"`)
	w.Env["KEY"] = "abcdefgh\nIBMCLOUD_URL=x"
	refused(w, "mint", "-f", path, "--passthrough-key-env", "KEY").Blames("--passthrough-key-env").Says("line break").NamesNone("abcdefgh")
}

package clitest

import (
	"fmt"
	"strings"
)

// Request is a CredentialsRequest for the Secret NAMESPACE/NAME. Each grant is
// written as "is:Viewer,Editor"; the service "resource-group" means the group itself.
func Request(secret string, grants ...string) string {
	namespace, name, _ := strings.Cut(secret, "/")
	text := fmt.Sprintf(`---
apiVersion: cloudcredential.openshift.io/v1
kind: CredentialsRequest
metadata: {name: %[1]s.%[2]s, namespace: openshift-cloud-credential-operator}
spec:
  secretRef: {namespace: %[1]s, name: %[2]s}
  providerSpec:
    apiVersion: cloudcredential.openshift.io/v1
    kind: IBMCloudProviderSpec
    policies:
`, namespace, name)
	for _, grant := range grants {
		service, roles, _ := strings.Cut(grant, ":")
		attribute := "serviceName"
		if service == "resource-group" {
			attribute = "resourceType"
		}
		text += fmt.Sprintf("      - attributes: [{name: %s, value: %s}]\n        roles:\n", attribute, service)
		for role := range strings.SplitSeq(roles, ",") {
			text += "          - " + Role(role) + "\n"
		}
	}
	return text
}

// Role is the CRN of one of IAM's common roles.
func Role(name string) string {
	if name == "Reader" || name == "Writer" || name == "Manager" {
		return "crn:v1:bluemix:public:iam::::serviceRole:" + name
	}
	return "crn:v1:bluemix:public:iam::::role:" + name
}

// Certificate is a Certificate whose Secret is NAMESPACE/NAME, with a quick
// ECDSA key unless a line sets privateKey. Each line is one more field of its spec.
func Certificate(secret, issuer string, lines ...string) string {
	namespace, name, _ := strings.Cut(secret, "/")
	if !strings.Contains(strings.Join(lines, "\n"), "privateKey:") {
		lines = append(lines, "privateKey: {algorithm: ECDSA}")
	}
	return fmt.Sprintf(`---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: %[2]s
  namespace: %[1]s
spec:
  secretName: %[2]s
  issuerRef: {name: %[3]s}
  %[4]s
`, namespace, name, issuer, strings.Join(lines, "\n  "))
}

// Issuer is an Issuer named NAMESPACE/NAME with this spec.
func Issuer(ref, spec string) string {
	namespace, name, _ := strings.Cut(ref, "/")
	return fmt.Sprintf("---\napiVersion: cert-manager.io/v1\nkind: Issuer\nmetadata: {name: %s, namespace: %s}\nspec: {%s}\n", name,
		namespace, spec)
}

// CA is a CA, and an Issuer of the same name that signs with it. With no issuer
// it is a root. It lasts ten years unless a line sets duration.
func CA(secret, issuer string, lines ...string) string {
	namespace, name, _ := strings.Cut(secret, "/")
	text := Issuer(secret, "ca: {secretName: "+name+"}")
	if issuer == "" {
		issuer = name + "-self"
		text += Issuer(namespace+"/"+issuer, "selfSigned: {}")
	}
	given := strings.Join(lines, "\n")
	if !strings.Contains(given, "duration:") {
		lines = append(lines, "duration: 87600h")
	}
	if !strings.Contains(given, "commonName:") {
		lines = append(lines, "commonName: "+name)
	}
	return Certificate(secret, issuer, append(lines, "isCA: true")...) + text
}

// Annotated adds annotations, each written as "key: value", to the first Certificate in text.
func Annotated(text string, annotations ...string) string {
	return strings.Replace(text, "metadata:\n", "metadata:\n  annotations:\n    "+strings.Join(annotations, "\n    ")+"\n", 1)
}

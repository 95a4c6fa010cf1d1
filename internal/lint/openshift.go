package lint

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/credmint/credmint/internal/input/operators"
	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/internal/known"
	"github.com/credmint/credmint/pkg/manifests"
	"github.com/credmint/credmint/pkg/tls"
)

const (
	openShiftDomain   = "openshift.io"
	userRange         = openShiftDomain + "/sa.scc.uid-range"
	groupRanges       = openShiftDomain + "/sa.scc.supplemental-groups"
	runLevelLabel     = openShiftDomain + "/run-level"
	openShiftSecurity = "security." + openShiftDomain
)

var (
	namespaceKind = schema.GroupKind{Kind: "Namespace"}
	sccKind       = schema.GroupKind{Group: openShiftSecurity, Kind: "SecurityContextConstraints"}
)

type platform int

const (
	unknownPlatform platform = iota
	kubernetes
	openShift
)

func isOpenShiftKind(o *manifests.Object) bool {
	return strings.HasSuffix(o.Group(), "."+openShiftDomain)
}

// platform takes a Namespace with no sign of OpenShift for plain Kubernetes.
// Without the Namespace there may be signs that the input does not show.
func (c *checker) platform(p pod) platform {
	o := c.namespaceOf(p)
	switch {
	case c.usesOpenShift:
		return openShift
	case o == nil:
		return unknownPlatform
	}
	for annotation := range o.Annotations {
		if strings.HasPrefix(annotation, openShiftDomain+"/") {
			return openShift
		}
	}
	return kubernetes
}

// idBlock is a range of user or group IDs, both ends included.
type idBlock struct{ first, last int64 }

var idBlockSyntax = regexp.MustCompile(`^(\d{1,10})([/-])(\d{1,10})(,|$)`)

// firstBlock returns nil when the Namespace has no such annotation, or a malformed one.
func (c *checker) firstBlock(namespace *manifests.Object, annotation string) *idBlock {
	text, annotated := namespace.Annotations[annotation]
	if !annotated {
		return nil
	}
	match := idBlockSyntax.FindStringSubmatch(text)
	if match == nil {
		c.report(operators.At(namespace, known.AnnotationField(annotation)),
			fmt.Sprintf("%q is not a range of IDs", text), "write START/SIZE or START-END, such as 1000680000/10000")
		return nil
	}
	// Ten digits always fit.
	first, _ := strconv.ParseInt(match[1], 10, 64)
	last, _ := strconv.ParseInt(match[3], 10, 64)
	if match[2] == "/" {
		last += first - 1
	}
	return &idBlock{first, last}
}

func (c *checker) namespaceOf(p pod) *manifests.Object {
	return c.Find(namespaceKind, manifests.Ref{Name: p.object.Namespace})
}

// hasRanges is false before the install, when OpenShift has yet to assign them.
func (c *checker) hasRanges(p pod) bool {
	namespace := c.namespaceOf(p)
	return namespace != nil && cmp.Or(namespace.Annotations[userRange], namespace.Annotations[groupRanges]) != ""
}

// isRestricted reports whether OpenShift would hold the pod to restricted-v2.
func (c *checker) isRestricted(p pod) bool {
	namespace := c.namespaceOf(p)
	exempt := p.ownUsers || namespace != nil && namespace.Labels[runLevelLabel] != ""
	return !exempt && !c.mayUseOtherSCC(p.account())
}

func (c *checker) checkRanges(p pod) {
	if !c.hasRanges(p) || !c.isRestricted(p) {
		return
	}
	namespace := c.namespaceOf(p)
	users := c.firstBlock(namespace, userRange)
	groups := cmp.Or(c.firstBlock(namespace, groupRanges), users)
	if id := p.fsGroup.value; groups != nil && id != nil && *id != groups.first {
		c.forbidID(p, p.fsGroup, fmt.Sprintf("namespace %s allows only fsGroup %d", namespace.Name, groups.first), groups.first)
	}
	for _, user := range p.users() {
		if id := user.value; users != nil && id != nil && (*id < users.first || *id > users.last) {
			c.forbidID(p, user, fmt.Sprintf("namespace %s allows only users %d to %d", namespace.Name, users.first, users.last), users.first)
		}
	}
}

func (c *checker) forbidID(p pod, id located[*int64], rule string, allowed int64) {
	message, hint := fmt.Sprintf("is %d", *id.value), fmt.Sprintf("set it to %d", allowed)
	if !p.object.Has(id.field) {
		message = fmt.Sprintf("defaults to %d", *id.value)
	}
	if !p.defaultsIDs && p.object.Has(id.field) {
		hint = "remove it, so that OpenShift assigns one, or " + hint
	}
	// Each field needs its own change, so these are not folded as report would fold them.
	c.findings.Add(p.object.Problem(id.field, message+", but OpenShift's "+rule, hint))
}

// users lists every runAsUser that applies to a container.
func (p pod) users() []located[*int64] {
	var users []located[*int64]
	inherited := len(p.images) > 0
	for _, container := range p.allContainers() {
		if own := container.value.SecurityContext; own != nil && own.RunAsUser != nil {
			users = append(users, located[*int64]{own.RunAsUser, container.field + ".securityContext.runAsUser"})
		} else {
			inherited = true
		}
	}
	if inherited {
		users = append(users, p.runAsUser)
	}
	return users
}

// mayUseOtherSCC reports whether the input lets an account run under other constraints than the restricted ones.
func (c *checker) mayUseOtherSCC(account manifests.Ref) bool {
	for _, scc := range c.ByKind[sccKind] {
		users, _ := operators.Decode[[]string](scc, "users", &c.findings)
		groups, _ := operators.Decode[[]string](scc, "groups", &c.findings)
		if containsAny(slices.Concat(users, groups), namesOf(account)...) {
			return true
		}
	}
	return slices.ContainsFunc(c.access.heldBy(account), func(b binding) bool {
		if scc, builtIn := strings.CutPrefix(b.RoleRef.Name, "system:openshift:scc:"); builtIn {
			return isLaxSCC(scc)
		}
		return b.RoleRef.Name == "cluster-admin" || slices.ContainsFunc(c.access.rules[b.role], grantsLaxSCC)
	})
}

func grantsLaxSCC(rule rbacv1.PolicyRule) bool {
	return grants(rule, "use", openShiftSecurity, "securitycontextconstraints") &&
		(len(rule.ResourceNames) == 0 || slices.ContainsFunc(rule.ResourceNames, isLaxSCC))
}

func isLaxSCC(name string) bool {
	return name != "restricted" && !strings.HasPrefix(name, "restricted-v")
}

func checkIngressController(c *checker, o *manifests.Object) {
	endpoint := known.Endpoints[install.IngressEndpoint]
	needKeyPair(c, operators.At(o, endpoint.Field+".name"), endpoint.Namespace)
}

func checkAPIServer(c *checker, o *manifests.Object) {
	endpoint := known.Endpoints[install.APIEndpoint]
	for _, named := range operators.Items(o, endpoint.Field) {
		needKeyPair(c, named.In("servingCertificate.name"), endpoint.Namespace)
	}
}

func needKeyPair(c *checker, at operators.Origin, namespace string) {
	if name := at.Text(); name != known.GeneratedIngressSecret {
		for _, entry := range []string{tls.CertificateEntry, tls.KeyEntry} {
			c.needEntry(at, manifests.Ref{Namespace: namespace, Name: name}, entry)
		}
	}
}

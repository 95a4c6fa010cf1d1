package lint

import (
	"bytes"
	"cmp"
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/credmint/credmint/internal/input/operators"
	"github.com/credmint/credmint/pkg/manifests"
)

// A Secret's files belong to root, so anyone else reads them through these bits.
const (
	groupRead = 0o040
	otherRead = 0o004
	// refusedByPostgres are the bits that Postgres forbids on a key that root owns.
	refusedByPostgres = 0o037
)

var (
	postgresImage = regexp.MustCompile(`(^|/)(postgres|postgresql(-\d+)?|postgis|spilo(-\d+)?)([:@][^/]*)?$`)
	keyFileOption = regexp.MustCompile(`ssl[_-]key[_-]file\s*=\s*['"]?([^\s'"]+)`)
)

// mountedFile is an entry of a Secret as a container sees it.
type mountedFile struct {
	secret manifests.Ref
	volume string
	path   string
	mode   located[int32]
	isKey  bool
}

func (c *checker) checkModes(p pod) {
	for _, container := range p.initContainers {
		c.checkFiles(p, container.value, false)
	}
	for _, container := range p.containers {
		c.checkFiles(p, container.value, postgresImage.MatchString(container.value.Image))
	}
}

func (c *checker) checkFiles(p pod, container corev1.Container, isPostgres bool) {
	for _, file := range c.mountedFiles(p, container) {
		isServerKey := isPostgres && file.isKey && p.mayServe(container, file)
		if isServerKey && c.refusedKey(p, file) {
			continue
		}
		if c.unreadable(p, container, file.mode.value, isServerKey) {
			c.report(p.at(file.mode.field),
				fmt.Sprintf("container %s does not run as root, so it cannot read Secret %s at mode %04o", container.Name, file.secret,
					file.mode.value),
				fmt.Sprintf("set %s to the group that the container runs as, which makes the files readable by that group", p.fsGroup.field))
		}
	}
}

// refusedKey reports a mode that is too open for Postgres.
func (c *checker) refusedKey(p pod, key mountedFile) bool {
	if key.mode.value&refusedByPostgres == 0 {
		return false
	}
	hint := fmt.Sprintf("set %s: 0640", key.mode.field)
	if p.fsGroup.value == nil && c.platform(p) != openShift {
		hint += fmt.Sprintf(", and outside OpenShift set %s to the postgres user's group", p.fsGroup.field)
	}
	c.report(p.at(key.mode.field),
		fmt.Sprintf("Postgres refuses the key %s, because mode %04o is more open than 0640", key.path, key.mode.value), hint)
	return true
}

// mayServe reports whether Postgres opens a key where it is mounted. A script
// or an init container may well copy it first, to give it the right mode.
func (p pod) mayServe(container corev1.Container, key mountedFile) bool {
	if option := keyFileOption.FindStringSubmatch(strings.Join(slices.Concat(container.Command, container.Args), " ")); option != nil {
		return path.Clean(option[1]) == key.path
	}
	copied := slices.ContainsFunc(p.initContainers, func(init located[corev1.Container]) bool {
		return slices.ContainsFunc(init.value.VolumeMounts, func(m corev1.VolumeMount) bool { return m.Name == key.volume })
	})
	return !copied && (len(container.Command) == 0 || path.Base(container.Command[0]) == "postgres")
}

// unreadable is true only if the manifests settle it. Postgres never runs as root or in root's group.
func (c *checker) unreadable(p pod, container corev1.Container, mode int32, isPostgres bool) bool {
	platform := c.platform(p)
	// With an fsGroup, which OpenShift assigns, kubelet makes every file readable by that group.
	if mode&otherRead != 0 || p.fsGroup.value != nil || platform == openShift {
		return false
	}
	own := cmp.Or(container.SecurityContext, &corev1.SecurityContext{})
	user, group := cmp.Or(own.RunAsUser, p.runAsUser.value), cmp.Or(own.RunAsGroup, p.security.RunAsGroup)
	// Naming neither a user nor an fsGroup is just how pods are written for OpenShift.
	nonRoot := platform == kubernetes && (isPostgres || isTrue(cmp.Or(own.RunAsNonRoot, p.security.RunAsNonRoot)))
	if user != nil && *user != 0 {
		nonRoot = true
	}
	mayHaveRootGroup := !isPostgres
	if group != nil {
		mayHaveRootGroup = *group == 0
	}
	mayBeInRootGroup := mayHaveRootGroup || slices.Contains(p.security.SupplementalGroups, 0)
	return nonRoot && (mode&groupRead == 0 || !mayBeInRootGroup)
}

func (c *checker) mountedFiles(p pod, container corev1.Container) (files []mountedFile) {
	for _, mount := range container.VolumeMounts {
		for _, volume := range p.volumes {
			if volume.value.Name != mount.Name {
				continue
			}
			for _, source := range secretSources(volume) {
				files = append(files, c.filesOf(operators.Beside(p.object, source.name.value), source, mount)...)
			}
		}
	}
	return files
}

func (c *checker) filesOf(ref manifests.Ref, source secretSource, mount corev1.VolumeMount) (files []mountedFile) {
	secret, _ := c.contents(ref)
	items := source.items
	if len(items) == 0 {
		for _, entry := range slices.Sorted(maps.Keys(secret.Entries)) {
			items = append(items, located[corev1.KeyToPath]{value: corev1.KeyToPath{Key: entry, Path: entry}})
		}
	}
	for _, item := range items {
		rest, mounted := strings.CutPrefix(path.Join("/", item.value.Path)+"/", strings.TrimSuffix(path.Join("/", mount.SubPath), "/")+"/")
		if !mounted {
			continue
		}
		mode := located[int32]{*cmp.Or(source.mode.value, new(corev1.SecretVolumeSourceDefaultMode)), source.mode.field}
		if item.value.Mode != nil {
			mode = located[int32]{*item.value.Mode, item.field + ".mode"}
		}
		isKey := item.value.Key == corev1.TLSPrivateKeyKey || bytes.Contains(secret.Entries[item.value.Key], []byte("PRIVATE KEY-----"))
		files = append(files, mountedFile{secret: ref, volume: mount.Name, path: path.Join(mount.MountPath, rest), mode: mode, isKey: isKey})
	}
	return files
}

package pods

import (
	"cmp"
	"context"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/credmint/credmint/internal/delivery/kube"
	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/internal/known"
	"github.com/credmint/credmint/internal/lists"
)

const cnpgVersion = known.CNPGGroup + "/v1"

func cnpgClustersIn(namespace string) install.ObjectID {
	return install.ObjectID{APIVersion: cnpgVersion, Kind: "Cluster", Namespace: namespace}
}

func hasReloadLabel(labels map[string]string) bool {
	_, has := labels[known.CNPGReloadLabel]
	return has
}

// findResources adds the CloudNativePG Clusters that hold one namespace's Secrets.
// It goes by the label, so that other installs need neither the request nor the right.
func findResources(ctx context.Context, client *kube.Client, namespace string, all []*Readers) error {
	watched := lists.Filter(all, func(r *Readers) bool { return !r.IsConfigMap && hasReloadLabel(r.Labels) })
	if len(watched) == 0 {
		return nil
	}
	clusters, err := client.List(ctx, cnpgClustersIn(namespace))
	if apierrors.IsForbidden(err) {
		for _, r := range watched {
			r.Hidden = cmp.Or(r.Hidden, "list clusters."+known.CNPGGroup+" in "+namespace)
		}
		return nil
	} else if err != nil {
		return err
	}
	for _, cluster := range clusters {
		versions, err := reportedVersions(&cluster)
		if err != nil {
			return err
		}
		for _, r := range watched {
			r.addResource("Cluster "+namespace+"/"+cluster.GetName(), versions[r.Name])
		}
	}
	return nil
}

// addResource takes the versions that a resource reports of the Secret, one for each field that names it.
func (r *Readers) addResource(name string, versions []string) {
	if len(versions) == 0 {
		return
	}
	r.Resources = append(r.Resources, name)
	isOther := func(version string) bool { return version == "" || version != r.ResourceVersion }
	if r.Arriving || slices.ContainsFunc(versions, isOther) {
		r.Behind = append(r.Behind, name)
	}
}

// reportedVersions lists, by Secret, what a Cluster's status says for each field that names it. "" is a version that it does not give.
func reportedVersions(cluster *unstructured.Unstructured) (map[string][]string, error) {
	versions := map[string][]string{}
	for _, field := range known.CNPGClusterSecrets {
		isOn, _, _ := unstructured.NestedBool(cluster.Object, strings.Split(field.OnlyIf, ".")...)
		if field.Reported == "" || field.OnlyIf != "" && !isOn {
			continue
		}
		names, err := kube.Strings(cluster, templateOf(field))
		if err != nil {
			return nil, err
		}
		at := []string{"status", "secretsResourceVersion", field.Reported}
		only, _, _ := unstructured.NestedString(cluster.Object, at...)
		byName, _, _ := unstructured.NestedStringMap(cluster.Object, at...)
		for _, name := range names {
			versions[name] = append(versions[name], cmp.Or(only, byName[name]))
		}
	}
	return versions, nil
}

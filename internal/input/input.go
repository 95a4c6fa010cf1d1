// Package input turns files, a release image and an install-config into checked requests.
package input

import (
	"cmp"
	"context"
	"io"
	"slices"

	"github.com/credmint/credmint/internal/input/requests"
	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/internal/lists"
	"github.com/credmint/credmint/internal/problem"
	"github.com/credmint/credmint/pkg/ibmcloud"
	"github.com/credmint/credmint/pkg/manifests"
)

// Sources says where the requests are, and which are wanted.
type Sources struct {
	// Paths are files and folders; "-" is Stdin.
	Paths   []string
	Stdin   io.Reader
	Release string

	InstallConfig, RegistryAuth string
	Choices
	// DNSInstance is the one that the run's cluster names, if there is one.
	DNSInstance ibmcloud.Instance

	// Options lacks what Read fills in: the settings, the version, the cluster's domain and the logins.
	requests.Options
	// AlsoReads, when set, picks further objects of which more than the name is kept.
	AlsoReads func(*manifests.Object) bool
	// Progress, when set, is told how much of the release image has been read.
	Progress func(done, total int64)
}

// OwnFiles is where the install keeps its own files, which are never input.
type OwnFiles struct {
	OutputDir, StateDir string
	// ManifestFolders maps the real path of each folder of manifests to its name in OutputDir. Owns takes a path within OutputDir.
	ManifestFolders map[string]string
	Owns            func(path string) bool
}

// Reading is the input, read and checked. Its Problems are not an error yet, so that planning can add more.
type Reading struct {
	*requests.Set
	// Objects is the content of the files, and payload that of the release image.
	Objects, payload []*manifests.Object
	releaseVersion   string
	// Output is the objects among those files that credmint wrote. hasOutputFolder means that the paths include the output folder's own files.
	Output          []*manifests.Object
	hasOutputFolder bool
	// config is the install-config that the run names or, failing that, the copy in its installer's folder. It may be nil.
	config *requests.InstallConfig
	folder installerFolder
	own    OwnFiles
	// paths and cloudOnly are those of the Sources.
	paths     []string
	cloudOnly bool
}

// Count is the number of objects that were read.
func (r *Reading) Count() int { return len(r.Objects) + len(r.payload) }

// Covers reports whether the input has all that an install still requests, so that a mint of it would orphan nothing.
func (r *Reading) Covers(inv *install.Inventory) bool {
	lacksAny := inv.Records.Any(func(record *install.Record) bool {
		request := r.Requests[record.ID]
		return !record.Orphaned && (request == nil || record.IBM != nil && r.lacksExtension(inv, record))
	})
	return !lacksAny && !slices.ContainsFunc(inv.Catalog.Rules.Bindings, func(saved install.Binding) bool {
		return !slices.ContainsFunc(r.Rules.Bindings, func(b install.Binding) bool { return b.Name == saved.Name })
	})
}

// Read gathers the requests. It also returns the inventory with the settings, name and release that the sources give.
// With an error, the reading holds only the warnings so far, which may explain it.
func Read(ctx context.Context, sources Sources, from *install.Inventory, own OwnFiles) (*Reading, *install.Inventory, error) {
	r := &Reading{Set: &requests.Set{}, own: own, paths: sources.Paths, cloudOnly: sources.CloudOnly}
	if len(sources.Paths) == 0 && sources.Release == "" {
		return r, nil, problem.Usage("no input was given", "pass -f PATH or --release REF")
	}
	inv := new(*from) // Only Install is edited.
	problems := r.readSettings(sources, &inv.Install)
	config := r.config
	logins, warnings, loginProblems := readLogins(sources.RegistryAuth, config, r.folder.config)
	problems.Add(loginProblems...)
	fileProblems := r.readFiles(sources, inv)
	r.Warnings = warnings
	if len(problems) > 0 {
		// Without sound settings, any further problem would be a guess.
		return r, nil, slices.Concat(problems, fileProblems).Err()
	}
	if sources.Release != "" {
		release, releaseWarnings, err := readRelease(ctx, sources, logins, config)
		r.Warnings.Add(releaseWarnings...)
		if err != nil {
			return r, nil, err
		}
		r.payload = release.objects
		r.releaseVersion = release.Version
		inv.Install.Release = &release.Release
		fileProblems.Add(release.problems...)
	}
	// Of a release, only these are requests or bear on them. Its Secrets and Namespaces are the cluster's own.
	selected := lists.Filter(r.payload, func(o *manifests.Object) bool { return o.Kind == "CredentialsRequest" || isFeatureGate(o) })
	warnings = r.Warnings
	options := sources.Options
	options.Settings = inv.Install.Settings
	options.Version = r.releaseVersion
	options.Logins = logins
	options.ClusterDomain = cmp.Or(config, &requests.InstallConfig{}).Domain
	r.Set = requests.Build(slices.Concat(selected, r.Objects), options)
	r.Problems.Add(fileProblems...)
	r.Warnings.Add(warnings...)
	inv.Install.Settings.Platform = cmp.Or(r.Platform, inv.Install.Settings.Platform)
	return r, inv, nil
}

// readSettings takes each setting from its flag, else from the install-config, else from the installer's folder, and else leaves it as it was.
func (r *Reading) readSettings(sources Sources, install *install.Install) manifests.Problems {
	named, problems := readInstallConfig(sources.InstallConfig)
	folder, folderProblems := readInstallerFolder(r.own.OutputDir)
	r.config, r.folder = named, folder
	settings := &install.Settings
	if sources.CloudOnly {
		sources.chooseScopeAsCcoctl(settings, folder)
	} else {
		r.config = cmp.Or(named, folder.config)
		if named == nil {
			sources.Name = cmp.Or(sources.Name, install.Name) // The install may have been given another name than its cluster's.
		}
		sources.chooseScope(settings, named, folder)
	}
	return slices.Concat(problems, folderProblems,
		takeDNSInstance(settings, sources.DNSInstance), sources.resolve(install, r.config, sources.Release != "", r.own.StateDir))
}

func isFeatureGate(o *manifests.Object) bool { return o.Kind == "FeatureGate" }

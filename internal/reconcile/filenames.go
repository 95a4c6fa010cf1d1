package reconcile

import (
	"cmp"
	"regexp"
	"strings"

	"github.com/credmint/credmint/internal/disk"
	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/pkg/manifests"
)

// naming is a file that has a name, or needs one.
type naming struct {
	file                   *string
	stem, suffix, identity string
}

func namingFor(ref manifests.Ref, file *string, suffix string) naming {
	return naming{file: file, stem: ref.Namespace + "-" + ref.Name, suffix: suffix, identity: ref.String()}
}

func nameSecretFiles(records install.Records) {
	var secrets, authorities, requests []naming
	for _, record := range records {
		suffix := "-" + strings.ToLower(record.ID.Kind()) + ".yaml"
		if record.Kind.IsCloudKey() {
			suffix = "-credentials.yaml"
		}
		for i, c := range record.Copies {
			secrets = append(secrets, namingFor(install.Secret{Record: record, Copy: c}.Ref(), &record.Copies[i].File, suffix))
		}
		if record.Kind == install.KindCA {
			authorities = append(authorities, namingFor(record.ID.Ref(), &record.TLS.File, ".crt"))
		}
		if t := record.TLS; t != nil && (t.Request.Signer.CSR || t.CSRFile != "") {
			requests = append(requests, namingFor(record.ID.Ref(), &t.CSRFile, ".csr"))
		}
	}
	nameFiles(secrets)
	nameFiles(authorities)
	nameFiles(requests)
}

// nameFiles gives each unnamed file its plain name or, on a clash, a digest too. A name once given stays.
func nameFiles(files []naming) {
	plain := func(n naming) string { return disk.Shorten(n.stem) + n.suffix }
	wanted := map[string]int{}
	for _, n := range files {
		wanted[cmp.Or(*n.file, plain(n))]++
	}
	for _, n := range files {
		switch {
		case *n.file != "":
		case wanted[plain(n)] == 1:
			*n.file = plain(n)
		default:
			*n.file = disk.Shorten(n.stem) + "-" + disk.Digest(n.identity) + n.suffix
		}
	}
}

var unsafeInFileName = regexp.MustCompile(`[^a-z0-9.-]+`)

func nameObjectFiles(objects []install.Object) {
	files := make([]naming, len(objects))
	for i, object := range objects {
		stem := strings.TrimLeft(unsafeInFileName.ReplaceAllString(strings.ToLower(object.Namespace+"-"+object.Name), "-"), "-.")
		if object.Kind == install.NamespaceKind {
			stem = "00-" + stem // kubectl applies a folder in order.
		}
		files[i] = naming{
			file: &objects[i].File, stem: stem, suffix: "-" + strings.ToLower(object.Kind) + ".yaml",
			identity: object.ID().String(),
		}
	}
	nameFiles(files)
}

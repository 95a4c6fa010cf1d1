package store

import (
	"errors"
	"path/filepath"
	"slices"

	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/internal/lists"
)

// check refuses content that the rest of credmint could not rely on.
func (f file) check() error {
	var names []string
	if f.Install != nil {
		names = lists.Map(f.Install.Takeovers, func(t install.Takeover) string { return t.Copy.File })
	}
	if f.Catalog != nil {
		names = append(names, lists.Map(f.Catalog.Objects, func(o install.Object) string { return o.File })...)
	}
	if r := f.Record; r != nil {
		names = append(names, lists.Map(r.Copies, func(c install.Copy) string { return c.File })...)
		if r.TLS != nil && lacksCertificate(r.TLS) {
			return errors.New("its certificate is missing")
		}
		if r.ID.Name == "" || !partsFitKind(r) {
			return errors.New("its parts do not fit its kind")
		}
		if r.TLS != nil {
			names = append(names, lists.Without([]string{r.TLS.File, r.TLS.CSRFile}, []string{""})...)
		}
	}
	for _, name := range names {
		if name != filepath.Base(name) || !filepath.IsLocal(name) || name == "." {
			return errors.New("it names a file outside the output folder")
		}
	}
	return nil
}

func lacksCertificate(t *install.TLS) bool {
	mayWait := t.Request.Issuer != nil || !t.Request.Signer.IsZero()
	isEmpty := func(v *install.Version) bool { return len(v.Certificates) == 0 }
	return t.Current == nil && !mayWait || slices.ContainsFunc(t.Versions(), isEmpty)
}

func lacksKey(r *install.Record) bool {
	return r.HasCertificate() && r.Private.Key == "" || r.TLS != nil && r.TLS.CSR != nil && r.Private.CSRKey == ""
}

// partsFitKind wants the part that the record's kind calls for, and no other.
func partsFitKind(r *install.Record) bool {
	return (r.IBM != nil) == (r.Kind == install.KindAPIKey) &&
		(r.TLS != nil) == (r.Kind == install.KindCA || r.Kind == install.KindCertificate) &&
		(r.Account != nil) == (r.Kind == install.KindAccount) &&
		(r.Trust != nil) == (r.Kind == install.KindTrust)
}

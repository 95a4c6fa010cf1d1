package store

import (
	"bytes"
	"maps"
	"reflect"

	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/pkg/tls"
)

// dropRepeats has a certificate's record share the parts that it repeats of itself and of the one read
// before it, which are a fifth of its memory. These parts are only ever replaced, never edited in place.
func dropRepeats(r, previous *install.Record) {
	if r.Kind != install.KindCertificate {
		return
	}
	request := &r.TLS.Request
	if current := r.TLS.Current; current != nil && reflect.DeepEqual(current.Profile, &request.Profile) {
		current.Profile = &request.Profile
	}
	if previous == nil {
		return
	}
	for _, labels := range []*map[string]string{&r.Shape.Labels, &request.Shape.Labels} {
		if maps.Equal(*labels, previous.Shape.Labels) {
			*labels = previous.Shape.Labels
		}
	}
	if cas := previous.Private.Data[tls.CAEntry]; cas != nil && bytes.Equal(cas, r.Private.Data[tls.CAEntry]) {
		r.Private.Data[tls.CAEntry] = cas
	}
}

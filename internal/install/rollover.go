package install

import (
	"github.com/credmint/credmint/internal/lists"
	"github.com/credmint/credmint/pkg/tls"
)

// Phase is how far a rollover has come. A rollover gives a CA a new key in three steps, and the Secrets of each are delivered before the next:
//
//	roll    Next is made, and everything that trusts Current trusts it too.
//	switch  Next becomes Current and signs. The old key is Previous, and is still trusted.
//	retire  Previous is archived, and no longer trusted.
type Phase int

// The phases.
const (
	Settled      Phase = iota
	RollWanted         // The request has changed by more than a renewal can give.
	AwaitingNext       // The CSR of the next key waits for its reply.
	NextTrusted        // The next key waits for the switch.
	NextOutdated       // The request changed again after the next key was made.
	Switched           // The previous key waits for retire.
)

// Phase is that of the certificate's rollover. A leaf has one only if some peer would not accept its new certificate yet.
func (t *TLS) Phase() Phase {
	isCA := t.Request.Signs || t.Request.Profile.IsCA
	switch {
	case t.Next != nil && isCA && !t.Next.SameCA(t.Requested()):
		return NextOutdated
	case t.Next != nil:
		return NextTrusted
	case t.Previous != nil:
		return Switched
	case t.CSR != nil && t.CSR.ForNext:
		return AwaitingNext
	case t.NeedsRollover():
		return RollWanted
	}
	return Settled
}

// IsRolling is true from the roll to the switch.
func (p Phase) IsRolling() bool { return p == AwaitingNext || p == NextTrusted || p == NextOutdated }

// NeedsRollover reports whether the request of a signing CA, or of a root, differs from its current version by more than a renewal can give.
func (t *TLS) NeedsRollover() bool {
	if t.Current == nil || !t.Current.Certificates[0].IsCA {
		return false
	}
	staysCA := t.Request.Signs || t.Current.IsSelfSigned() && t.Request.Profile.IsCA
	return staysCA && !t.Current.SameCA(t.Requested())
}

// IsStaged reports whether a certificate that signs nothing for credmint has its replacement ready, and waits for the switch.
func (t *TLS) IsStaged() bool {
	if t.Next == nil || t.Request.Signs || t.NeedsRollover() {
		return false
	}
	return !t.Request.Profile.IsCA || !t.Current.SameIssuer(t.Requested())
}

// Requested describes the version that the input last asked for. It has certificates only if the input supplies them.
func (t *TLS) Requested() *Version {
	if t.Request.Supplied != nil {
		return &Version{Certificates: t.Request.Supplied}
	}
	return &Version{Profile: &t.Request.Profile, Issuer: t.Request.Issuer, Signer: t.Request.Signer}
}

// Wanted describes what the version at a stage should be: as requested, unless that has to wait for a rollover.
func (t *TLS) Wanted(stage Stage) *Version {
	if stage == Current && t.NeedsRollover() {
		return t.Current
	}
	return t.Requested()
}

// SameCA reports whether one CA can be renewed into the other, keeping its key and everyone's trust in it.
func (v *Version) SameCA(other *Version) bool {
	if v.IsSupplied() && other.IsSupplied() {
		a, b := v.Certificates, other.Certificates
		return tls.Identity(a[0]) == tls.Identity(b[0]) && tls.Identity(a.Top()) == tls.Identity(b.Top())
	}
	return !v.IsSupplied() && !other.IsSupplied() && v.SameIssuer(other) && v.Profile.SameIdentity(*other.Profile)
}

// Stage is the place of a version in a rollover.
type Stage int

// The stages.
const (
	Current Stage = iota
	Next
	Previous
)

// Stages lists those at which a certificate's record has a version.
func (r *Record) Stages() []Stage {
	return lists.Filter([]Stage{Current, Next, Previous}, func(stage Stage) bool { return r.Slot(stage).Version != nil })
}

// Slot is a version with its key as PEM, which a record saves apart. The zero value is empty.
type Slot struct {
	Version *Version
	Key     string
}

// Slot returns what a certificate's record holds at a stage.
func (r *Record) Slot(stage Stage) Slot {
	return [...]Slot{{r.TLS.Current, r.Private.Key}, {r.TLS.Next, r.Private.NextKey}, {r.TLS.Previous, r.Private.PreviousKey}}[stage]
}

// SetSlot replaces it.
func (r *Record) SetSlot(stage Stage, slot Slot) {
	switch stage {
	case Current:
		r.TLS.Current, r.Private.Key = slot.Version, slot.Key
	case Next:
		r.TLS.Next, r.Private.NextKey = slot.Version, slot.Key
	case Previous:
		r.TLS.Previous, r.Private.PreviousKey = slot.Version, slot.Key
	}
}

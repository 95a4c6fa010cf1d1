package tls

import (
	"cmp"
	"crypto/fips140"
	"errors"
	"fmt"
)

// ErrFIPS means that something takes an algorithm which Go refuses under GODEBUG=fips140=only.
var ErrFIPS = errors.New("takes algorithms that GODEBUG=fips140=only forbids")

// approvedProfile is the only PKCS#12 profile whose keys and MAC come from approved algorithms.
const approvedProfile = "Modern2026"

// CheckFIPS returns [ErrFIPS] if this process cannot write or read one of the stores.
func (p Packaging) CheckFIPS() error {
	return cmp.Or(checkJKS(p.JKSAlias != ""), checkPKCS12(p.PKCS12Profile))
}

func checkJKS(isUsed bool) error {
	if isUsed && fips140.Enforced() {
		return fmt.Errorf("JKS %w", ErrFIPS)
	}
	return nil
}

// checkPKCS12 takes "" for no store, and for one with no password.
func checkPKCS12(profile string) error {
	if profile != "" && profile != approvedProfile && fips140.Enforced() {
		return fmt.Errorf("the PKCS#12 profile %s %w", profile, ErrFIPS)
	}
	return nil
}

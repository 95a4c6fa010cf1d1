package tls

import (
	"crypto/x509"
	"time"

	cmapi "github.com/cert-manager/cert-manager/pkg/apis/certmanager/v1"
	"github.com/cert-manager/cert-manager/pkg/util/pki"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/credmint/credmint/internal/lists"
)

// RotationPolicy says whether a renewal makes a new key.
type RotationPolicy string

// The rotation policies. Unset means Always for a leaf and Never for a CA.
const (
	RotateAlways RotationPolicy = "Always"
	RotateNever  RotationPolicy = "Never"
)

// Renewal says when and how a certificate is renewed. The zero value renews at two thirds of its life.
type Renewal struct {
	Before           *metav1.Duration `json:"before,omitempty"`
	BeforePercentage *int32           `json:"beforePercentage,omitempty"`
	Disabled         bool             `json:"disabled,omitempty"`
	Windows          []Window         `json:"windows,omitempty"`
	RotationPolicy   RotationPolicy   `json:"rotationPolicy,omitempty"`
}

// Window is a recurring time in which renewal is preferred.
type Window struct {
	Timezone       string           `json:"timezone,omitempty"`
	WindowDuration *metav1.Duration `json:"windowDuration"`
	Cron           string           `json:"cron"`
}

// IssuedAt is when a certificate of this package's was made, which is later than its backdated start.
func IssuedAt(certificate *x509.Certificate) time.Time {
	return certificate.NotBefore.Add(backdate)
}

// Due is when the certificate should be renewed: its expiry, if renewal is disabled.
func (r Renewal) Due(certificate *x509.Certificate) time.Time {
	if r.Disabled {
		return certificate.NotAfter
	}
	// Counting the backdated minutes could make a short certificate due as it is issued.
	issued := IssuedAt(certificate)
	// When no window fits, cert-manager gives the plain time together with an error.
	due, _ := pki.RenewalTime(issued, certificate.NotAfter, r.Before, r.BeforePercentage, &cmapi.CertificateRenewal{
		Policy:  cmapi.CertificateRenewalPolicyRenewBefore,
		Windows: lists.Map(r.Windows, func(w Window) cmapi.CertificateRenewalWindows { return cmapi.CertificateRenewalWindows(w) }),
	})
	isWithinLife := due != nil && !due.Time.Before(issued) && due.Time.Before(certificate.NotAfter)
	if len(r.Windows) > 0 && !isWithinLife {
		r.Windows = nil
		return r.Due(certificate)
	}
	return due.UTC()
}

package tls

import (
	"bytes"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
	"encoding/base64"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/smallstep/pkcs7"
)

// Bundle is the certificates of a file, in its order and without repeats.
type Bundle struct {
	Certificates Certificates
	Unreadable   []Unreadable
}

// Unreadable is a well-formed certificate that Go's library refuses, such as one with a negative serial number.
type Unreadable struct {
	Subject pkix.Name
	Cause   error
}

func (u Unreadable) Error() string {
	return fmt.Sprintf("Go's TLS library, which Kubernetes uses, cannot read the certificate %q: %s", u.Subject, strings.TrimPrefix(u.Cause.Error(), "x509: "))
}

// armoured needs no line breaks, as cat adds none between two files.
var (
	armoured = regexp.MustCompile(`-----BEGIN ([^-\n]+)-----([^-]*)-----END [^-\n]+-----`)
	marker   = regexp.MustCompile(`(BEGIN|END) ([A-Z0-9 ]*CERTIFICATE|PKCS ?#?7[A-Z ]*|CMS)-`)
)

// ReadBundle reads certificates as OpenSSL and Windows write them: X.509 or PKCS#7, as PEM under any label, bare base64 or DER.
func ReadBundle(data []byte) (b Bundle, err error) {
	blocks, err := derBlocks(data)
	for _, der := range blocks {
		if err == nil {
			err = b.add(der)
		}
	}
	if err == nil && len(b.Certificates)+len(b.Unreadable) == 0 {
		err = errNoCertificate
	}
	b.Certificates = b.Certificates.Without(nil)
	return b, err
}

var errNoCertificate = errors.New("holds no certificate in PEM, DER or PKCS#7")

func derBlocks(data []byte) (blocks [][]byte, _ error) {
	markers := len(marker.FindAllIndex(data, -1))
	if markers == 0 {
		if der, err := fromBase64(data); err == nil {
			data = der
		}
		if !isDER(data) {
			return nil, errNoCertificate
		}
		return [][]byte{data}, nil
	}
	for _, match := range armoured.FindAllSubmatch(data, -1) {
		if der, err := fromBase64(match[2]); err == nil && marker.Match(match[0]) {
			if string(match[1]) == "TRUSTED CERTIFICATE" {
				der, _ = firstElement(der) // OpenSSL's trust settings follow it.
			}
			blocks = append(blocks, der)
		}
	}
	if 2*len(blocks) != markers {
		return nil, errors.New("a PEM certificate is cut short or damaged")
	}
	return blocks, nil
}

func fromBase64(text []byte) ([]byte, error) {
	return base64.StdEncoding.DecodeString(string(bytes.Join(bytes.Fields(text), nil)))
}

// isDER goes by the tag of a SEQUENCE, and a length that no text has after the digit 0.
func isDER(data []byte) bool { return len(data) > 1 && data[0] == 0x30 && data[1] >= 0x80 }

// firstElement returns all of the data if that is not DER, which PKCS#7 need not be.
func firstElement(der []byte) (first, rest []byte) {
	var element asn1.RawValue
	rest, err := asn1.Unmarshal(der, &element)
	if err != nil {
		return der, nil
	}
	return element.FullBytes, rest
}

// add takes certificates and PKCS#7 messages, one after another.
func (b *Bundle) add(der []byte) error {
	for len(bytes.TrimSpace(der)) > 0 {
		var element []byte
		element, der = firstElement(der)
		if b.addCertificate(element) {
			continue
		}
		if err := b.addPKCS7(element); err != nil {
			return err
		}
	}
	return nil
}

// certificateOutline is as much of a certificate as leads to its subject.
type certificateOutline struct {
	Signed struct {
		Version                             int `asn1:"optional,explicit,tag:0"`
		Serial, Algorithm, Issuer, Validity asn1.RawValue
		Subject                             pkix.RDNSequence
	}
}

// addCertificate reports whether this is a certificate at all.
func (b *Bundle) addCertificate(der []byte) bool {
	certificate, cause := x509.ParseCertificate(der)
	if cause == nil {
		b.Certificates = append(b.Certificates, certificate)
		return true
	}
	var outline certificateOutline
	if _, err := asn1.Unmarshal(der, &outline); err != nil {
		return false
	}
	unreadable := Unreadable{Cause: cause}
	unreadable.Subject.FillFromRDNSequence(&outline.Signed.Subject)
	b.Unreadable = append(b.Unreadable, unreadable)
	return true
}

// pkcs7Outline is as much of a message as leads to its certificates.
type pkcs7Outline struct {
	Type   asn1.ObjectIdentifier
	Signed struct {
		Version, Digests, Content asn1.RawValue
		Certificates              []asn1.RawValue `asn1:"tag:0"`
	} `asn1:"explicit,tag:0"`
}

func (b *Bundle) addPKCS7(data []byte) error {
	if message, err := pkcs7.Parse(data); err == nil {
		b.Certificates = append(b.Certificates, message.Certificates...)
		return nil
	}
	// The library refuses the whole message for one certificate that Go cannot read.
	var outline pkcs7Outline
	if _, err := asn1.Unmarshal(data, &outline); err != nil {
		return errors.New("holds something that is neither a certificate nor PKCS#7, or is damaged")
	}
	for _, certificate := range outline.Signed.Certificates {
		b.addCertificate(certificate.FullBytes)
	}
	return nil
}

// With returns a bundle of the certificates of both.
func (b Bundle) With(other Bundle) Bundle {
	return Bundle{b.Certificates.With(other.Certificates...), slices.Concat(b.Unreadable, other.Unreadable)}
}

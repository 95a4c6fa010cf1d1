package tls

import (
	"bytes"
	"crypto/hmac"
	"crypto/pbkdf2"
	"crypto/sha1"
	"crypto/sha256"
	"crypto/x509/pkix"
	"encoding/asn1"
	"fmt"
	"hash"
	"slices"

	"golang.org/x/text/encoding/unicode"
	"software.sslmate.com/src/go-pkcs12"
)

// Java trusts a certificate in a PKCS#12 file only if it carries an attribute of Java's own. go-pkcs12 writes that
// attribute in a truststore, and never beside a key. So the library writes both files, and this one joins them.
// The library's reader then checks the result, its MAC included.

// pfx is a PKCS#12 file (RFC 7292, section 4).
type pfx struct {
	Version int
	Content section
	MAC     struct {
		Digest struct {
			Algorithm pkix.AlgorithmIdentifier
			Value     []byte
		}
		Salt       []byte
		Iterations int `asn1:"optional,default:1"`
	} `asn1:"optional"`
}

// section is a ContentInfo that is not encrypted as a whole. Its data is a list: of sections in a file, and of bags in those.
type section struct {
	Type asn1.ObjectIdentifier
	Data []byte `asn1:"explicit,tag:0"`
}

// openedPFX is a file, with the bags of its last section. In a keystore that section holds the encrypted key.
type openedPFX struct {
	file     pfx
	sections []asn1.RawValue
	last     section
	bags     []asn1.RawValue
}

func openPFX(data []byte) (p openedPFX, err error) {
	if _, err = asn1.Unmarshal(data, &p.file); err != nil {
		return p, err
	}
	if _, err = asn1.Unmarshal(p.file.Content.Data, &p.sections); err != nil {
		return p, err
	}
	if _, err = asn1.Unmarshal(p.sections[len(p.sections)-1].FullBytes, &p.last); err != nil {
		return p, err
	}
	_, err = asn1.Unmarshal(p.last.Data, &p.bags)
	return p, err
}

// withTrustedEntries adds CAs to a keystore that go-pkcs12 has written. They join the key's section, as Go programs read no more than two.
func withTrustedEntries(keystore []byte, cas Certificates, password string) ([]byte, error) {
	truststore, err := pkcs12.Passwordless.EncodeTrustStoreEntries(pkcs12Trusting(cas), "")
	if err != nil {
		return nil, err
	}
	trusted, err := openPFX(truststore)
	if err != nil {
		return nil, err
	}
	p, err := openPFX(keystore)
	if err != nil {
		return nil, err
	}
	if p.last.Data, err = asn1.Marshal(slices.Concat(p.bags, trusted.bags)); err != nil {
		return nil, err
	}
	if p.sections[len(p.sections)-1].FullBytes, err = asn1.Marshal(p.last); err != nil {
		return nil, err
	}
	if p.file.Content.Data, err = asn1.Marshal(p.sections); err != nil {
		return nil, err
	}
	if err := p.file.sign(password); err != nil {
		return nil, err
	}
	return asn1.Marshal(p.file)
}

// macKeys holds how each of go-pkcs12's profiles derives the key of its MAC, by the algorithm's identifier.
var macKeys = map[string]struct {
	hash   func() hash.Hash
	derive func(f *pfx, h func() hash.Hash, password string) ([]byte, error)
}{
	"1.3.14.3.2.26":          {sha1.New, (*pfx).classicKey},
	"2.16.840.1.101.3.4.2.1": {sha256.New, (*pfx).classicKey},
	"1.2.840.113549.1.5.14":  {sha256.New, (*pfx).pbmac1Key},
}

// sign computes the MAC again, with the parameters that the file has.
func (f *pfx) sign(password string) error {
	algorithm := f.MAC.Digest.Algorithm.Algorithm
	method, known := macKeys[algorithm.String()]
	if !known {
		return fmt.Errorf("unknown PKCS#12 MAC %s", algorithm)
	}
	key, err := method.derive(f, method.hash, password)
	if err != nil {
		return err
	}
	mac := hmac.New(method.hash, key)
	mac.Write(f.Content.Data)
	f.MAC.Digest.Value = mac.Sum(nil)
	return nil
}

// classicKey is RFC 7292, appendix B.2, for a key that is as long as the hash.
func (f *pfx) classicKey(newHash func() hash.Hash, password string) ([]byte, error) {
	const macPurpose = 3
	encoded, err := unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM).NewEncoder().Bytes([]byte(password + "\x00"))
	if err != nil {
		return nil, err
	}
	h := newHash()
	fillBlocks := func(data []byte) []byte {
		size := (len(data) + h.BlockSize() - 1) / h.BlockSize() * h.BlockSize()
		return bytes.Repeat(data, size/len(data)+1)[:size]
	}
	key := slices.Concat(fillBlocks([]byte{macPurpose}), fillBlocks(f.MAC.Salt), fillBlocks(encoded))
	for range f.MAC.Iterations {
		h.Reset()
		h.Write(key)
		key = h.Sum(key[:0])
	}
	return key, nil
}

// pbmac1Key is RFC 9579.
func (f *pfx) pbmac1Key(newHash func() hash.Hash, password string) ([]byte, error) {
	var parameters struct {
		KDF struct {
			Algorithm  asn1.ObjectIdentifier
			Parameters struct {
				Salt                  []byte
				Iterations, KeyLength int
			}
		}
	}
	if _, err := asn1.Unmarshal(f.MAC.Digest.Algorithm.Parameters.FullBytes, &parameters); err != nil {
		return nil, err
	}
	kdf := parameters.KDF.Parameters
	return pbkdf2.Key(newHash, password, kdf.Salt, kdf.Iterations, kdf.KeyLength)
}

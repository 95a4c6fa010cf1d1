package ibmcloud

import (
	"fmt"
	"regexp"
)

const instanceAttribute = "serviceInstance"

// Instance is one instance of a service. Its text form is its CRN, and the zero value is none.
type Instance struct {
	CRN string
	// Service is the service's name, and ID the instance's GUID.
	Service, ID string
}

// instanceCRN is crn:v1:CLOUD:TYPE:SERVICE:LOCATION:SCOPE:INSTANCE::, with no pattern that would match other instances.
var instanceCRN = regexp.MustCompile(`^crn:v1:[\w-]+:[\w-]+:([\w-]+):[\w-]*:[\w/-]*:([\w-]+)::$`)

// ParseInstance reads an instance's CRN.
func ParseInstance(crn string) (Instance, error) {
	match := instanceCRN.FindStringSubmatch(crn)
	if match == nil {
		return Instance{}, fmt.Errorf("%.200q is not the CRN of a service's instance", crn)
	}
	return Instance{CRN: crn, Service: match[1], ID: match[2]}, nil
}

// IsZero reports whether there is no instance.
func (i Instance) IsZero() bool { return i == Instance{} }

// Target is the instance, in whichever resource group it is.
func (i Instance) Target() Target {
	return Target{{Name: "serviceName", Value: i.Service}, {Name: instanceAttribute, Value: i.ID}}.normal()
}

// MarshalText implements encoding.TextMarshaler.
func (i Instance) MarshalText() ([]byte, error) { return []byte(i.CRN), nil }

// UnmarshalText implements encoding.TextUnmarshaler.
func (i *Instance) UnmarshalText(text []byte) (err error) {
	*i, err = ParseInstance(string(text))
	return err
}

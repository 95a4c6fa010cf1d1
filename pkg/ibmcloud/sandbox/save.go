package sandbox

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"reflect"
)

const formatVersion = 1

type savedAccount struct {
	Version int     `json:"version"`
	Account Account `json:"account"`
}

// Load returns a simulator for an account that [Options.Save] received. The
// admin's key is new, and tokens from the earlier simulator do not work.
func Load(account []byte, opts Options) (*IAM, error) {
	// The version is read alone first, as a newer format may not fit our types.
	var header struct {
		Version int `json:"version"`
	}
	if err := json.Unmarshal(account, &header); err != nil {
		return nil, fmt.Errorf("sandbox account is corrupt: %w", err)
	}
	if header.Version > formatVersion {
		return nil, fmt.Errorf("sandbox account has format version %d, which is newer than the %d that this credmint reads",
			header.Version, formatVersion)
	}

	var saved savedAccount
	decoder := json.NewDecoder(bytes.NewReader(account))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&saved); err != nil {
		return nil, fmt.Errorf("sandbox account is corrupt: %w", err)
	}
	if err := saved.check(); err != nil {
		return nil, fmt.Errorf("sandbox account is corrupt: %w", err)
	}
	return start(saved.Account, opts), nil
}

func (saved savedAccount) check() error {
	a := saved.Account
	switch {
	case saved.Version != formatVersion:
		return errors.New("it names no known format version")
	case a.ID == "":
		return errors.New("it has no ID")
	case find(a.ServiceIDs, func(id *ServiceID) bool { return id.ID == "" || id.IAMID == "" }) != nil:
		return errors.New("a service ID has no ID")
	case find(a.Keys, func(k *Key) bool { return k.ID == "" || k.Hash == "" }) != nil:
		return errors.New("an API key has no ID or no hash")
	case find(a.Policies, func(p *Policy) bool { return p.ID == "" }) != nil:
		return errors.New("a policy has no ID")
	case find(a.Groups, func(g *Group) bool { return g.ID == "" }) != nil:
		return errors.New("a resource group has no ID")
	}
	return nil
}

func (s *IAM) save() error {
	data, err := json.MarshalIndent(savedAccount{Version: formatVersion, Account: s.account.clone()}, "", "  ")
	if err != nil {
		return err
	}
	return s.opts.Save(append(data, '\n'))
}

// durably runs a handler, and either saves what it changed or undoes it. The
// accounts are compared because a refusal can follow a change: deleting a
// service ID may stop halfway through its keys.
func (s *IAM) durably(handle handler, r *request) (reply, *problem) {
	before := s.account.clone()
	answer, refusal := handle(r)
	if reflect.DeepEqual(before, s.account.clone()) {
		return answer, refusal
	}
	if err := s.save(); err != nil {
		s.account = before
		return reply{}, refuse(http.StatusInternalServerError, "The sandbox could not save its account: %v", err)
	}
	return answer, refusal
}

package sandbox

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"time"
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

// encode gives the bytes that json.MarshalIndent would. It encodes only what is new, since every change saves the whole account.
func (s *IAM) encode() []byte {
	a := s.account
	id, _ := json.Marshal(a.ID)
	data := fmt.Appendf(make([]byte, 0, len(s.saved)+16<<10), "{\n  \"version\": %d,\n  \"account\": {\n    \"id\": %s", formatVersion, id)
	data = appendList(data, s.encoded, "serviceIDs", a.ServiceIDs, func(id *ServiceID) version { return version{id.ID, id.ETag} })
	data = appendList(data, s.encoded, "keys", a.Keys, func(k *Key) version { return version{k.ID, k.ETag} })
	data = appendList(data, s.encoded, "policies", a.Policies, func(p *Policy) version { return version{p.ID, p.ETag} })
	data = appendList(data, s.encoded, "groups", a.Groups, func(g *Group) version { return version{g.ID, g.Name} })
	data = appendList(data, s.encoded, "zones", a.Zones, func(z *Zone) version { return version{z.ID, z.Name} })
	data = appendList(data, s.encoded, "dnsRecords", a.DNSRecords, func(d *DNSRecord) version { return version{d.ID, d.Content} })
	return append(data, "\n  }\n}\n"...)
}

// version names an object as it is until it next changes.
type version struct{ id, etag string }

func appendList[T any](data []byte, encoded map[version][]byte, name string, list []T, versionOf func(*T) version) []byte {
	if len(list) == 0 {
		return data
	}
	data = fmt.Appendf(data, ",\n    %q: [", name)
	for i := range list {
		v := versionOf(&list[i])
		text, known := encoded[v]
		if !known {
			text, _ = json.MarshalIndent(&list[i], "      ", "  ") // These types cannot fail.
			encoded[v] = text
		}
		data = append(append(append(data, "\n      "...), text...), ',')
	}
	return append(data[:len(data)-1], "\n    ]"...)
}

// write is a call that may change the account, and its answer once it has been carried out.
type write struct {
	request *request
	answer  reply
	refusal *problem
}

// durably carries out a write together with all that are waiting for the lock, so that one save serves them all.
func (s *IAM) durably(r *request) (reply, *problem) {
	w := &write{request: r}
	s.queueMu.Lock()
	s.queue = append(s.queue, w)
	s.queueMu.Unlock()
	// The more a save costs, the longer it is worth waiting for others to share it.
	time.Sleep(time.Duration(s.saveTook.Load()))

	s.mu.Lock()
	defer s.mu.Unlock()
	s.queueMu.Lock()
	batch := s.queue
	s.queue = nil
	s.queueMu.Unlock()
	if len(batch) > 0 {
		s.commit(batch)
	}
	return w.answer, w.refusal
}

// commit either saves what the writes changed or undoes it. The accounts are compared
// because a refusal can follow a change: deleting a service ID may stop halfway through its keys.
func (s *IAM) commit(batch []*write) {
	for _, w := range batch {
		w.answer, w.refusal = s.handle(w.request)
	}
	began := time.Now()
	data := s.encode()
	if bytes.Equal(data, s.saved) {
		return
	}
	err := s.opts.Save(data)
	s.saveTook.Store(int64(time.Since(began)))
	if err == nil {
		s.saved = data
		return
	}
	var before savedAccount
	_ = json.Unmarshal(s.saved, &before) // encode wrote it.
	s.account = before.Account
	for _, w := range batch {
		w.refusal = refuse(http.StatusInternalServerError, "The sandbox could not save its account: %v", err)
	}
}

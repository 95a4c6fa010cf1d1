package sandbox

import (
	"cmp"
	"crypto/rand"
	"encoding/hex"
	"strconv"
	"strings"
	"time"

	"github.com/google/uuid"
)

// randomHex returns 32 hex digits, the shape of IBM's account and group IDs.
func randomHex() string {
	id := uuid.New()
	return hex.EncodeToString(id[:])
}

func newKeyValue() string {
	return rand.Text() + rand.Text()
}

// nextETag returns the tag, shaped <version>-<32 hex>, that follows previous.
func nextETag(previous string) string {
	prefix, _, _ := strings.Cut(previous, "-")
	version, err := strconv.Atoi(prefix)
	if err != nil {
		version = 0
	}
	return strconv.Itoa(version+1) + "-" + randomHex()
}

// The complete methods fill in whatever IAM assigns and is still empty, for
// objects from the API and from [IAM.Edit] alike.

func (id *ServiceID) complete(now time.Time) {
	id.ID = cmp.Or(id.ID, strings.TrimPrefix(id.IAMID, "iam-"), "ServiceId-"+uuid.NewString())
	id.IAMID = cmp.Or(id.IAMID, "iam-"+id.ID)
	id.ETag = cmp.Or(id.ETag, nextETag(""))
	id.CreatedAt = cmp.Or(id.CreatedAt, now)
}

func (k *Key) complete(now time.Time) {
	k.ID = cmp.Or(k.ID, "ApiKey-"+uuid.NewString())
	k.Hash = cmp.Or(k.Hash, HashKey(newKeyValue()))
	k.ETag = cmp.Or(k.ETag, nextETag(""))
	k.CreatedAt = cmp.Or(k.CreatedAt, now)
}

func (p *Policy) complete(now time.Time) {
	p.ID = cmp.Or(p.ID, uuid.NewString())
	p.ETag = cmp.Or(p.ETag, nextETag(""))
	p.CreatedAt = cmp.Or(p.CreatedAt, now)
	for i := range p.Attributes {
		p.Attributes[i].Operator = cmp.Or(p.Attributes[i].Operator, stringEquals)
	}
}

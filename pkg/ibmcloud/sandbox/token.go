package sandbox

import (
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"net/http"
	"net/url"
	"strings"
)

const (
	apiKeyGrant  = "urn:ibm:params:oauth:grant-type:apikey"
	crTokenGrant = "urn:ibm:params:oauth:grant-type:cr-token"
	tokenScope   = "ibm openid"
	tokenSeconds = 3600
	jwtHeader    = `{"alg":"HS256","typ":"JWT"}`
)

type claims struct {
	IAMID   string `json:"iam_id"`
	ID      string `json:"id"`
	Subject string `json:"sub"`
	Account struct {
		BSS string `json:"bss"`
	} `json:"account"`
	GrantType string `json:"grant_type"`
	Scope     string `json:"scope"`
	Issuer    string `json:"iss"`
	IssuedAt  int64  `json:"iat"`
	ExpiresAt int64  `json:"exp"`
}

type tokenJSON struct {
	AccessToken  string `json:"access_token"`
	RefreshToken string `json:"refresh_token"`
	TokenType    string `json:"token_type"`
	ExpiresIn    int64  `json:"expires_in"`
	Expiration   int64  `json:"expiration"`
	Scope        string `json:"scope"`
}

// KeyOwner returns the identity that an API key would get a token for, once
// any [Options.Lag] has passed.
func (s *IAM) KeyOwner(value string) (iamID string, ok bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	key, ok := s.enabledKey(value)
	return key.IAMID, ok
}

// ExpireTokens makes every token issued so far invalid.
func (s *IAM) ExpireTokens() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.tokenKey = rand.Text()
}

func (s *IAM) enabledKey(value string) (Key, bool) {
	if value == s.adminKey {
		return Key{IAMID: adminIAMID}, true
	}
	if key := s.account.keyWithValue(value); key != nil && !key.Disabled && (key.ExpiresAt.IsZero() || s.opts.Now().Before(key.ExpiresAt)) {
		return *key, true
	}
	return Key{}, false
}

func (s *IAM) issueToken(r *request) (reply, *problem) {
	form, err := url.ParseQuery(string(r.body))
	if err == nil && form.Get("grant_type") == crTokenGrant {
		profile := s.opts.Profile
		if !profile.accepts(form) {
			return reply{}, refuseToken("BXNIM0109E", "No trusted profile matches this compute resource.")
		}
		return s.tokenFor(r, "iam-"+profile.ID, crTokenGrant)
	}
	if err != nil || form.Get("grant_type") != apiKeyGrant || form.Get("apikey") == "" {
		return reply{}, refuseToken("BXNIM0106E", "The form needs an apikey, and grant_type "+apiKeyGrant+".")
	}
	key, ok := s.enabledKey(form.Get("apikey"))
	if !ok || !s.visible(key.ID) {
		return reply{}, refuseToken("BXNIM0415E", "Provided API key could not be found.")
	}

	s.activity[key.ID] = activityJSON{Last: s.opts.Now().UTC(), Count: s.activity[key.ID].Count + 1}
	return s.tokenFor(r, key.IAMID, apiKeyGrant)
}

// accepts is false of a nil profile.
func (p *Profile) accepts(form url.Values) bool {
	isNamed := p != nil && (form.Get("profile_id") == p.ID || form.Get("profile_name") == p.Name)
	return isNamed && form.Get("cr_token") == p.CRToken
}

func (s *IAM) tokenFor(r *request, iamID, grant string) (reply, *problem) {
	now := s.opts.Now().Unix()
	c := claims{
		IAMID: iamID, ID: iamID, Subject: strings.TrimPrefix(iamID, "iam-"),
		GrantType: grant, Scope: tokenScope, Issuer: r.link("/identity", nil),
		IssuedAt: now, ExpiresAt: now + tokenSeconds,
	}
	c.Account.BSS = s.account.ID
	payload, err := json.Marshal(c)
	if err != nil {
		return reply{}, refuse(http.StatusInternalServerError, "The token could not be encoded: %v.", err)
	}
	return jsonReply(http.StatusOK, tokenJSON{
		AccessToken: s.sign(payload), RefreshToken: "not_supported", TokenType: "Bearer",
		ExpiresIn: tokenSeconds, Expiration: c.ExpiresAt, Scope: tokenScope,
	}), nil
}

func refuseToken(code, message string) *problem {
	return &problem{status: http.StatusBadRequest, message: message, tokenCode: code}
}

// sign makes a JWT. As at IBM, a token vouches for itself, and so keeps working
// after its key is deleted.
func (s *IAM) sign(payload []byte) string {
	encode := base64.RawURLEncoding.EncodeToString
	signed := encode([]byte(jwtHeader)) + "." + encode(payload)
	mac := hmac.New(sha256.New, []byte(s.tokenKey))
	mac.Write([]byte(signed))
	return signed + "." + encode(mac.Sum(nil))
}

// bearer returns the claims of the request's token, if it is ours and current.
func (s *IAM) bearer(r *request) (c claims, ok bool) {
	token, isBearer := strings.CutPrefix(r.Header.Get("Authorization"), "Bearer ")
	parts := strings.Split(token, ".")
	if !isBearer || len(parts) != 3 {
		return c, false
	}
	payload, err := base64.RawURLEncoding.DecodeString(parts[1])
	if err != nil || !hmac.Equal([]byte(token), []byte(s.sign(payload))) {
		return c, false
	}
	err = json.Unmarshal(payload, &c)
	return c, err == nil && s.opts.Now().Unix() < c.ExpiresAt
}

func (s *IAM) requireAdmin(r *request) *problem {
	c, ok := s.bearer(r)
	switch {
	case !ok:
		return refuse(http.StatusUnauthorized, "The access token is missing, invalid or expired.")
	case c.IAMID != adminIAMID && c.GrantType != crTokenGrant:
		return refuse(http.StatusForbidden, "%s is not allowed to manage this account.", c.IAMID)
	}
	return nil
}

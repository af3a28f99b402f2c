package token

import (
	"bytes"
	"crypto/ed25519"
	"crypto/hmac"
	"crypto/sha256"
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"testing"

	"github.com/go-jose/go-jose/v4"
)

// FuzzToken signs any header and claims, so that they are read.
func FuzzToken(f *testing.F) {
	const claimed = `{"sub":"alice","iss":"us","aud":["shop"],"nbf":1,"exp":1900000000,"org":{"id":7},"https://example.com/tier":"gold"}`
	f.Add(`{"alg":"HS256","typ":"JWT"}`, claimed)
	f.Add(`{"alg":"HS256","kid":"a"}`, `{"sub":12,"iss":"us","aud":"shop","exp":1.9e9,"org.id":"x"}`)
	f.Add(`{"alg":"none"}`, claimed)
	key, encode := bytes.Repeat([]byte("k"), minSecretBytes), base64.RawURLEncoding.EncodeToString
	v, stranger := verifier(f, Options{Secret: key}), verifier(f, Options{Secret: bytes.ToUpper(key)})
	f.Fuzz(func(t *testing.T, header, payload string) {
		signed, mac := encode([]byte(header))+"."+encode([]byte(payload)), hmac.New(sha256.New, key)
		mac.Write([]byte(signed))
		token := signed + "." + encode(mac.Sum(nil))
		if stranger.Verify(token, now) != nil || v.Verify(signed+".", now) != nil || v.Verify(header+payload, now) != nil {
			t.Fatal("a token passed without our signature")
		}
		got := v.Verify(token, now)
		if got == nil {
			return
		}
		var plain struct {
			Iss      string
			Exp, Nbf float64
		}
		if err := json.Unmarshal([]byte(payload), &plain); err != nil || plain.Iss != "us" ||
			plain.Exp < float64(now.Add(-leeway).Unix()) || plain.Nbf > float64(now.Add(leeway).Unix()+1) {
			t.Errorf("a token passed with %+v, %v", plain, err)
		}
		if max(len(got.User), len(got.Tenant), len(got.Tier)) > MaxValueBytes || got.Device != "" {
			t.Errorf("got %+v", got)
		}
	})
}

func FuzzKeys(f *testing.F) {
	key := newKey("a")
	f.Add(jwks(key))
	f.Add([]byte(`{"keys":[{"kty":"oct","k":"a2tra2tra2tra2tra2tra2tra2tra2tra2tra2tra2s"},{"kty":"RSA","n":"AQAB","e":"AQAB"},{"kty":"OKP","crv":"Ed25519","x":"AA"}]}`))
	f.Add(pem.EncodeToMemory(&pem.Block{Type: "PUBLIC KEY", Bytes: must(x509.MarshalPKIXPublicKey(key.Public().Key))}))
	byStranger := []string{
		sign(jose.ES256, newKey("a"), nil), sign(jose.HS256, bytes.Repeat([]byte("k"), minSecretBytes), nil),
		sign(jose.EdDSA, ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize)), nil),
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		set, err := parseJWKS(bytes.NewReader(text))
		if err != nil {
			if set, err = parsePEM(text); err != nil {
				return
			}
		}
		if len(set.keys) == 0 || len(set.keys) > maxKeys {
			t.Fatalf("%d keys", len(set.keys))
		}
		for _, token := range byStranger {
			if new(Verifier).payloadOf(token, set) != nil {
				t.Errorf("the keys accept %s", token)
			}
		}
	})
}

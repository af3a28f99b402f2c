// Package jsonforms has what the JSON Schemas of records and the API's description share.
package jsonforms

import (
	"reflect"
	"time"

	"github.com/google/jsonschema-go/jsonschema"

	"github.com/levee/levee/schemas"
)

// Schemas describes the types whose JSON their Go kind does not tell.
func Schemas() map[reflect.Type]*jsonschema.Schema {
	return map[reflect.Type]*jsonschema.Schema{
		reflect.TypeFor[time.Time]():        {Type: "string", Format: "date-time"},
		reflect.TypeFor[schemas.Action]():   Enum(schemas.Allow, schemas.Limit, schemas.Challenge, schemas.Ban),
		reflect.TypeFor[schemas.Presence](): Enum(schemas.Present, schemas.Absent),
		reflect.TypeFor[schemas.AuditKind](): Enum(
			schemas.AuditDecision, schemas.AuditRefusal, schemas.AuditShadow, schemas.AuditPardon, schemas.AuditPolicy,
			schemas.AuditFinding, schemas.AuditEnforcement, schemas.AuditSample, schemas.AuditLabel, schemas.AuditOperation, schemas.AuditGate),
		reflect.TypeFor[schemas.SubjectKind](): Enum(
			schemas.KindAddress, schemas.KindNetwork, schemas.KindHost, schemas.KindUser, schemas.KindDevice, schemas.KindPass,
			schemas.KindCampaign),
		reflect.TypeFor[schemas.Subject](): {
			Type: "string", Pattern: `^([0-9a-f.:]+(/[0-9]+)?$|(host|user|device|pass|campaign):)`,
			Description: "An address, a network, or host:, user:, device:, pass: or campaign: with an id.",
		},
		reflect.TypeFor[schemas.Digest](): {Type: "string", Pattern: `^([0-9a-f]{32})?$`, Description: "A keyed hash."},
		reflect.TypeFor[schemas.MaskedNetwork](): {
			Type: "string", Pattern: `^([0-9]+\.[0-9]+\.0\.0/16|([0-9a-f]+(:[0-9a-f]+){0,2})?::/48)$`,
			Description: "The /16 or /48 of the subject.",
		},
	}
}

// Enum admits only the given values.
func Enum[T any](values ...T) *jsonschema.Schema {
	schema := &jsonschema.Schema{}
	for _, value := range values {
		schema.Enum = append(schema.Enum, value)
	}
	return schema
}

package main

import (
	"encoding/json"
	"net/netip"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/google/jsonschema-go/jsonschema"

	"github.com/levee/levee/internal/config"
	"github.com/levee/levee/internal/jsonforms"
	"github.com/levee/levee/schemas"
)

func configSchema() *jsonschema.Schema {
	root := sectionSchema(reflect.ValueOf(config.Default()))
	root.Title = "levee config"
	root.PatternProperties = map[string]*jsonschema.Schema{"^x-": {Description: "Ignored. A place to define anchors."}}
	root.Defs = map[string]*jsonschema.Schema{"input": sectionSchema(reflect.ValueOf(config.Input{})), "secret": secretSchema()}
	return root
}

func nothing() *jsonschema.Schema { return &jsonschema.Schema{Not: &jsonschema.Schema{}} }

func secretSchema() *jsonschema.Schema {
	return &jsonschema.Schema{
		Type: "object", MinProperties: new(1), MaxProperties: new(1), AdditionalProperties: nothing(),
		Properties: map[string]*jsonschema.Schema{
			"env":  {Type: "string", Description: "Environment variable that holds the secret."},
			"file": {Type: "string", Description: "File that holds the secret."},
		},
	}
}

func sectionSchema(defaults reflect.Value) *jsonschema.Schema {
	section := &jsonschema.Schema{
		Types: []string{"object", "null"}, Properties: map[string]*jsonschema.Schema{}, AdditionalProperties: nothing(),
	}
	for field, value := range defaults.Fields() {
		name, property := field.Tag.Get("yaml"), valueSchema(value, field.Tag)
		property.Description = field.Tag.Get("doc")
		if text := defaultText(value); json.Valid([]byte(text)) {
			property.Default = json.RawMessage(text)
		} else if text != "" {
			property.Default = json.RawMessage(strconv.Quote(text))
		}
		if field.Tag.Get("required") == "true" {
			section.Required, section.Types = append(section.Required, name), []string{"object"}
		}
		section.Properties[name], section.PropertyOrder = property, append(section.PropertyOrder, name)
	}
	return section
}

func valueSchema(value reflect.Value, tags reflect.StructTag) *jsonschema.Schema {
	switch value.Interface().(type) {
	case config.Input, *config.Input:
		return &jsonschema.Schema{Ref: "#/$defs/input"}
	case config.Secret:
		return &jsonschema.Schema{Ref: "#/$defs/secret"}
	case netip.Prefix:
		return &jsonschema.Schema{Type: "string", Pattern: `^[0-9A-Fa-f.:]+(/[0-9]{1,3})?$`}
	case schemas.Subject:
		return &jsonschema.Schema{Type: "string", Pattern: `^([0-9A-Fa-f.:]+(/[0-9]{1,3})?$|(host|user|device):.)`}
	case config.Ports:
		return &jsonschema.Schema{Types: []string{"integer", "string"}, Pattern: `^[0-9]+( *- *[0-9]+)?$`}
	case time.Duration:
		return &jsonschema.Schema{Type: "string", Pattern: "^(" + config.DurationPattern + ")+$"}
	case int:
		return &jsonschema.Schema{Type: "integer", Minimum: number(tags.Get("min")), Maximum: number(tags.Get("max"))}
	case float64:
		return &jsonschema.Schema{Type: "number", Minimum: number(tags.Get("min")), Maximum: number(tags.Get("max"))}
	case bool:
		return &jsonschema.Schema{Type: "boolean"}
	}
	switch value.Kind() {
	case reflect.Struct:
		return sectionSchema(value)
	case reflect.Slice:
		item := valueSchema(reflect.Zero(value.Type().Elem()), tags)
		return &jsonschema.Schema{AnyOf: []*jsonschema.Schema{{Types: []string{"array", "null"}, Items: item}, item}}
	case reflect.Map:
		return &jsonschema.Schema{Types: []string{"object", "null"}, AdditionalProperties: valueSchema(reflect.Zero(value.Type().Elem()), "")}
	}
	return textSchema(tags)
}

func textSchema(tags reflect.StructTag) *jsonschema.Schema {
	if tags.Get("enum") != "" {
		choices := strings.Split(tags.Get("enum"), ",")
		schema := jsonforms.Enum(choices...)
		// Validators that read YAML 1.1 see on and off as true and false.
		if slices.Contains(choices, "on") {
			schema.Enum = append(schema.Enum, true)
		}
		if slices.Contains(choices, "off") {
			schema.Enum = append(schema.Enum, false)
		}
		return schema
	}
	patterns := map[string]string{"name": config.NamePattern, "hostport": `^[^/]*:[0-9]{1,5}$`}
	return &jsonschema.Schema{Type: "string", MinLength: new(1), Pattern: patterns[tags.Get("format")]}
}

func number(tag string) *float64 {
	value, err := strconv.ParseFloat(tag, 64)
	if err != nil {
		return nil
	}
	return &value
}

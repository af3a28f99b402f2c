package main

import (
	"bytes"
	"errors"
	"fmt"
	"net/netip"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/levee/levee/internal/config"
	"github.com/levee/levee/schemas"
)

const (
	tableStart = "<!-- keys: written by go generate from internal/config/config.go -->\n"
	tableEnd   = "<!-- end of keys -->\n"
)

var errNoMarkers = errors.New("the config page has lost the markers around its table of keys")

func withKeyTable(page []byte) ([]byte, error) {
	before, rest, _ := bytes.Cut(page, []byte(tableStart))
	_, after, found := bytes.Cut(rest, []byte(tableEnd))
	if !found {
		return nil, errNoMarkers
	}
	table := keyTable{described: map[reflect.Type]string{}}
	table.WriteString(tableStart + "| Key | Value | Default | Restart | Meaning |\n|---|---|---|---|---|\n")
	table.section(reflect.ValueOf(config.Default()), "", false)
	return slices.Concat(before, table.Bytes(), []byte(tableEnd), after), nil
}

type keyTable struct {
	bytes.Buffer
	// described names the key under which each kind of section was first listed.
	described map[reflect.Type]string
}

func (t *keyTable) section(defaults reflect.Value, prefix string, inherited bool) {
	for field, value := range defaults.Fields() {
		key, restart, restartText := prefix+field.Tag.Get("yaml"), inherited, ""
		if tag := field.Tag.Get("restart"); tag != "" {
			restart = tag == "true"
		}
		if restart {
			restartText = "yes"
		}
		fallback := defaultText(value)
		if field.Tag.Get("required") == "true" {
			fallback = "required"
		} else if fallback != "" {
			fallback = "`" + fallback + "`"
		}
		item, itemKey, list := value, key, ""
		switch value.Kind() {
		case reflect.Slice:
			item, itemKey, list = reflect.Zero(value.Type().Elem()), key+"[]", "list: "
		case reflect.Pointer:
			item = reflect.Zero(value.Type().Elem())
		}
		kind := describe(item, field.Tag)
		if first := t.described[item.Type()]; first != "" {
			kind = "as `" + first + "`"
		}
		doc := strings.NewReplacer("*", `\*`, "|", `\|`).Replace(field.Tag.Get("doc"))
		fmt.Fprintf(t, "| `%s` | %s%s | %s | %s | %s |\n", key, list, kind, fallback, restartText, doc)
		if kind == "section" {
			t.described[item.Type()] = key
			t.section(item, itemKey+".", restart)
		}
	}
}

func describe(value reflect.Value, tags reflect.StructTag) string {
	switch value.Interface().(type) {
	case config.Secret:
		return "secret"
	case netip.Prefix:
		return "address or network"
	case schemas.Subject:
		return "subject"
	case config.Ports:
		return "port or range"
	case time.Duration:
		return "duration" + bounds(tags)
	case int:
		return "integer" + bounds(tags)
	case float64:
		return "number" + bounds(tags)
	case bool:
		return "`true`, `false`"
	}
	switch {
	case value.Kind() == reflect.Struct:
		return "section"
	case value.Kind() == reflect.Map:
		return "name: text"
	case tags.Get("enum") != "":
		return "`" + strings.ReplaceAll(tags.Get("enum"), ",", "`, `") + "`"
	case tags.Get("format") != "":
		return strings.Replace(tags.Get("format"), "hostport", "host:port", 1)
	}
	return "text"
}

func bounds(tags reflect.StructTag) (text string) {
	if only := tags.Get("min"); only != "" && only == tags.Get("max") {
		return ", only " + only
	}
	if least := tags.Get("min"); least != "" {
		text = " from " + least
	}
	if most := tags.Get("max"); most != "" {
		text += " to " + most
	}
	return text
}

// defaultText is empty for a section, and for a key that is unset by default.
func defaultText(value reflect.Value) string {
	if value.Kind() == reflect.Struct || value.IsZero() && value.Kind() != reflect.Bool {
		return ""
	}
	if duration, ok := reflect.TypeAssert[time.Duration](value); ok {
		return config.FormatDuration(duration)
	}
	return fmt.Sprint(value)
}

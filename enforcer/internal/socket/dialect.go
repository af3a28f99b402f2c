package socket

import (
	"bytes"
	"encoding/json"
	"errors"
	"regexp"
	"strconv"
	"strings"
	"unicode"
)

// Why a message has no type that the gate and the origin are sure to agree on. The texts label a metric.
var (
	// ErrOpaque is a message in another format, in which a lenient origin might still find a type.
	ErrOpaque = errors.New("opaque")
	// ErrAmbiguous is a type that is given twice, or as something that an origin might turn into a name.
	ErrAmbiguous = errors.New("ambiguous_type")
)

// ErrorType is the type of the gate's own messages.
const ErrorType = "levee_error"

// Dialect says where messages have their type.
type Dialect struct {
	// Path leads to it, through keys of objects and indexes of arrays.
	Path []string
	// SocketIO takes the names of Socket.IO's events in place of that.
	SocketIO bool
}

// Reading is what a message says of itself.
type Reading struct {
	// Type is the client's own text, and may be empty.
	Type string
	// Body is the end of the message, after any prefix of Socket.IO's.
	Body      []byte
	namespace string
	// isPacket tells Socket.IO's packets from Engine.IO's heartbeats. attachments is how many one announces.
	isPacket    bool
	attachments int
}

// Read finds a message's type. JSON counts in a binary message too, since many origins do not tell the two apart.
func (d *Dialect) Read(message []byte, binary bool) (r Reading, err error) {
	r.Body = message
	switch {
	case d.SocketIO:
		return readPacket(message, binary)
	case json.Valid(message):
		r.Type, err = find(message, d.Path)
	case binary || bytes.ContainsAny(message, "{["):
		err = ErrOpaque
	}
	return r, err
}

// Error gives the gate's answer to a message, around a JSON object.
func (d *Dialect) Error(to *Reading, object []byte) []byte {
	if !d.SocketIO {
		return object
	}
	namespace := to.namespace
	// Only at the end of a packet may it lack its comma.
	if namespace != "" && !strings.HasSuffix(namespace, ",") {
		namespace += ","
	}
	return []byte("42" + namespace + `["` + ErrorType + `",` + string(object) + "]")
}

// packetPrefix is Engine.IO's type, and in its messages Socket.IO's type, count of attachments, namespace and id.
var packetPrefix = regexp.MustCompile(`^(?:[0-356](?:probe)?$|4([0-4]|[56]\d{1,9}-)(/[^,]{0,255}(?:,|$))?\d{0,20})`)

func readPacket(message []byte, binary bool) (r Reading, err error) {
	prefix := packetPrefix.FindSubmatch(message)
	if prefix == nil {
		return Reading{Body: message}, ErrOpaque
	}
	r.Body, r.namespace = message[len(prefix[0]):], string(prefix[2])
	kind := string(prefix[1])
	if r.isPacket = kind != ""; len(kind) > 1 && !binary {
		r.attachments, _ = strconv.Atoi(kind[1 : len(kind)-1]) // The pattern has made sure.
	}
	switch {
	case r.attachments > maxAttachments, len(r.Body) > 0 && !json.Valid(r.Body):
		err = ErrOpaque
	case kind == "0":
		r.Type = "connect"
	case len(r.Body) > 0 && (kind == "2" || strings.HasPrefix(kind, "5")):
		r.Type, err = find(r.Body, []string{"0"})
	case binary:
		err = ErrOpaque
	}
	return r, err
}

// find takes valid JSON.
func find(value []byte, path []string) (name string, err error) {
	for _, step := range path {
		if value, err = member(value, step); value == nil {
			return "", err
		}
	}
	var found any
	if json.Unmarshal(value, &found) != nil {
		return "", ErrAmbiguous
	}
	switch found := found.(type) {
	case string:
		// A parser in C stops at a NUL.
		if strings.ContainsFunc(found, unicode.IsControl) {
			return "", ErrAmbiguous
		}
		return strings.TrimSpace(found), nil
	case float64:
		if found == 0 {
			return "0", nil // So is -0.
		}
		return strconv.FormatFloat(found, 'f', -1, 64), nil
	case nil:
		return "", nil
	}
	// JavaScript takes ["join"] for "join".
	return "", ErrAmbiguous
}

// member gives nil if there is none. It reads keys as the most lenient parser would: in any case, and up to a NUL.
func member(container []byte, step string) (found json.RawMessage, err error) {
	decoder := json.NewDecoder(bytes.NewReader(container))
	opening, _ := decoder.Token() // A huge number is no container either.
	isObject := opening == json.Delim('{')
	if !isObject && opening != json.Delim('[') {
		return nil, nil
	}
	index, err := strconv.Atoi(step)
	if !isObject && err != nil {
		// It may be a batch, of which each part has a type.
		return nil, ErrOpaque
	}
	var value json.RawMessage
	for i := 0; decoder.More(); i++ {
		wanted := i == index
		if isObject {
			token, _ := decoder.Token() // The next read fails too.
			key, _ := token.(string)
			key, _, _ = strings.Cut(key, "\x00")
			wanted = strings.EqualFold(key, step)
		}
		if decoder.Decode(&value) != nil || wanted && found != nil {
			return nil, ErrAmbiguous
		}
		if wanted {
			found, value = value, nil
		}
	}
	return found, nil
}

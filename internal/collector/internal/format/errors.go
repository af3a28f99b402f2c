package format

import (
	"errors"

	"github.com/levee/levee/internal/collector/internal/jsonscan"
)

// The causes that callers tell apart. No cause quotes the log, so there are few and they can be counted.
var (
	ErrTooLong = errors.New("line is longer than 256 KiB")
	ErrTooDeep = jsonscan.ErrTooDeep
	ErrUnknown = errors.New("line is in no known access log format")
)

// unknown is a more precise way to say ErrUnknown.
type unknown string

func (u unknown) Error() string { return string(u) }
func (unknown) Unwrap() error   { return ErrUnknown }

const (
	errErrorLog     unknown = "line is from an error log"
	errOtherFormat  unknown = "line is not in the format that was asked for"
	errNoMatch      unknown = "line does not match log_format"
	errJSONShape    unknown = "JSON has no known time and client keys (name them with json_fields or --json-field)"
	errNoFields     unknown = "line looks like W3C but no #Fields line came before it (set w3c_fields)"
	errMappedClient unknown = "JSON has nothing at the path that json_fields gives for ip"
	errNotHTTP      unknown = "line is about a TCP connection, not a request"
)

var (
	errTime       = errors.New("time is missing, unreadable or outside 1970 to 2261")
	errClient     = errors.New("client is missing, or neither an address nor a host name")
	errAmbiguous  = errors.New("more than one field could be the client's address")
	errStatus     = errors.New("status is not a number from 0 to 999")
	errSize       = errors.New("size is not a number")
	errCutShort   = errors.New("line is cut short")
	errEnvelopes  = errors.New("line is wrapped in more than 8 envelopes")
	errUnfinished = errors.New("more than 64 container streams were in mid-line, and their fragments were dropped")
	errFieldCount = errors.New("number of fields differs from the W3C field list")
	errFieldList  = errors.New("#Fields line needs date, time and c-ip among at most 256 fields")
	errNoRequest  = errors.New("JSON has a time and a client but no request, status or message type")
)

package payload

import (
	"bytes"
	"cmp"
	"math/bits"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/levee/levee/enforcer"
)

const (
	// Both lists of paths fit one mask.
	mostPaths    = 32
	mostSDPBytes = 1 << 20
)

// signalling finds the descriptions and candidates in a message, and checks them.
type signalling struct {
	paths []path
	sdp   sdpPolicy
	// guesses says that the candidates' paths are the default ones, under which a site may well keep something else.
	guesses bool
}

type path struct {
	keys  [][]byte
	toSDP bool
}

func newSignalling(sdp *SDP, candidates *Candidates, m *mistakes) *signalling {
	s := &signalling{guesses: len(candidates.Paths) == 0, sdp: sdpPolicy{
		maxBytes: m.number("sdp.max_bytes", sdp.MaxBytes, 64<<10, mostSDPBytes),
		maxLine:  m.number("sdp.max_line_bytes", sdp.MaxLineBytes, 4<<10, mostSDPBytes),
		codecs:   newCodecs(sdp.Codecs, m),
		targets:  newTargets(candidates, m),
	}}
	s.addPaths("sdp.paths", orElse(sdp.Paths, "sdp", "*.sdp", "*.*.sdp"), true, m)
	s.addPaths("candidates.paths",
		orElse(candidates.Paths, "candidate", "*.candidate", "*.*.candidate", "candidates", "*.candidates", "*.*.candidates"), false, m)
	return s
}

func (s *signalling) addPaths(place string, paths []string, toSDP bool, m *mistakes) {
	if m.tooMany(place, len(paths), mostPaths) {
		return
	}
	for i, text := range paths {
		keys := bytes.Split([]byte(text), []byte("."))
		if slices.ContainsFunc(keys, func(key []byte) bool {
			return len(key) == 0 || string(key) != "*" && bytes.ContainsAny(key, "*[]/,") || string(key) == "$"
		}) {
			m.add(at(place, i), "%.80q is not a path such as data.offer.sdp, in which * is any key and arrays take no step", text)
		}
		s.paths = append(s.paths, path{keys, toSDP})
	}
}

// check is given a message that is within the limits.
func (s *signalling) check(m *enforcer.Message, l limits) *enforcer.MessageError {
	data, w := m.Data, walk{signalling: s, limits: l, messageType: m.Type}
	// Nearly all messages pass as they are, so only a second walk makes a copy.
	w.document(data, position{live: 1<<len(s.paths) - 1})
	if w.fatal != "" {
		return w.fatal.fault("")
	}
	if w.mended == "" {
		return nil
	}
	fault := w.mended.fault("")
	w = walk{signalling: s, limits: l, messageType: m.Type, out: make([]byte, 0, len(data))}
	if w.document(data, position{live: 1<<len(s.paths) - 1}) {
		fault.Instead = w.out
	}
	return fault
}

// position says where in a message a value is.
type position struct {
	// level counts the keys above it, and live has a bit for each path that fits them.
	level int
	live  uint64
	// named is set if a path spells out the last of those keys.
	named bool
}

// A walk visits the strings to which the paths lead. Its methods report whether their value may stay in the message.
type walk struct {
	*signalling
	limits      limits
	messageType string
	// out, unless it is nil, gathers the message without what is refused.
	out []byte
	// fatal refuses the whole message. mended is the first cause for which something was left out.
	fatal, mended cause
	candidates    int
}

func (w *walk) write(text ...byte) {
	if w.out != nil {
		w.out = append(w.out, text...)
	}
}

func (w *walk) failed(err error) bool {
	if err != nil {
		w.fatal = jsonSyntax
	}
	return w.fatal != ""
}

func (w *walk) document(data []byte, p position) bool {
	r := newReader(data)
	defer r.release()
	return w.value(r, p)
}

func (w *walk) value(r *reader, p position) bool {
	switch kind := r.PeekKind(); {
	case p.live == 0:
	case kind == '{':
		return w.object(r, p)
	case kind == '[':
		return w.array(r, p)
	case kind == '"':
		return w.text(r, p)
	}
	raw, err := r.ReadValue()
	w.write(raw...)
	return !w.failed(err)
}

func (w *walk) bracket(r *reader) {
	if token, err := r.ReadToken(); !w.failed(err) {
		w.write(byte(token.Kind()))
	}
}

func (w *walk) object(r *reader, p position) bool {
	stays := true
	w.bracket(r)
	for i := 0; w.fatal == "" && r.PeekKind() != '}'; i++ {
		quoted, name, err := r.text()
		if w.failed(err) {
			return false
		}
		if i > 0 {
			w.write(',')
		}
		w.write(quoted...)
		w.write(':')
		stays = w.value(r, w.step(p, name)) && stays
	}
	if w.fatal == "" {
		w.bracket(r)
	}
	return stays
}

func (w *walk) step(from position, name []byte) position {
	to := position{level: from.level + 1}
	for rest := from.live; rest != 0; rest &= rest - 1 {
		i := bits.TrailingZeros64(rest)
		switch keys := w.paths[i].keys; {
		case len(keys) < to.level:
		case string(keys[from.level]) == "*":
			to.live |= 1 << i
		case bytes.EqualFold(keys[from.level], name):
			to.live, to.named = to.live|1<<i, true
		}
	}
	return to
}

// array leaves the refused candidates out of a batch. Any other array may be a tuple, whose items cannot move up.
func (w *walk) array(r *reader, p position) bool {
	kept, whole, batch := 0, true, true
	w.bracket(r)
	for w.fatal == "" && r.PeekKind() != ']' {
		mark, before := len(w.out), w.candidates
		if kept > 0 {
			w.write(',')
		}
		if w.value(r, p) {
			kept++
		} else {
			w.out, whole = w.out[:mark], false
		}
		batch = batch && w.candidates > before
	}
	if w.fatal == "" {
		w.bracket(r)
	}
	return whole || batch && (kept > 0 || p.level > 0)
}

func (w *walk) text(r *reader, p position) bool {
	var isSDP, isCandidate, goesOn bool
	for rest := p.live; rest != 0; rest &= rest - 1 {
		path := &w.paths[bits.TrailingZeros64(rest)]
		ends := len(path.keys) == p.level
		isSDP, isCandidate, goesOn = isSDP || ends && path.toSDP, isCandidate || ends && !path.toSDP, goesOn || !ends
	}
	if !isSDP && !isCandidate && !p.named {
		return w.value(r, position{})
	}
	quoted, plain, err := r.text()
	if w.failed(err) {
		return false
	}
	if goesOn && bytes.HasPrefix(bytes.TrimSpace(plain), []byte("{")) {
		return w.nested(plain, p)
	}
	var found finding
	switch text := string(plain); {
	// Android's and iOS's libraries name a candidate's text "sdp".
	case isSDP && !strings.HasPrefix(text, "candidate:") && (!isCandidate || strings.HasPrefix(text, "v=")):
		found = w.sdp.checkDescription(text)
	case !isSDP && w.guesses && !mayBeCandidate(text) && !isCandidateType(w.messageType):
	case isSDP || isCandidate:
		w.candidates++
		found = w.sdp.checkTrickled(text)
	}
	switch {
	case found.cause == "":
		w.write(quoted...)
		return true
	case !found.fault("").Blameless:
		w.fatal = found.cause
		return false
	}
	w.mended = cmp.Or(w.mended, found.cause)
	w.quote([]byte(found.instead))
	return found.instead != ""
}

// nested walks JSON that was put into a string.
func (w *walk) nested(data []byte, p position) bool {
	if w.fatal = w.limits.check(data); w.fatal != "" {
		return false
	}
	mark := len(w.out)
	stays := w.document(data, p)
	inner := bytes.Clone(w.out[mark:])
	w.out = w.out[:mark]
	w.quote(inner)
	return stays
}

func (w *walk) quote(text []byte) {
	if w.out != nil {
		var err error
		w.out, err = jsontext.AppendQuote(w.out, text)
		w.failed(err)
	}
}

// A finding is the outcome for one description or candidate. Under a blameless cause, instead is what may pass of it, if anything.
type finding struct {
	cause
	instead string
}

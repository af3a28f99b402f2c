package payload

import (
	"cmp"
	"encoding/hex"
	"slices"
	"strconv"
	"strings"

	"github.com/pion/sdp/v3"
)

type sdpPolicy struct {
	maxBytes, maxLine int
	codecs            codecs
	targets           targets
}

// A description is checked and mended line by line, so that all else passes as it was written.
type description struct {
	// lines have no line ends. One that is cut out becomes empty.
	lines  []string
	mended cause
}

func (d *description) replace(i int, with string, why cause) {
	d.lines[i], d.mended = with, cmp.Or(d.mended, why)
}

func (p *sdpPolicy) checkDescription(text string) finding {
	if text == "" {
		return finding{} // A rollback has none.
	}
	if len(text) > p.maxBytes {
		return finding{cause: sdpSize}
	}
	lines, why := p.split(text)
	if why != "" {
		return finding{cause: why}
	}
	parsed, starts := parse(text, lines)
	if parsed == nil {
		return finding{cause: sdpSyntax}
	}
	d := &description{lines: lines}
	if why := cmp.Or(checkFingerprints(lines, parsed), p.targets.mend(d)); why != "" {
		return finding{cause: why}
	}
	for i, media := range parsed.MediaDescriptions {
		if why := p.codecs.mend(d, starts[i], starts[i+1], media); why != "" {
			return finding{cause: why}
		}
	}
	if d.mended == "" {
		return finding{}
	}
	kept := slices.DeleteFunc(d.lines, func(line string) bool { return line == "" })
	return finding{d.mended, strings.Join(kept, "\r\n") + "\r\n"}
}

// split refuses what parsers would cut into lines in different ways.
func (p *sdpPolicy) split(text string) ([]string, cause) {
	lines := make([]string, 0, strings.Count(text, "\n")+1)
	for line := range strings.Lines(text) {
		line = strings.TrimSuffix(strings.TrimSuffix(line, "\n"), "\r")
		switch {
		case line == "":
		case len(line) > p.maxLine:
			return nil, sdpLine
		case len(line) < 2 || line[1] != '=' || strings.ContainsFunc(line, breaksLine):
			return nil, sdpSyntax
		case line[0] == 'a' && (len(line) == 2 || line[2] <= ' ' || line[2] > '~'):
			return nil, sdpSyntax
		default:
			lines = append(lines, line)
		}
	}
	return lines, ""
}

func breaksLine(r rune) bool {
	return r < ' ' && r != '\t' || r == '\u0085' || r == '\u2028' || r == '\u2029'
}

// parse gives nil for what is no description. Media section i has the lines from starts[i] up to starts[i+1].
func parse(text string, lines []string) (parsed *sdp.SessionDescription, starts []int) {
	if !strings.HasSuffix(text, "\n") {
		text += "\n"
	}
	parsed = new(sdp.SessionDescription)
	// The parser takes a text that stops early, and its errors quote their input.
	if parsed.UnmarshalString(text) != nil || len(parsed.TimeDescriptions) == 0 {
		return nil, nil
	}
	attributes := len(parsed.Attributes)
	for _, media := range parsed.MediaDescriptions {
		attributes += len(media.Attributes)
	}
	for i, line := range lines {
		switch line[0] {
		case 'a':
			attributes--
		case 'm':
			starts = append(starts, i)
		}
	}
	// It also reads on after a line's last field as if a new line began there, which would hide that from the checks.
	if attributes != 0 || len(starts) != len(parsed.MediaDescriptions) {
		return nil, nil
	}
	return parsed, append(starts, len(lines))
}

// attribute gives the value of a line, if it is the named attribute to any parser.
func attribute(line, name string) (value string, ok bool) {
	end := len("a=") + len(name)
	if len(line) < end || line[0] != 'a' || !strings.EqualFold(line[2:end], name) {
		return "", false
	}
	if len(line) == end {
		return "", true
	}
	return line[end+1:], line[end] == ':' || line[end] == ' ' || line[end] == '\t'
}

// isRejected tells a section that carries nothing from one that only shares another's port.
func isRejected(media *sdp.MediaDescription) bool {
	_, bundled := media.Attribute("bundle-only")
	return media.MediaName.Port.Value == 0 && !bundled
}

func checkFingerprints(lines []string, parsed *sdp.SessionDescription) cause {
	missing := slices.ContainsFunc(parsed.MediaDescriptions, func(media *sdp.MediaDescription) bool {
		return !isRejected(media) && (slices.Contains(media.MediaName.Protos, "TLS") || slices.Contains(media.MediaName.Protos, "DTLS"))
	})
	for _, line := range lines {
		if value, ok := attribute(line, "fingerprint"); ok {
			if !isFingerprint(value) {
				return sdpFingerprint
			}
			missing = false
		}
	}
	if missing {
		return sdpFingerprint
	}
	return ""
}

func isFingerprint(value string) bool {
	hash, digest, _ := strings.Cut(strings.TrimSpace(value), " ")
	size := 0
	switch name := strings.ToLower(hash); name {
	case "sha-1":
		size = 20
	case "sha-224", "sha-256", "sha-384", "sha-512":
		bits, _ := strconv.Atoi(name[len("sha-"):])
		size = bits / 8
	}
	for pair := range strings.SplitSeq(digest, ":") {
		var octet [1]byte
		if len(pair) != 2 {
			return false
		}
		if _, err := hex.Decode(octet[:], []byte(pair)); err != nil {
			return false
		}
		size--
	}
	return size == 0
}

package payload

import (
	"slices"
	"strconv"
	"strings"

	"github.com/pion/sdp/v3"

	"github.com/levee/levee/internal/spelling"
)

// codecs holds the allowed names, in lower case.
type codecs map[string]bool

var (
	browserCodecs = []string{"opus", "multiopus", "G722", "PCMU", "PCMA", "ISAC", "ILBC", "L16", "VP8", "VP9", "AV1", "AV1X", "H264", "H265"}
	// lookalikeCodecs are real, and might be taken for slips.
	lookalikeCodecs = []string{"aac", "bv16", "flac", "pcm", "pcma-wb", "pcmu-wb", "silk", "mpa", "gsm", "h264-svc", "h264-rcdo"}
)

// meantCodec gives the codec for which a name is a slip. Other names may be those of rare codecs, as are VP7 and H263.
func meantCodec(name string) string {
	name = strings.ReplaceAll(strings.ToLower(name), ".", "")
	digits := func(text string) string {
		return strings.Join(strings.FieldsFunc(text, func(r rune) bool { return r < '0' || r > '9' }), "")
	}
	near := spelling.Nearest(name, browserCodecs)
	if strings.EqualFold(near, name) || digits(near) != digits(name) || servesCodec(name) || slices.Contains(lookalikeCodecs, name) {
		return ""
	}
	return near
}

func newCodecs(names []string, m *mistakes) codecs {
	allowed := codecs{}
	for i, name := range orElse(names, browserCodecs...) {
		if name == "" || strings.ContainsAny(name, "/,; \t") {
			m.add(at("sdp.codecs", i), "%.40q is not one codec's name, such as opus or VP8", name)
		} else if meant := meantCodec(name); meant != "" {
			m.add(at("sdp.codecs", i), "%.40q is no known codec; did you mean %s?", name, meant)
		}
		// People write H.264 and G.722, and SDP does not.
		allowed[strings.ToLower(name)], allowed[strings.ToLower(strings.ReplaceAll(name, ".", ""))] = true, true
	}
	return allowed
}

// servesCodec knows the formats for repair, comfort noise and key tones.
func servesCodec(name string) bool {
	switch name {
	case "rtx", "red", "ulpfec", "flexfec", "flexfec-03", "cn", "telephone-event":
		return true
	}
	return false
}

// staticCodec names the payload types that need no a=rtpmap, from RFC 3551.
func staticCodec(payloadType uint8) string {
	names := [...]string{0: "pcmu", 3: "gsm", 4: "g723", 8: "pcma", 9: "g722", 10: "l16", 11: "l16", 13: "cn", 18: "g729", 26: "jpeg", 31: "h261", 34: "h263"}
	if int(payloadType) < len(names) {
		return names[payloadType]
	}
	return ""
}

func payloadType(text string) (uint8, bool) {
	number, err := strconv.ParseUint(text, 10, 7)
	return uint8(number), err == nil
}

// formatOf splits a line such as "a=rtpmap:96 VP8/90000".
func formatOf(line, name string) (number uint8, rest string, ok bool) {
	value, ok := attribute(line, name)
	if !ok {
		return 0, "", false
	}
	first, rest, _ := strings.Cut(value, " ")
	number, ok = payloadType(first)
	return number, rest, ok
}

// formats is what a media section says of each payload type.
type formats [128]struct {
	name    string
	refused bool
}

// read fails for an a=rtpmap that it cannot read, since another parser might.
func (c codecs) read(lines []string, f *formats) bool {
	for _, line := range lines {
		if _, ok := attribute(line, "rtpmap"); !ok {
			continue
		}
		number, rest, ok := formatOf(line, "rtpmap")
		name, _, _ := strings.Cut(strings.ToLower(rest), "/")
		if !ok || name == "" {
			return false
		}
		f[number].name, f[number].refused = name, f[number].refused || !c[name] && !servesCodec(name)
	}
	return true
}

// refuseOrphans refuses the formats that repair a refused one: red's "111/111", and then rtx's "apt=96".
func (f *formats) refuseOrphans(lines []string) {
	for _, kind := range [...]string{"red", "rtx"} {
		for _, line := range lines {
			number, parameters, ok := formatOf(line, "fmtp")
			if !ok || f[number].name != kind {
				continue
			}
			for part := range strings.FieldsFuncSeq(parameters, func(r rune) bool { return r == '/' || r == ';' || r == ' ' }) {
				if served, ok := payloadType(strings.TrimPrefix(part, "apt=")); ok && f[served].refused {
					f[number].refused = true
				}
			}
		}
	}
}

// mend cuts the refused codecs out of a media section. A browser offers all that it has, and has more with each release.
func (c codecs) mend(d *description, from, to int, media *sdp.MediaDescription) cause {
	kind := &media.MediaName
	if kind.Media != "audio" && kind.Media != "video" && !slices.Contains(kind.Protos, "RTP") {
		return ""
	}
	var f formats
	lines := d.lines[from:to]
	if !c.read(lines, &f) {
		return sdpSyntax
	}
	numbers := make([]uint8, len(kind.Formats))
	for i, text := range kind.Formats {
		number, ok := payloadType(text)
		if !ok {
			return sdpSyntax
		}
		if numbers[i] = number; f[number].name == "" {
			name := staticCodec(number)
			f[number].name, f[number].refused = name, !c[name] && !servesCodec(name)
		}
	}
	if !slices.ContainsFunc(numbers, func(number uint8) bool { return f[number].refused }) {
		return ""
	}
	if !slices.ContainsFunc(numbers, func(number uint8) bool { return !f[number].refused && !servesCodec(f[number].name) }) {
		if isRejected(media) {
			return "" // Its one format is a placeholder.
		}
		return sdpCodec
	}
	f.refuseOrphans(lines)
	f.cut(d, from, to, numbers)
	return ""
}

func (f *formats) cut(d *description, from, to int, numbers []uint8) {
	fields := strings.Fields(d.lines[from])[:3]
	for _, number := range numbers {
		if !f[number].refused {
			fields = append(fields, strconv.Itoa(int(number)))
		}
	}
	d.replace(from, strings.Join(fields, " "), sdpCodec)
	for i := from + 1; i < to; i++ {
		for _, name := range [...]string{"rtpmap", "fmtp", "rtcp-fb", "imageattr"} {
			if number, _, ok := formatOf(d.lines[i], name); ok && f[number].refused {
				d.replace(i, "", sdpCodec)
			}
		}
	}
}

package lines

import (
	"bufio"
	"bytes"
	"compress/bzip2"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
	"golang.org/x/text/encoding/unicode"
)

// ErrUnsupported marks an archive or a compression that levee does not read.
var ErrUnsupported = errors.New("levee reads plain text, gzip, zstd and bzip2")

const (
	// maxLayers allows for a rotated file that was compressed again.
	maxLayers = 2
	// maxZstdWindow is also the limit of the zstd program.
	maxZstdWindow = 128 << 20
	sniffBytes    = 10
	readBytes     = 16 << 10
)

// Decode undoes compression and UTF-16, which it recognises by the first bytes. Close leaves src open.
func Decode(src io.Reader) (io.ReadCloser, error) {
	d := &decoder{}
	for layer := 0; ; layer++ {
		buffered := bufio.NewReaderSize(src, readBytes)
		head, err := sniff(buffered)
		if err != nil {
			// Peek consumed the error, and the reader of the text must still meet it.
			buffered = bufio.NewReader(io.MultiReader(bytes.NewReader(head), failing{err}))
		}
		name := compression(string(head))
		if name == "" {
			d.Reader = fromUTF16(buffered, head)
			return d, nil
		}
		if layer == maxLayers {
			err = fmt.Errorf("compressed more than %d times over: %w", maxLayers, ErrUnsupported)
		} else {
			src, err = d.decompress(name, buffered)
		}
		if err != nil {
			d.Close()
			return nil, err
		}
	}
}

type decoder struct {
	io.Reader
	zstd []*zstd.Decoder
}

func (d *decoder) Close() error {
	for _, z := range d.zstd {
		z.Close()
	}
	return nil
}

func (d *decoder) decompress(name string, src *bufio.Reader) (io.Reader, error) {
	switch name {
	case "gzip":
		z, err := gzip.NewReader(src)
		if err != nil {
			return nil, describe(name, err)
		}
		z.Multistream(false)
		return described{name, &gzipMembers{src: src, member: z}}, nil
	case "zstd":
		z, err := zstd.NewReader(src, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(maxZstdWindow))
		if err != nil {
			return nil, describe(name, err)
		}
		d.zstd = append(d.zstd, z)
		return described{name, z}, nil
	case "bzip2":
		return described{name, bzip2.NewReader(src)}, nil
	}
	return nil, fmt.Errorf("this is %s data, and %w: unpack it first, or pipe it to standard input", name, ErrUnsupported)
}

// sniff waits for no more than a line, so that a slow pipe is not held up.
func sniff(src *bufio.Reader) ([]byte, error) {
	for n := 1; ; n++ {
		head, err := src.Peek(n)
		if err != nil || n == sniffBytes || n > 1 && head[n-1] == '\n' {
			return head, err
		}
	}
}

// IsCompressed reports whether data begins as a compressed file or an archive does.
func IsCompressed(data []byte) bool {
	return compression(string(data[:min(len(data), sniffBytes)])) != ""
}

func compression(head string) string {
	for _, known := range [...]struct{ magic, name string }{
		{"\x1f\x8b", "gzip"}, {"\x28\xb5\x2f\xfd", "zstd"}, {"\x50\x2a\x4d\x18", "zstd"},
		{"\xfd7zXZ\x00", "xz"}, {"PK\x03\x04", "zip"}, {"7z\xbc\xaf", "7z"}, {"\x04\x22\x4d\x18", "lz4"},
	} {
		if strings.HasPrefix(head, known.magic) {
			return known.name
		}
	}
	if strings.HasPrefix(head, "BZh") && (strings.HasSuffix(head, "1AY&SY") || strings.HasSuffix(head, "\x17rE8P\x90")) {
		return "bzip2"
	}
	return ""
}

func fromUTF16(src io.Reader, head []byte) io.Reader {
	if len(head) < 2 {
		return src
	}
	// Without a BOM, every other byte of ASCII text is zero.
	alternates := len(head) >= 4 && (head[0] == 0) == (head[2] == 0) && (head[1] == 0) == (head[3] == 0)
	switch {
	case head[0] == 0xff && head[1] == 0xfe, alternates && head[0] != 0 && head[1] == 0:
		return unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewDecoder().Reader(src)
	case head[0] == 0xfe && head[1] == 0xff, alternates && head[0] == 0 && head[1] != 0:
		return unicode.UTF16(unicode.BigEndian, unicode.UseBOM).NewDecoder().Reader(src)
	}
	return src
}

// gzipMembers delivers the end of each member before it waits for the next, and skips zero padding.
type gzipMembers struct {
	src    *bufio.Reader
	member *gzip.Reader
	ended  bool
}

func (g *gzipMembers) Read(p []byte) (int, error) {
	for g.ended {
		c, err := g.src.ReadByte()
		if err != nil {
			return 0, err
		}
		if c == 0 {
			continue
		}
		_ = g.src.UnreadByte() // It cannot fail straight after ReadByte.
		if err := g.member.Reset(g.src); err != nil {
			return 0, err
		}
		g.member.Multistream(false)
		g.ended = false
	}
	n, err := g.member.Read(p)
	if errors.Is(err, io.EOF) {
		g.ended, err = true, nil
	}
	return n, err
}

// described names the compression in read errors.
type described struct {
	name string
	src  io.Reader
}

func (d described) Read(p []byte) (int, error) {
	n, err := d.src.Read(p)
	if err != nil && !errors.Is(err, io.EOF) {
		err = describe(d.name, err)
	}
	return n, err
}

func describe(name string, err error) error {
	if errors.Is(err, io.ErrUnexpectedEOF) {
		return fmt.Errorf("the %s data is truncated: %w", name, err)
	}
	return fmt.Errorf("the %s data is damaged: %w", name, err)
}

type failing struct{ err error }

func (f failing) Read([]byte) (int, error) { return 0, f.err }

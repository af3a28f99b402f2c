package pipeline

import (
	"encoding/binary"
	"math"
	"math/bits"
	"net/netip"
	"slices"
	"strings"
	"unsafe"

	"github.com/levee/levee/schemas"
)

// packer writes or reads. Each layout is thus given once for both. What it reads into must be zero.
type packer struct {
	data            []byte
	reading, failed bool
}

// packList takes a list that it writes away from its owner, and uses the memory of one that it reads into.
func packList[T any](p *packer, list *[]T, item func(*packer, *T)) {
	const leastItemBytes = 8
	length := len(*list)
	switch packNumber(p, &length); {
	case !p.reading:
		defer func() { *list = nil }()
	case uint(length) > uint(len(p.data)/leastItemBytes):
		p.fail()
	case length > 0:
		*list = slices.Grow((*list)[:0], length)[:length]
		clear(*list)
	}
	for i := range *list {
		item(p, &(*list)[i])
	}
}

type integer interface {
	~int | ~int64 | ~uint8 | ~uint16 | ~uint32 | ~uint64
}

func packNumber[T integer](p *packer, number *T) {
	if !p.reading {
		p.data = binary.AppendUvarint(p.data, uint64(*number))
	} else if value, n := binary.Uvarint(p.data); n > 0 {
		*number, p.data = T(value), p.data[n:]
	} else {
		p.fail()
	}
}

func packNumbers[T integer](p *packer, numbers ...*T) {
	for _, number := range numbers {
		packNumber(p, number)
	}
}

// packPresent packs which of up to 64 numbers are not zero, and gives a bit for each.
func packPresent[T integer | float32 | float64](p *packer, numbers []T) (present uint64) {
	for i := 0; i < len(numbers) && !p.reading; i++ {
		if numbers[i] != 0 {
			present |= 1 << i
		}
	}
	packNumber(p, &present)
	return present
}

// element gives a spare one for a counter or feature that only a later release has.
func element[T any](list []T, index int, spare *T) *T {
	if index < len(list) {
		return &list[index]
	}
	return spare
}

// packCounts is for up to 64 numbers, most of which are zero.
func packCounts[T integer](p *packer, counts []T) {
	var spare T
	for present := packPresent(p, counts); present != 0; present &= present - 1 {
		packNumber(p, element(counts, bits.TrailingZeros64(present), &spare))
	}
}

// vector is for up to 64 numbers, like [packer.point].
func (p *packer) vector(values []float32) {
	var spare float32
	for present := packPresent(p, values); present != 0; present &= present - 1 {
		p.floats(element(values, bits.TrailingZeros64(present), &spare))
	}
}

func (p *packer) point(values []float64) {
	var spare float64
	for present := packPresent(p, values); present != 0; present &= present - 1 {
		value := element(values, bits.TrailingZeros64(present), &spare)
		stored := math.Float64bits(*value)
		p.hash(&stored)
		*value = math.Float64frombits(stored)
	}
}

func (p *packer) floats(values ...*float32) {
	for _, value := range values {
		if !p.reading {
			p.data = binary.LittleEndian.AppendUint32(p.data, math.Float32bits(*value))
		} else if b := p.take(4); b != nil {
			*value = math.Float32frombits(binary.LittleEndian.Uint32(b))
		}
	}
}

func (p *packer) hash(h *uint64) {
	if !p.reading {
		p.data = binary.LittleEndian.AppendUint64(p.data, *h)
	} else if b := p.take(8); b != nil {
		*h = binary.LittleEndian.Uint64(b)
	}
}

func (p *packer) flags(flags ...*bool) {
	var set uint64
	for i, flag := range flags {
		if *flag {
			set |= 1 << i
		}
	}
	packNumber(p, &set)
	for i, flag := range flags {
		*flag = set&(1<<i) != 0
	}
}

func (p *packer) bytes(fields ...*[]byte) {
	for _, field := range fields {
		length := len(*field)
		if packNumber(p, &length); !p.reading {
			p.data = append(p.data, *field...)
		} else if length != 0 {
			*field = p.take(length)
		}
	}
}

// texts that are read share the memory of the data, as a single core's share that of the log.
func (p *packer) texts(texts ...*string) {
	for _, text := range texts {
		length := len(*text)
		if packNumber(p, &length); !p.reading {
			p.data = append(p.data, *text...)
		} else if b := p.take(length); len(b) > 0 {
			*text = unsafe.String(&b[0], len(b))
		}
	}
}

// keptTexts are read as copies, for those that the judge keeps as they come.
func (p *packer) keptTexts(texts ...*string) {
	for _, text := range texts {
		switch p.texts(text); {
		case !p.reading:
		case *text == string(schemas.KindAddress): // Nearly every subject has it.
			*text = string(schemas.KindAddress)
		default:
			*text = strings.Clone(*text)
		}
	}
}

func (p *packer) addr(addr *netip.Addr) {
	length := addr.BitLen() / 8
	if packNumber(p, &length); p.reading {
		*addr, _ = netip.AddrFromSlice(p.take(length))
	} else {
		bytes := addr.As16()
		p.data = append(p.data, bytes[16-length:]...)
	}
}

func (p *packer) take(n int) (taken []byte) {
	if uint(n) > uint(len(p.data)) {
		p.fail()
		return nil
	}
	taken, p.data = p.data[:n:n], p.data[n:]
	return taken
}

func (p *packer) fail() { p.data, p.failed = nil, true }

// Package hello computes the JA3 and JA4 fingerprints of a TLS client's first message.
package hello

import (
	"crypto/md5"
	"crypto/sha256"
	"crypto/tls"
	"encoding/hex"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

const (
	serverName        = 0x0000
	alpn              = 0x0010
	supportedVersions = 0x002b
	// maxCount is the most that JA4's two digits can say.
	maxCount = 99
)

// JA3 gives the MD5 form. crypto/tls hides the legacy version of a hello that lists its versions, so this takes
// the 1.2 that the standard requires there.
func JA3(h *tls.ClientHelloInfo) string {
	version := uint16(tls.VersionTLS12)
	if !slices.Contains(h.Extensions, supportedVersions) {
		version = min(version, highestVersion(h))
	}
	const base = 10
	decimal := func(n uint16) string { return strconv.FormatUint(uint64(n), base) }
	sum := md5.Sum([]byte(strings.Join([]string{
		decimal(version), join(ungreased(h.CipherSuites), decimal, "-"), join(ungreased(h.Extensions), decimal, "-"),
		join(ungreased(h.SupportedCurves), decimal, "-"), join(ungreased(h.SupportedPoints), decimal, "-"),
	}, ",")))
	return hex.EncodeToString(sum[:])
}

// JA4 gives the form for TLS over TCP, which does not depend on the order of ciphers and extensions.
func JA4(h *tls.ClientHelloInfo) string {
	ciphers, extensions, named := ungreased(h.CipherSuites), ungreased(h.Extensions), 'i'
	if slices.Contains(extensions, serverName) {
		named = 'd'
	}
	head := fmt.Sprintf("t%s%c%02d%02d%s", versionName(highestVersion(h)), named, min(len(ciphers), maxCount), min(len(extensions), maxCount), protocolEnds(h))

	hexadecimal := func(n uint16) string { return hex.EncodeToString([]byte{byte(n >> 8), byte(n)}) }
	slices.Sort(ciphers)
	slices.Sort(extensions)
	rest := join(slices.DeleteFunc(extensions, func(n uint16) bool { return n == serverName || n == alpn }), hexadecimal, ",")
	if schemes := ungreased(h.SignatureSchemes); rest != "" && len(schemes) > 0 {
		rest += "_" + join(schemes, hexadecimal, ",")
	}
	return head + "_" + digest(join(ciphers, hexadecimal, ",")) + "_" + digest(rest)
}

// ungreased copies a list without the random values of RFC 8701.
func ungreased[T ~uint8 | ~uint16](list []T) []uint16 {
	kept := make([]uint16, 0, len(list))
	for _, value := range list {
		if n := uint16(value); n&0x0f0f != 0x0a0a || n>>8 != n&0xff {
			kept = append(kept, n)
		}
	}
	return kept
}

func join(list []uint16, format func(uint16) string, separator string) string {
	texts := make([]string, len(list))
	for i, n := range list {
		texts[i] = format(n)
	}
	return strings.Join(texts, separator)
}

func highestVersion(h *tls.ClientHelloInfo) uint16 {
	return slices.Max(append(ungreased(h.SupportedVersions), 0))
}

func versionName(version uint16) string {
	if version < tls.VersionTLS10 || version > tls.VersionTLS13 {
		return "00"
	}
	return "1" + strconv.Itoa(int(version-tls.VersionTLS10))
}

// protocolEnds gives the first and last character of the first protocol, or of its hex form if either is no letter or digit.
func protocolEnds(h *tls.ClientHelloInfo) string {
	if len(h.SupportedProtos) == 0 || h.SupportedProtos[0] == "" {
		return "00"
	}
	isPlain := func(c byte) bool { return c >= '0' && c <= '9' || c|0x20 >= 'a' && c|0x20 <= 'z' }
	name := h.SupportedProtos[0]
	if !isPlain(name[0]) || !isPlain(name[len(name)-1]) {
		name = hex.EncodeToString([]byte(name))
	}
	return name[:1] + name[len(name)-1:]
}

func digest(text string) string {
	var sum [sha256.Size]byte
	if text != "" {
		sum = sha256.Sum256([]byte(text))
	}
	return hex.EncodeToString(sum[:6])
}

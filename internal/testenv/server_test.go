package testenv

import (
	"errors"
	"net"
	"strings"
	"syscall"
	"testing"
)

// Packages are tested side by side, and another's server must not take the port of one that is stopped for a fault.
func TestAStoppedServerKeepsItsPorts(t *testing.T) {
	redis, clickHouse := StartRedis(t), PrivateClickHouse(t)
	redis.Stop()
	clickHouse.Stop()
	for _, url := range []string{redis.URL(), clickHouse.URL, clickHouse.HTTPURL} {
		_, address, _ := strings.Cut(url, "://")
		marker, err := net.ListenPacket("udp", address)
		if err == nil {
			marker.Close()
		}
		if !errors.Is(err, syscall.EADDRINUSE) {
			t.Errorf("reserving the port of %s again gave %v, want %v", url, err, syscall.EADDRINUSE)
		}
	}
}

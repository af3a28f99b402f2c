package testenv

import (
	"net"
	"strings"
	"testing"
)

// Fault tests kill clients at any moment, and chDB on its own would abort.
func TestClickHouseOutlivesClientsThatLeaveMidHandshake(t *testing.T) {
	const hello = "\x00\x01a\x01\x01\xa0\xa9\x03\x00\x07default\x00"
	server := PrivateClickHouse(t)
	for range 20 {
		conn, err := net.Dial("tcp", strings.TrimPrefix(server.URL, "clickhouse://"))
		if err != nil {
			t.Fatal(err)
		}
		if _, err := conn.Write([]byte(hello)); err != nil {
			t.Fatal(err)
		}
		conn.Close()
		if answer := server.Query("SELECT 1"); answer != "1" {
			t.Fatalf("got %q", answer)
		}
	}
}

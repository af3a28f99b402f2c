package main

import (
	"log/slog"
	"net"
	"os"
)

// tellSystemd ends the start of a unit with Type=notify.
func tellSystemd(log *slog.Logger) {
	socket := os.Getenv("NOTIFY_SOCKET")
	if socket == "" {
		return
	}
	conn, err := net.Dial("unixgram", socket)
	if err == nil {
		defer conn.Close()
		_, err = conn.Write([]byte("READY=1"))
	}
	if err != nil {
		log.Warn("systemd could not be told that levee has started", "error", err)
	}
}

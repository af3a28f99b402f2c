// Package bpf loads the XDP program in c/ and keeps its pinned state. "make generate-xdp" compiles the program.
package bpf

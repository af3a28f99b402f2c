// Package xdp drops banned clients' packets in the kernel: with XDP, or failing that with nftables.
// What it puts there outlives the process, and expires without it. Its API serves levee's own daemon.
package xdp

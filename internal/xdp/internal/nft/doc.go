// Package nft does the XDP program's work with nftables sets, where XDP cannot be had.
package nft

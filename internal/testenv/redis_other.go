//go:build !linux

package testenv

import "syscall"

func redisProcess() *syscall.SysProcAttr { return nil }

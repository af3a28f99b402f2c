package testenv

import "syscall"

// redisProcess ends the server even if the test binary is killed.
func redisProcess() *syscall.SysProcAttr { return &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL} }

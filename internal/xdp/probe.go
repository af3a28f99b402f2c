package xdp

// Prospects says what stands in the way of a filter. Each error is nil where nothing does.
type Prospects struct {
	// Release is the kernel's.
	Release string
	// Up says that the interface is, and InUse that a running levee looks after it.
	Up, InUse bool
	// LocalPorts is the range of ports to which packets pass as replies.
	LocalPorts [2]uint16

	// These are about XDP. Program and Device are asked only with the Privilege.
	Privilege, PinDir, Program, Device error
	// Attached is the mode of a program that levee has left there, or empty.
	Attached string

	NFTables error
}

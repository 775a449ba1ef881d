//go:build !linux

package wire

import "net"

// Direct returns conn. Only on Linux does it change how system calls are made.
func Direct(conn net.Conn) net.Conn { return conn }

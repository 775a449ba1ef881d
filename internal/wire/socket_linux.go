package wire

import (
	"io"
	"net"
	"os"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Direct returns conn with reads and writes that do not tell Go's scheduler of their
// system calls. They never block, but on a busy machine the peer that a write wakes
// takes the core, and the scheduler then mistakes the call for a blocked one and
// starts another thread. That churn was a sixth of the coordinator's time.
func Direct(conn net.Conn) net.Conn {
	tcp, ok := conn.(*net.TCPConn)
	if !ok {
		return conn
	}
	raw, err := tcp.SyscallConn()
	if err != nil {
		return conn
	}
	s := &socket{Conn: conn, raw: raw, in: transfer{call: unix.SYS_RECVFROM}, out: transfer{call: unix.SYS_SENDTO, flags: unix.MSG_NOSIGNAL}}
	s.in.try, s.out.try = s.in.attempt, s.out.attempt
	return s
}

// socket allows one reader and one writer at a time.
type socket struct {
	net.Conn
	raw     syscall.RawConn
	in, out transfer
}

// transfer is the state of one direction, kept here so that a call allocates nothing.
type transfer struct {
	call, flags uintptr
	try         func(fd uintptr) bool
	data        []byte
	done        int
	errno       syscall.Errno
}

// attempt reports false if the socket is not ready.
func (t *transfer) attempt(fd uintptr) bool {
	for {
		n, _, errno := unix.RawSyscall6(t.call, fd, uintptr(unsafe.Pointer(&t.data[0])), uintptr(len(t.data)), t.flags, 0, 0)
		if t.done, t.errno = int(n), errno; errno != unix.EINTR {
			return errno != unix.EAGAIN
		}
	}
}

func (t *transfer) finish(name string, err error) (int, error) {
	if t.data = nil; err == nil && t.errno != 0 {
		err = os.NewSyscallError(name, t.errno)
	}
	if err != nil {
		return 0, err
	}
	return t.done, nil
}

func (s *socket) Read(b []byte) (int, error) {
	if len(b) == 0 {
		return 0, nil
	}
	s.in.data = b
	n, err := s.in.finish("read", s.raw.Read(s.in.try))
	if n == 0 && err == nil {
		err = io.EOF
	}
	return n, err
}

func (s *socket) Write(b []byte) (written int, err error) {
	for written < len(b) && err == nil {
		var n int
		s.out.data = b[written:]
		n, err = s.out.finish("write", s.raw.Write(s.out.try))
		written += n
	}
	return written, err
}

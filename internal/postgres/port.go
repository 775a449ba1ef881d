package postgres

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"net/url"
	"os"
	"strconv"
	"syscall"
)

// Host is the address that servers listen on, unless their Config names others.
const Host = "127.0.0.1"

// ErrPortTaken reports that another program listens on a server's port.
var ErrPortTaken = errors.New("another program is using the port")

// Address returns the host:port of a local port.
func Address(port int) string { return net.JoinHostPort(Host, strconv.Itoa(port)) }

// URL returns the superuser's connection URL for a database at a local port.
func URL(port int, password, database string) string {
	u := url.URL{
		Scheme:   "postgres",
		User:     url.UserPassword(Superuser, password),
		Host:     Address(port),
		Path:     "/" + database,
		RawQuery: "sslmode=disable",
	}
	return u.String()
}

// FreePort picks an unused port outside the kernel's ephemeral range, so that no
// outgoing connection takes it while its server is down.
func FreePort() (int, error) {
	const first, last = 10000, 65535
	low, high := ephemeralRange()
	if low <= first && high >= last {
		low, high = 0, 0 // No port is safe, so any will do.
	}
	for range 10000 {
		port := first + rand.IntN(last-first+1)
		if (port < low || port > high) && !portTaken(Host, port) {
			return port, nil
		}
	}
	return 0, errors.New("found no free port on " + Host)
}

func ephemeralRange() (low, high int) {
	if text, err := os.ReadFile("/proc/sys/net/ipv4/ip_local_port_range"); err == nil {
		if _, err := fmt.Sscan(string(text), &low, &high); err == nil {
			return low, high
		}
	}
	return 32768, 65535
}

func portTaken(host string, port int) bool {
	l, err := net.Listen("tcp", net.JoinHostPort(host, strconv.Itoa(port)))
	if err == nil {
		_ = l.Close()
	}
	return errors.Is(err, syscall.EADDRINUSE)
}

// Package manual holds only tests, of the README and the pages under docs.
package manual

// Package durable changes files so that a crash or a power cut leaves the old state or the new.
package durable

import (
	"bytes"
	"errors"
	"io"
	"os"
	"path/filepath"
)

// WriteFile replaces a file with one that only its owner can read.
func WriteFile(path string, content []byte) error { return Write(path, bytes.NewReader(content)) }

// Write is WriteFile for a stream. Until it ends, the content is in a file whose name begins with a dot.
func Write(path string, content io.Reader) error {
	temp, err := os.CreateTemp(filepath.Dir(path), "."+filepath.Base(path)+"-")
	if err != nil {
		return err
	}
	_, err = io.Copy(temp, content)
	if err = errors.Join(err, temp.Sync(), temp.Close()); err != nil {
		return errors.Join(err, os.Remove(temp.Name()))
	}
	return Rename(temp.Name(), path)
}

// Rename is os.Rename, flushed.
func Rename(from, to string) error {
	if err := os.Rename(from, to); err != nil {
		return err
	}
	return Sync(filepath.Dir(to))
}

// Sync flushes a file, or a folder's list of names.
func Sync(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(file.Sync(), file.Close())
}

// Package archive keeps compressed objects in a folder or in S3-compatible storage, and ships servers' logs there.
//
//	logs/STREAM/FILE.zst       one file of a node's write-ahead log
//	bases/STREAM/TIME.tar.zst  a base backup of the node, and TIME.json.zst, which describes it
//	points/TIME.json.zst       a restore point
//
// Each object is a Zstandard frame with a checksum, and appears whole or not at all.
package archive

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/url"
	"path/filepath"
	"strings"

	"github.com/klauspost/compress/zstd"
)

const suffix = ".zst"

// store holds bytes under keys with slashes.
type store interface {
	put(ctx context.Context, key string, content io.Reader) error
	// get and has tell of a missing object by fs.ErrNotExist.
	get(ctx context.Context, key string) (io.ReadCloser, error)
	has(ctx context.Context, key string) error
	// list returns the keys under a prefix that ends in a slash, in order.
	list(ctx context.Context, prefix string) ([]string, error)
	remove(ctx context.Context, key string) error
}

// Archive is safe for concurrent use.
type Archive struct {
	// URL has a folder as an absolute path.
	URL   string
	store store
}

// Open takes a folder's path, a file: URL, or s3://BUCKET/PREFIX with the optional parameters endpoint and region.
func Open(address string) (*Archive, error) {
	if !strings.Contains(address, "://") {
		path, err := filepath.Abs(address)
		return &Archive{path, folder(path)}, err
	}
	u, err := url.Parse(address)
	switch {
	case err != nil || u.User != nil:
		return nil, errors.New("the archive's URL is malformed, or has a password: put S3's keys in AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY")
	case u.Scheme == "file" && (u.Host == "" || u.Host == "localhost") && u.Path != "":
		return Open(u.Path)
	case u.Scheme == "s3" && u.Host != "":
		b, err := openBucket(u)
		return &Archive{address, b}, err
	}
	return nil, fmt.Errorf("the archive must be a folder, file:///PATH or s3://BUCKET/PREFIX, and not start with %s://", u.Scheme)
}

// Check fails unless the archive can be written.
func (a *Archive) Check(ctx context.Context) error {
	const key = "check"
	if err := a.Put(ctx, key, strings.NewReader(key)); err != nil {
		return err
	}
	return a.Remove(ctx, key)
}

// Put stores content, unless reading that fails.
func (a *Archive) Put(ctx context.Context, key string, content io.Reader) error {
	packed, packing := io.Pipe()
	done := make(chan struct{})
	go func() {
		defer close(done)
		encoder, err := zstd.NewWriter(packing, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderConcurrency(1), zstd.WithZeroFrames(true))
		if err == nil {
			if _, err = io.Copy(encoder, content); err == nil {
				err = encoder.Close()
			}
		}
		if err != nil {
			// The S3 client takes a bare io.ErrUnexpectedEOF for the end of a part, and would go on to store the object.
			err = fmt.Errorf("%w", err)
		}
		packing.CloseWithError(err)
	}()
	err := a.store.put(ctx, key+suffix, packed)
	packed.CloseWithError(err)
	<-done
	return a.explain("write", key, err)
}

// ErrUnavailable marks a failure of the store, which says nothing of what it holds.
var ErrUnavailable = errors.New("the archive is unavailable")

type unavailable struct{ error }

func (u unavailable) Unwrap() []error { return []error{u.error, ErrUnavailable} }

func fromStore(err error) error {
	if err == nil || errors.Is(err, io.EOF) || errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return unavailable{err}
}

type storeReader struct{ io.Reader }

func (r storeReader) Read(p []byte) (int, error) {
	n, err := r.Reader.Read(p)
	return n, fromStore(err)
}

// Get passes an object's content to use, and fails if that is damaged, however much use has read.
func (a *Archive) Get(ctx context.Context, key string, use func(io.Reader) error) error {
	packed, err := a.store.get(ctx, key+suffix)
	if err != nil {
		return a.explain("read", key, fromStore(err))
	}
	defer func() { _ = packed.Close() }()
	// The decoder would take an empty file for empty content.
	buffered := bufio.NewReader(storeReader{packed})
	if _, err := buffered.Peek(1); errors.Is(err, io.EOF) {
		return a.explain("read", key, io.ErrUnexpectedEOF)
	} else if err != nil {
		return a.explain("read", key, err)
	}
	decoder, err := zstd.NewReader(buffered, zstd.WithDecoderConcurrency(1))
	if err != nil {
		return err
	}
	defer decoder.Close()
	if err = use(decoder); err == nil {
		_, err = io.Copy(io.Discard, decoder)
	}
	return a.explain("read", key, err)
}

// PutJSON stores a value.
func (a *Archive) PutJSON(ctx context.Context, key string, value any) error {
	text, err := json.Marshal(value)
	if err != nil {
		return err
	}
	return a.Put(ctx, key, bytes.NewReader(text))
}

// GetJSON reads what PutJSON has stored.
func (a *Archive) GetJSON(ctx context.Context, key string, into any) error {
	return a.Get(ctx, key, func(content io.Reader) error { return json.NewDecoder(content).Decode(into) })
}

// Has returns an error that is fs.ErrNotExist if there is no such object.
func (a *Archive) Has(ctx context.Context, key string) error {
	return a.explain("find", key, a.store.has(ctx, key+suffix))
}

// List returns the keys in a folder of the archive, at any depth and in order.
func (a *Archive) List(ctx context.Context, folder string) (keys []string, err error) {
	found, err := a.store.list(ctx, folder+"/")
	for _, key := range found {
		if key, ours := strings.CutSuffix(key, suffix); ours {
			keys = append(keys, key)
		}
	}
	if err != nil {
		err = fmt.Errorf("list %s in the archive %s: %w", folder, a.URL, fromStore(err))
	}
	return keys, err
}

// Remove deletes an object, if it is there.
func (a *Archive) Remove(ctx context.Context, key string) error {
	return a.explain("delete", key, a.store.remove(ctx, key+suffix))
}

func (a *Archive) explain(action, key string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s %s in the archive: %w", action, key+suffix, err)
}

package archive

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/url"
	"os"
	"strings"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"
)

// partSize is how much of an upload is in memory. S3 takes 10,000 parts, so it bounds an object to 1.25 TB.
const partSize = 128 << 20

// bucket is a store in S3-compatible storage.
type bucket struct {
	client       *minio.Client
	name, prefix string
}

func openBucket(u *url.URL) (*bucket, error) {
	options := u.Query()
	for name := range options {
		if name != "endpoint" && name != "region" {
			return nil, fmt.Errorf("the archive's URL takes the parameters endpoint and region, not %q", name)
		}
	}
	endpoint, err := url.Parse(cmp.Or(options.Get("endpoint"), os.Getenv("AWS_ENDPOINT_URL_S3"), os.Getenv("AWS_ENDPOINT_URL"), "https://s3.amazonaws.com"))
	if err != nil || endpoint.Host == "" || endpoint.Scheme != "http" && endpoint.Scheme != "https" {
		return nil, errors.New("the archive's endpoint must be an http or https URL")
	}
	keys := credentials.NewChainCredentials([]credentials.Provider{&credentials.EnvAWS{}, &credentials.FileAWSCredentials{}})
	if _, err := keys.GetWithContext(nil); err != nil {
		return nil, err
	}
	b := &bucket{name: u.Host, prefix: strings.TrimPrefix(strings.Trim(u.Path, "/")+"/", "/")}
	b.client, err = minio.New(endpoint.Host, &minio.Options{
		Creds: keys, Secure: endpoint.Scheme == "https", Region: cmp.Or(options.Get("region"), os.Getenv("AWS_REGION")),
	})
	return b, err
}

func (b *bucket) put(ctx context.Context, key string, content io.Reader) error {
	// An object of known size goes in one request.
	const small = 32 << 20
	head, err := io.ReadAll(io.LimitReader(content, small))
	if err != nil {
		return err
	}
	size := int64(len(head))
	if content = io.MultiReader(bytes.NewReader(head), content); size == small {
		size = -1
	} else {
		content = bytes.NewReader(head)
	}
	_, err = b.client.PutObject(ctx, b.name, b.prefix+key, content, size, minio.PutObjectOptions{PartSize: partSize})
	return err
}

func (b *bucket) get(ctx context.Context, key string) (io.ReadCloser, error) {
	content, _, _, err := minio.Core{Client: b.client}.GetObject(ctx, b.name, b.prefix+key, minio.GetObjectOptions{})
	return content, asMissing(err)
}

func (b *bucket) has(ctx context.Context, key string) error {
	_, err := b.client.StatObject(ctx, b.name, b.prefix+key, minio.StatObjectOptions{})
	return asMissing(err)
}

func (b *bucket) list(ctx context.Context, prefix string) (keys []string, err error) {
	for object := range b.client.ListObjectsIter(ctx, b.name, minio.ListObjectsOptions{Prefix: b.prefix + prefix, Recursive: true}) {
		if object.Err != nil {
			return nil, object.Err
		}
		keys = append(keys, strings.TrimPrefix(object.Key, b.prefix))
	}
	return keys, ctx.Err()
}

func (b *bucket) remove(ctx context.Context, key string) error {
	return b.client.RemoveObject(ctx, b.name, b.prefix+key, minio.RemoveObjectOptions{})
}

func asMissing(err error) error {
	if err != nil && minio.ToErrorResponse(err).Code == minio.NoSuchKey {
		return fs.ErrNotExist
	}
	return err
}

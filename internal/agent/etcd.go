package agent

import (
	"context"
	"fmt"
	"net/url"
	"time"

	"go.etcd.io/etcd/client/pkg/v3/transport"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/server/v3/embed"
	"go.etcd.io/etcd/server/v3/etcdserver/api/v3client"
	"go.uber.org/zap"
)

// Etcd says how to reach an etcd cluster. The files are optional.
type Etcd struct {
	Endpoints     []string
	CA, Cert, Key string
}

// Connect returns a client, which keeps trying an etcd that is down.
func (e Etcd) Connect() (*clientv3.Client, error) {
	cfg := clientv3.Config{Endpoints: e.Endpoints, Logger: zap.NewNop(), DialKeepAliveTime: 10 * time.Second, DialKeepAliveTimeout: time.Second}
	if e.CA+e.Cert+e.Key != "" {
		var err error
		if cfg.TLS, err = (transport.TLSInfo{TrustedCAFile: e.CA, CertFile: e.Cert, KeyFile: e.Key}).ClientConfig(); err != nil {
			return nil, fmt.Errorf("load etcd's certificates: %w", err)
		}
	}
	return clientv3.New(cfg)
}

// Embed runs an etcd of one member in this process, with its data in dir. It serves clients at the
// given URLs, and with none has no socket at all.
func Embed(ctx context.Context, dir string, serve ...url.URL) (client *clientv3.Client, stop func(), err error) {
	cfg := embed.NewConfig()
	cfg.Dir, cfg.ListenPeerUrls, cfg.ListenClientUrls, cfg.AdvertiseClientUrls = dir, nil, serve, serve
	cfg.ZapLoggerBuilder = embed.NewZapLoggerBuilder(zap.NewNop())
	cfg.AutoCompactionMode, cfg.AutoCompactionRetention = embed.CompactorModePeriodic, "1h"
	etcd, err := embed.StartEtcd(cfg)
	if err != nil {
		return nil, nil, fmt.Errorf("start etcd in %s: %w", dir, err)
	}
	select {
	case <-etcd.Server.ReadyNotify():
	case <-ctx.Done():
		etcd.Close()
		return nil, nil, ctx.Err()
	}
	client = v3client.New(etcd.Server)
	return client, func() {
		_ = client.Close()
		etcd.Close()
	}, nil
}

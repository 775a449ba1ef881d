//go:build soak

package backup_test

import (
	"fmt"
	"os/exec"
	"testing"
	"time"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"
	"github.com/stretchr/testify/require"

	"sherd/internal/backup"
	"sherd/internal/banktest"
	"sherd/internal/postgres"
)

// startS3 runs SeaweedFS, and returns the URL of an archive in it.
func startS3(t *testing.T) string {
	t.Setenv("AWS_ACCESS_KEY_ID", "sherd")
	t.Setenv("AWS_SECRET_ACCESS_KEY", "a secret")
	args := []string{"server", "-s3", "-ip=" + postgres.Host, "-dir=" + t.TempDir(), "-master.volumeSizeLimitMB=256", "-volume.max=64", "-s3.port.iceberg=0", "-master.telemetry=false"}
	var port int
	for _, flag := range []string{"master.port", "master.port.grpc", "volume.port", "volume.port.grpc", "filer.port", "filer.port.grpc", "s3.port.grpc", "s3.port"} {
		var err error
		port, err = postgres.FreePort()
		require.NoError(t, err)
		args = append(args, fmt.Sprintf("-%s=%d", flag, port))
	}
	server := exec.Command("weed", args...)
	require.NoError(t, server.Start())
	t.Cleanup(func() { _, _ = server.Process.Kill(), server.Wait() })
	client, err := minio.New(postgres.Address(port), &minio.Options{Creds: credentials.NewEnvAWS(), MaxRetries: 1})
	require.NoError(t, err)
	require.Eventually(t, func() bool { return client.MakeBucket(t.Context(), "backups", minio.MakeBucketOptions{}) == nil }, time.Minute, 200*time.Millisecond)
	return "s3://backups/bank?endpoint=http://" + postgres.Address(port)
}

func TestRestoreFromS3AcrossFailoversSoak(t *testing.T) {
	r := newRig(t, startS3(t), 2, 1)
	r.restoreUnderLoad(func(b *banktest.Bank) {
		for _, node := range []string{r.HomeURL, r.WorkerURLs[0], r.WorkerURLs[0]} {
			r.AwaitStandby(t, node)
			r.DestroyPrimary(t, node)
			b.AwaitProgress(50)
		}
	})
	r.take()
	pruned, err := backup.Prune(t.Context(), r.archive, 1)
	require.NoError(t, err)
	require.Equal(t, 2, pruned)
	points, err := backup.Verify(t.Context(), r.archive, new(backup.Progress))
	require.NoError(t, err)
	require.Len(t, points, 1)
	require.NoError(t, points[0].Problem)
}

package local

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestSettingsShareTheMachine(t *testing.T) {
	large := machine{cores: 16, memory: 48 * gb, shm: 24 * gb}.settings(3, 2)
	require.Equal(t, "4096MB", large["shared_buffers"])
	require.Equal(t, "64MB", large["work_mem"])
	require.Equal(t, "7", large["max_parallel_workers_per_gather"])
	require.NotContains(t, large, "dynamic_shared_memory_type")

	container := machine{cores: 1, memory: 512 * mb, shm: 64 * mb}.settings(9, 8)
	require.Equal(t, "32MB", container["shared_buffers"])
	require.Equal(t, "4MB", container["work_mem"])
	require.Equal(t, "0", container["max_parallel_workers_per_gather"])
	require.Equal(t, large["max_worker_processes"], container["max_worker_processes"], "one could not be the other's standby")
	require.Equal(t, "sysv", container["dynamic_shared_memory_type"])

	require.Equal(t, "3", machine{cores: 4}.settings(1, 0)["max_parallel_workers_per_gather"])
}

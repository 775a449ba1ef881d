package local

import (
	"runtime"
	"strconv"
	"syscall"

	"sherd/internal/postgres"
	"sherd/internal/ram"
)

const (
	mb = 1 << 20
	gb = 1 << 30

	maxConnections = 300
)

// machine is what the nodes have to share. Sizes are in bytes.
type machine struct {
	cores  int
	memory uint64
	shm    uint64 // size of /dev/shm, or 0 if there is none
}

// thisMachine measures the machine, within its container's limits. A measure
// that is not to be had stays 0, which yields the smallest settings.
func thisMachine() machine {
	m := machine{cores: runtime.GOMAXPROCS(0), memory: uint64(ram.Size())}
	var shm syscall.Statfs_t
	if syscall.Statfs("/dev/shm", &shm) == nil {
		m.shm = shm.Blocks * uint64(shm.Bsize)
	}
	return m
}

// MachineSettings sizes a server that has this machine to itself.
func MachineSettings() postgres.Settings { return thisMachine().settings(1, 1) }

// settings sizes one of the machine's servers, of which workers hold shards.
func (m machine) settings(servers, workers int) postgres.Settings {
	share := m.memory / uint64(servers)
	// A cross-shard query runs on all workers at once, and each leader takes a core.
	helpers := min(max(m.cores/max(workers, 1)-1, 0), 8)
	s := postgres.Settings{
		"shared_buffers":       size(share/4, 32*mb, 8*gb),
		"effective_cache_size": size(share/4*3, 128*mb, 1024*gb),
		"work_mem":             size(share/256, 4*mb, 256*mb),
		"maintenance_work_mem": size(share/16, 64*mb, 1*gb),
		"wal_buffers":          size(share/128, 4*mb, 64*mb),
		"max_wal_size":         size(share/2, 1*gb, 8*gb),

		"max_connections": strconv.Itoa(maxConnections),
		// Every connection may be part of a transaction that spans nodes.
		"max_prepared_transactions": strconv.Itoa(maxConnections),

		// A standby does not start with fewer than its primary, which may have more cores.
		"max_worker_processes":            strconv.Itoa(max(m.cores+8, 136)),
		"max_parallel_workers":            strconv.Itoa(m.cores),
		"max_parallel_workers_per_gather": strconv.Itoa(helpers),

		"fsync": "on",
		// Every node would compile the same query, which costs more than it saves.
		"jit": "off",
	}
	if m.shm != 0 && m.shm < gb {
		// Parallel hash joins would overflow a container's 64 MB of /dev/shm.
		s["dynamic_shared_memory_type"] = "sysv"
	}
	return s
}

// size formats a number of bytes as a setting, within bounds.
func size(bytes, least, most uint64) string {
	return strconv.FormatUint(min(max(bytes, least), most)/mb, 10) + "MB"
}

package sql

/*
#define _GNU_SOURCE
#include <pthread.h>

// The library recurses on the stack of whichever thread calls it, and MaxDepth
// assumes the usual 8 MiB. New threads get only 2 MiB from glibc when the stack
// limit is "unlimited", and less from musl. This runs before Go starts any.
__attribute__((constructor)) static void widen_thread_stacks(void) {
	pthread_attr_t attr;
	if (pthread_attr_init(&attr) == 0) {
		pthread_attr_setstacksize(&attr, 8 << 20);
		pthread_setattr_default_np(&attr);
		pthread_attr_destroy(&attr);
	}
}
*/
import "C"

/* Preloaded into a server, this kills it at its nth fsync, where n is in KILL_AT_SYNC. */
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

static atomic_int calls;

int fsync(int file) {
    if (++calls == atoi(getenv("KILL_AT_SYNC"))) {
        kill(getpid(), SIGKILL);
    }
    return syscall(SYS_fsync, file);
}

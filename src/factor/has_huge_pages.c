/* Linked in beside mimalloc, this has it step aside for glibc where the kernel gives no huge pages. */
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

/* It runs inside the first `malloc`, and the program may have an `open` of its own that allocates. */
__attribute__((visibility("hidden"))) int pgoforge_has_huge_pages(void) {
    const int before = errno;
    char modes[64] = "";
    if (syscall(SYS_prctl, PR_GET_THP_DISABLE, 0, 0, 0, 0) != 1) {
        const long file = syscall(SYS_openat, AT_FDCWD, "/sys/kernel/mm/transparent_hugepage/enabled", O_RDONLY | O_CLOEXEC);
        if (file >= 0) syscall(SYS_read, file, modes, sizeof modes - 1), syscall(SYS_close, file);
    }
    errno = before;
    return strstr(modes, "[always]") || strstr(modes, "[madvise]");
}

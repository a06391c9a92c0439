/* Does one unit of work, and ends in the way that its argument names. A program that it becomes does another. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

int longest(int limit);
static volatile int limit = 20000;
static void work(void) {
    if (longest(limit) != 278) abort();
}

static void report_crash(int number) {
    signal(number, SIG_DFL);
    raise(number);
}

int main(int argc, char **argv) {
    char *self = argv[0], *again[] = {self, "return", NULL}, *nothing[] = {NULL};
#define WAY(name) if (!strcmp(argv[1], name))
    WAY("default-action") {
        if (signal(SIGSEGV, report_crash) != SIG_DFL) return 1;
    }
    WAY("user") {
        if (fork()) return wait(NULL) < 0;
        for (int file = 3; file < 1024; file++) close(file);
        if (geteuid() == 0 && setuid(65534)) return 1;
    }
    WAY("root") {
        if (geteuid() == 0 && chroot(argv[2]) == 0 && (chdir("/") || setuid(65534))) return 1;
    }
    work();
    WAY("execl") execl(self, self, "return", (char *)NULL);
    WAY("execlp") execlp(self, self, "return", (char *)NULL);
    WAY("execle") execle(self, self, "return", (char *)NULL, nothing);
    WAY("execvpe") execvpe(self, again, nothing);
    WAY("fexecve") fexecve(open(self, O_RDONLY), again, nothing);
    WAY("execveat") syscall(SYS_execveat, AT_FDCWD, self, again, nothing, 0);
    WAY("failed-exec") execl("/nowhere", self, (char *)NULL), work();
    WAY("exit_group") syscall(SYS_exit_group, 0);
    WAY("clearenv") clearenv();
    WAY("crash") *(volatile int *)NULL = 0;
    WAY("default-action") *(volatile int *)NULL = 0;
    WAY("kill") raise(SIGKILL);
#ifdef PLUGIN
    /* The plugin's unit is in a library that is gone by the end, and in one that is not. */
    if (!strncmp(argv[1], "plugin", 6)) {
        void *plugin = dlopen(argv[2], RTLD_NOW);
        ((int (*)(int))dlsym(plugin, "longest"))(limit);
        WAY("plugin-closed") dlclose(plugin), abort();
        _exit(0);
    }
#endif
    return 0;
}

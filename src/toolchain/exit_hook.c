/* Linked into instrumented programs only. The profile runtimes write their counts in `exit`;
 * this saves them on the other ways out. */
#define _GNU_SOURCE
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

#ifdef GCOV
void __gcov_dump(void);
void __gcov_reset(void);
#define WRITE __gcov_dump
#define RESET __gcov_reset
#else
int __llvm_profile_write_file(void);
void __llvm_profile_reset_counters(void);
#define WRITE __llvm_profile_write_file
#define RESET __llvm_profile_reset_counters
#endif

/* A child of `vfork` shares its parent's counters and runs no fork handler, so it saves nothing. */
static pid_t owner;

static void save(void) {
    if (getpid() == owner) {
        WRITE();
        RESET();
    }
}

/* The parent will save what was counted before the fork. */
static void adopt(void) {
    owner = getpid();
    RESET();
}

static void die(int number) {
    save();
    signal(number, SIG_DFL);
    raise(number);
}

__attribute__((constructor)) static void install(void) {
    static const int fatal[] = {SIGHUP, SIGINT, SIGQUIT, SIGABRT, SIGTERM, SIGUSR1, SIGUSR2, SIGPWR};
    /* Instrumented frames are larger. The kernel leaves at least 128 MiB for the stack to grow into. */
    const rlim_t stack = 100 << 20;
    struct rlimit limit;
    if (getrlimit(RLIMIT_STACK, &limit) == 0 && limit.rlim_cur < stack && limit.rlim_max >= stack) {
        limit.rlim_cur = stack;
        setrlimit(RLIMIT_STACK, &limit);
    }
    owner = getpid();
    pthread_atfork(NULL, NULL, adopt);
    for (size_t i = 0; i < sizeof fatal / sizeof *fatal; i++) {
        struct sigaction action;
        if (sigaction(fatal[i], NULL, &action) == 0 && action.sa_handler == SIG_DFL) {
            action.sa_handler = die;
            sigfillset(&action.sa_mask);
            sigaction(fatal[i], &action, NULL);
        }
    }
}

#define SAVE_BEFORE(type, name, parameters, call)                                                  \
    type __real_##name parameters;                                                                 \
    __attribute__((weak)) type __wrap_##name parameters {                                          \
        save();                                                                                    \
        call;                                                                                      \
    }

SAVE_BEFORE(void, _exit, (int status), __real__exit(status))
SAVE_BEFORE(void, _Exit, (int status), __real__Exit(status))
SAVE_BEFORE(void, quick_exit, (int status), __real_quick_exit(status))
SAVE_BEFORE(int, execv, (const char *file, char *const *args), return __real_execv(file, args))
SAVE_BEFORE(int, execvp, (const char *file, char *const *args), return __real_execvp(file, args))
SAVE_BEFORE(int, execve, (const char *file, char *const *args, char *const *env),
            return __real_execve(file, args, env))

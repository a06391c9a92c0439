/* Follows `counts_hook.c`, and saves the counts on every way out of a process that can be seen coming. */
#include <stdarg.h>
#include <sys/resource.h>

/* A project's own wrapper of the same function comes first. */
#define WRAPPER __attribute__((weak, visibility("hidden")))
#define WRAP(type, name, parameters) \
    type __real_##name parameters;   \
    WRAPPER type __wrap_##name parameters

typedef void (*handler)(int);
int __real_sigaction(int, const struct sigaction *, struct sigaction *);
handler __real_signal(int, handler);

static const int fatal[] = {SIGHUP,  SIGINT,  SIGQUIT, SIGILL,  SIGTRAP, SIGABRT, SIGBUS,  SIGFPE, SIGUSR1,
                            SIGSEGV, SIGUSR2, SIGPIPE, SIGALRM, SIGTERM, SIGXCPU, SIGXFSZ, SIGPWR, SIGSYS};
#define EACH_FATAL(number) for (const int *number = fatal; number < fatal + sizeof fatal / sizeof *fatal; number++)

static void die(int number) {
    save(NULL);
    __real_signal(number, SIG_DFL);
    raise(number);
}

static void replace_handlers(handler from, handler to) {
    EACH_FATAL(number) {
        struct sigaction action;
        if (__real_sigaction(*number, NULL, &action) != 0 || action.sa_handler != from) continue;
        action.sa_handler = to;
        __real_sigaction(*number, &action, NULL);
    }
}

__attribute__((constructor(101))) static void enter(void) {
    if (!join(die)) return;
    /* Instrumented frames are larger. The kernel leaves at least 128 MiB for the stack to grow into. */
    const rlim_t stack = 100 << 20;
    struct rlimit limit;
    if (getrlimit(RLIMIT_STACK, &limit) == 0 && limit.rlim_cur < stack && limit.rlim_max >= stack) {
        limit.rlim_cur = stack;
        setrlimit(RLIMIT_STACK, &limit);
    }
    replace_handlers(SIG_DFL, die);
}

/* After the module's own destructors, and before libgcov's. */
__attribute__((destructor(101))) static void leave(void) {
    if (!self.process) return;
    save(&self);
    replace_handlers(die, self.process->modules ? self.process->modules->die : SIG_DFL);
}

/* To the program, `die` is the default action. Many install a handler only where they find that, and
 * put it back to end themselves. */
static handler installed(int number, handler asked) {
    EACH_FATAL(known) {
        if (*known == number && asked == SIG_DFL && self.process && self.process->modules) return self.process->modules->die;
    }
    return asked;
}

static handler shown(handler found) {
    for (struct module *module = self.process ? self.process->modules : NULL; module; module = module->next) {
        if (found == module->die) return SIG_DFL;
    }
    return found;
}

WRAPPER handler __wrap_signal(int number, handler asked) { return shown(__real_signal(number, installed(number, asked))); }

WRAPPER int __wrap_sigaction(int number, const struct sigaction *asked, struct sigaction *found) {
    struct sigaction action;
    if (asked) {
        action = *asked;
        action.sa_handler = installed(number, asked->sa_handler);
    }
    int result = __real_sigaction(number, asked ? &action : NULL, found);
    if (result == 0 && found) found->sa_handler = shown(found->sa_handler);
    return result;
}

WRAP(void, _exit, (int status)) { save(NULL), __real__exit(status); }
WRAP(void, _Exit, (int status)) { save(NULL), __real__Exit(status); }
WRAP(void, quick_exit, (int status)) { save(NULL), __real_quick_exit(status); }

WRAP(int, setuid, (uid_t user)) { return hold_folder(user), __real_setuid(user); }
WRAP(int, seteuid, (uid_t user)) { return hold_folder(user), __real_seteuid(user); }
WRAP(int, setreuid, (uid_t real, uid_t user)) { return hold_folder(user), __real_setreuid(real, user); }
WRAP(int, setresuid, (uid_t real, uid_t user, uid_t kept)) { return hold_folder(user), __real_setresuid(real, user, kept); }
WRAP(int, chroot, (const char *root)) { return hold_folder(0), __real_chroot(root); }

static size_t length_of(char *const *list) {
    size_t length = 0;
    while (list && list[length]) length++;
    return length;
}

/* The next program may be instrumented too, and must learn where its counts go. */
static char *const *with_setting(char *const *env, char **copy) {
    if (!self.process || !self.process->tally) return env;
    size_t length = length_of(env);
    for (size_t i = 0; i < length; i++) {
        if (!strncmp(copy[i] = env[i], VARIABLE "=", sizeof VARIABLE)) return env;
    }
    copy[length] = self.process->setting;
    copy[length + 1] = NULL;
    return copy;
}

/* The body of a function that replaces the process by `call`, which takes `passed` for `env`. A child
 * of `vfork` must not allocate. */
#define REPLACE(env, call)                           \
    char *copy[length_of(env) + 2];                  \
    char *const *passed = with_setting(env, copy);   \
    save(NULL);                                      \
    long result = call;                              \
    resume();                                        \
    return result

WRAP(int, execve, (const char *file, char *const *args, char *const *env)) { REPLACE(env, __real_execve(file, args, passed)); }
WRAP(int, execvpe, (const char *file, char *const *args, char *const *env)) { REPLACE(env, __real_execvpe(file, args, passed)); }
WRAP(int, fexecve, (int file, char *const *args, char *const *env)) { REPLACE(env, __real_fexecve(file, args, passed)); }
WRAPPER int __wrap_execv(const char *file, char *const *args) { return __wrap_execve(file, args, environ); }
WRAPPER int __wrap_execvp(const char *file, char *const *args) { return __wrap_execvpe(file, args, environ); }

/* musl and older glibcs have no such function to call. */
WRAPPER int __wrap_execveat(int folder, const char *file, char *const *args, char *const *env, int flags) {
    REPLACE(env, __real_syscall(SYS_execveat, folder, file, args, passed, flags));
}

#define LISTED(name, replace, env)                                                        \
    WRAPPER int __wrap_##name(const char *file, const char *first, ...) {                 \
        va_list rest;                                                                     \
        size_t count = 0;                                                                 \
        va_start(rest, first);                                                            \
        for (const char *arg = first; arg; arg = va_arg(rest, const char *)) count++;     \
        char *const *given = env;                                                         \
        va_end(rest);                                                                     \
        char *args[count + 1];                                                            \
        args[0] = (char *)first;                                                          \
        va_start(rest, first);                                                            \
        for (size_t i = 1; i <= count; i++) args[i] = va_arg(rest, char *);               \
        va_end(rest);                                                                     \
        return replace(file, args, given);                                                \
    }

LISTED(execl, __wrap_execve, environ)
LISTED(execlp, __wrap_execvpe, environ)
LISTED(execle, __wrap_execve, va_arg(rest, char *const *))

/* gcc calls these in place of the usual ones. They would write to wherever the environment now says. */
#define AS_GCOV(name) WRAPPER __typeof__(__wrap_##name) __wrap___gcov_##name __attribute__((alias("__wrap_" #name)));
AS_GCOV(execl) AS_GCOV(execlp) AS_GCOV(execle) AS_GCOV(execv) AS_GCOV(execvp) AS_GCOV(execve)

WRAPPER long __wrap_syscall(long number, ...) {
    long arg[6];
    va_list rest;
    va_start(rest, number);
    for (int i = 0; i < 6; i++) arg[i] = va_arg(rest, long);
    va_end(rest);
    if (number == SYS_execve) return __wrap_execve((char *)arg[0], (char **)arg[1], (char **)arg[2]);
    if (number == SYS_execveat) return __wrap_execveat(arg[0], (char *)arg[1], (char **)arg[2], (char **)arg[3], arg[4]);
    if (number == SYS_exit_group || (number == SYS_exit && __real_syscall(SYS_gettid) == getpid())) save(NULL);
    return __real_syscall(number, arg[0], arg[1], arg[2], arg[3], arg[4], arg[5]);
}

/* Linked into each instrumented program and shared library, with `exit_hook.c` after it. It takes
 * over the writing of counts from the profile runtime, and keeps a tally of the processes that never
 * got to write theirs. Its macros come from `hooks.rs`. */
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <link.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

long __real_syscall(long number, ...);

/* Every command of a workload has this, also one that does not train. */
#define IN_WORKLOAD "LLVM_PROFILE_FILE"
#ifdef GCOV
#define VARIABLE "GCOV_PREFIX"
#else
#define VARIABLE IN_WORKLOAD
#endif

/* A file in the raw folder. Mapped, it stays in reach whatever becomes of a process's user or root. */
struct tally {
    uint32_t one, started, saved;
};

/* A program or a library. Each has a profile runtime of its own. */
struct module {
    struct process *process;
    struct module *next;
    int (*write)(const char *folder);
    void (*reset)(void), (*die)(int);
};

/* What the modules of a process share. It outlives any of them. */
struct process {
    struct module *modules;
    /* NULL unless this process trains. */
    struct tally *tally;
    /* A child of `vfork` shares its parent's counters and runs no fork handler, so it saves nothing. */
    pid_t owner, writing_thread;
    int is_saved, has_failed;
    /* The raw folder, opened before a change of user or root. */
    int handle;
    struct stat held;
    char folder[PATH_MAX], setting[PATH_MAX + sizeof VARIABLE];
};

__attribute__((used)) static struct module self __asm__("pgoforge_module");

/* Modules find each other by this note, since a version script or RTLD_LOCAL would hide a symbol. */
__asm__(".pushsection .note.pgoforge.counts, \"a\", %note\n"
        ".balign 4\n.long 4, 4, 1\n.asciz \"PGF\"\n.long pgoforge_module - .\n"
        ".popsection");

static int find_process(struct dl_phdr_info *file, size_t size, void *found) {
    static const struct { uint32_t sizes[2], type; char name[4]; } header = {{4, 4}, 1, "PGF"};
    (void)size;
    for (const ElfW(Phdr) *segment = file->dlpi_phdr; segment < file->dlpi_phdr + file->dlpi_phnum; segment++) {
        if (segment->p_type != PT_NOTE) continue;
        const char *notes = (const char *)(file->dlpi_addr + segment->p_vaddr);
        const char *note = memmem(notes, segment->p_memsz, &header, sizeof header);
        if (!note) continue;
        const char *way = note + sizeof header;
        *(struct process **)found = ((const struct module *)(way + *(const int32_t *)way))->process;
    }
    return *(struct process **)found != NULL;
}

/* `write_own` takes NULL where the process does not train, and says whether it wrote. */
#ifdef GCOV
/* `__gcov_dump` would also mark other modules as written, when only this one is being unloaded. */
extern char __gcov_root[] __attribute__((visibility("hidden")));
void __gcov_dump_one(void *root), __gcov_reset(void);
#define reset_own __gcov_reset

static int holds(const char *name, const char *value) { return getenv(name) && !strcmp(getenv(name), value); }

/* libgcov reads the environment only now, when the program may have cleared or overwritten it. */
static int write_own(const char *folder) {
    static char prefix[PATH_MAX + sizeof VARIABLE], *own[] = {prefix, "GCOV_PREFIX_STRIP=" DEPTH, NULL};
    char **theirs = environ;
    if (folder && !(holds(VARIABLE, folder) && holds("GCOV_PREFIX_STRIP", DEPTH))) {
        stpcpy(stpcpy(prefix, VARIABLE "="), folder);
        environ = own;
    }
    __gcov_dump_one(__gcov_root);
    if (environ == own) environ = theirs;
    return !folder || faccessat(AT_FDCWD, folder, W_OK, AT_EACCESS) == 0;
}
#else
/* Leaves the runtime's own start-up and exit handler out of the link:
 * https://clang.llvm.org/docs/SourceBasedCodeCoverage.html#using-the-profiling-runtime-without-static-initializers */
__attribute__((weak, visibility("hidden"))) int __llvm_profile_runtime;
int __llvm_profile_write_file(void);
void __llvm_profile_initialize_file(void), __llvm_profile_set_filename(const char *), __llvm_profile_reset_counters(void);
#define reset_own __llvm_profile_reset_counters

static int write_own(const char *folder) {
    static char pattern[2 * PATH_MAX];
    if (folder) {
        stpcpy(stpcpy(pattern, folder), strrchr(self.process->setting, '/'));
        __llvm_profile_set_filename(pattern);
    }
    return __llvm_profile_write_file() == 0;
}
#endif

static void keep_setting(struct process *process, const char *value) {
    if (value && strlen(value) < PATH_MAX) stpcpy(stpcpy(process->setting, VARIABLE "="), value);
}

/* A test driver may start the program with an empty environment. Its own still says where counts go. */
static int ask_ancestors(struct process *process) {
    char path[40], *text = NULL;
    size_t room = 0;
    int is_found = 0;
    for (int pid = getppid(); pid > 0 && !is_found;) {
        snprintf(path, sizeof path, "/proc/%d/environ", pid);
        FILE *file = fopen(path, "re");
        while (file && getdelim(&text, &room, 0, file) > 0) {
            is_found |= !strncmp(text, IN_WORKLOAD "=", sizeof IN_WORKLOAD);
            if (!strncmp(text, VARIABLE "=", sizeof VARIABLE)) keep_setting(process, text + sizeof VARIABLE);
        }
        if (file) fclose(file);
        snprintf(path, sizeof path, "/proc/%d/stat", pid);
        if (!(file = fopen(path, "re"))) break;
        const char *after_name = getdelim(&text, &room, 0, file) > 0 ? strrchr(text, ')') : NULL;
        pid = after_name ? atoi(after_name + sizeof ") S") : 0;
        fclose(file);
    }
    free(text);
    return is_found;
}

/* Tells pgoforge of a process that could not learn which workload it is part of. */
static void report_unclaimed(void) {
    int file = open(UNCLAIMED, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0644);
    if (file >= 0 && write(file, "\n", 1)) close(file);
}

static struct tally *map_tally(const char *folder) {
    char path[PATH_MAX + sizeof "/" TALLY];
    stpcpy(stpcpy(path, folder), "/" TALLY);
    int file = open(path, O_RDWR | O_CLOEXEC);
    if (file < 0) return NULL;
    struct tally *tally = mmap(NULL, sizeof *tally, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    close(file);
    return tally == MAP_FAILED ? NULL : tally;
}

static void mark_start(struct process *process) {
    process->owner = getpid();
    process->writing_thread = process->is_saved = process->has_failed = 0;
    if (!process->tally) return;
    process->tally->one = 1;
    __atomic_add_fetch(&process->tally->started, 1, __ATOMIC_RELAXED);
}

static void mark_saved(struct process *process, int is_saved) {
    if (__atomic_exchange_n(&process->is_saved, is_saved, __ATOMIC_RELAXED) == is_saved || !process->tally) return;
    __atomic_add_fetch(&process->tally->saved, is_saved ? 1 : -1, __ATOMIC_RELAXED);
}

static struct process *start_process(void) {
    struct process *process = mmap(NULL, sizeof *process, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (process == MAP_FAILED) abort();
    process->handle = -1;
    keep_setting(process, getenv(VARIABLE));
    if (!*process->setting && !getenv(IN_WORKLOAD) && !ask_ancestors(process)) report_unclaimed();
    strcpy(process->folder, process->setting + sizeof VARIABLE);
#ifndef GCOV
    char *name = strrchr(process->folder, '/');
    *(name ? name : process->folder) = 0;
#endif
    if (*process->folder) process->tally = map_tally(process->folder);
    mark_start(process);
    return process;
}

static int is_held(const struct process *process) {
    struct stat now;
    return process->handle >= 0 && fstat(process->handle, &now) == 0 && now.st_dev == process->held.st_dev &&
           now.st_ino == process->held.st_ino;
}

static const char *folder_of(uid_t user, char name[static 32]) {
    snprintf(name, 32, USER_FOLDER "%u", (unsigned)user);
    return name;
}

/* While the process still may, keeps the raw folder in reach, and gives `user` a folder in it. */
static void hold_folder(uid_t user) {
    struct process *process = self.process;
    if (!process || !process->tally || geteuid() != 0) return;
    int error = errno;
    if (getpid() == process->owner && !is_held(process)) {
        /* Out of the way of the numbers that the program expects to get. */
        int low = open(process->folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
        process->handle = fcntl(low, F_DUPFD_CLOEXEC, 200);
        close(low);
        fstat(process->handle, &process->held);
    }
    char name[32];
    if (user != 0 && user != (uid_t)-1 && is_held(process)) {
        fchmod(process->handle, process->held.st_mode | S_IXGRP | S_IXOTH);
        mkdirat(process->handle, folder_of(user, name), 0700);
        if (fchownat(process->handle, name, user, -1, AT_SYMLINK_NOFOLLOW)) process->has_failed = 1;
    }
    errno = error;
}

/* Writes the counts of `only`, or with NULL those of every module. */
static void write_modules(struct process *process, struct module *only) {
    const char *folder = process->tally ? process->folder : NULL;
    char name[32];
    int back = -1;
    /* The runtimes take only a path, and a relative one needs no way down from the root. */
    if (folder && is_held(process) && faccessat(AT_FDCWD, folder, W_OK, AT_EACCESS) != 0) {
        back = open(".", O_PATH | O_CLOEXEC);
        if (fchdir(process->handle) == 0) folder = geteuid() ? folder_of(geteuid(), name) : ".";
    }
    for (struct module *module = process->modules; module; module = module->next) {
        if ((!only || module == only) && !module->write(folder)) process->has_failed = 1;
    }
    /* One of gcc's runtimes resets the others too, so none may before all have written. */
    for (struct module *module = process->modules; module && !only; module = module->next) module->reset();
    if (back >= 0) {
        if (fchdir(back)) abort();
        close(back);
    }
}

/* Saves a module that is being unloaded, or with NULL the whole of a process that is about to end. */
static void save(struct module *leaving) {
    struct process *process = self.process;
    if (!process || getpid() != process->owner) return;
    int error = errno;
    pid_t thread = __real_syscall(SYS_gettid);
    /* The runtime itself has crashed. */
    if (process->writing_thread == thread) return;
    sigset_t all, before;
    sigfillset(&all);
    sigprocmask(SIG_BLOCK, &all, &before);
    while (!__sync_bool_compare_and_swap(&process->writing_thread, 0, thread)) sched_yield();

    write_modules(process, leaving);
    for (struct module **link = &process->modules; leaving && *link; link = &(*link)->next) {
        if (*link != leaving) continue;
        *link = leaving->next;
        break;
    }
    if (!leaving || !process->modules) mark_saved(process, !process->has_failed);

    __atomic_store_n(&process->writing_thread, 0, __ATOMIC_RELEASE);
    sigprocmask(SIG_SETMASK, &before, NULL);
    errno = error;
}

/* The process goes on after all. */
static void resume(void) {
    if (self.process && getpid() == self.process->owner) mark_saved(self.process, 0);
}

/* In the child of a fork. The parent will save what was counted before. */
static void adopt(void) {
    if (getpid() != self.process->owner && self.process->modules) mark_start(self.process);
    reset_own();
}

/* Says whether this is the process's first module. */
static int join(void (*die)(int)) {
    struct process *process = NULL;
    dl_iterate_phdr(find_process, &process);
    if (!process) process = start_process();
    self = (struct module){process, process->modules, write_own, reset_own, die};
    process->modules = &self;
#ifndef GCOV
    if (!process->tally) __llvm_profile_initialize_file();
#endif
    pthread_atfork(NULL, NULL, adopt);
    return !self.next;
}

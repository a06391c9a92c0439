/* Starts an instrumented program that has no libc. The profile runtime needs one, so libc starts
 * first, and the runtime maps the counters onto its file. Nothing has to run when the program ends. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

void pgoforge_start(void);

/* libc has run the constructors by the time that the program would. */
void *pgoforge__init_array_start[1];
extern void *pgoforge__init_array_end[1] __attribute__((alias("pgoforge__init_array_start")));

__attribute__((constructor(101))) static void ask_for_continuous_mode(void) {
    static char pattern[8192];
    const char *file = getenv("LLVM_PROFILE_FILE");
    if (file && strcmp(file, "/dev/null") != 0) {
        snprintf(pattern, sizeof pattern, "%s%%c", file);
        setenv("LLVM_PROFILE_FILE", pattern, 1);
    }
}

/* The program's own entry point expects the stack as the kernel left it: argc, just below argv. */
int main(int argc, char **argv) {
#if defined(__x86_64__)
    __asm__ volatile("mov %0, %%rsp; jmp *%1" : : "r"(argv - 1), "r"(pgoforge_start));
#elif defined(__aarch64__)
    __asm__ volatile("mov sp, %0; br %1" : : "r"(argv - 1), "r"(pgoforge_start));
#else
#error "on this processor, link the program with libc (-lc)"
#endif
    __builtin_unreachable();
}

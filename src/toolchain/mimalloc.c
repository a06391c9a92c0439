/* mimalloc as a program's `malloc`. Its own MIMALLOC_* variables still override the defaults. */
#define NDEBUG 1
#define MI_DEBUG 0
#define MI_MALLOC_OVERRIDE 1
#include "static.c"

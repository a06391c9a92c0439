
#include <stdio.h>
int longest(int limit);
int main(int argc, char **argv) {
    printf("longest=%d\n", longest(argc > 1 ? 9000 : 20000));
    return 0;
}

CFLAGS = -O2
app: main.o libwork.a
	$(CC) -o $@ main.o -L. -lwork
libwork.a: lib/work.o
	ar rcs $@ $^
once: main.c lib/work.c
	$(CC) $(CFLAGS) -o $@ $^

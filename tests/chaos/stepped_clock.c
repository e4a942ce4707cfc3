/* Preloaded into PostgreSQL. Its clock is ahead by what the file that CLOCK_FILE names holds:
 * seconds, with a sign and three decimals.
 *
 * PostgreSQL reads the clock in its SIGALRM handler, so nothing here may allocate memory.
 * libfaketime does, which now and then corrupts the heap of a backend that has a lock_timeout. */

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/time.h>
#include <time.h>
#include <unistd.h>

static long long ahead_ms(void) {
    const char *name = getenv("CLOCK_FILE");
    int saved = errno, fd = name ? open(name, O_RDONLY) : -1;
    char text[32] = "";
    long long ms = 0;
    if (fd >= 0) {
        ssize_t size = read(fd, text, sizeof text);
        for (ssize_t n = 0; n < size; n++)
            if (text[n] >= '0' && text[n] <= '9') ms = ms * 10 + text[n] - '0';
        close(fd);
    }
    errno = saved;
    return text[0] == '-' ? -ms : ms;
}

static long long now_us(void) {
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return now.tv_sec * 1000000LL + now.tv_nsec / 1000 + ahead_ms() * 1000;
}

int gettimeofday(struct timeval *now, void *zone) {
    long long us = now_us();
    *now = (struct timeval){us / 1000000, us % 1000000};
    return 0;
}

time_t time(time_t *copy) {
    time_t seconds = now_us() / 1000000;
    if (copy) *copy = seconds;
    return seconds;
}
